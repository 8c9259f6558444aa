from torch import Tensor

from bench.contenders._drop_ins import PAIRS


def drop_in(x: Tensor, y: Tensor, name: str) -> Tensor:
    return PAIRS[name].native(x, y)
