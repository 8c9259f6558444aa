"""Handwritten characters, (count, drawings, 28, 28) uint8 with ink high: Omniglot, or made up."""

import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import pointmetrics as pm
from training import Splits

SIDE, DRAWINGS = 28, 20
VALIDATION_EVERY = 6  # 5 of Omniglot's 30 background alphabets
Alphabets = tuple[Tensor, list[str]]  # characters, and the alphabet of each


def load(source: str | None) -> Splits:
    """Splits that share no alphabet. Validation alphabets come from the background set."""
    if source is None:
        (background, alphabets), (test, _) = made_up(range(12)), made_up(range(12, 15))
    else:
        background, alphabets = read_omniglot(Path(source), "background")
        test, _ = read_omniglot(Path(source), "evaluation")
    held_out = sorted(set(alphabets))[::VALIDATION_EVERY]
    held = torch.tensor([alphabet in held_out for alphabet in alphabets])
    return {"train": background[~held], "validation": background[held], "test": test}


def made_up(alphabets: range, letters: int = 20) -> Alphabets:
    """Each alphabet has eight curved strokes, a letter is three of them, and each hand wobbles."""
    t = torch.linspace(0, 1, 24)[:, None]
    bezier = torch.cat([(1 - t) ** 2, 2 * t * (1 - t), t**2], 1)
    pixels = torch.cartesian_prod(*[torch.linspace(-1, 1, SIDE)] * 2)
    images = []
    for alphabet in alphabets:
        random = torch.Generator().manual_seed(alphabet)
        noise = partial(torch.randn, generator=random)
        strokes = 1.6 * torch.rand(8, 3, 2, generator=random) - 0.8
        choices = torch.combinations(torch.arange(8), 3)
        shapes = strokes[choices[torch.randperm(len(choices), generator=random)[:letters]]]
        drawn = shapes.repeat_interleave(DRAWINGS, 0)
        drawn += 0.07 * noise(drawn.shape) + 0.1 * noise(len(drawn), 1, 1, 2)
        ink = (bezier @ drawn).flatten(1, 2)
        squared = pm.knn(pixels.expand(len(ink), -1, -1), ink).distances
        images.append((255 * (1 - squared / 0.01).relu()).byte().view(-1, DRAWINGS, SIDE, SIDE))
    return torch.cat(images), [f"{number:02}" for number in alphabets for _ in range(letters)]


def read_omniglot(root: Path, part: str) -> Alphabets:
    folder = root / f"images_{part}"
    if (root / f"{part}.npz").is_file():
        with np.load(root / f"{part}.npz") as arrays:
            images, names = torch.from_numpy(arrays["images"]), arrays["names"]
        return images, [str(name).split("/")[0] for name in names]
    if folder.is_dir():
        files = (file.as_posix() for file in folder.glob("*/*/*"))
        return _read_pictures(folder, files, partial(open, mode="rb"))
    if zipfile.is_zipfile(folder.with_suffix(".zip")):
        with zipfile.ZipFile(folder.with_suffix(".zip")) as archive:
            return _read_pictures(folder.with_suffix(".zip"), archive.namelist(), archive.open)
    raise ValueError(f"{root} has no {folder.name}.zip, {folder.name} folder or {part}.npz")


def _read_pictures(where: Path, names: Iterable[str], open_file: Callable[..., IO]) -> Alphabets:
    """From alphabet/character/drawing.png, black on white."""
    paths = sorted(path for path in map(PurePosixPath, names) if path.match("[!.]*.png"))
    characters, alphabets = [], []
    for character, drawings in groupby(paths, lambda path: path.parent):
        images = []
        for path in drawings:
            with open_file(str(path)) as file:
                grey = Image.open(file).convert("L")
            images.append(np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.LANCZOS)))
        if len(images) != DRAWINGS:
            raise ValueError(f"{where}: {character} has {len(images)} drawings, not {DRAWINGS}")
        characters.append(255 - np.stack(images))
        alphabets.append(character.parent.name)
    if not characters:
        raise ValueError(f"{where} holds no alphabet/character/drawing.png")
    return torch.from_numpy(np.stack(characters)), alphabets
