"""A training step of GDPNet at the paper's size."""

import functools

import torch
from torch import Tensor

import gdpnet

CLASSES = 10


def train_step(x: Tensor, path: str, precision: str) -> Tensor:
    labels = torch.arange(len(x)) % CLASSES
    return torch.tensor(_learner(x.device, path, precision).step(x, labels)["loss"])


@functools.cache
def _learner(device: torch.device, path: str, precision: str) -> gdpnet.Learner:
    """Built at the first call, which is not timed. Its tiny rate keeps every step finite."""
    settings = gdpnet.preset("paper", path=path, precision=precision, learning_rate=1e-6)
    clouds, labels = 0.3 * torch.randn(CLASSES, 2048, 3), torch.arange(CLASSES)
    return gdpnet.Learner(
        settings, clouds, labels, class_count=CLASSES, steps_per_epoch=31, device=device
    )
