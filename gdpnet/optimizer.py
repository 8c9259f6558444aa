"""The pieces of SAM over Adam: the worst nearby weights, and the learning rate."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from gdpnet.settings import Settings


@contextmanager
def perturbed(
    weights: Sequence[Tensor], gradients: Sequence[Tensor], radius: float
) -> Iterator[None]:
    """Moves the weights by radius * g / |g| (Eq. 7), and afterwards restores their very bits."""
    originals = [weight.detach().clone() for weight in weights]
    scale = radius / torch.nn.utils.get_total_norm(gradients).clamp_min(1e-12)
    try:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.detach().addcmul_(gradient, scale)
        yield
    finally:
        for weight, original in zip(weights, originals, strict=True):
            weight.detach().copy_(original)


def learning_rate(settings: Settings, step: int, steps_per_epoch: int) -> float:
    """The rate of the step that follows `step` finished ones."""
    if settings.schedule == "steps":
        decay = settings.decay_factor ** (step // (settings.decay_epochs * steps_per_epoch))
    else:
        decay = (1 + math.cos(math.pi * min(1, step / (settings.epochs * steps_per_epoch)))) / 2
    return settings.learning_rate * decay * min(1, (step + 1) / max(1, settings.warmup_steps))
