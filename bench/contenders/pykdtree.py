import ctypes
from functools import partial

import numpy as np
from pykdtree import kdtree

from bench.contenders._arrays import POOL, chamfer_from, ragged_from, search_all

# Its own copy of OpenMP, where the setting belongs to the calling thread.
set_threads = getattr(ctypes.CDLL(kdtree.__file__), "omp_set_num_threads", lambda count: None)


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    set_threads(threads)
    return kdtree.KDTree(points).query(queries, k=k, sqr_dists=True)[0]


knn = partial(search_all, search)
chamfer = partial(chamfer_from, knn)
chamfer_ragged = partial(ragged_from, knn)


def chamfer_backward(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    def nearest(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
        set_threads(threads)
        return kdtree.KDTree(points).query(queries, k=k, sqr_dists=True)[1]

    def of_pair(a: np.ndarray, b: np.ndarray, of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
        pulls = [np.bincount(of_b, axis, len(a)) for axis in (a.take(of_b, 0) - b).T]
        return ((a - b.take(of_a, 0)) / len(a) + np.stack(pulls, 1) / len(b)) * (2 / len(x))

    found = search_all(nearest, [*x, *y], [*y, *x], 1)
    return np.stack(list(POOL.map(of_pair, x, y, found[: len(x)], found[len(x) :])))


def chamfer_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each tree is built once, and meets all the other set's points in one query."""

    def one_way(queries: np.ndarray, trees: np.ndarray) -> np.ndarray:
        merged = queries.reshape(-1, queries.shape[2])
        rows = POOL.map(lambda y: search(merged, y, 1, 1).reshape(len(queries), -1).mean(1), trees)
        return np.stack(list(rows))

    return one_way(x, y).T + one_way(y, x)
