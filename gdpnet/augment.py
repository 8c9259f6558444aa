"""What happens to a batch of real clouds before the network sees it."""

import torch
from torch import Tensor

from gdpnet.settings import Settings


def augment(clouds: Tensor, settings: Settings, generator: torch.Generator) -> Tensor:
    """Takes `settings.points` random points of each cloud, mirrored and stretched at random."""
    count, size, _ = clouds.shape
    if size < settings.points:
        raise ValueError(f"the clouds have {size} points, but settings.points is {settings.points}")

    def signed_uniform() -> Tensor:
        return 2 * torch.rand(count, 1, 3, generator=generator, device=clouds.device) - 1

    if size > settings.points:
        chosen = torch.randperm(size, generator=generator, device=clouds.device)[: settings.points]
        clouds = clouds[:, chosen]
    if settings.mirror_axes:
        allowed = torch.tensor([axis in settings.mirror_axes for axis in range(3)])
        clouds = torch.where(allowed.to(clouds.device) & (signed_uniform() < 0), -clouds, clouds)
    if settings.stretch:
        stretched = clouds * (settings.stretch * signed_uniform()).exp()
        clouds = stretched * (_radii(clouds) / _radii(stretched).clamp_min(1e-12))
    return clouds


def _radii(clouds: Tensor) -> Tensor:
    return torch.linalg.vector_norm(clouds, dim=2, keepdim=True).amax(1, keepdim=True)
