"""What the torch contenders share."""

from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def gradient(loss: Loss, x: Tensor, y: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    value = loss(x, y)
    return torch.autograd.grad(value.mean() if value.ndim else value, x)[0]


def squared_to(x: Tensor, y: Tensor, indices: Tensor) -> Tensor:
    return (x - y.take_along_dim(indices[..., None], 1)).square().sum(2)


def chamfer_by_index(x: Tensor, y: Tensor, of_x: Tensor, of_y: Tensor) -> Tensor:
    """Far cheaper to differentiate than a matrix of distances."""
    return squared_to(x, y, of_x).mean(1) + squared_to(y, x, of_y).mean(1)
