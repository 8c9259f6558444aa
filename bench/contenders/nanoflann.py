from functools import partial

import numpy as np
import pynanoflann

from bench.contenders._arrays import chamfer_from, search_all

LEAF = 32  # faster than the default


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    """One tree at a time: `batched_kneighbors` of pynanoflann 0.10 crashes on several threads."""
    tree = pynanoflann.KDTree(k, leaf_size=LEAF)
    tree.fit(points)
    return tree.kneighbors(queries, n_jobs=threads)[0] ** 2


knn = partial(search_all, search)
chamfer = partial(chamfer_from, knn)
