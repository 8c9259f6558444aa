"""Fast, exact KNN, Chamfer, EMD and GPS for PyTorch, on CUDA and SIMD kernels."""

from pointmetrics import nn
from pointmetrics._backends import info
from pointmetrics._chamfer import chamfer, fscore, hausdorff
from pointmetrics._gps import gps, gps_loss
from pointmetrics._knn import gather, knn, nearest
from pointmetrics._pairwise import pairwise
from pointmetrics._version import __version__

__all__ = [
    "__version__",
    "chamfer",
    "fscore",
    "gather",
    "gps",
    "gps_loss",
    "hausdorff",
    "info",
    "knn",
    "nearest",
    "nn",
    "pairwise",
]
