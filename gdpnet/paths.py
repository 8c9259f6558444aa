"""The ways from clouds to z, the head's first linear layer on the mean of the point features."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import pointmetrics as pm
from gdpnet.layers import Affine

# From a gradient with respect to z to the gradient with respect to the points.
Pullback = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class DirectPath:
    """The specification: the point network runs on every point."""

    embed: Callable[[Tensor], Tensor]
    layers: list[Affine]
    activation: Callable[[Tensor], Tensor]
    projection: Affine

    def encode(self, clouds: Tensor) -> Tensor:
        features = self.embed(clouds)
        for layer in self.layers:
            features = self.activation(layer(features))
        return self.projection(features.mean(1))

    def linearize(self, clouds: Tensor) -> tuple[Tensor, Pullback]:
        differentiable = torch.is_grad_enabled()
        clouds = clouds.detach().requires_grad_()
        with torch.enable_grad():
            z = self.encode(clouds)
        return z, lambda g: torch.autograd.grad(z, clouds, g, create_graph=differentiable)[0]

    def frozen(self) -> "DirectPath":
        layers = [layer.detach() for layer in self.layers]
        return DirectPath(self.embed, layers, self.activation, self.projection.detach())


@dataclass(frozen=True)
class GridPath:
    """The point network has run once, on the grid's nodes, and clouds read it through splines."""

    size: int
    table: Tensor  # (nodes, width)
    weight: Tensor | None  # of the projection; None once it is folded into the table
    bias: Tensor

    def encode(self, clouds: Tensor) -> Tensor:
        pooled = pool(splat(clouds, self.size), self.table, clouds.shape[1])
        if self.weight is None:
            return pooled + self.bias
        return torch.addmm(self.bias, pooled, self.weight.T)

    def linearize(self, clouds: Tensor) -> tuple[Tensor, Pullback]:
        def pullback(g: Tensor) -> Tensor:
            g = (g if self.weight is None else g @ self.weight) / clouds.shape[1]
            fields = g.to(self.table.dtype) @ self.table.T
            return pm.interpolate(fields, clouds, self.size, ball=True, gradient=True)

        return self.encode(clouds), pullback

    def frozen(self) -> "GridPath":
        table, bias = self.table.detach(), self.bias.detach()
        weight = None if self.weight is None else self.weight.detach()
        if weight is not None and weight.shape[0] <= weight.shape[1]:
            table, weight = table @ weight.T.to(table.dtype), None
        return GridPath(self.size, table, weight, bias)


def splat(clouds: Tensor, size: int) -> Tensor:
    return pm.splat(clouds, size, ball=True)


def pool(counts: Tensor, table: Tensor, points: int) -> Tensor:
    """The mean of the table's splines over the clouds that gave these counts."""
    return (counts.to(table.dtype) @ table).to(counts.dtype) / points
