"""Which runs a study makes. The plan follows from the results on disk, so it can resume."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from types import ModuleType

import completion
import few_shot
from training import Recipe

TRIALS = 7  # for every loss
SCALE_TRIALS = 4  # of those, for a loss that has a scale
TUNING_SEED, SEEDS = 0, (1, 2, 3)
RATE_FACTOR = 2

Scores = dict[str, float]


@dataclass(frozen=True)
class Study:
    example: ModuleType
    steps: int
    criterion: str  # the validation score that picks the best trial
    larger_is_better: bool
    scale_factor: float
    outliers: tuple[float, ...] = (0.0,)


STUDIES = {
    "completion": Study(completion, 8000, "CD-L1 x1000", False, 2, outliers=(0.0, 0.05)),
    "few-shot": Study(few_shot, 12000, "1-shot %", True, math.sqrt(2)),
}


def split_of(recipe: Recipe) -> str:
    return "validation" if recipe.seed == TUNING_SEED else "test"


def file_of(folder: Path, recipe: Recipe, suffix: str) -> Path:
    scale = f"_scale{recipe.scale:.3g}" if recipe.scale else ""
    outliers = f"_outliers{recipe.outliers:g}" if recipe.outliers else ""
    name = f"{recipe.loss}{outliers}_rate{recipe.rate:.3g}{scale}_seed{recipe.seed}{suffix}"
    return folder / "runs" / name


def nearest_untried(best: float, factor: float, tried: Iterable[float]) -> float:
    """The search has no ends, so it walks towards an optimum that lies outside the first guess."""
    known = list(tried)
    values = (best * factor**power for reach in count(1) for power in (-reach, reach))
    return next(v for v in values if not any(math.isclose(v, other) for other in known))


class Arm:
    """One loss on one kind of target: its finished runs, and those that can start now."""

    def __init__(self, study: Study, folder: Path, loss: str, outliers: float) -> None:
        self.study, self.loss, self.outliers = study, loss, outliers
        self.trials: dict[Recipe, Scores] = {}
        self.finals: dict[Recipe, Scores] = {}
        while True:
            wanted = self._wanted()
            files = {recipe: file_of(folder, recipe, ".json") for recipe in wanted}
            found = {r: json.loads(file.read_text()) for r, file in files.items() if file.exists()}
            self.ready = [recipe for recipe in wanted if recipe not in found]
            if len(self.trials) == TRIALS:
                self.finals = found
                return
            if self.ready:
                return
            self.trials |= found

    def best(self) -> Recipe:
        def badness(recipe: Recipe) -> float:
            value = self.trials[recipe][self.study.criterion]
            return (
                math.inf if math.isnan(value) else -value if self.study.larger_is_better else value
            )

        return min(self.trials, key=badness)

    def tried(self, setting: str) -> list[float]:
        return [getattr(recipe, setting) for recipe in self.trials]

    def _wanted(self) -> list[Recipe]:
        if not self.trials:
            rate, scale = self.study.example.RATE, self.study.example.SCALES.get(self.loss)
            return [Recipe(self.loss, rate, scale, TUNING_SEED, self.study.steps, self.outliers)]
        best = self.best()
        if len(self.trials) == TRIALS:
            return [replace(best, seed=seed) for seed in SEEDS]
        if best.scale and len(self.trials) < SCALE_TRIALS:
            scale = nearest_untried(best.scale, self.study.scale_factor, self.tried("scale"))
            return [replace(best, scale=scale)]
        return [replace(best, rate=nearest_untried(best.rate, RATE_FACTOR, self.tried("rate")))]


def arms(study: Study, folder: Path) -> list[Arm]:
    losses = study.example.LOSSES
    return [Arm(study, folder, loss, share) for share in study.outliers for loss in losses]
