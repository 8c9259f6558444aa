"""Brute force under torch.compile, which fuses distances into their minimum."""

from functools import partial

import torch
from torch import Tensor

from bench.contenders import matmul
from bench.contenders._tensors import chamfer_by_index, episode_gradient, gradient

compiled = partial(torch.compile, dynamic=False)


def squared(x: Tensor, y: Tensor) -> Tensor:
    return (x[:, :, None] - y[:, None]).square().sum(3)


# One direction a call, or the compiler may store the matrix to share it between the two.
mean_nearest = compiled(lambda x, y: squared(x, y).amin(2).mean(1))
nearest = compiled(lambda x, y: squared(x, y).argmin(2))
fused_chamfer = compiled(chamfer_by_index)
episode = partial(episode_gradient, compiled(matmul.similarities))


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    return mean_nearest(x, y) + mean_nearest(y, x)


def chamfer_backward(x: Tensor, y: Tensor) -> Tensor:
    return gradient(partial(fused_chamfer, of_x=nearest(x, y), of_y=nearest(y, x)), x, y)


@compiled
def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    shifted = torch.baddbmm(y.square().sum(2)[:, None], x, y.mT, alpha=-2)
    return shifted.topk(k, largest=False).values + x.square().sum(2, keepdim=True)
