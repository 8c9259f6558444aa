"""The transport term: the sampler's gradient should carry a start cloud to its matched real one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import pointmetrics as pm
from gdpnet.network import Network
from gdpnet.settings import Settings
from gdpnet.starts import Starts, draw_gaussians, fit_gaussians


class Pairs(NamedTuple):
    """Point i of a start cloud is matched to point i of its target."""

    starts: Tensor
    targets: Tensor
    labels: Tensor

    def between(self, generator: torch.Generator) -> Tensor:
        """For each pair, a cloud at a uniformly random place on the line from start to target."""
        like = self.starts
        times = torch.rand(len(like), 1, 1, generator=generator, device=like.device)
        return torch.lerp(self.starts, self.targets, times.to(like.dtype))


def match_pairs(
    real: Tensor, labels: Tensor, starts: Starts, settings: Settings, generator: torch.Generator
) -> Pairs:
    if settings.start == "shape":
        # The target's own Gaussian is that of a random training shape, as in sampling. Pairing
        # them teaches a chain to keep its start's proportions, not to drift to the class mean.
        clouds = draw_gaussians(fit_gaussians(real), real.shape[1], generator)
    else:
        clouds = starts.draw(labels, real.shape[1], generator)
    partners = pm.match(clouds, real, distance="squared", rtol=settings.match_rtol).indices
    return Pairs(clouds, pm.gather(real, partners), labels)


def transport_loss(network: Network, clouds: Tensor, pairs: Pairs, settings: Settings) -> Tensor:
    """The error after a long step from `clouds`, relative to that of not moving."""
    gradient, _ = network.energy_gradient(clouds, pairs.labels)
    landed = clouds - settings.transport_steps * settings.step_size * gradient
    error = _ERRORS[settings.transport_loss]
    return error(landed, pairs.targets) / error(clouds, pairs.targets).clamp_min(1e-12)


def _matched(clouds: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.mse_loss(clouds, targets)


def _chamfer(clouds: Tensor, targets: Tensor) -> Tensor:
    return pm.chamfer(clouds, targets)


def _gps(clouds: Tensor, targets: Tensor) -> Tensor:
    return pm.gps_loss(clouds, targets)


_ERRORS = {"matched": _matched, "chamfer": _chamfer, "gps": _gps}


class Matchings(nn.Module):
    """A ring of the latest matched pairs. A matching costs far more than a use of it."""

    clouds: Tensor
    labels: Tensor
    added: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        size = settings.stored_matchings if settings.transport_weight else 0
        self.register_buffer("clouds", torch.zeros(size, 2, settings.points, 3))
        self.register_buffer("labels", torch.zeros(size, dtype=torch.int64))
        self.register_buffer("added", torch.tensor(0))

    def __len__(self) -> int:
        return min(int(self.added), len(self.labels))

    def fill_up(self, fresh: Pairs, count: int, generator: torch.Generator) -> Pairs:
        """The fresh pairs, and distinct stored ones to make `count`."""
        slots = torch.randperm(len(self), generator=generator, device=self.labels.device)
        slots = slots[: count - len(fresh.labels)]
        stored = (*self.clouds[slots].unbind(1), self.labels[slots])
        return Pairs(*(torch.cat(parts) for parts in zip(fresh, stored, strict=True)))

    def store(self, fresh: Pairs) -> None:
        size = len(self.labels)
        starts, targets, labels = (part[:size] for part in fresh)
        slots = (self.added + torch.arange(len(labels), device=labels.device)) % size
        self.clouds[slots] = torch.stack([starts, targets], 1)
        self.labels[slots] = labels
        self.added += len(labels)
