"""Runs the suite once for each contender, each in its own process, and gathers the figures."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any
from xml.etree import ElementTree

import numpy as np

from bench.case import Case
from bench.cases import OURS
from bench.contenders import CONTENDERS

ROOT = Path(__file__).resolve().parents[1]
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

# Either `seconds` (the median) and more, or `error`.
Figures = dict[str, Any]


def installed(contender: str) -> bool:
    return importlib.util.find_spec(CONTENDERS[contender].package) is not None


def lower_levels(device: str) -> list[str]:
    """The contenders that are our own kernels, on a lower SIMD level than this machine's."""
    import pointmetrics as pm

    info = pm.info()
    lower = info["simd_levels"][: info["simd_levels"].index(info["simd"])] if info["simd"] else []
    return [name for name, one in CONTENDERS.items() if device == "cpu" and one.simd in lower]


def takes_part(contender: str, case: Case) -> bool:
    if CONTENDERS[contender].simd:
        return not all(CONTENDERS[peer].is_ours for peer in case.peers)
    return contender in case.peers


def run(
    cases: list[Case], peers: list[str], device: str, threads: int, seconds: float
) -> list[dict]:
    """A row for each case, with the figures of each contender that took part."""
    with tempfile.TemporaryDirectory(prefix="pointmetrics-bench-") as folder:
        rows = {case.name: stage(case, Path(folder), threads) for case in cases}
        for contender in [OURS, *peers]:
            groups: dict[tuple[int, str], list[str]] = {}
            for case, (name, row) in zip(cases, rows.items(), strict=True):
                peer_wanted = takes_part(contender, case) and "seconds" in row["figures"][OURS]
                if contender == OURS or peer_wanted:
                    alone = name if case.measure_memory else ""  # in a process of its own
                    groups.setdefault((row["threads"], alone), []).append(name)
            for (count, _), names in groups.items():
                print(f"{contender} ({count} threads): {' '.join(names)}", file=sys.stderr)
                job = dict(contender=contender, device=device, folder=folder, seconds=seconds)
                for name, figures in run_suite(job | {"cases": names}, count).items():
                    if rounds := figures.pop("our_rounds", None):  # taken in turns with these
                        rows[name]["figures"][OURS] |= {"seconds": median(rounds), "rounds": rounds}
                    rows[name]["figures"][contender] = figures
    return list(rows.values())


def rounded(points: np.ndarray, dtype: str) -> np.ndarray:
    if dtype != "bfloat16":
        return np.ascontiguousarray(points, dtype)
    import torch

    return torch.tensor(points).bfloat16().float().contiguous().numpy()


def stage(case: Case, folder: Path, threads: int) -> dict[str, Any]:
    x, y, source = case.clouds()
    x, y = (rounded(side, case.dtype) for side in (x, y))
    np.savez(folder / f"{case.name}.clouds.npz", x=x, y=y)
    return {
        "case": case.name,
        "data": source,
        "shape": x.shape,
        "threads": case.threads or threads,
        "figures": {},
    }


def run_suite(job: dict[str, Any], threads: int) -> dict[str, Figures]:
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment |= {
        "POINTMETRICS_BENCH_JOB": json.dumps(job),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    if simd := CONTENDERS[job["contender"]].simd:
        environment["POINTMETRICS_SIMD"] = simd
    with tempfile.TemporaryDirectory() as folder:
        timings, outcomes = Path(folder, "timings.json"), Path(folder, "outcomes.xml")
        command = [sys.executable, "-m", "pytest", "bench/suite.py", "-q", "--tb=short"]
        command += ["-p", "pytest_benchmark.plugin", "-p", "no:cacheprovider"]
        command += [f"--benchmark-json={timings}", f"--benchmark-storage={folder}"]
        command += [f"--junitxml={outcomes}"]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout[-4000:], done.stderr[-4000:], sep="\n", file=sys.stderr)
        ended = {"error": f"its process ended with status {done.returncode}"}
        share = CONTENDERS[job["contender"]].share
        return dict.fromkeys(job["cases"], ended) | errors(outcomes) | figures(timings, share)


def errors(file: Path) -> dict[str, Figures]:
    tests = ElementTree.parse(file).iter("testcase") if file.exists() else []
    return {
        test.attrib["name"].partition("[")[2][:-1]: {
            "error": failure.attrib["message"].split("\n")[0]
        }
        for test in tests
        for failure in test.iter("failure")
    }


def figures(file: Path, share: float) -> dict[str, Figures]:
    text = file.read_text() if file.exists() else ""
    return {
        entry["params"]["name"]: {
            "seconds": entry["stats"]["median"] / share,
            "rounds": [seconds / share for seconds in entry["stats"]["data"]],
            **entry["extra_info"],
        }
        for entry in (json.loads(text)["benchmarks"] if text else [])
    }
