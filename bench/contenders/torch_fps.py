"""torch-fps with its checks switched off: C++ on the CPU, and Triton on a GPU."""

import warnings

import torch
from torch import Tensor
from torch_fps import farthest_point_sampling


def farthest(x: Tensor, y: Tensor, count: int) -> Tensor:
    valid = x.new_ones(x.shape[:2], dtype=torch.bool)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "torch_fps")  # that it falls back on plain torch
        return farthest_point_sampling(
            x, valid, count, random_start=False, validate=False, assume_finite=True
        )
