"""The options that `compare` and `evaluate` share."""

import argparse
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pointmetrics import io
from pointmetrics.cli._output import notes

EMD_LIMIT = 20_000
# Squares of distances beyond this overflow float32; the kernels would give infinities.
_LARGEST = {np.dtype(np.float32): 1e17, np.dtype(np.float64): 1e150}


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    if int(text) >= 2**63:
        raise argparse.ArgumentTypeError("must be below 2^63")
    return int(text)


def positive_count(text: str) -> int:
    if whole_number(text) == 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def comma_list(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def add_input_arguments(parser: argparse.ArgumentParser, mesh_default: str) -> None:
    parser.epilog = f"formats: {' '.join(io.SUFFIXES)}"
    parser.add_argument(
        "--device",
        type=_device,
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

    first = read(paths[0], **_reader_options(args, 0, count_beside([])))
    second = read(paths[1], **_reader_options(args, 1, count_beside(first)))
    if any(cloud.sampled for cloud in first) and count_beside(second) != count_beside([]):
        first = read(paths[0], **_reader_options(args, 0, count_beside(second)))
    return first, second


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
    largest = np.abs(cloud.points).max()
    if largest > _LARGEST[cloud.points.dtype]:
        raise ValueError(f"{cloud.name}: a coordinate of {largest:.3g} is too large to square")
    points = io.normalize(cloud.points) if args.normalize else cloud.points
    return io.subsample(points, args.points or len(points), seed=args.seed)


def choose_device(args: argparse.Namespace) -> torch.device:
    """The device asked for, or this process's GPU if there is one for each process."""
    gpus = torch.cuda.device_count()
    enough = gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    device = args.device or torch.device("cuda" if enough else "cpu")
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= gpus:
        raise ValueError(f"there is no cuda:{index}: torch sees {gpus} GPUs")
    return torch.device("cuda", index)


def _device(text: str) -> torch.device:
    kind, _, index = text.partition(":")
    if text not in ("cpu", "cuda") and not (kind == "cuda" and index.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return torch.device(text)
