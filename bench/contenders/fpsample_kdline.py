"""fpsample's fastest exact method. Like its k-d tree, it starts from a point of its own choice."""

import math

import fpsample
import numpy as np


def farthest(x: np.ndarray, y: np.ndarray, count: int) -> list:
    height = round(math.log2(x.shape[1]) / 2 - 1.3)  # the fastest from 2,048 to a million points
    return [fpsample.bucket_fps_kdline_sampling(cloud, count, height, 0) for cloud in x]
