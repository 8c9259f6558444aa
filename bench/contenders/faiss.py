from functools import partial

import faiss
import numpy as np

from bench.contenders._arrays import search_all


def search(queries: np.ndarray, points: np.ndarray, k: int, threads: int) -> np.ndarray:
    faiss.omp_set_num_threads(threads)
    return faiss.knn(queries, points, k)[0]


knn = partial(search_all, search)
