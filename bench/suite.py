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
from bench.cases import CASES, OURS, TOLERANCES, Case
from bench.contenders import CONTENDERS

JOB = json.loads(os.environ["POINTMETRICS_BENCH_JOB"])
NAME, DEVICE, FOLDER = JOB["contender"], JOB["device"], Path(JOB["folder"])
CONTENDER = CONTENDERS[NAME]
SLOW = 2.0  # seconds; beside such a call, warming up does not matter


def prepare(case: Case) -> Callable[[], Any]:
    work = getattr(importlib.import_module(f"bench.contenders.{NAME}"), case.work)
    x, y = np.load(FOLDER / f"{case.name}.clouds.npy")
    if not CONTENDER.tensors:
        return partial(work, x, y, **case.options)
    import torch

    call = partial(work, *(torch.from_numpy(side).to(DEVICE) for side in (x, y)), **case.options)
    if DEVICE == "cpu":
        return call

    def finished() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    return finished


def check(case: Case, result: Any) -> None:
    """Our process runs first, and leaves its result for the peers to compare theirs with."""
    result = np.asarray(result.cpu() if hasattr(result, "cpu") else result, np.float64)
    assert np.isfinite(result).all(), "the result is not finite"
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


@pytest.mark.parametrize("name", JOB["cases"])
def test_case(benchmark: Any, name: str) -> None:
    case = CASES[DEVICE][name]
    call = prepare(case)
    notes = benchmark.extra_info
    if case.measure_memory and NAME == OURS:  # before any call has left scratch memory behind
        notes["peak_bytes"] = meters.peak_bytes(call, DEVICE)
    result, seconds = timed(call)
    check(case, result)
    del result
    if seconds < SLOW or CONTENDER.compiles:
        _, seconds = timed(call)
    rounds = int(np.clip(JOB["seconds"] / seconds, 3 if seconds < SLOW / 2 else 1, 1000))

    processor, wall = time.process_time(), time.perf_counter()
    benchmark.pedantic(call, rounds=rounds)
    notes["busy_threads"] = (time.process_time() - processor) / (time.perf_counter() - wall)
    if case.kernel_seconds and NAME == OURS:
        notes["kernel_seconds"] = meters.kernel_seconds(call)
