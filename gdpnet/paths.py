"""The ways from clouds to z, the head's first linear layer on the mean of the point features."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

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
