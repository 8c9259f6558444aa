from flashlib import flash_knn
from torch import Tensor


def knn(x: Tensor, y: Tensor, k: int) -> Tensor:
    return flash_knn(x, y, k)[0]
