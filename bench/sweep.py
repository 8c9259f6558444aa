"""Rows far from the headline sizes and shapes. Each should be twice as fast as its peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench import clouds, odd_clouds
from bench.case import Case

Make = Callable[[], clouds.Clouds]

TREES = ("pykdtree", "ckdtree")
DENSE = ("cdist", "faiss")  # their products lose the digits of very near neighbours
SOLVERS = ("pot", "scipy_assignment")
TINY_CALL = 40e-6


def row(name: str, work: str, make: Make, peers: tuple[str, ...], **fields: Any) -> Case:
    return Case(f"sweep-{name}", work, make, peers, **{"ratio": 2} | fields)


def knn(k: int, name: str, make: Make, peers: tuple[str, ...] = TREES, **fields: Any) -> Case:
    return row(f"knn{k}-{name}", "knn", make, peers, options={"k": k}, **fields)


def chamfer(name: str, make: Make, peers: tuple[str, ...] = TREES, **fields: Any) -> Case:
    return row(f"chamfer-{name}", "chamfer", make, peers, **fields)


def emd(name: str, make: Make, **fields: Any) -> Case:
    return row(f"emd-{name}", "emd", make, SOLVERS, threads=1, **fields)


def sized(batch: int, queries: int, points: int, dim: int = 3) -> Make:
    return partial(odd_clouds.unequal, batch, queries, points, dim)


def odd(kind: str, batch: int, points: int) -> Make:
    return partial(odd_clouds.KINDS[kind], batch, points)


def ragged(name: str, lengths: list[int], peers: tuple[str, ...] = TREES) -> Case:
    make = partial(clouds.uniform, len(lengths), max(lengths))
    return row(
        f"chamfer-ragged-{name}", "chamfer_ragged", make, peers, options={"lengths": lengths}
    )


def ball(name: str, make: Make, centres: int, radius: float, peers: tuple[str, ...]) -> Case:
    def sampled() -> clouds.Clouds:
        x, _, source = make()
        return clouds.Clouds(x[:, :: x.shape[1] // centres][:, :centres], x, source)

    return row(f"ball-{name}", "ball", sampled, peers, options={"radius": radius, "count": 32})


tiny = {"ratio": None, "seconds": TINY_CALL}
shapes = partial(clouds.shapes, 4, 8192)

SIZES = [
    chamfer("1x16", sized(1, 16, 16), (*TREES, "cdist"), **tiny),
    knn(4, "1x16", sized(1, 16, 16), (*TREES, *DENSE), **tiny),
    row("emd-1x16", "emd", sized(1, 16, 16), SOLVERS, **tiny),
    row("chamfer-backward-1x16", "chamfer_backward", sized(1, 16, 16), ("cdist",)),
    chamfer("1x256", sized(1, 256, 256), (*TREES, "cdist")),
    chamfer("4096x16", sized(4096, 16, 16), ("cdist",)),
    row("chamfer-backward-4096x16", "chamfer_backward", sized(4096, 16, 16), ("cdist",)),
    knn(8, "4096x32", sized(4096, 32, 32), ("cdist",)),
    emd("1024x16", sized(1024, 16, 16)),
    emd("256x64", sized(256, 64, 64)),
    emd("16x256", sized(16, 256, 256)),
    chamfer("10M", partial(clouds.uniform, 1, 10_000_000), TREES[:1], measure_memory=True),
]
UNEQUAL = [
    knn(1, "1v1M", sized(1, 1, 1_000_000), (*TREES, *DENSE)),
    knn(16, "16v1M", sized(1, 16, 1_000_000), (*TREES, "cdist")),
    knn(16, "256v1M", sized(1, 256, 1_000_000)),
    knn(16, "4096v1M", sized(1, 4096, 1_000_000)),
    knn(1, "1Mv16", sized(1, 1_000_000, 16), (*TREES, *DENSE)),
    knn(3, "1Mv256", sized(1, 1_000_000, 256)),
    chamfer("64v250k", sized(1, 64, 250_000), (*TREES, "cdist")),
    knn(10, "1v100k-64d", sized(1, 1, 100_000, 64), DENSE),
    knn(10, "32v100k-64d", sized(1, 32, 100_000, 64), DENSE),
    knn(10, "1v20k-640d", sized(1, 1, 20_000, 640), DENSE),
]
RAGGED = [
    ragged("64-to-2048", list(range(64, 2049, 64))),
    ragged("65536-and-31x64", [65536] + [64] * 31),
    ragged("1024-of-1-to-256", [1 + 37 * i % 256 for i in range(1024)], (*TREES, "chamferdist")),
]
BACKWARD = [
    row(f"chamfer-backward-{name}", "chamfer_backward", make, TREES[:1])
    for name, make in {
        "4x8192": shapes,
        "lidar": clouds.lidar,
        "1M": partial(clouds.uniform, 1, 1_000_000),
    }.items()
] + [
    row(
        f"knn20-backward-{dim}d",
        "knn_backward",
        sized(8, 1024, 1024, dim),
        ("cdist",),
        options={"k": 20},
    )
    for dim in (3, 64)
]
BALLS = [
    ball("512v2048", partial(clouds.shapes, 32, 2048), 512, 0.2, ("ckdtree", "cdist")),
    ball("4096vlidar", clouds.lidar, 4096, 0.5, ("ckdtree",)),
]
DIMENSIONS = [
    *(knn(8, f"{dim}d", sized(4, 8192, 8192, dim)) for dim in (1, 2, 6)),
    *(knn(8, f"{dim}d", sized(2, 4096, 4096, dim), (*TREES, *DENSE)) for dim in (10, 16)),
    *(
        knn(8, f"surface-in-{dim}d", partial(odd_clouds.embedded, 1, 32768, dim))
        for dim in (12, 16, 64)
    ),
    *(chamfer(f"{dim}d", sized(4, 1024, 1024, dim), ("cdist",)) for dim in (16, 64, 640)),
    chamfer("512x25-64d", sized(512, 25, 25, 64), ("cdist",)),
    emd("64x25-640d", sized(64, 25, 25, 640)),
    *(emd(f"{dim}d", sized(1, 1024, 1024, dim)) for dim in (1, 2, 6, 16, 64, 640)),
]
NEIGHBORS = [
    *(knn(k, "4x8192", shapes) for k in (2, 65, 256)),
    knn(1000, "1x8192", partial(clouds.shapes, 1, 8192), (*TREES, *DENSE)),
    knn(1000, "2048-64d", sized(1, 2048, 2048, 64), DENSE),
    knn(100, "2048-640d", sized(1, 2048, 2048, 640), DENSE),
    knn(1000, "8v1M", sized(1, 8, 1_000_000), (*TREES, "cdist")),
]
TYPES = [
    chamfer("float64", shapes, dtype="float64"),
    knn(16, "float64", shapes, dtype="float64"),
    knn(16, "float64-64d", sized(2, 2048, 2048, 64), ("cdist",), dtype="float64"),
    emd("float64", partial(clouds.shapes, 2, 1024), dtype="float64"),
    chamfer("bfloat16", shapes, dtype="bfloat16"),
]
GEOMETRY = [
    case
    for kind in odd_clouds.KINDS
    for case in (
        chamfer(kind, odd(kind, 2, 16384)),
        knn(16, kind, odd(kind, 2, 16384)),
        emd(kind, odd(kind, 1, 1024)),
    )
]

SWEEP = [*SIZES, *UNEQUAL, *RAGGED, *BACKWARD, *BALLS, *DIMENSIONS, *NEIGHBORS, *TYPES, *GEOMETRY]
