"""Asks torch how the current call is being run. Its private queries are all gathered here."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

_subclass_like = torch._C._dispatch_isTensorSubclassLike  # also true under any dispatch mode
_has_torch_function = torch.overrides.has_torch_function  # also true under any function mode


def transformed() -> bool:
    """Under a functorch transform or forward mode, where only torch's own derivatives are safe."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def plain(tensors: list[Tensor]) -> bool:
    """Ordinary tensors in eager mode, with no compiler, tracer, mode or transform watching."""
    return not (
        torch.compiler.is_compiling()
        or any(map(_subclass_like, tensors))
        or _has_torch_function(tensors)
        or transformed()
        or torch._C._is_tracing()
    )


def profiling() -> bool:
    return torch.autograd._profiler_enabled()


def readable(tensor: Tensor) -> bool:
    """Whether its values can be looked at without waiting for a device or breaking a graph."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and not _subclass_like(tensor)


def backward_needs_torch(upstream: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched."""
    return (
        torch.is_grad_enabled()
        or transformed()
        or torch._C._functorch.is_legacy_batchedtensor(upstream)
    )
