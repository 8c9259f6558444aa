"""The two inputs of `compare` and `evaluate`: their options, and reading them."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

from pointmetrics import io
from pointmetrics.cli._output import notes
from pointmetrics.cli._values import comma_list, device_name, positive_count, whole_number

EMD_LIMIT = 20_000
_MESH_SUFFIXES = (".obj", ".off", ".stl")
# Squares of distances beyond this overflow float32; the kernels would give infinities.
_LARGEST = {np.dtype(np.float32): 1e17, np.dtype(np.float64): 1e150}


def add_input_arguments(parser: argparse.ArgumentParser, mesh_default: str) -> None:
    parser.epilog = f"formats: {' '.join(io.SUFFIXES)}"
    parser.add_argument(
        "--device",
        type=device_name,
        help="cpu, cuda or cuda:N (default: a GPU where there is one)",
    )
    group = parser.add_argument_group("reading the files")
    group.add_argument(
        "--points",
        type=positive_count,
        metavar="N",
        help="sample N points from each mesh and keep a random N of each larger cloud "
        f"(default: clouds stay whole, and a mesh gives {mesh_default})",
    )
    group.add_argument("--seed", type=whole_number, default=0, help="for sampling (default: 0)")
    group.add_argument(
        "--vertices", action="store_true", help="take a mesh's vertices, not samples of its surface"
    )
    group.add_argument(
        "--normalize", action="store_true", help="centre each cloud and scale it to radius 1"
    )
    group.add_argument(
        "--columns",
        type=comma_list,
        action="append",
        metavar="X,Y,Z",
        help="a table's or array's coordinates, by name or by number from 1; "
        "give it twice where the two inputs differ",
    )
    group.add_argument(
        "--key",
        action="append",
        metavar="NAME",
        help="the array to read in an NPZ or HDF5 file; give it twice where the two inputs differ",
    )


def read_inputs(
    paths: tuple[str, str],
    args: argparse.Namespace,
    read: Callable[..., list[io.Cloud]],
    mesh_points: Callable[[list[io.Cloud]], int],
) -> tuple[list[io.Cloud], list[io.Cloud]]:
    """Both inputs. `mesh_points` sizes one's meshes from the other's clouds that are no meshes."""

    def count_beside(other: list[io.Cloud]) -> int:
        return args.points or mesh_points([cloud for cloud in other if not cloud.sampled])

    def read_side(side: int, other: list[io.Cloud]) -> list[io.Cloud]:
        return read(paths[side], **_reader_options(args, side, count_beside(other)))

    # Meshes that are read before the clouds that size them have to be read again.
    early, late = (1, 0) if paths[0].lower().endswith(_MESH_SUFFIXES) else (0, 1)
    clouds = {early: read_side(early, [])}
    clouds[late] = read_side(late, clouds[early])
    resized = count_beside(clouds[late]) != count_beside([])
    if resized and any(cloud.sampled for cloud in clouds[early]):
        clouds[early] = read_side(early, clouds[late])
    return clouds[0], clouds[1]


def _reader_options(args: argparse.Namespace, side: int, mesh_points: int) -> dict[str, Any]:
    options = {"mesh_points": None if args.vertices else mesh_points}
    for name in ("key", "columns"):
        given = getattr(args, name) or [None]
        if len(given) > 2:
            raise ValueError(f"--{name} is given once, or once for each of the two inputs")
        options[name] = given[min(side, len(given) - 1)]
    return {**options, "seed": args.seed}


def prepared_points(cloud: io.Cloud, args: argparse.Namespace) -> np.ndarray:
    if cloud.dropped:
        total = cloud.dropped + len(cloud.points)
        notes.warning(
            f"{cloud.name}: dropped {cloud.dropped:,} of {total:,} points "
            "for a NaN, infinite or missing coordinate"
        )
    largest = max(cloud.points.max(), -cloud.points.min())
    if largest > _LARGEST[cloud.points.dtype]:
        raise ValueError(f"{cloud.name}: a coordinate of {largest:.3g} is too large to square")
    points = io.normalize(cloud.points) if args.normalize else cloud.points
    return io.subsample(points, args.points or len(points), seed=args.seed)
