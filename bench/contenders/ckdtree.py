from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from bench.contenders._arrays import chamfer_from, search_all


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    # Faster than the defaults for a tree that is used once.
    tree = cKDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
    return tree.query(queries, k=k, workers=threads)[0] ** 2


knn = partial(search_all, search)
chamfer = partial(chamfer_from, knn)
