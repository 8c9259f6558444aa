"""The pytest-benchmark suite of one contender. bench.runner starts it in a process of its own."""

import importlib
import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from bench import meters
from bench.case import Case
from bench.cases import CASES, OURS, TOLERANCES
from bench.contenders import CONTENDERS

JOB = json.loads(os.environ["POINTMETRICS_BENCH_JOB"])
NAME, DEVICE, FOLDER = JOB["contender"], JOB["device"], Path(JOB["folder"])
CONTENDER = CONTENDERS[NAME]
SLOW = 2.0  # seconds; beside such a call, warming up does not matter
FEWEST_TURNS = 7  # fewer cannot tell calls apart that differ by a tenth


def clouds_of(case: Case) -> tuple[np.ndarray, np.ndarray]:
    with np.load(FOLDER / f"{case.name}.clouds.npz") as sides:
        return sides["x"], sides["y"]


def prepare(case: Case, contender: str, x: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    module = OURS if CONTENDERS[contender].simd else contender
    work = getattr(importlib.import_module(f"bench.contenders.{module}"), case.work)
    if not CONTENDER.tensors:
        return partial(work, x, y, **case.options)
    import torch

    # Copies, which torch aligns as it does a network's outputs.
    sides = (torch.tensor(side, dtype=getattr(torch, case.dtype), device=DEVICE) for side in (x, y))
    call = partial(work, *sides, **case.options)
    if DEVICE == "cpu":
        return call

    def finished() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    return finished


def spacing(cloud: np.ndarray, indices: np.ndarray) -> tuple[float, float]:
    """How far a point can be from a sample, and how near two of the sample are."""
    from scipy.spatial import cKDTree

    tree = cKDTree(cloud[indices.astype(int)])
    return tree.query(cloud)[0].max(), tree.query(tree.data, 2)[0][:, 1].min()


def check(case: Case, x: np.ndarray, result: Any) -> None:
    """Our process runs first, and leaves its result for the peers to compare theirs with."""
    result = np.asarray(result.cpu() if hasattr(result, "cpu") else result, np.float64)
    assert np.isfinite(result).all(), "the result is not finite"
    if case.work == "farthest":
        result = np.array(list(map(spacing, x, result)))
    file = FOLDER / f"{case.name}.result.npy"
    if NAME == OURS:
        np.save(file, result)
    elif CONTENDER.comparable:
        ours = np.load(file)
        error = np.linalg.norm(result.reshape(ours.shape) - ours) / np.linalg.norm(ours)
        assert error <= TOLERANCES[case.work], f"disagrees with ours by {error:.2g}"


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def alternate(
    benchmark: Any, call: Callable[[], Any], ours: Callable[[], Any], rounds: int
) -> list[float]:
    """Times `ours` before each round of `call`, so that whatever disturbs one disturbs both."""
    ours()
    times: list[float] = []
    rounds = max(rounds, FEWEST_TURNS)
    benchmark.pedantic(call, setup=lambda: times.append(timed(ours)[1]), rounds=rounds)
    return times


@pytest.mark.parametrize("name", JOB["cases"])
def test_case(benchmark: Any, name: str) -> None:
    case = CASES[DEVICE][name]
    x, y = clouds_of(case)
    call = prepare(case, NAME, x, y)
    notes = benchmark.extra_info
    if case.measure_memory and NAME == OURS:  # before any call has left scratch memory behind
        notes["peak_bytes"] = meters.peak_bytes(call, DEVICE)
    result, seconds = timed(call)
    check(case, x, result)
    del result
    if seconds < SLOW or CONTENDER.compiles:
        _, seconds = timed(call)
    rounds = int(np.clip(JOB["seconds"] / seconds, 3 if seconds < SLOW / 2 else 1, 1000))

    if CONTENDER.alternates:
        notes["our_rounds"] = alternate(benchmark, call, prepare(case, OURS, x, y), rounds)
        return
    processor, wall = time.process_time(), time.perf_counter()
    benchmark.pedantic(call, rounds=rounds)
    notes["busy_threads"] = (time.process_time() - processor) / (time.perf_counter() - wall)
    if case.kernel_seconds and NAME == OURS:
        notes["kernel_seconds"] = meters.kernel_seconds(call)
