"""Set evaluation with our solver and no skipping."""

import torch
from torch import Tensor

import pointmetrics as pm


def evaluate(x: Tensor, y: Tensor) -> Tensor:
    costs = pm.pairwise(torch.cat([x, y]), metric="emd")
    return costs[: len(x), len(x) :].amin(0).mean()
