"""Zip archives, the download of ModelNet10, and the cache of both."""

import os
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from gdpnet.data.folders import read_folder
from gdpnet.data.shapes import Dataset, Shapes
from gdpnet.runtime import notes, replacing

MODELNET10_URL = "https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip"
MODELNET10_SHA256 = "9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51"
# Raise it when reading or preparing changes, so that no older cached clouds are used.
CACHE_VERSION = 1
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError)


def cache_folder() -> Path:
    import pooch

    folder = Path(os.environ.get("GDPNET_CACHE") or pooch.os_cache("gdpnet")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download_modelnet10(progress: bool) -> Path:
    import pooch

    cache, name = cache_folder(), "ModelNet10.zip"
    with FileLock(cache / f"{name}.lock"):
        if not (cache / name).exists():
            notes.warning(
                "ModelNet is for academic research only: https://modelnet.cs.princeton.edu"
            )
        try:
            pooch.retrieve(MODELNET10_URL, MODELNET10_SHA256, name, cache, progressbar=progress)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"cannot fetch {MODELNET10_URL}; give --data a copy of the zip or its folder. "
                f"The cause: {error}"
            ) from error
    return cache / name


def read_zip(path: Path, points: int, progress: bool) -> Dataset:
    """Sampling thousands of meshes is slow, so the clouds are cached under the archive's hash."""
    import pooch

    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path}: is neither a folder nor a whole zip archive")
    cached = cache_folder() / f"{pooch.file_hash(str(path))[:32]}-{points}-{CACHE_VERSION}.npz"
    with FileLock(f"{cached}.lock"):
        with suppress(FileNotFoundError, KeyError, ValueError, *_DAMAGED_ZIP):
            return _read_cached(cached)
        # The system's temporary folder may be in memory, and ModelNet unpacks to gigabytes.
        data = _unpack_and_read(path, cached.with_suffix(".unpacked"), points, progress)
        with replacing(cached) as file:
            np.savez(
                file,
                classes=data.classes,
                train_points=data.train.points.numpy(),
                train_labels=data.train.labels.numpy(),
                test_points=data.test.points.numpy(),
                test_labels=data.test.labels.numpy(),
            )
        return data


def _read_cached(path: Path) -> Dataset:
    with np.load(path) as arrays:
        train, test = (
            Shapes(*(torch.from_numpy(arrays[f"{split}_{part}"]) for part in ("points", "labels")))
            for split in ("train", "test")
        )
        return Dataset(tuple(arrays["classes"].tolist()), train, test)


def _unpack_and_read(path: Path, folder: Path, points: int, progress: bool) -> Dataset:
    shutil.rmtree(folder, ignore_errors=True)  # left by a process that was killed
    try:
        _unpack(path, folder)
        return read_folder(folder, points, progress)
    except ValueError as error:
        raise ValueError(str(error).replace(str(folder), str(path))) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _unpack(path: Path, folder: Path) -> None:
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > shutil.disk_usage(folder).free:
                raise ValueError(
                    f"{path}: unpacks to {size:,} bytes, for which {folder.parent} has no room; "
                    "GDPNET_CACHE names another folder"
                )
            archive.extractall(folder)
    except (*_DAMAGED_ZIP, RuntimeError) as error:
        raise ValueError(f"{path}: cannot be unpacked: {error}") from error
