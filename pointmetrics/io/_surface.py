"""From polygons to triangles, and from triangles to points spread evenly over them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ._source import Geometry

# Rounding leaves collinear corners an area of about 1e-16 of the mesh's extent squared.
ZERO_AREA = 1e-14
FLAT = 0.1  # a flat face's greatest height, as a share of its size

Polygons = np.ndarray | Sequence[Sequence[int]]


def mesh_geometry(vertices: np.ndarray, polygons: Polygons) -> Geometry:
    """A mesh from faces of any number of corners, or a cloud if there are no faces."""
    if len(polygons) == 0:
        return Geometry(vertices)
    vertices = vertices.astype(np.float64)
    if isinstance(polygons, np.ndarray):
        groups = [polygons.astype(np.int64)]
    else:
        by_corners = defaultdict(list)
        for polygon in polygons:
            by_corners[len(polygon)].append(polygon)
        groups = [np.array(by_corners[corners], np.int64) for corners in sorted(by_corners)]
    triangles = [np.empty((0, 3), np.int64)]
    for faces in (faces for faces in groups if faces.shape[1] >= 3):
        if faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError(f"a face refers to a vertex outside the {len(vertices):,} it has")
        if not np.isfinite(vertices).all(axis=1)[faces].all():
            raise ValueError("a face has a NaN or infinite corner")
        triangles += [faces] if faces.shape[1] == 3 else _triangulate(vertices, faces)
    return Geometry(vertices, np.concatenate(triangles))


def _triangulate(vertices: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    """Fans, except where a concave face's fan would fold over and cover more than the face."""
    fans = np.stack(np.broadcast_arrays(faces[:, :1], faces[:, 1:-1], faces[:, 2:]), axis=-1)
    spokes = vertices[faces] - vertices[faces[:, :1]]
    crossed = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = crossed.sum(axis=1)
    folds = (np.einsum("ftc,fc->ft", crossed, normals) < 0).any(axis=1)
    # A face far from flat has no one surface; its fan is what other programs show.
    heights = np.abs(np.einsum("fpc,fc->fp", spokes, normals)).max(axis=1)
    folds &= heights <= FLAT * np.linalg.norm(normals, axis=1) * np.abs(spokes).max(axis=(1, 2))
    triangles = [fans[~folds].reshape(-1, 3)]
    for face in np.flatnonzero(folds):
        from mapbox_earcut import triangulate_float64

        outline = np.delete(spokes[face], np.abs(normals[face]).argmax(), axis=1)
        ears = triangulate_float64(
            np.ascontiguousarray(outline), np.array([len(outline)], np.uint32)
        )
        triangles.append(faces[face][ears].reshape(-1, 3))
    return triangles


def sample_surface(
    vertices: np.ndarray, triangles: np.ndarray, count: int, seed: int
) -> np.ndarray:
    import trimesh

    mesh = trimesh.Trimesh(vertices, triangles, process=False)
    if len(triangles) == 0 or not mesh.area > ZERO_AREA * mesh.extents.max() ** 2:
        raise ValueError("its faces have no area to sample")
    return np.asarray(trimesh.sample.sample_surface(mesh, count, seed=seed)[0])
