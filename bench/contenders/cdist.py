"""torch.cdist with min or topk, in pieces that stay in the CPU's cache or fit on the card."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from bench.contenders._tensors import chamfer_by_index, episode_gradient, gps_of_matrix, gradient


def entries(x: Tensor) -> int:
    return 2**30 if x.is_cuda else 2**20 * torch.get_num_threads()


def pieces(x: Tensor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    clouds = max(1, entries(x) // (x.shape[1] * y.shape[1]))
    return zip(x.split(clouds), y.split(clouds), strict=True)


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    matrices = (torch.cdist(a, b) for a, b in pieces(x, y))
    return torch.cat([d.amin(2).square().mean(1) + d.amin(1).square().mean(1) for d in matrices])


def trainable_chamfer(x: Tensor, y: Tensor) -> Tensor:
    matrices = (torch.cdist(a, b) for a, b in pieces(x.detach(), y))
    of_x, of_y = zip(*[(d.argmin(2), d.argmin(1)) for d in matrices], strict=True)
    return chamfer_by_index(x, y, torch.cat(of_x), torch.cat(of_y))


chamfer_backward = partial(gradient, trainable_chamfer)


def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    found = [
        torch.cdist(rows, b, compute_mode="use_mm_for_euclid_dist").topk(k, largest=False).values
        for a, b in pieces(x, y)
        for rows in a.split(max(512, entries(x) // y.shape[1]), 1)
    ]
    return torch.cat([part.flatten() for part in found]).view(*x.shape[:2], k).square()


def knn_backward(x: Tensor, y: Tensor, k: int) -> Tensor:
    """The mean squared distance pulls each point towards its neighbours' centroid."""
    indices = torch.cat([torch.cdist(a, b).topk(k, largest=False).indices for a, b in pieces(x, y)])
    rows = indices + torch.arange(len(y), device=y.device)[:, None, None] * y.shape[1]
    centroids = torch.nn.functional.embedding_bag(rows.flatten(0, 1), y.flatten(0, 1))
    return (x - centroids.view_as(x)) * (2 / x.shape[:2].numel())


def ball(x: Tensor, y: Tensor, radius: float, count: int) -> Tensor:
    size = y.shape[1]
    numbers = torch.arange(size, dtype=torch.int32, device=y.device)
    inside = (torch.where(torch.cdist(a, b) < radius, numbers, size) for a, b in pieces(x, y))
    first = torch.cat([part.topk(count, largest=False).values for part in inside])
    return torch.where(first < size, first, first[..., :1] % size)


def similarities(x: Tensor, y: Tensor) -> Tensor:
    distances = torch.cdist(x.flatten(0, 1), y.flatten(0, 1))
    return gps_of_matrix(distances.view(*x.shape[:2], *y.shape[:2]), power=2)


episode = partial(episode_gradient, similarities)
