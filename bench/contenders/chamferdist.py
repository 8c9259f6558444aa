"""PyTorch3D's KNN kernels, as the chamferdist package carries them."""

from functools import partial

from chamferdist.chamfer import knn_points
from torch import Tensor

from bench.contenders._tensors import gradient


def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    return knn_points(x, y, K=k).dists


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    return knn(x, y, 1).mean((1, 2)) + knn(y, x, 1).mean((1, 2))


def chamfer_ragged(x: Tensor, y: Tensor, lengths: list[int]) -> Tensor:
    counts = x.new_tensor(lengths).long()
    sums = (knn_points(a, b, counts, counts).dists.sum((1, 2)) for a, b in ((x, y), (y, x)))
    return sum(sums) / counts


chamfer_backward = partial(gradient, chamfer)
