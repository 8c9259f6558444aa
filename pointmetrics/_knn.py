"""Nearest neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointmetrics import _ops, _validate
from pointmetrics._problem import DISTANCES, Distance, Lengths, Neighbors


class KNN(NamedTuple):
    distances: Tensor
    indices: Tensor


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    *,
    distance: Distance = "squared",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    dim: int | None = None,
) -> KNN:
    """For each point of `x`, (B, N, D), its `k` nearest points of `y`, (B, M, D).

    Returns differentiable distances and int64 indices, (B, N, k) each, nearest first. Among equal
    distances the lowest index comes first. A missing neighbour has distance inf and index -1.
    """
    clouds = _validate.clouds(x, y, x_lengths, y_lengths, dim, allow_empty=True)
    _validate.choice(distance, "distance", DISTANCES)
    distances, _, indices, _ = _ops.search(clouds, _validate.count(k, "k"), distance, "x_to_y")
    if x.ndim == 2:
        return KNN(distances.squeeze(0), indices.squeeze(0))
    return KNN(distances, indices)


def nearest(
    x: Tensor,
    y: Tensor,
    *,
    distance: Distance = "squared",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    dim: int | None = None,
) -> Neighbors:
    """Each point's nearest in the other cloud, both ways, from one search.

    Returns `(x_distances, y_distances, x_indices, y_indices)`, (B, N) for x and (B, M) for y.
    """
    clouds = _validate.clouds(x, y, x_lengths, y_lengths, dim, allow_empty=True)
    _validate.choice(distance, "distance", DISTANCES)
    axes = (0, 2) if x.ndim == 2 else (2,)
    return Neighbors(*[found.squeeze(axes) for found in _ops.search(clouds, 1, distance, "both")])


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """The rows of `values` that `indices` names, with zeros where an index is -1.

    (B, M, C) values and (B, N, k) indices give (B, N, k, C); (B, N) indices give (B, N, C).
    Unbatched, (M, C) or (M,) values take (N, k) or (N,) indices.
    """
    _validate.tensor(values, "values")
    _validate.tensor(indices, "indices")
    _validate.integers(indices, "indices")
    if values.ndim in (1, 2) and indices.ndim in (1, 2):
        batch = values[None] if values.ndim == 2 else values[None, :, None]
        return gather(batch, indices[None]).view(*indices.shape, *values.shape[1:])
    if values.ndim < 2 or indices.ndim < 2 or values.shape[0] != indices.shape[0]:
        raise ValueError(
            f"values has shape {tuple(values.shape)} and indices {tuple(indices.shape)}: they must "
            "be (B, M, C) and (B, N, k), or (M, C) and (N, k)"
        )
    if values.device != indices.device:
        raise ValueError(f"values is on {values.device} and indices on {indices.device}")
    features = values.shape[2:]
    if values.shape[1] == 0:
        return values.new_zeros((*indices.shape, *features))
    rows = indices.flatten(1).long()
    rows = rows.view(*rows.shape, *[1] * len(features))
    missing = rows == -1
    picked = values.gather(1, rows.masked_fill(missing, 0).expand(-1, -1, *features))
    return torch.masked_fill(picked, missing, 0).reshape(*indices.shape, *features)
