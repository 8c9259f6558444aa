from functools import partial

from pykeops.torch import LazyTensor
from torch import Tensor

from bench.contenders._tensors import chamfer_by_index, gradient


def squared(x: Tensor, y: Tensor) -> LazyTensor:
    return LazyTensor(x[:, :, None]).sqdist(LazyTensor(y[:, None]))


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    return squared(x, y).min(2).mean((1, 2)) + squared(y, x).min(2).mean((1, 2))


def chamfer_backward(x: Tensor, y: Tensor) -> Tensor:
    of_x, of_y = squared(x, y).argmin(2)[..., 0], squared(y, x).argmin(2)[..., 0]
    return gradient(partial(chamfer_by_index, of_x=of_x, of_y=of_y), x, y)


def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    return squared(x, y).Kmin_argKmin(k, dim=2)[0]
