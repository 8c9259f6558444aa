"""Chooses the native module that serves a device. None stands for the plain-torch twin."""

import contextlib
import functools
import importlib
import os
import platform
import warnings
from collections.abc import Iterator
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

import torch

from pointmetrics._version import __version__

PATHS = ("automatic", "brute", "tree", "wide")  # in the order of the native enumeration

_REBUILD = "pip install --force-reinstall --no-deps --no-cache-dir ."
_forced: tuple[ModuleType | None, int] | None = None


def select(tensor: torch.Tensor) -> tuple[ModuleType | None, int]:
    """The module that serves this tensor's device, and the path that it should take."""
    if _forced is not None:
        return _forced
    if tensor.is_cpu:
        return _cpu_module(), 0
    return _cuda_module() if tensor.is_cuda else None, 0


@contextlib.contextmanager
def override(module: ModuleType | None, path: str = "automatic") -> Iterator[None]:
    """For tests and tuning: sends every call, from every thread, to this module and path."""
    global _forced
    previous, _forced = _forced, (module, PATHS.index(path))
    try:
        yield
    finally:
        _forced = previous


def load(name: str) -> ModuleType | None:
    """A native module, or None if it was not built. One that is built but broken raises."""
    return importlib.import_module(f"pointmetrics.{name}") if _built(name) else None


def _built(name: str) -> bool:
    """Looks in this folder alone: an editable install elsewhere would offer its own modules."""
    return PathFinder.find_spec(name, [os.path.dirname(__file__)]) is not None


def simd_levels() -> list[str]:
    """The SIMD levels that are built and that this processor can run, lowest first."""
    baseline = load("_cpu_baseline")
    runnable = baseline.targets() if baseline else []
    return [level for level in runnable if _built(f"_cpu_{level}")]


def simd_level() -> str | None:
    levels, wanted = simd_levels(), os.environ.get("POINTMETRICS_SIMD")
    if wanted and wanted not in levels:
        raise RuntimeError(
            f"POINTMETRICS_SIMD={wanted} is not a level that this build can run on this "
            f"processor; the choices are: {', '.join(levels) or 'none'}"
        )
    return wanted or (levels[-1] if levels else None)


@functools.cache
def _cpu_module() -> ModuleType | None:
    level = simd_level()
    if level is None:
        warnings.warn(
            f"pointmetrics found no CPU kernels in {os.path.dirname(__file__)} and uses slow "
            "plain-torch code. Install it with pip, and import it from outside its source folder.",
            stacklevel=2,
        )
        return None
    return load(f"_cpu_{level}")


@functools.cache
def _cuda_module() -> ModuleType | None:
    if torch.version.hip:  # ROCm calls its devices "cuda" too
        return None
    module = load("_cuda")
    if module is None:
        warnings.warn(
            "pointmetrics was built without CUDA kernels and uses slow plain-torch code on the "
            f"GPU. Put nvcc on PATH and rebuild from its source folder: {_REBUILD}",
            stacklevel=2,
        )
    return module


def info() -> dict[str, Any]:
    """Versions, the SIMD level in use and the CUDA architectures built (empty without nvcc)."""
    cuda = load("_cuda")
    return {
        "pointmetrics": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "simd": simd_level(),
        "simd_levels": simd_levels(),
        "threads": torch.get_num_threads(),
        "cuda_architectures": cuda.targets() if cuda else [],
        "cuda_devices": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
    }
