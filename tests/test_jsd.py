"""`jsd` against NumPy's histograms and SciPy's divergence."""

import math

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import jensenshannon

import pointmetrics as pm


def blobs(centre, spread=0.2, dim=3, seed=0):
    return np.random.default_rng(seed).normal(centre, spread, (6, 400, dim))


@pytest.mark.parametrize(("dim", "resolution"), [(3, 28), (3, 5), (2, 28), (1, 9)])
def test_voxels_of_the_bounding_cube_and_one_bin_outside(dim, resolution):
    samples, references = blobs(0.1, 0.4, dim, seed=1), blobs(0, dim=dim)
    least, most = references.min((0, 1)), references.max((0, 1))
    half = (most - least).max() / 2 + 1e-12
    cube = [(centre - half, centre + half) for centre in (least + most) / 2]
    counts = []
    for clouds in (samples, references):
        points = clouds.reshape(-1, dim)
        inside = np.histogramdd(points, resolution, cube)[0]
        counts.append([*inside.ravel(), len(points) - inside.sum()])
    assert counts[0][-1] > 0 and counts[1][-1] == 0
    expected = jensenshannon(*counts, base=2) ** 2
    assert pm.jsd(samples, references, resolution=resolution) == pytest.approx(expected)


def test_far_apart_sets_score_the_maximum():
    assert pm.jsd(blobs(5, seed=1), blobs(2)) == pytest.approx(1)
    assert pm.evaluate(samples=blobs(5), references=blobs(2), metrics="jsd")["jsd"] > 0.999


def test_units_and_origin_do_not_matter():
    samples, references = blobs(0.1, seed=1), blobs(0)
    moved = pm.jsd(1000 * samples + 4e6, 1000 * references + 4e6)
    assert moved == pytest.approx(pm.jsd(samples, references))


def test_noise_across_a_flat_set_does_not_count():
    references = blobs(0) * [1, 1, 0]
    assert pm.jsd(references + blobs(0, 1e-6) * [0, 0, 1], references) == 0


def test_references_that_are_one_point():
    half_way = 1.5 - 0.75 * math.log2(3)  # (1/2, 1/2) against (1, 0)
    assert pm.jsd([[[1.0, 2, 3], [0, 0, 0]]], [[[1.0, 2, 3]]]) == pytest.approx(half_way)


def test_pointflow_counts_nearest_nodes_of_a_ball(backend):
    samples, references = blobs(0.1, 0.3, seed=1)[:, :30], blobs(0)[:, :30]
    nodes = (np.indices((9, 9, 9)).reshape(3, -1).T / 8 - 0.5).astype(np.float32)
    tree = KDTree(nodes[np.linalg.norm(nodes, axis=1) <= 0.5])
    counts = [
        np.bincount(tree.query(c)[1].ravel(), minlength=tree.n) for c in (samples, references)
    ]
    options = {"resolution": 9, "protocol": "pointflow", "device": backend.device}
    assert pm.jsd(samples, references, **options) == pytest.approx(jensenshannon(*counts, 2) ** 2)


@pytest.mark.parametrize(
    ("dim", "options", "message"),
    [
        (3, {"resolution": 0}, "resolution must be from 1"),
        (20, {}, r"28\^20 voxels"),
        (2, {"protocol": "pointflow"}, "needs 3-D points"),
        (3, {"protocol": "pointflow", "resolution": 10_000}, "resolution from 3 to 256"),
    ],
)
def test_a_grid_that_cannot_be_built_is_refused(dim, options, message):
    with pytest.raises(ValueError, match=message):
        pm.jsd(blobs(0, dim=dim), blobs(0, dim=dim), **options)
