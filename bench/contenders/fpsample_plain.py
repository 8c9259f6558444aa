import fpsample
import numpy as np


def farthest(x: np.ndarray, y: np.ndarray, count: int) -> list:
    return [fpsample.fps_sampling(cloud, count, 0) for cloud in x]
