"""ChamferDistancePytorch: `dist_chamfer_3D`, its kin in other dimensions, and `fscore`."""

import torch
from torch import Tensor

from pointmetrics.compat import _shared

__all__ = [
    "chamfer_2DDist",
    "chamfer_3DDist",
    "chamfer_3DFunction",
    "chamfer_5DDist",
    "chamfer_6DDist",
    "fscore",
]


class chamfer_3DFunction:
    @staticmethod
    def apply(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        _shared.require_batches(xyz1=xyz1, xyz2=xyz2)
        dist1, dist2, idx1, idx2 = _shared.nearest(xyz1, xyz2)
        return (
            dist1,
            dist2,
            _shared.in_range(idx1, torch.int32),
            _shared.in_range(idx2, torch.int32),
        )


class chamfer_3DDist(torch.nn.Module):
    """`(dist1, dist2, idx1, idx2)`: squared nearest distances both ways, and int32 indices."""

    def forward(self, input1: Tensor, input2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return chamfer_3DFunction.apply(input1, input2)


chamfer_2DDist = chamfer_5DDist = chamfer_6DDist = chamfer_3DDist


def fscore(dist1: Tensor, dist2: Tensor, threshold: float = 0.001) -> tuple[Tensor, Tensor, Tensor]:
    """The F-score, and the shares of `dist1` and `dist2` strictly below `threshold`, (B,) each.

    The distances are squared, so the threshold is too.
    """
    first, second = ((distances < threshold).float().mean(1) for distances in (dist1, dist2))
    return (2 * first * second / (first + second)).nan_to_num(0), first, second
