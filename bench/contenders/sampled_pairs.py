"""A random share of the solves of every_pair, which takes minutes on a CPU."""

import torch
from torch import Tensor

import pointmetrics as pm
from bench.contenders import CONTENDERS


def evaluate(x: Tensor, y: Tensor) -> Tensor:
    pool = torch.cat([x, y])
    pairs = torch.combinations(torch.arange(len(pool)))
    order = torch.randperm(len(pairs), generator=torch.Generator().manual_seed(0))
    chosen = pairs[order[: round(len(pairs) * CONTENDERS["sampled_pairs"].share)]]
    return pm.emd(pool[chosen[:, 0]], pool[chosen[:, 1]])
