"""Labelled shapes from archives, folders and arrays, and the built-in furniture."""

from pathlib import Path

from gdpnet.data import archives, folders, furniture
from gdpnet.data.shapes import Dataset, Shapes
from gdpnet.runtime import PathLike

BUILT_IN = "furniture"
NAMED_SOURCES = (BUILT_IN, "modelnet10")
POINTS = 2048

__all__ = ["BUILT_IN", "POINTS", "Dataset", "Shapes", "load_data"]


def load_data(
    source: PathLike | None = None, *, points: int = POINTS, progress: bool = True
) -> Dataset:
    """Normalised clouds of `points` points, or as many as the largest cloud has if that is fewer.

    `source` is a zip, a folder, "modelnet10" (downloaded once), or "furniture" or None (built in).
    A folder of one of those two names is given as "./modelnet10", or as a Path.
    """
    if points < 1:
        raise ValueError(f"points must be positive, not {points}")
    if source is None or source == BUILT_IN:
        return furniture.dataset(points)
    path = archives.download_modelnet10(progress) if source == "modelnet10" else Path(source)
    if path.is_dir():
        return folders.read_folder(path, points, progress)
    if not path.exists():
        raise ValueError(f"{path}: there is no such file or folder")
    return archives.read_zip(path, points, progress)


def lasting_name(source: PathLike | None) -> str:
    """A name for the source that holds in any working directory."""
    if source is None or source in NAMED_SOURCES:
        return str(source or BUILT_IN)
    return str(Path(source).resolve())
