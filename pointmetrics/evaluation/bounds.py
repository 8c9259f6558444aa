"""Cheap lower bounds on the EMD between all clouds of a set.

A matching that moves points by v also transports their coordinates along each axis, so the mean
|v_a| is at least the one-dimensional cost W_a, which sorting gives. The mean of a norm is at least
the norm of the mean, so EMD >= |W| in any orthonormal frame, and the best of several frames is
kept. Averaging runs of sorted coordinates first can only lower W.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_BLOCK = 2**21  # differences held at once
_RUNS = 32
_FRAMES = 4
_MOST_ROTATED_AXES = 8


def emd_lower_bounds(points: Tensor) -> Callable[[Tensor], Tensor]:
    """For (count, N, D) clouds, a function from a (P, 2) table of pairs to their bounds."""
    dtype, (_, size, dim) = points.dtype, points.shape
    points = (points.cpu() if points.is_mps else points).double()
    points = points - points[0, 0]
    slack = 4 * (size + dim) * dim * torch.finfo(torch.float64).eps * points.abs().max()
    profiles = torch.stack([_profiles(points @ frame.to(points)) for frame in _frames(dim)], dim=1)

    def bound(pairs: Tensor) -> Tensor:
        blocks = pairs.to(points.device).split(max(_BLOCK // profiles[0].numel(), 1))
        per_axis = ((profiles[b[:, 0]] - profiles[b[:, 1]]).abs_().sum(dim=3) for b in blocks)
        best = torch.cat([costs.norm(dim=2).amax(dim=1) for costs in per_axis])
        limits = torch.finfo(dtype)
        return ((best - slack) * (1 - 2 * limits.eps)).clamp(0, limits.max).to(dtype)

    return bound


def _frames(dim: int) -> list[Tensor]:
    """The coordinate axes, which suit aligned shapes, and some fixed random rotations."""
    frames = [torch.eye(dim, dtype=torch.float64)]
    if 1 < dim <= _MOST_ROTATED_AXES:
        generator = torch.Generator().manual_seed(0)
        noise = torch.randn(_FRAMES - 1, dim, dim, dtype=torch.float64, generator=generator)
        frames += torch.linalg.qr(noise).Q.unbind()
    return frames


def _profiles(points: Tensor) -> Tensor:
    """(count, D, runs): sums over runs of the sorted coordinates, divided by the clouds' size."""
    ordered = points.transpose(1, 2).contiguous().sort().values
    runs = ordered.tensor_split(min(_RUNS, ordered.shape[2]), dim=2)
    return torch.stack([run.sum(dim=2) for run in runs], dim=2) / ordered.shape[2]
