import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist


def emd(x: np.ndarray, y: np.ndarray) -> list[float]:
    return [costs[linear_sum_assignment(costs)].mean() for costs in map(cdist, x, y)]
