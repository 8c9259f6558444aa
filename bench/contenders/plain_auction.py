"""The usual training EMD: 50 rounds at one epsilon, after which each loser takes its favourite.

The result is no matching, and has no bound on its error.
"""

import torch
from torch import Tensor

from bench.contenders._tensors import gradient, squared_to

ROUNDS, EPSILON = 50, 0.005


@torch.compile(dynamic=True)
def bid(bidders: Tensor, y: Tensor, prices: Tensor) -> tuple[Tensor, Tensor]:
    """Each bidder's favourite, and its margin. The two passes fuse and store no matrix."""

    def costs() -> Tensor:
        axes = (bidders[:, :, None, axis] - y[:, None, :, axis] for axis in range(3))
        return torch.sqrt(sum(axis * axis for axis in axes)) + prices[:, None]  # type: ignore[arg-type]

    best, favourite = costs().min(2)
    is_favourite = torch.arange(y.shape[1], device=y.device) == favourite[..., None]
    return favourite, costs().masked_fill(is_favourite, torch.inf).amin(2) - best + EPSILON


def assign(x: Tensor, y: Tensor) -> Tensor:
    batch, size, _ = x.shape
    prices = x.new_zeros(batch, size)
    owners = torch.full_like(prices, -1, dtype=torch.int64)
    favourites = torch.zeros_like(owners)
    everyone = torch.arange(size, device=x.device)
    for _ in range(ROUNDS):
        holding, order = (owners.gather(1, favourites) == everyone).sort(1)
        count = int(size - holding.sum(1).min())
        if count == 0:
            break
        bidders, idle = order[:, :count], holding[:, :count]
        wanted, margins = bid(x.take_along_dim(bidders[..., None], 1), y, prices)
        favourites.scatter_(1, bidders, favourites.gather(1, bidders).where(idle, wanted))
        margins = margins.masked_fill(idle, -1)
        raises = torch.zeros_like(prices).scatter_reduce_(1, wanted, margins, "amax")
        winners = bidders.where(margins == raises.gather(1, wanted), -1)
        owners = owners.masked_fill(raises > 0, -1).scatter_reduce_(1, wanted, winners, "amax")
        prices += raises
    return favourites


def emd_backward(x: Tensor, y: Tensor, rtol: float) -> Tensor:
    partners = assign(x, y)
    return gradient(lambda x, y: (squared_to(x, y, partners) + 1e-12).sqrt(), x, y)
