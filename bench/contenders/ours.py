from functools import partial

import torch
from torch import Tensor

import pointmetrics as pm
from bench.contenders import _training
from bench.contenders._drop_ins import PAIRS
from bench.contenders._tensors import episode_gradient, gradient
from pointmetrics.compat import pointnet2

chamfer = partial(pm.chamfer, reduction="none")
chamfer_backward = partial(gradient, pm.chamfer)
chamfer_matrix = pm.pairwise
gps_backward = partial(gradient, pm.gps_loss)
episode = partial(episode_gradient, partial(pm.pairwise, metric="gps", alpha=5, beta=2, delta=0))


def chamfer_ragged(x: Tensor, y: Tensor, lengths: list[int]) -> Tensor:
    return chamfer(x, y, x_lengths=lengths, y_lengths=lengths)


def chamfer_pool(x: Tensor, y: Tensor) -> Tensor:
    return pm.pairwise(torch.cat([x, y]))


def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    return pm.knn(x, y, k=k)[0]


def knn_backward(x: Tensor, y: Tensor, k: int) -> Tensor:
    return gradient(partial(knn, k=k), x, y)


def ball(x: Tensor, y: Tensor, radius: float, count: int) -> Tensor:
    return pointnet2.ball_query(radius, count, y, x)


def farthest(x: Tensor, y: Tensor, count: int) -> Tensor:
    return pm.farthest_points(x, count)


def drop_in(x: Tensor, y: Tensor, name: str) -> Tensor:
    return PAIRS[name].drop_in(x, y)


def emd(x: Tensor, y: Tensor) -> Tensor:
    return pm.emd(x, y, reduction="none")


def emd_backward(x: Tensor, y: Tensor, rtol: float) -> Tensor:
    return gradient(partial(pm.emd, rtol=rtol), x, y)


def emd_matrix(x: Tensor, y: Tensor) -> Tensor:
    return pm.pairwise(x, y, metric="emd")


def evaluate(x: Tensor, y: Tensor) -> float:
    return pm.evaluate(samples=x, references=y, metrics=["emd"], progress=False)["mmd_emd"]


def train_step(x: Tensor, y: Tensor, precision: str) -> Tensor:
    return _training.train_step(x, "grid", precision)
