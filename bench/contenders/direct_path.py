"""GDPNet with its point network run on every point, for a share of the batch."""

from torch import Tensor

from bench.contenders import CONTENDERS, _training


def train_step(x: Tensor, y: Tensor, precision: str) -> Tensor:
    count = round(CONTENDERS["direct_path"].share * len(x))
    return _training.train_step(x[:count], "direct", precision)
