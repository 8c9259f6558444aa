"""Read point clouds and meshes into NumPy arrays.

    cloud = read_cloud("scan.pcd")                          # cloud.points is (N, 3)
    chairs = read_clouds("meshes/chair", mesh_points=2048)  # a folder, or an (S, N, 3) array

Nothing is unpickled, and no header is believed beyond what its file can hold. Remarks about a
file, such as one skipped in a folder, are warnings of the logger "pointmetrics.io".
"""

from ._clouds import (
    MESH_POINTS,
    SUFFIXES,
    Cloud,
    class_folders,
    find_files,
    read_cloud,
    read_clouds,
)
from ._prepare import normalize, subsample
from ._sampling import sample_surface
from ._source import ReadError

__all__ = [
    "MESH_POINTS",
    "SUFFIXES",
    "Cloud",
    "ReadError",
    "class_folders",
    "find_files",
    "normalize",
    "read_cloud",
    "read_clouds",
    "sample_surface",
    "subsample",
]
