"""Draws a saved run: each case's ratio to its fastest peer."""

import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.cases import OURS, OURS_ON_AVX2
from bench.contenders import CONTENDERS
from bench.table import peers_of, ratio_of

ROWS_PER_COLUMN = 40
MARKS = {
    OURS: {"label": "Kernels of this machine", "color": "#1f5fa8"},
    OURS_ON_AVX2: {"label": "AVX2 kernels", "color": "#d9822b", "marker": "|", "markersize": 8},
}
TICKS = (0.1, 1, 2, 10, 100, 1000)


def draw(run: dict[str, Any], file: Path) -> None:
    """Cases that are timed against our own code are left out."""
    rows = [
        row
        for row in run["rows"]
        if ratio_of(row, OURS) and not all(CONTENDERS[peer].is_ours for peer in peers_of(row))
    ]
    columns = max(1, math.ceil(len(rows) / ROWS_PER_COLUMN))
    height = math.ceil(len(rows) / columns)
    figure = Figure(figsize=(5 * columns, 1.6 + 0.19 * height), layout="constrained")
    for i, axes in enumerate(figure.subplots(1, columns, sharex=True, squeeze=False)[0]):
        part = rows[i * height : (i + 1) * height]
        for contender, style in MARKS.items():
            ratios = [ratio_of(row, contender) or math.nan for row in part]
            if not all(map(math.isnan, ratios)):
                axes.plot(ratios, range(len(part)), **{"marker": "o", "ls": "", **style})
        axes.axvline(1, color="black", linewidth=1)
        axes.set(xscale="log", ylim=(height - 0.3, -0.7))
        axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS], fontsize=8)
        names = [row["case"].removeprefix("sweep-") for row in part]
        axes.set_yticks(range(len(part)), names, fontsize=8)
        axes.grid(color="0.9")
    figure.suptitle(run["machine"]["GPU"] or run["machine"]["CPU"])
    figure.supxlabel("The fastest peer's time over ours")
    figure.legend(handles=figure.axes[0].lines[:-1], loc="outside lower right", ncols=2)
    figure.savefig(file, dpi=90)
