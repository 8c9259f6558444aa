from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from bench.contenders._arrays import chamfer_from, ragged_from, search_all

# Faster than the defaults for a tree that is used once.
build = partial(cKDTree, leafsize=32, balanced_tree=False, compact_nodes=False)


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    return build(points).query(queries, k=k, workers=threads)[0] ** 2


knn = partial(search_all, search)
chamfer = partial(chamfer_from, knn)
chamfer_ragged = partial(ragged_from, knn)


def ball(x: np.ndarray, y: np.ndarray, radius: float, count: int) -> list:
    def within(centres: np.ndarray, points: np.ndarray, count: int, threads: int) -> np.ndarray:
        balls = build(points).query_ball_point(centres, radius, workers=threads, return_sorted=True)
        indices = np.zeros((len(centres), count), np.int32)
        for row, inside in zip(indices, balls, strict=True):
            if inside:
                row[:] = inside[0]
                row[: len(inside)] = inside[:count]
        return indices

    return search_all(within, x, y, count)
