"""Each drop-in and loss module, and the native call that does its job."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from torch import Tensor

import pointmetrics as pm
from pointmetrics.compat import chamfer3d, kaolin, msn, pointflow, pointnet2, pointr, pytorch3d

SAMPLES, NEIGHBORS = 512, 16


class Pair(NamedTuple):
    drop_in: Callable[[Tensor, Tensor], Tensor]
    native: Callable[[Tensor, Tensor], Tensor]


@cache
def neighbors(x: Tensor, y: Tensor) -> Tensor:
    """Like all that is cached here, it is made at the first call, which is not timed."""
    return pm.knn(x, y, NEIGHBORS).indices


@cache
def channels_first(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return y.mT.contiguous(), neighbors(x, y).int()


def nearest(x: Tensor, y: Tensor) -> Tensor:
    return pm.nearest(x, y)[0]


def gather(x: Tensor, y: Tensor) -> Tensor:
    return pm.gather(y, neighbors(x, y))


chamfer_3d, emd_module = chamfer3d.chamfer_3DDist(), msn.emdModule()

PAIRS = {
    "pytorch3d-chamfer": Pair(lambda x, y: pytorch3d.chamfer_distance(x, y)[0], pm.chamfer),
    "pytorch3d-knn": Pair(
        lambda x, y: pytorch3d.knn_points(x, y, K=NEIGHBORS)[0],
        lambda x, y: pm.knn(x, y, NEIGHBORS)[0],
    ),
    "pytorch3d-gather": Pair(lambda x, y: pytorch3d.knn_gather(y, neighbors(x, y)), gather),
    "pytorch3d-farthest": Pair(
        lambda x, y: pytorch3d.sample_farthest_points(x, K=SAMPLES)[0],
        lambda x, y: pm.gather(x, pm.farthest_points(x, SAMPLES)),
    ),
    "kaolin-chamfer": Pair(
        kaolin.chamfer_distance, lambda x, y: pm.chamfer(x, y, reduction="none")
    ),
    "kaolin-sided": Pair(lambda x, y: kaolin.sided_distance(x, y)[0], lambda x, y: pm.knn(x, y)[0]),
    "kaolin-fscore": Pair(kaolin.f_score, lambda x, y: pm.fscore(x, y, 0.01)[0]),
    "chamfer3d": Pair(lambda x, y: chamfer_3d(x, y)[0], nearest),
    "pointr-l1": Pair(
        pointr.ChamferDistanceL1(), lambda x, y: pm.chamfer(x, y, distance="euclidean") / 2
    ),
    "pointr-l2": Pair(pointr.ChamferDistanceL2(), pm.chamfer),
    "pointnet2-farthest": Pair(
        lambda x, y: pointnet2.furthest_point_sample(x, SAMPLES),
        lambda x, y: pm.farthest_points(x, SAMPLES),
    ),
    "pointnet2-three-nn": Pair(
        lambda x, y: pointnet2.three_nn(x, y)[0],
        lambda x, y: pm.knn(x, y, 3, distance="euclidean")[0],
    ),
    "pointnet2-grouping": Pair(
        lambda x, y: pointnet2.grouping_operation(*channels_first(x, y)), gather
    ),
    "msn": Pair(lambda x, y: emd_module(x, y, 0.005, 50)[0], lambda x, y: pm.match(x, y).cost),
    "pointflow-nn": Pair(lambda x, y: pointflow.nn_distance(x, y)[0], nearest),
    "pointflow-match": Pair(pointflow.match_cost, pm.approxmatch),
    "nn-chamfer": Pair(pm.nn.ChamferLoss(), pm.chamfer),
    "nn-gps": Pair(pm.nn.GPSLoss(), pm.gps_loss),
    "nn-emd": Pair(pm.nn.EMDLoss(), pm.emd),
}
