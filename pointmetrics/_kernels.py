"""The only code that talks to the native modules.

They take bare addresses, so every tensor is checked here first. A result that is not wanted is
None. Devices without kernels, and problems with nothing in them, go to the twin.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pointmetrics import _backends, _formulas, _gumbel, _twin, _validate
from pointmetrics._problem import (
    DISTANCES,
    MAX_SIZE,
    QUERYING_SIDES,
    TERMS,
    Clouds,
    Neighbors,
    Scoring,
    chunks,
)

_NOTHING: Any = None
NO_NEIGHBORS = Neighbors(_NOTHING, _NOTHING, _NOTHING, _NOTHING)


def empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Every output and every scratch buffer comes from here."""
    return like.new_empty(shape) if dtype is None else like.new_empty(shape, dtype=dtype)


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def dense(
    tensor: Tensor | None,
    name: str,
    like: Tensor,
    shape: Sequence[int],
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The tensor in row-major memory, after checking that it is what the kernel will assume."""
    if tensor is None:
        raise ValueError(f"{name} must be given")
    dtype = dtype or like.dtype
    if tensor.dtype != dtype or tensor.shape != shape or tensor.device != like.device:
        raise ValueError(
            f"{name} must be {dtype} of shape {tuple(shape)} on {like.device}, not "
            f"{tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
        )
    if tensor.is_neg() or not tensor.data_ptr():  # torch negates, and fills with zeros, lazily
        return empty(like, shape, dtype).copy_(tensor)
    return tensor.contiguous()


def checked(clouds: Clouds, allow_empty: bool) -> Clouds:
    """The clouds, fit for `cloud_arguments`. Values are checked where that needs no waiting."""
    x, y, x_lengths, y_lengths, pairs = clouds
    if x.ndim != 3 or y.ndim != 3 or x.dtype not in (torch.float32, torch.float64):
        raise ValueError("clouds must be float32 or float64 tensors of shape (B, N, D)")
    (x_count, x_size, dim), (y_count, y_size, _) = x.shape, y.shape
    if dim < 1 or max(x_size, y_size, dim) > MAX_SIZE:
        raise ValueError("a cloud may have at most 2^30 points, of 1 to 2^30 coordinates")
    same = y is x
    x = dense(x, "x", x, x.shape)
    y = x if same else dense(y, "y", x, (x_count if pairs is None else y_count, y_size, dim))
    if x_lengths is not None:
        x_lengths = _checked_lengths(x_lengths, "x_lengths", x, allow_empty)
    if y_lengths is not None:
        y_lengths = _checked_lengths(y_lengths, "y_lengths", y, allow_empty)
    if pairs is not None:
        pairs = dense(pairs, "pairs", x, (len(pairs), 2), torch.int64)
        _require_range(pairs[:, 0], "x's cloud numbers in pairs", 0, x_count)
        _require_range(pairs[:, 1], "y's cloud numbers in pairs", 0, y_count)
    return Clouds(x, y, x_lengths, y_lengths, pairs)


def _checked_lengths(lengths: Tensor, name: str, points: Tensor, allow_empty: bool) -> Tensor:
    lengths = dense(lengths, name, points, points.shape[:1], torch.int64)
    if lengths.is_cpu:
        _validate.length_values(lengths, points.shape[1], name, allow_empty)
    return lengths


def _require_range(values: Tensor, name: str, start: int, stop: int) -> None:
    if values.numel():
        least, most = values.aminmax()
        fine, message = (least >= start) & (most < stop), f"{name} must be in [{start}, {stop})"
        if values.is_cuda:
            torch._assert_async(fine, message)
        elif not fine:
            raise ValueError(message)


def native(clouds: Clouds) -> bool:
    """Whether `run` can serve these clouds."""
    x, y = clouds.x, clouds.y
    return bool(x.numel() and y.numel() and clouds.count_pairs() and _backends.select(x)[0])


def cloud_arguments(clouds: Clouds) -> tuple[tuple, tuple, tuple]:
    """The bindings' x, y and pairs. `clouds` must come from `checked`, and outlive the call."""
    x, y, x_lengths, y_lengths, pairs = clouds
    return (
        (x.data_ptr(), address(x_lengths), *x.shape),
        (y.data_ptr(), address(y_lengths), *y.shape),
        (address(pairs), clouds.count_pairs()),
    )


def run(function: str, like: Tensor, *arguments: Any) -> None:
    """Calls a native function in the dtype, on the device and on the current stream of `like`."""
    device, stream = like.get_device(), 0
    if like.is_cuda:
        if device != torch.cuda.current_device():
            with torch.cuda.device(device):
                return run(function, like, *arguments)
        stream = torch._C._cuda_getCurrentRawStream(device)
    deterministic = torch.are_deterministic_algorithms_enabled()
    # Freed on return, which is safe: the allocator hands it only to later work on this stream.
    scratch = []

    def allocate(size: int) -> int:
        scratch.append(empty(like, (size,), torch.uint8))
        return scratch[-1].data_ptr()

    module, path = _backends.select(like)
    is_double, threads = like.dtype == torch.float64, torch.get_num_threads()
    context = (is_double, threads, max(device, 0), stream, deterministic, path, allocate)
    return getattr(module, function)(context, *arguments)


def _search_arguments(
    clouds: Clouds, k: int, distance: str, direction: str, found: Neighbors
) -> tuple:
    if not 1 <= k <= MAX_SIZE:
        raise ValueError(f"k must be from 1 to 2^30, not {k}")
    sides = QUERYING_SIDES[direction]
    return (
        *cloud_arguments(clouds),
        k,
        DISTANCES.index(distance),
        (0 in sides, address(found.x_distances), address(found.x_indices)),
        (1 in sides, address(found.y_distances), address(found.y_indices)),
    )


def _score_arguments(s: Scoring, scales: Tensor | None, values: Tensor) -> tuple:
    components = 1 if s.table is None else s.table.shape[2]
    mixture = (address(s.table), s.alpha, s.beta, s.delta, components, s.tied)
    term = TERMS.index(s.term)
    return (term, s.mean, mixture, address(s.scales), s.scale, address(scales), values.data_ptr())


def _checked_scoring(clouds: Clouds, scoring: Scoring) -> Scoring:
    table, scales, x = scoring.table, scoring.scales, clouds.x
    if table is not None:
        if scoring.term == "distance":
            raise ValueError("a score of plain distances takes no mixture")
        shape = (3, scoring.k, max(table.shape[-1], 1))
        table = dense(table, "table", x, shape, _gumbel.table_dtype(x.device))
    elif scales is None:
        return scoring
    if scales is not None:
        scales = dense(scales, "scales", x, (clouds.count_pairs(),))
    return Scoring(table, scales, *scoring[2:])


def _checked_neighbors(clouds: Clouds, k: int, direction: str, found: Neighbors) -> Neighbors:
    tensors = [_NOTHING] * 4
    for side in QUERYING_SIDES[direction]:
        shape = (clouds.count_pairs(), clouds.points(side).shape[1], k)
        tensors[side] = dense(found[side], "distances", clouds.x, shape)
        tensors[2 + side] = dense(found[2 + side], "indices", clouds.x, shape, torch.int64)
    return Neighbors(*tensors)


def check_indices(clouds: Clouds, direction: str, found: Neighbors) -> None:
    """For neighbours that may not have come from a search. A GPU is spared the extra launches."""
    for side in QUERYING_SIDES[direction]:
        if (indices := found.of(side)[1]) is not None and indices.is_cpu:
            _require_range(indices, "indices", -1, clouds.points(1 - side).shape[1])


def new_neighbors(clouds: Clouds, k: int, direction: str) -> Neighbors:
    tensors = [_NOTHING] * 4
    for side in QUERYING_SIDES[direction]:
        points = clouds.points(side)
        shape = (clouds.count_pairs(), points.shape[1], k)
        tensors[side], tensors[2 + side] = empty(points, shape), empty(points, shape, torch.int64)
    return Neighbors(*tensors)


def new_scores(clouds: Clouds, scoring: Scoring, keep: bool) -> tuple[Tensor, Any, Neighbors]:
    """Room for the values, the scales that GPS used and, to `keep` them, the neighbours."""
    shape = (clouds.count_pairs(),)
    return (
        empty(clouds.x, shape),
        None if scoring.term == "distance" else empty(clouds.x, shape),
        new_neighbors(clouds, scoring.k, scoring.direction) if keep else NO_NEIGHBORS,
    )


def new_gradients(inputs: Sequence[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
    return [
        empty(tensor, tensor.shape) if want and tensor is not None else None
        for tensor, want in zip(inputs, wanted, strict=True)
    ]


def search(clouds: Clouds, k: int, distance: str, direction: str, allow_empty: bool) -> Neighbors:
    clouds = checked(clouds, allow_empty)
    found = new_neighbors(clouds, k, direction)
    if native(clouds):
        run("search", clouds.x, _search_arguments(clouds, k, distance, direction, found))
    else:
        _twin.search(clouds, k, distance, direction, found)
    return found


def search_backward(
    clouds: Clouds,
    found: Neighbors,
    upstream: Sequence[Tensor | None],
    k: int,
    distance: str,
    direction: str,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    clouds = checked(clouds, allow_empty=True)
    found = _checked_neighbors(clouds, k, direction, found)
    sides: list = list(upstream)
    for side in QUERYING_SIDES[direction]:
        sides[side] = dense(sides[side], "upstream", clouds.x, found[side].shape)
    if not native(clouds):
        return _twin.search_backward(clouds, found, sides, distance, direction, wanted)
    gradients = new_gradients(clouds[:2], wanted)
    problem = _search_arguments(clouds, k, distance, direction, found)
    run("search_backward", clouds.x, problem, [*map(address, sides)], [*map(address, gradients)])
    return gradients


def score(clouds: Clouds, scoring: Scoring, keep: bool) -> tuple[Tensor, Any, Neighbors]:
    clouds = checked(clouds, allow_empty=False)
    scoring = _checked_scoring(clouds, scoring)
    values, scales, found = new_scores(clouds, scoring, keep)
    how = scoring.k, scoring.distance, scoring.direction
    if native(clouds):
        problem = _search_arguments(clouds, *how, found)
        run("score", clouds.x, problem, _score_arguments(scoring, scales, values))
        return values, scales, found
    if keep:
        _twin.search(clouds, *how, found)
        values.copy_(_formulas.score(clouds, scoring, found))
    else:
        for rows, part, part_scoring in chunks(clouds, scoring):
            values[rows] = _formulas.score(part, part_scoring, search(part, *how, True))
    if scales is not None:
        scales.copy_(_formulas.scales(clouds, scoring))
    return values, scales, found


def score_backward(
    clouds: Clouds,
    scoring: Scoring,
    values: Tensor,
    scales: Tensor | None,
    found: Neighbors,
    upstream: Tensor,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """Gradients of x, y and the mixture's table."""
    clouds = checked(clouds, allow_empty=True)
    scoring = _checked_scoring(clouds, scoring)
    x, shape = clouds.x, (clouds.count_pairs(),)
    found = _checked_neighbors(clouds, scoring.k, scoring.direction, found)
    values, upstream = dense(values, "values", x, shape), dense(upstream, "upstream", x, shape)
    scales = None if scoring.term == "distance" else dense(scales, "scales", x, shape)
    if not native(clouds):
        return _twin.score_backward(clouds, scoring, found, upstream, wanted)
    of_x, of_y, of_table = gradients = new_gradients((x, clouds.y, scoring.table), wanted)
    run(
        "score_backward",
        x,
        _search_arguments(clouds, scoring.k, scoring.distance, scoring.direction, found),
        _score_arguments(scoring, scales, values),
        upstream.data_ptr(),
        (address(of_x), address(of_y)),
        address(of_table),
    )
    return gradients
