import ctypes
from functools import partial

import numpy as np
from pykdtree import kdtree

from bench.contenders._arrays import POOL, chamfer_from, search_all

# Its own copy of OpenMP, where the setting belongs to the calling thread.
set_threads = getattr(ctypes.CDLL(kdtree.__file__), "omp_set_num_threads", lambda count: None)


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    set_threads(threads)
    return kdtree.KDTree(points).query(queries, k=k, sqr_dists=True)[0]


knn = partial(search_all, search)
chamfer = partial(chamfer_from, knn)


def chamfer_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each tree is built once, and meets all the other set's points in one query."""

    def one_way(queries: np.ndarray, trees: np.ndarray) -> np.ndarray:
        merged = queries.reshape(-1, queries.shape[2])
        rows = POOL.map(lambda y: search(merged, y, 1, 1).reshape(len(queries), -1).mean(1), trees)
        return np.stack(list(rows))

    return one_way(x, y).T + one_way(y, x)
