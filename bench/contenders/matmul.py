"""Squared distances from one matrix product of all features, with no root taken."""

from functools import partial

import torch
from torch import Tensor

from bench.contenders._tensors import episode_gradient, gps_of_matrix


def similarities(x: Tensor, y: Tensor) -> Tensor:
    a, b = x.flatten(0, 1), y.flatten(0, 1)
    of_a, of_b = (torch.linalg.vector_norm(side, dim=1).square() for side in (a, b))
    squared = torch.addmm(of_b, a, b.T, alpha=-2) + of_a[:, None]
    return gps_of_matrix(squared.view(*x.shape[:2], *y.shape[:2]), power=1)


episode = partial(episode_gradient, similarities)
