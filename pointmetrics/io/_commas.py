"""Tables in which a comma may both separate the columns and mark the decimals."""

import re
from collections import Counter
from collections.abc import Sequence

from ._rows import is_number

_WHOLE = re.compile(r"\s*[-+]?\d+(e[-+]?\d+)?\s*", re.I)
_FRACTION = re.compile(r"\d+(e[-+]?\d+)?\s*", re.I)
_PADDED = re.compile(r"0\d")


def blanks_tell_commas_apart(sample: Sequence[str]) -> bool:
    """Whether the rows are like `1,5, 2,25, 3`, where only a separator has a blank after it."""
    if not any(", " in line for line in sample):
        return False
    rows = [line.split(", ") for line in sample if sum(map(_is_number, line.split(","))) >= 3]
    if len({len(row) for row in rows}) != 1:
        return False
    numbers = [list(filter(_is_number, row)) for row in rows]
    # One such column may be a whole number that was appended to an aligned table.
    with_commas = {i for row in numbers for i, cell in enumerate(row) if "," in cell}
    return len(with_commas) > 1 and all(
        len(row) >= 3 and "." not in "".join(row) for row in numbers
    )


def split_decimals(sample: Sequence[str]) -> str | None:
    """A comma-separated line that may be numbers cut at their decimal commas, if there is one."""
    lines = {line: _leading_numbers(line) for line in sample}
    # NaN and infinity have no fraction, so their rows show nothing either way.
    lines = {
        line: row
        for line, row in lines.items()
        if len(row) >= 3 and "n" not in "".join(row).lower()
    }
    rows = list(lines.values())
    if not rows or not all(_WHOLE.fullmatch(cell) for row in rows for cell in row):
        return None
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if _columns_pair_up(columns) or _rows_vary_by_fractions(list(lines), rows):
        return max(lines, key=lambda line: len(lines[line])).strip()
    return None


def _is_number(cell: str) -> bool:
    return is_number(cell.strip())


def _leading_numbers(line: str) -> list[str]:
    """The first run of numbers. Their blanks stay: none follows a decimal comma."""
    run = []
    for cell in line.split(","):
        if _is_number(cell):
            run.append(cell)
        elif run:
            break
    return run


def _columns_pair_up(columns: Sequence[Sequence[str]]) -> bool:
    """Whether three numbers' fractions alternate with their whole parts, or one is plainly such."""
    if not any(map(_PADDED.match, columns[0])) and any(map(_has_leading_zeros, columns[1:4])):
        return True
    numbered = len(set(columns[0])) == len(columns[0])  # a point's number may come first
    fractions = list(map(_may_be_fractions, columns, columns[1:]))
    return any(sum(fractions[first : first + 5 : 2]) == 3 for first in range(1 + numbered))


def _has_leading_zeros(column: Sequence[str]) -> bool:
    return all(map(_FRACTION.fullmatch, column)) and any(map(_PADDED.match, column))


def _may_be_fractions(wholes: Sequence[str], column: Sequence[str]) -> bool:
    """Programs fix the number of decimals or of all digits, or else drop trailing zeros."""
    if not all(map(_FRACTION.fullmatch, column)):
        return False
    fixed = len({len(cell.strip()) for cell in column}) == 1
    digits = {len(f"{a}{b}".strip().lstrip("+-0")) for a, b in zip(wholes, column, strict=True)}
    trimmed = all(_is_trimmed(cell) or cell.strip() == "0" for cell in column)
    return fixed or len(digits) == 1 or trimmed or _has_leading_zeros(column)


def _is_trimmed(cell: str) -> bool:
    return bool(_FRACTION.fullmatch(cell)) and not cell.lower().split("e")[0].strip().endswith("0")


def _rows_vary_by_fractions(lines: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """A spreadsheet writes a whole number without a fraction, which leaves its row shorter."""
    least = min(map(len, rows))
    ragged = len({line.count(",") for line in lines}) > 1 and max(map(len, rows)) > least
    return ragged and all(sum(map(_is_trimmed, row[1:])) >= len(row) - least for row in rows)
