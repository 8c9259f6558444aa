"""What the NumPy peers share."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

THREADS = int(os.environ["OMP_NUM_THREADS"])
POOL = ThreadPoolExecutor(THREADS)

# queries, points, k, threads -> squared distances
Search = Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]


def search_all(search: Search, xs: np.ndarray | list, ys: np.ndarray | list, k: int) -> list:
    """Trees are built on one thread, so threads go to whole clouds first and to queries after."""
    inner = max(1, THREADS // len(xs))
    run = POOL.map if min(len(xs), THREADS) > 1 else map
    return list(run(lambda x, y: search(x, y, k, inner), xs, ys))


def chamfer_from(knn: Callable[..., list], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    means = [distances.mean() for distances in knn([*x, *y], [*y, *x], 1)]
    return np.reshape(means, (2, -1)).sum(0)
