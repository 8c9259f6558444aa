import fpsample
import numpy as np


def farthest(x: np.ndarray, y: np.ndarray, count: int) -> list:
    return [fpsample.bucket_fps_kdtree_sampling(cloud, count, 0) for cloud in x]
