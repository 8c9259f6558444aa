"""A study's Markdown tables, and a picture of its tuning."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from study_plan import SEEDS, Arm


def heading(outliers: float) -> str:
    return f"Targets with {outliers:.0%} outliers" if outliers else "Clean data"


def chosen(arm: Arm, setting: str) -> str:
    value, tried = getattr(arm.best(), setting), arm.tried(setting)
    if value is None:
        return "-"
    return f"{value:.3g}" + "*" * (value in (min(tried), max(tried)))


def spread(arm: Arm, name: str) -> str:
    values = [scores[name] for scores in arm.finals.values()]
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}"


def table(arms: list[Arm]) -> str:
    names = list(next(iter(arms[0].finals.values())))
    rows = [["Loss", "Rate", "Scale", *names], ["---"] * (3 + len(names))]
    for arm in arms:
        settings = [chosen(arm, "rate"), chosen(arm, "scale")]
        rows.append([arm.loss, *settings, *(spread(arm, name) for name in names)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(groups: dict[float, list[Arm]], sizes: dict[str, int], steps: int) -> str:
    counts = ", ".join(f"{count:,} {split}" for split, count in sizes.items())
    method = (
        f"Test scores after {steps:,} steps: the mean ± the standard deviation of {len(SEEDS)} "
        f"seeds. Splits: {counts}.\nA * marks a setting at an end of the range that was tried."
    )
    tables = [f"### {heading(share)}\n\n{table(arms)}" for share, arms in groups.items()]
    return "\n\n".join([method, *tables]) + "\n"


def sweep(arm: Arm, setting: str) -> list[tuple[float, float]]:
    """Scales are tried at the first rate, and rates at the best scale."""
    if setting == "rate":
        trials = [recipe for recipe in arm.trials if recipe.scale == arm.best().scale]
    else:
        trials = [r for r in arm.trials if r.scale and r.rate == arm.study.example.RATE]
    return sorted((getattr(r, setting), arm.trials[r][arm.study.criterion]) for r in trials)


def draw_tuning(groups: dict[float, list[Arm]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4 * len(groups)), layout="constrained")
    panels = figure.subplots(len(groups), 2, sharey="row", squeeze=False)
    for (share, arms), row in zip(groups.items(), panels, strict=True):
        for axes, setting in zip(row, ("rate", "scale"), strict=True):
            for colour, arm in enumerate(arms):
                if points := sweep(arm, setting):
                    axes.plot(*zip(*points, strict=True), f"C{colour}o-", label=arm.loss)
            axes.set(xscale="log", xlabel=setting, title=heading(share))
            ticks = sorted({value for arm in arms for value, _ in sweep(arm, setting)})
            axes.set_xticks(ticks, [f"{value:.2g}" for value in ticks], size=8)
            axes.minorticks_off()
        row[0].set(ylabel=f"validation {arms[0].study.criterion}")
        row[0].legend()
    figure.savefig(path, dpi=100)
