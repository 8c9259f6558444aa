"""What happens to a batch of real clouds before the network sees it."""

import torch
from torch import Tensor

import pointmetrics as pm
from gdpnet.settings import Settings

COARSE_GRID = 10
# The most that a class's mean density may differ from its symmetric part, as a share of the
# variance between its shapes.
MOST_ASYMMETRY = 0.02


def class_mirrors(
    clouds: Tensor, labels: Tensor, class_count: int, axes: tuple[int, ...]
) -> Tensor:
    """(classes, 3): which of these axes can be flipped without changing a class's distribution.

    ModelNet10's chairs face along y and its sofas along x. A generator trained on both mirrored in
    x would make half of its sofas face backwards.
    """
    mirrors = torch.zeros(class_count, 3, dtype=torch.bool)
    for label in labels.unique().tolist() if axes else ():
        densities = pm.splat(clouds[labels == label], COARSE_GRID)
        mean, variance = densities.mean(0), densities.var(0, correction=0).sum()
        cube = mean.view(COARSE_GRID, COARSE_GRID, COARSE_GRID)
        for axis in axes:
            asymmetry = ((cube - cube.flip(axis)) / 2).square().sum()
            mirrors[label, axis] = asymmetry < MOST_ASYMMETRY * variance
    return mirrors


def augment(
    clouds: Tensor, mirrors: Tensor, settings: Settings, generator: torch.Generator
) -> Tensor:
    """Takes `settings.points` random points of each cloud, mirrored and stretched at random.

    `mirrors` is (B, 3): the axes that may be flipped in each cloud.
    """
    count, size, _ = clouds.shape
    if size < settings.points:
        raise ValueError(f"the clouds have {size} points, but settings.points is {settings.points}")

    def signed_uniform() -> Tensor:
        return 2 * torch.rand(count, 1, 3, generator=generator, device=clouds.device) - 1

    if size > settings.points:
        chosen = torch.randperm(size, generator=generator, device=clouds.device)[: settings.points]
        clouds = clouds[:, chosen]
    if settings.mirror_axes:
        clouds = torch.where(mirrors[:, None] & (signed_uniform() < 0), -clouds, clouds)
    if settings.stretch:
        stretched = clouds * (settings.stretch * signed_uniform()).exp()
        clouds = stretched * (_radii(clouds) / _radii(stretched).clamp_min(1e-12))
    return clouds


def _radii(clouds: Tensor) -> Tensor:
    return torch.linalg.vector_norm(clouds, dim=2, keepdim=True).amax(1, keepdim=True)
