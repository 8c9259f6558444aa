"""NPY, NPZ, HDF5 and KITTI .bin files. Shapes are checked before any data is read."""

import math
import zipfile
from collections.abc import Mapping
from typing import IO, NamedTuple

import numpy as np

from ._source import Geometry, NotACloudError, Source, chosen_positions, record_points, require

MAX_ARRAY_BYTES = 8 << 30
MAX_CHANNELS = 16
MAX_DEFLATE_RATIO = 1032
POINT_NAMES = ("points", "xyz", "data", "pos", "vertices", "cloud", "clouds", "pc", "pcs")


class _Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def channel_axis(self) -> int | None:
        """The axis along which a point's values lie, or None if these are not points."""
        if self.dtype.kind not in "fiu" or len(self.shape) not in (2, 3):
            return None
        if 3 <= self.shape[-1] <= MAX_CHANNELS:
            return -1
        return -2 if self.shape[-2] == 3 and self.shape[-1] > MAX_CHANNELS else None

    def holds_points(self) -> bool:
        has_fields = bool(self.dtype.names) and len(self.shape) in (1, 2)
        return not self.dtype.hasobject and (has_fields or self.channel_axis() is not None)

    def check(self, held: int) -> None:
        if self.dtype.hasobject:
            raise ValueError("holds pickled Python objects, which are never loaded; save numbers")
        if not self.holds_points():
            raise ValueError(
                f"holds {self.dtype} of shape {self.shape}, where a cloud is (N, 3) and a set "
                f"(S, N, 3), with up to {MAX_CHANNELS} columns"
            )
        require(self.size, held, "bytes")
        if self.size > MAX_ARRAY_BYTES:
            raise ValueError(f"the array is over the limit of {MAX_ARRAY_BYTES >> 30} GiB")


def read_npy(source: Source) -> Geometry:
    with source.path.open("rb") as file:
        return _geometry(_load_npy(file, source.path.stat().st_size), source)


def read_npz(source: Source) -> Geometry:
    with zipfile.ZipFile(source.path) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        arrays = {}
        for name, member in members.items():
            with archive.open(member) as file:
                arrays[name] = _npy_header(file)
        member = members[_choose(arrays, source.key)]
        ratio = 1 if member.compress_type == zipfile.ZIP_STORED else MAX_DEFLATE_RATIO
        stored = min(member.compress_size, source.path.stat().st_size)
        with archive.open(member) as file:
            return _geometry(_load_npy(file, min(member.file_size, stored * ratio)), source)


def read_hdf5(source: Source) -> Geometry:
    import h5py

    with h5py.File(source.path, "r") as file:
        names: list[str] = []
        file.visit(names.append)  # follows no links, so it stays inside this file
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        arrays = {name: _Array(one.shape or (), one.dtype) for name, one in datasets.items()}
        name = _choose(arrays, source.key and source.key.lstrip("/"))
        dataset = datasets[name]
        if dataset.external or dataset.is_virtual:
            raise ValueError(f"'{name}' is stored in other files, which are not followed")
        stored = min(dataset.id.get_storage_size(), source.path.stat().st_size)
        if dataset.chunks:
            # HDF5 would make up the chunks that were never written.
            chunks = math.prod(
                -(-n // c) for n, c in zip(dataset.shape, dataset.chunks, strict=True)
            )
            require(chunks, dataset.id.get_num_chunks(), "chunks")
            stored *= MAX_DEFLATE_RATIO
        arrays[name].check(stored)
        return _geometry(dataset[()], source)


def read_lidar(source: Source) -> Geometry:
    """Rows of float32: x, y, z and reflectance, and a ring number in nuScenes' .pcd.bin."""
    width = 5 if source.path.name.lower().endswith(".pcd.bin") else 4
    size = source.path.stat().st_size
    if size % (4 * width):
        raise ValueError(f"truncated or not a LiDAR frame: its size is no multiple of {4 * width}")
    rows = np.fromfile(source.path, "<f4").reshape(-1, width)
    # Nothing in the file gives its layout, but in any other one coordinates land in this column.
    if not source.columns and ((rows[:, 3] < 0) | (rows[:, 3] > 65535)).any():
        raise ValueError(
            f"does not look like rows of {width} float32: the fourth value is no reflectance; "
            "if they are, pass --columns 1,2,3"
        )
    return _geometry(rows, source)


def _npy_header(file: IO[bytes]) -> _Array:
    npy = np.lib.format
    major, _ = npy.read_magic(file)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    return _Array(shape, dtype)


def _load_npy(file: IO[bytes], size: int) -> np.ndarray:
    _npy_header(file).check(size - file.tell())
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _choose(arrays: Mapping[str, _Array], key: str | None) -> str:
    """The array asked for, the only one shaped like points, or the only one named like them."""
    listing = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:12])
    if key is not None:
        if key not in arrays:
            raise ValueError(f"has no array '{key}', only: {listing}")
        return key
    shaped = [name for name, array in arrays.items() if array.holds_points()]
    named = [name for name in shaped if name.rsplit("/", 1)[-1].lower() in POINT_NAMES]
    for candidates in (shaped, named, list(arrays)):
        if len(candidates) == 1:
            return candidates[0]
    if not shaped:
        raise NotACloudError(f"has no array of shape (N, 3) or (S, N, 3), only: {listing}")
    raise ValueError(f"several arrays could be the points; choose one with --key: {listing}")


def _geometry(array: np.ndarray, source: Source) -> Geometry:
    names = array.dtype.names
    if names and not source.columns:
        return Geometry(record_points(array))
    if names:
        positions = chosen_positions(source.columns or (), names, len(names))
        return Geometry(np.stack([array[names[i]] for i in positions], axis=-1))
    if _Array(array.shape, array.dtype).channel_axis() == -2:
        array = array.swapaxes(-1, -2)
    if source.columns:
        return Geometry(array[..., chosen_positions(source.columns, (), array.shape[-1])])
    return Geometry(array[..., :3])
