from functools import partial

import numpy as np
import pynanoflann

from bench.contenders._arrays import THREADS, chamfer_from

LEAF = 32  # faster than the default


def knn(x: np.ndarray | list, y: np.ndarray | list, k: int) -> list:
    if len(x) >= THREADS:  # the batched call gives each thread whole clouds
        found, _ = pynanoflann.batched_kneighbors(y, x, k, leaf_size=LEAF, n_jobs=THREADS)
        return [distances**2 for distances in found]
    found = []
    for queries, points in zip(x, y, strict=True):
        tree = pynanoflann.KDTree(k, leaf_size=LEAF)
        tree.fit(points)
        found.append(tree.kneighbors(queries, n_jobs=THREADS)[0] ** 2)
    return found


chamfer = partial(chamfer_from, knn)
