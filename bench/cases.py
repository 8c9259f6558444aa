"""The rows of the table: what is timed, on which clouds, against whom, and the target."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bench import clouds
from bench.case import Case
from bench.sweep import BALLS, SWEEP, odd

OURS, OURS_ON_AVX2 = "ours", "ours_avx2"
MILLION = 1_000_000


def shapes(batch: int, points: int = 2048) -> Callable[[], clouds.Clouds]:
    return partial(clouds.shapes, batch, points)


def uniform(batch: int, points: int) -> Callable[[], clouds.Clouds]:
    return partial(clouds.uniform, batch, points)


def wide_knn(
    batch: int, points: int, dim: int, k: int, peers: tuple[str, ...], ratio: float | None
) -> Case:
    features = partial(clouds.features, batch, points, dim)
    return Case(f"knn{k}-{batch}x{points}-{dim}d", "knn", features, peers, {"k": k}, ratio=ratio)


def hard_chamfer(peers: tuple[str, ...], batch: int, points: int) -> list[Case]:
    """Clouds that work against pruning."""
    return [
        Case(f"chamfer-{batch}x{points}-{kind}", "chamfer", odd(kind, batch, points), peers)
        for kind in ("collapsed", "outliers", "duplicates", "clusters")
    ]


def on_each_kind(name: str, work: str, batch: int, **fields: Any) -> list[Case]:
    """A case on shapes, LiDAR and random clouds of 2,048 points."""
    kinds = {"shapes": clouds.shapes, "lidar": clouds.lidar, "uniform": clouds.uniform}
    return [
        Case(f"{name}-{kind}", work, partial(make, batch, 2048), **fields)
        for kind, make in kinds.items()
    ]


def farthest(name: str, make: Callable[[], clouds.Clouds], count: int, **fields: Any) -> Case:
    return Case(f"farthest-{name}-to-{count}", "farthest", make, options={"count": count}, **fields)


TREES = ("pykdtree", "nanoflann", "ckdtree")
DENSE = ("cdist", "faiss")
BRUTE = ("cdist", "compiled", "keops", "chamferdist")
EXACT_KNN = ("cdist", "compiled", "keops", "chamferdist", "flashlib")
SAMPLERS = ("fpsample_kdline", "fpsample_kdtree", "fpsample_plain", "torch_fps")
LOOSE = {"rtol": 0.1}

GPS = Case("gps-backward-32x2048", "gps_backward", shapes(32), ("our_chamfer",))
EPISODE = Case(
    "episode-75x5x25-640d",
    "episode",
    partial(clouds.episode, 75, 5, 25, 640),
    ("cdist", "matmul", "compiled"),
    ratio=2,
)
# The keys of contenders/_drop_ins.py, which the NumPy peers must not import.
DROP_IN_NAMES = (
    *("pytorch3d-chamfer", "pytorch3d-knn", "pytorch3d-gather", "pytorch3d-farthest"),
    *("kaolin-chamfer", "kaolin-sided", "kaolin-fscore", "chamfer3d", "pointr-l1", "pointr-l2"),
    *("pointnet2-farthest", "pointnet2-three-nn", "pointnet2-grouping"),
    *("msn", "pointflow-nn", "pointflow-match"),
    *("nn-chamfer", "nn-gps", "nn-emd"),
)
DROP_INS = [
    Case(f"drop-in-{name}", "drop_in", shapes(32), ("native",), {"name": name}, ratio=1 / 1.1)
    for name in DROP_IN_NAMES
]
MEMORY = [
    Case("memory-chamfer-250k", "chamfer_backward", uniform(1, 250_000), measure_memory=True),
    Case(
        "memory-chamfer-1M",
        "chamfer_backward",
        uniform(1, MILLION),
        megabytes=300,
        measure_memory=True,
    ),
    Case("emd-1x4096", "emd", shapes(1, 4096), measure_memory=True),
    Case("emd-1x16384", "emd", shapes(1, 16384), measure_memory=True),
]
GDPNET = Case(
    "gdpnet-step-128x2048",
    "train_step",
    shapes(128),
    ("direct_path",),
    {"precision": "auto"},
    measure_memory=True,
)

CPU = [
    Case(
        "chamfer-32x2048",
        "chamfer",
        shapes(32),
        (*TREES, "cdist", "keops", "chamferdist"),
        ratio=15,
    ),
    Case("chamfer-8x16384", "chamfer", shapes(8, 16384), TREES, ratio=15),
    Case("chamfer-lidar", "chamfer", clouds.lidar, TREES, ratio=15),
    Case("chamfer-1M", "chamfer", uniform(1, MILLION), TREES, ratio=15),
    Case("knn16-32x2048", "knn", shapes(32), TREES, {"k": 16}, ratio=8),
    Case("knn16-8x16384", "knn", shapes(8, 16384), TREES, {"k": 16}, ratio=8),
    Case("knn16-lidar", "knn", clouds.lidar, TREES, {"k": 16}, ratio=8),
    wide_knn(32, 1024, 64, 20, DENSE, ratio=2),
    wide_knn(1, 8192, 128, 16, DENSE, ratio=2),
    wide_knn(8, 2048, 256, 16, DENSE, ratio=2),
    wide_knn(2, 2048, 640, 16, DENSE, ratio=1),
    wide_knn(1000, 25, 640, 1, DENSE, ratio=1),
    EPISODE,
    # fpsample takes one cloud at a time, on one thread.
    farthest("8x8192", shapes(8, 8192), 2048, peers=SAMPLERS, threads=1, ratio=2),
    farthest("32x2048", shapes(32), 512, peers=SAMPLERS, threads=1),
    farthest("lidar", clouds.lidar, 4096, peers=SAMPLERS[:2], threads=1),
    farthest("1M", uniform(1, MILLION), 4096, peers=SAMPLERS[:1], threads=1),
    *DROP_INS,
    replace(GPS, ratio=1 / 1.15),
    replace(GPS, name="gps-backward-8x16384", clouds=shapes(8, 16384), ratio=1 / 1.15),
    *MEMORY,
    *on_each_kind("emd-4x2048", "emd", 4, peers=("pot",), threads=1, ratio=100),
    Case("emd-loss-32x8192", "emd_backward", shapes(32, 8192), options=LOOSE),
    *on_each_kind("evaluate-emd-16v16", "evaluate", 16, peers=("every_pair",)),
    Case("evaluate-emd-100v100", "evaluate", shapes(100), ("sampled_pairs",), ratio=5),
    *on_each_kind("matrix-chamfer-100x100", "chamfer_matrix", 100, peers=("pykdtree",), ratio=15),
    replace(GDPNET, ratio=30, megabytes=8000),
    replace(GDPNET, name="gdpnet-step-float32", options={"precision": "float32"}, ratio=30),
    *SWEEP,
]

CUDA = [
    Case("chamfer-32x2048", "chamfer", shapes(32), BRUTE, kernel_seconds=80e-6),
    Case("chamfer-backward-32x2048", "chamfer_backward", shapes(32), BRUTE, ratio=3),
    Case("chamfer-32x16384", "chamfer", shapes(32, 16384), BRUTE, seconds=0.8e-3, ratio=10),
    # SciPy runs on the CPU. It is here to check results that brute force takes too long for.
    Case("chamfer-lidar", "chamfer", clouds.lidar, ("keops", "ckdtree")),
    Case("chamfer-1M", "chamfer", uniform(1, MILLION), ("keops", "ckdtree"), seconds=4e-3),
    *hard_chamfer(("ckdtree",), 8, 16384),
    Case("knn32-1M", "knn", uniform(1, MILLION), ("ckdtree",), {"k": 32}, seconds=7e-3),
    wide_knn(32, 2048, 64, 20, EXACT_KNN, ratio=2),
    wide_knn(1000, 25, 640, 1, ("cdist",), ratio=None),
    EPISODE,
    farthest("32x8192", shapes(32, 8192), 2048, peers=("torch_fps",), ratio=2),
    farthest("32x2048", shapes(32), 512, peers=("torch_fps",)),
    farthest("lidar", clouds.lidar, 4096, peers=("torch_fps",)),
    replace(BALLS[0], peers=("cdist",)),
    *DROP_INS,
    GPS,
    *MEMORY,
    Case("emd-16x16384", "emd", shapes(16, 16384)),  # shows how much of the card one pair uses
    *on_each_kind("emd-4x2048", "emd", 4, peers=("scipy_assignment",)),
    *on_each_kind("emd-100x100", "emd_matrix", 100, seconds=2),
    Case("emd-loss-32x8192", "emd_backward", shapes(32, 8192), ("plain_auction",), LOOSE, ratio=1),
    Case("evaluate-emd-100v100", "evaluate", shapes(100), ("every_pair",), ratio=5),
    Case("matrix-chamfer-405+405", "chamfer_pool", shapes(405), seconds=0.8),
    replace(GDPNET, peers=(), seconds=300 / 6200),  # 200 epochs of ModelNet10 in 5 minutes
]

CASES = {"cpu": {case.name: case for case in CPU}, "cuda": {case.name: case for case in CUDA}}

# The largest relative distance, in the Euclidean norm, between a peer's result and ours. It allows
# for peers that take distances from a matrix product, and so pick other neighbours in near-ties.
TOLERANCES = {
    "chamfer": 1e-3,
    "chamfer_matrix": 1e-4,
    "chamfer_backward": 2e-2,
    "chamfer_ragged": 1e-3,
    "knn": 1e-4,
    "knn_backward": 2e-2,
    "ball": 1e-2,
    "episode": 2e-2,
    "farthest": 5e-2,  # of `spacing` in suite.py: another start gives other points
    "emd": 1.02e-2,
    "evaluate": 1.02e-2,
}
