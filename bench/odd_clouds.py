"""Clouds unlike ordinary shapes: degenerate, lopsided, or made to work against pruning."""

import numpy as np

from bench.clouds import Clouds, shapes, uniform


def unequal(batch: int, queries: int, points: int, dim: int) -> Clouds:
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((batch, size, dim), np.float32) for size in (queries, points))
    return Clouds(x, y, "Gaussian")


def embedded(batch: int, points: int, dim: int) -> Clouds:
    """Two samplings of one surface, under a smooth map into many dimensions, as features are."""
    x, _, source = shapes(batch, 2 * points)
    features = np.sin(x @ np.random.default_rng(0).standard_normal((3, dim)) + np.arange(dim))
    return Clouds(features[:, :points], features[:, points:], source)


def collapsed(batch: int, points: int) -> Clouds:
    """An untrained network's output against its targets."""
    x, y, source = shapes(batch, points)
    return Clouds(x * 1e-3, y, source)


def one_point(batch: int, points: int) -> Clouds:
    x, y, source = shapes(batch, points)
    return Clouds(x * 0, y, source)


def with_outliers(batch: int, points: int) -> Clouds:
    x, y, source = shapes(batch, points)
    x[:, 0], y[:, 0] = 1e4, 1e4
    return Clouds(x, y, source)


def with_duplicates(batch: int, points: int) -> Clouds:
    """Half of every cloud is one point, as after padding with zeros."""
    x, y, source = shapes(batch, points)
    x[:, ::2], y[:, ::2] = 0, 0
    return Clouds(x, y, source)


def far_apart(batch: int, points: int) -> Clouds:
    x, y, source = shapes(batch, points)
    return Clouds(x + np.array([30, 20, 10]), y, source)


def line(batch: int, points: int) -> Clouds:
    x, y, source = uniform(batch, points)
    return Clouds(*(side[..., :1] * [0.6, 0.48, 0.64] for side in (x, y)), source)


def plane(batch: int, points: int) -> Clouds:
    x, y, source = uniform(batch, points)
    return Clouds(x * [1, 1, 0], y * [1, 1, 0], source)


def lattice(batch: int, points: int) -> Clouds:
    """Voxel centres, whose distances tie."""
    x, y, source = shapes(batch, points)
    return Clouds((32 * x).round(), (32 * y).round(), source)


def clusters(batch: int, points: int) -> Clouds:
    """Tight groups of about 20 points, far from each other."""
    random = np.random.default_rng(0)
    centres = random.random((points // 20, 3))
    x, y = random.normal(random.choice(centres, (2, batch, points)), 1e-3)
    return Clouds(x, y, "Gaussian groups")


def inside_sphere(batch: int, points: int) -> Clouds:
    """From near its centre, every point of a sphere is nearly the nearest."""
    x, y, source = unequal(batch, points, points, 3)
    return Clouds(x / 100, y / np.linalg.norm(y, axis=2, keepdims=True), source)


KINDS = {
    "collapsed": collapsed,
    "point": one_point,
    "outliers": with_outliers,
    "duplicates": with_duplicates,
    "far-apart": far_apart,
    "line": line,
    "plane": plane,
    "lattice": lattice,
    "clusters": clusters,
    "in-sphere": inside_sphere,
}
