"""Stochastic gradient Langevin dynamics on the points of a cloud."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gdpnet.model import GDPNet
from gdpnet.network import Network
from gdpnet.settings import Settings
from gdpnet.starts import into_ball, normal


@torch.no_grad()
def run_chains(
    network: Network,
    clouds: Tensor,
    labels: Tensor | None,
    settings: Settings,
    generator: torch.Generator | None,
) -> Tensor:
    """Lines 4 to 7 of Algorithm 1: descends E(X), or E(X, y) with labels."""
    # Under mean pooling a point's gradient shrinks as 1 / N, so this makes all sizes move alike.
    gain = clouds.shape[1] / settings.points
    limit = settings.gradient_clip / gain
    steps = clouds.new_full((len(clouds), 1, 1), settings.step_size * gain)
    previous = None
    for _ in range(settings.chain_steps):
        gradient, g = network.energy_gradient(clouds, labels)
        if settings.halve_on_reversal and previous is not None:
            steps = torch.where((g * previous).sum(1)[:, None, None] < 0, steps / 2, steps)
        previous = g
        clouds = torch.addcmul(clouds, gradient.clamp_(-limit, limit), steps, value=-1)
        if settings.noise:
            clouds.add_(normal(clouds.shape, clouds, generator), alpha=settings.noise)
        clouds = into_ball(clouds)
    return clouds


@torch.inference_mode(False)
@torch.no_grad()
def sample(
    model: GDPNet,
    labels: Tensor | Sequence[int],
    points: int = 2048,
    *,
    generator: torch.Generator | None = None,
    steps: int | None = None,
) -> Tensor:
    """(B, points, 3): a fresh chain for each label, on the model's device.

    The generator may be on any device. The model, its statistics and its gradients are left alone.
    """
    if points < 1:
        raise ValueError(f"points must be positive, not {points}")
    settings = model.settings if steps is None else model.settings.replace(chain_steps=steps)
    classes = model.checked_labels(torch.as_tensor(labels)).clone()
    network = model.network().frozen()
    return torch.cat(
        [
            run_chains(network, model.starts.draw(y, points, generator), y, settings, generator)
            for y in classes.split(model.clouds_per_chunk(points))
        ]
    )
