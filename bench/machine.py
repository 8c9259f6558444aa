"""What a run was measured on."""

import importlib.metadata
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from bench.contenders import CONTENDERS

# Each can make a contender slower than it would be.
SETTINGS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MKL_ENABLE_INSTRUCTIONS", "POINTMETRICS_SIMD")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    file = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", file.read_text()) if file.exists() else []
    return names[0] if names else platform.processor() or platform.machine()


def describe(
    device: str, threads: int, peers: Iterable[str], absent: Iterable[str]
) -> dict[str, str]:
    import pointmetrics as pm

    info, owners = pm.info(), importlib.metadata.packages_distributions()
    packages = {CONTENDERS[peer].package for peer in peers} - {"pointmetrics", "torch"}
    names = sorted({name for package in packages for name in owners.get(package, [])})
    versions = [f"{name} {info[name]}" for name in ("pointmetrics", "python", "torch")]
    versions += [f"{name} {importlib.metadata.version(name)}" for name in names]
    return {
        "CPU": f"{processor()}, {info['simd']} kernels, {threads} of {usable_cores()} threads",
        "GPU": info["cuda_devices"][0] if device == "cuda" else "",
        "Versions": ", ".join(versions),
        "Not installed": ", ".join(sorted(CONTENDERS[peer].package for peer in absent)),
        "Settings": ", ".join(
            f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ
        ),
    }
