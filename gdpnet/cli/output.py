"""What the commands print."""

from collections.abc import Mapping, Sequence
from typing import Any

from pointmetrics.cli.toolkit import print_json, print_table


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)

    if as_json:
        print_json(summary)
    else:
        print_table({key.replace("_", " ").capitalize(): text(v) for key, v in summary.items()})


def print_columns(rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print_table({"": "  ".join(cells).rstrip()})
