import os

import numpy as np

from bench.contenders._arrays import costs_of

os.environ["POT_BACKEND_DISABLE_PYTORCH"] = "1"  # or it loads torch's OpenMP runtime too
import ot


def emd(x: np.ndarray, y: np.ndarray) -> list[float]:
    # The default limit on iterations stops short of the optimum at this size.
    return [ot.emd2([], [], costs_of(a, b), numItermax=10**9) for a, b in zip(x, y, strict=True)]
