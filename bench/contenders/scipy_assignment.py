import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.contenders._arrays import costs_of


def emd(x: np.ndarray, y: np.ndarray) -> list[float]:
    return [costs[linear_sum_assignment(costs)].mean() for costs in map(costs_of, x, y)]
