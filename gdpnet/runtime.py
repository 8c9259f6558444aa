"""What every job needs from its surroundings: a device, a progress bar, notes and safe writing."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch
from tqdm import tqdm

from pointmetrics.cli.toolkit import choose_device

PathLike = str | os.PathLike[str]
Device = torch.device | str | None

notes = logging.getLogger("gdpnet")


def resolve_device(device: Device) -> torch.device:
    """The device asked for, or else this process's GPU, or else the CPU."""
    return choose_device(torch.device(device) if device else None)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and supported()


def progress_bar(items: Iterable[Any] | None, shown: bool, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every redraw
    return tqdm(items, disable=not shown, mininterval=interval, delay=1, **options)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Whenever the process dies, `path` holds either its old content or all of the new."""
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
