"""This process's place among those that train together."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class Ranks:
    """All ranks of the default process group, or this process alone if there is none."""

    def __init__(self, device: torch.device) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)
        self.is_first = self.rank == 0
        self._gradient_group = None
        if self.size > 1 and device.type == "cuda":
            torch.cuda.set_device(device)
            if dist.is_nccl_available() and "nccl" not in dist.get_backend():
                self._gradient_group = dist.new_group(backend="nccl")

    def average(self, tensor: Tensor) -> None:
        dist.all_reduce(tensor, group=self._gradient_group)
        tensor /= self.size

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on the first rank, and nothing on the others."""
        if self.size == 1:
            return [value]
        values = [None] * self.size if self.is_first else None
        dist.gather_object(value, values)
        return values or []
