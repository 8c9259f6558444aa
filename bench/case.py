"""What defines one row of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench import clouds


@dataclass(frozen=True)
class Case:
    name: str
    work: str  # the name of a function that each contender has
    clouds: Callable[[], clouds.Clouds]
    peers: tuple[str, ...] = ()  # modules of bench.contenders; hopelessly slow ones are left out
    options: dict[str, Any] = field(default_factory=dict)
    threads: int | None = None  # None: those of the run
    dtype: str = "float32"  # NumPy peers get bfloat16's values in float32

    # Targets.
    ratio: float | None = None  # at least: the fastest peer's time over ours
    seconds: float | None = None  # at most, as are the rest
    kernel_seconds: float | None = None
    megabytes: float | None = None

    measure_memory: bool = False
