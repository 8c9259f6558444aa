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


def episode_gradient(similarities: Loss, x: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy of queries `x` against classes `y`. Both get gradients; x's is returned."""
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    labels = torch.arange(len(x), device=x.device) % len(y)
    loss = torch.nn.functional.cross_entropy(similarities(x, y), labels)
    return torch.autograd.grad(loss, (x, y))[0]


def gps_of_matrix(distances: Tensor, power: int) -> Tensor:
    """(S, R), from an (S, N, R, M) matrix whose `power` is the squared distances."""
    of_x, of_y = (5 * distances.min(axis).values ** power for axis in (3, 1))
    return (of_x * (-of_x).exp()).sum(1) + (of_y * (-of_y).exp()).sum(2)
