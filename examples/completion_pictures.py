"""A sheet of completions, and their neighbour distances under a fitted Gumbel mixture."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import pointmetrics as pm
from gdpnet.figures import draw_sheet

RANKS, COMPONENTS = 3, 3


def draw_completions(
    views: Tensor, completions: dict[str, Tensor], targets: Tensor, path: Path
) -> None:
    rows = {"input": views, **completions, "target": targets}
    draw_sheet(path, {name: clouds.cpu() for name, clouds in rows.items()})


def gumbel_densities(x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """(len(x), components): each component's part of the mixture's density at x = -log d."""
    gumbels = torch.distributions.Gumbel(alpha.log() / beta, 1 / beta)
    return gumbels.log_prob(x[:, None]).exp() / len(alpha)


def draw_gumbel_fit(completed: Tensor, targets: Tensor, loss: str, path: Path) -> None:
    x, y = completed.cpu().double(), targets.cpu().double()
    alphas, betas, _ = pm.fit_gumbel(x, y, RANKS, components=COMPONENTS)
    both_ways = [pm.knn(a, b, RANKS, distance="euclidean").distances for a, b in ((x, y), (y, x))]
    distances = torch.cat(both_ways, 1)

    figure = Figure(figsize=(3.6 * RANKS, 3.2), layout="constrained")
    figure.suptitle(f"Distances d between {len(x)} completions ({loss} loss) and their targets")
    panels = figure.subplots(1, RANKS, sharex=True, sharey=True)
    for rank, axes in enumerate(panels):
        values = -distances[..., rank][distances[..., rank] > 0].log()
        grid = torch.linspace(values.min(), values.max(), 300)
        parts = gumbel_densities(grid, alphas[rank], betas[rank])
        axes.hist(values.numpy(), 60, density=True, color="0.8", label="measured")
        axes.plot(grid, parts.sum(1), color="C3", label="Gumbel mixture")
        axes.plot(grid, parts, color="C0", linestyle="--", linewidth=0.8)
        axes.set(title=f"Neighbour {rank + 1}", xlabel="-log d")
    panels[0].set(ylabel="density")
    panels[-1].legend()
    figure.savefig(path, dpi=100)
