"""The layouts of a data folder."""

from pathlib import Path

import numpy as np

from gdpnet.data.shapes import Dataset, Labelled, assemble, prepare
from gdpnet.runtime import notes, progress_bar
from pointmetrics import io

SPLITS = ("train", "test")
Named = list[tuple[np.ndarray, str]]


def read_folder(root: Path, points: int, progress: bool) -> Dataset:
    root = _unwrapped(root)
    if (root / "train.npz").is_file():
        classes, train = _read_arrays(root / "train.npz", points)
        test = _read_arrays(root / "test.npz", points)[1] if (root / "test.npz").exists() else []
    else:
        places = _places(root)
        classes = sorted({name for name, _, _ in places})
        train, test = [], []
        for name, split, folder in progress_bar(places, progress, desc="reading", unit="folder"):
            clouds = io.read_clouds(folder, mesh_points=points)
            (test if split == "test" else train).extend((prepare(c, points), name) for c in clouds)
    labels = {name: label for label, name in enumerate(classes)}

    def labelled(clouds: Named) -> Labelled:
        if unknown := {name for _, name in clouds} - set(labels):
            raise ValueError(f"{root}: the test class {min(unknown)!r} has no training shapes")
        return [(cloud, labels[name]) for cloud, name in clouds]

    return assemble(classes, labelled(train), labelled(test))


def _unwrapped(root: Path) -> Path:
    """An archive puts its content in one folder, which is not to be taken for a lone class."""
    inside = io.class_folders(root)
    if len(inside) != 1 or inside[0].name == "train" or (root / "train.npz").exists():
        return root
    (only,) = inside
    below = io.class_folders(only / "train" if (only / "train").is_dir() else only)
    return _unwrapped(only) if below or (only / "train.npz").exists() else root


def _places(root: Path) -> list[tuple[str, str, Path]]:
    """The class, split and folder of each group of files."""
    if splits := _split_folders(root):
        places = [(c.name, s.name, c) for s in splits for c in io.class_folders(s)]
    else:
        places = []
        for folder in io.class_folders(root):
            parts = [(folder.name, split.name, split) for split in _split_folders(folder)]
            places += parts or [(folder.name, "train", folder)]
    if not places:
        raise ValueError(f"{root}: has neither a train.npz nor a folder of clouds for each class")
    return places


def _split_folders(folder: Path) -> list[Path]:
    inside = io.class_folders(folder)
    splits = [entry for entry in inside if entry.name in SPLITS]
    for entry in inside:
        if splits and entry not in splits:
            notes.warning(f"skipped {entry}: beside train and test, no other folder is read")
    return splits


def _read_arrays(path: Path, points: int) -> tuple[list[str], Named]:
    clouds = io.read_clouds(path, key="points")
    try:
        with np.load(path) as arrays:
            labels = arrays["labels"].ravel()
            names = arrays["classes"].ravel().astype(str).tolist() if "classes" in arrays else None
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path}: cannot read its labels and classes: {error}") from error
    if labels.dtype.kind not in "iuSU" or len(labels) != len(clouds):
        raise ValueError(
            f"{path}: needs a whole number or a name as the label of each of its "
            f"{len(clouds):,} clouds, but has {len(labels):,} labels of type {labels.dtype}"
        )
    if names is None or labels.dtype.kind in "SU":
        names, own = np.unique(labels).astype(str).tolist(), labels.astype(str).tolist()
    elif len(set(names)) < len(names) or labels.min() < 0 or labels.max() >= len(names):
        raise ValueError(f"{path}: needs distinct classes, and labels from 0 to {len(names) - 1}")
    else:
        own = [names[label] for label in labels]
    return names, [(prepare(cloud, points), name) for cloud, name in zip(clouds, own, strict=True)]
