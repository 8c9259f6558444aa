"""The clouds that are timed: real ones from POINTMETRICS_DATA, or seeded stand-ins."""

import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Clouds(NamedTuple):
    """Two batches, (B, N, D) each unless they meet all against all."""

    x: np.ndarray
    y: np.ndarray
    source: str


def data_path(name: str) -> Path | None:
    folder = os.environ.get("POINTMETRICS_DATA")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


def uniform(batch: int, points: int) -> Clouds:
    x, y = np.random.default_rng(0).random((2, batch, points, 3), np.float32) - 0.5
    return Clouds(x, y, "uniform")


def features(batch: int, points: int, dim: int) -> Clouds:
    x, y = np.random.default_rng(0).standard_normal((2, batch, points, dim), np.float32)
    return Clouds(x, y, "Gaussian")


def episode(queries: int, classes: int, points: int, dim: int) -> Clouds:
    """Local features of unit length, as after a ReLU. Query i resembles class i % classes."""
    noise, y, _ = features(queries, points, dim)
    x, y = (np.maximum(side, 0) for side in (noise + y[np.arange(queries) % classes], y[:classes]))
    x, y = (side / np.linalg.norm(side, axis=2, keepdims=True) for side in (x, y))
    return Clouds(x, y, "rectified Gaussian")


def shapes(batch: int, points: int) -> Clouds:
    """Pairs of different shapes, each centred and of radius 1."""
    archive, meshes = data_path("modelnet10/train.npz"), data_path("modelnet10-meshes")
    random = np.random.default_rng(0)
    if archive and points <= 2048:
        with np.load(archive) as data:
            chairs = data["points"][data["labels"] == list(data["classes"]).index("chair")]
        clouds, source = random.permutation(chairs)[: 2 * batch, :points], "ModelNet chairs"
    elif meshes and importlib.util.find_spec("trimesh"):
        from pointmetrics.io import read_cloud

        files = sorted(meshes.rglob("*.off"))[: 2 * batch]  # neighbours share a class
        sampled = [read_cloud(file, mesh_points=points).points for file in files]
        clouds, source = np.resize(sampled, (2 * batch, points, 3)), "ModelNet meshes"
    else:
        clouds = np.stack([synthetic_chair(points, random) for _ in range(2 * batch)])
        source = "synthetic chairs"
    clouds = clouds.astype(np.float32)
    clouds -= clouds.mean(1, keepdims=True)
    clouds /= np.linalg.norm(clouds, axis=2, keepdims=True).max(1, keepdims=True)
    return Clouds(clouds[::2], clouds[1::2], source)


def synthetic_chair(points: int, random: np.random.Generator) -> np.ndarray:
    """Points spread by area over six boxes: a seat, a back and four legs."""
    width, depth, legs, back = random.uniform(0.25, 0.6, 4)
    thick = random.uniform(0.02, 0.1)
    centres = [(0, 0, 0), (0, depth, back)]
    centres += [(a * width, b * depth, -legs) for a in (-1, 1) for b in (-1, 1)]
    halves = np.array([(width, depth, thick), (width, thick, back), *[(thick, thick, legs)] * 4])
    areas = (halves.prod(1, keepdims=True) / halves).ravel()
    box, axis = np.divmod(random.choice(areas.size, points, p=areas / areas.sum()), 3)
    inside = random.uniform(-1, 1, (points, 3))
    inside[np.arange(points), axis] = random.choice([-1, 1], points)
    return np.array(centres)[box] + inside * halves[box]


def lidar(batch: int = 1, points: int | None = None) -> Clouds:
    """A frame against itself half a metre on, turned by a degree, with 2 cm of noise.

    With `points`, every cloud is a different random subset of its frame.
    """
    random, file = np.random.default_rng(0), data_path("scans/kitti_000000.bin")
    frame = np.fromfile(file, np.float32).reshape(-1, 4)[:, :3] if file else synthetic_frame(random)
    cos, sin = np.cos(np.radians(1)), np.sin(np.radians(1))
    moved = frame @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]
    moved += random.normal((0.5, 0, 0), 0.02, frame.shape)
    x, y = (
        np.stack([random.permutation(side)[:points] if points else side for _ in range(batch)])
        for side in (frame, moved)
    )
    return Clouds(x, y, "KITTI" if file else "synthetic scan")


def synthetic_frame(random: np.random.Generator) -> np.ndarray:
    """64 beams that turn once, and hit the ground or one of 90 walls."""
    pitch, yaw = np.radians(np.mgrid[-24:2:64j, 0:360:0.2]).reshape(2, -1)
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], 1)
    to_wall = random.uniform(6, 50, 90)[(np.degrees(yaw) // 4).astype(int)]
    to_ground = 1.7 / np.maximum(-rays[:, 2], 1e-3)
    return rays * random.normal(np.minimum(to_wall, to_ground), 0.02)[:, None]
