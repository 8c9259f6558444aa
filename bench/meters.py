"""Measurements other than wall time. Torch is imported late: the NumPy peers must not load it."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path


def resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def peak_bytes(call: Callable[[], object], device: str) -> int | None:
    """The most memory that the call holds beyond its inputs; None where that cannot be told."""
    if device == "cuda":
        import torch

        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    try:
        ctypes.CDLL(None).malloc_trim(0)  # or freed pages would serve the call unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError):
        return None
    before = resident_bytes("VmRSS")
    call()
    return resident_bytes("VmHWM") - before


def kernel_seconds(call: Callable[[], object], calls: int = 50) -> float | None:
    """The card's time in one call's kernels; None if the profiler saw none."""
    from torch.autograd import DeviceType
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(calls):
            call()
    kernels = [event for event in profiler.events() if event.device_type == DeviceType.CUDA]
    return sum(event.device_time_total for event in kernels) / calls / 1e6 or None
