"""What the NumPy peers share."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.distance import cdist

THREADS = int(os.environ["OMP_NUM_THREADS"])
POOL = ThreadPoolExecutor(THREADS)

Batch = np.ndarray | list
# queries, points, k, threads -> squared distances
Search = Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]


def search_all(search: Search, xs: Batch, ys: Batch, k: int) -> list:
    """Trees are built on one thread, so threads go to whole clouds first and to queries after."""
    inner = max(1, THREADS // len(xs))
    run = POOL.map if min(len(xs), THREADS) > 1 else map
    return list(run(lambda x, y: search(x, y, k, inner), xs, ys))


def costs_of(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Euclidean distances, from a matrix product where that is faster."""
    if a.shape[1] < 16:
        return cdist(a, b)
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b) - 2 * (a @ b.T)
    return np.sqrt(squares.clip(0), dtype=np.float64)


def chamfer_from(knn: Callable[..., list], x: Batch, y: Batch) -> np.ndarray:
    means = [distances.mean() for distances in knn([*x, *y], [*y, *x], 1)]
    return np.reshape(means, (2, -1)).sum(0)


def ragged_from(
    knn: Callable[..., list], x: np.ndarray, y: np.ndarray, lengths: list[int]
) -> np.ndarray:
    xs, ys = ([cloud[:n] for cloud, n in zip(side, lengths, strict=True)] for side in (x, y))
    return chamfer_from(knn, xs, ys)
