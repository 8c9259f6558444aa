"""XYZ, PTS, CSV and other tables of text: work out the layout, then read the rows."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ._arrays import MAX_CHANNELS
from ._columns import header_names, named_positions, names_two_axes
from ._rows import (
    BLOCK_LINES,
    MISSING,
    Layout,
    is_comment,
    is_number,
    load_regular,
    parse_rows,
    split_cells,
)
from ._source import (
    AXES,
    Geometry,
    NotACloudError,
    Source,
    chosen_positions,
    decode,
    notes,
    require,
)

DELIMITERS = (";", "\t", "|", ",", None)
SAMPLE_LINES = 50
MAX_COLUMNS = 4096

_COUNT = re.compile(r'\s*"?(\d+)"?[\s,;]*')
_SPLIT_DECIMALS = re.compile(r"(-?\d+,\d+,){2}-?\d+,\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})?|0")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|summe|gesamt|mean|average):?", re.I)
_CHOOSE = "give the x, y and z columns, as in --columns"


def read_table(source: Source) -> Geometry:
    text = decode(source.path.read_bytes())
    if "\0" in text:
        raise ValueError("is not text: it holds NUL bytes")
    lines = text.rstrip("\x1a").splitlines()
    del text
    delimiter, typical = _typical_row(_sample(lines))
    start, stop = _data_range(lines, delimiter, typical)
    rows = [split_cells(line, delimiter) for line in _sample(lines[start:stop])]
    first_row = split_cells(lines[start], delimiter)
    if _is_numbered_header(first_row, rows[1:]):
        start += 1
        notes.warning("%s: took line %d for column numbers, not a point", source.path, start)
        names = [dict(zip("012", AXES, strict=True)).get(cell, cell) for cell in first_row]
    else:
        names = _header(lines[:start], delimiter, len(typical))
    width = max(len(names), len(typical)) if delimiter else len(typical)
    if source.columns:
        positions = chosen_positions(source.columns, names, width)
    else:
        positions = _positions(names, typical, delimiter)
    cells = [row[i] for row in rows for i in positions if i < len(row) and is_number(row[i])]
    layout = Layout(width, positions, delimiter, _decimal_mark(cells, delimiter))

    points, counts = _read_body(lines, start, stop, layout)
    counts += [int(found[1]) for found in map(_COUNT.fullmatch, lines[:start]) if found][-1:]
    require(sum(counts), len(points), "points")
    if not source.columns and not named_positions(names):
        _refuse_misplaced_columns(points, rows, layout)
    if any(line.strip(" \t,;") and not is_comment(line) for line in lines[stop:]):
        notes.warning("%s: ignored the text after line %d", source.path, stop)
    return Geometry(points)


def _sample(lines: Sequence[str]) -> list[str]:
    """The first lines, and others from all over the file."""
    stride = len(lines) // SAMPLE_LINES + 1
    picked = [*lines[:SAMPLE_LINES], *lines[SAMPLE_LINES::stride]]
    return [line for line in picked if line.strip() and not is_comment(line)]


def _numeric(cells: Sequence[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if is_number(cell)]


def _typical_row(sample: Sequence[str]) -> tuple[str | None, list[str]]:
    """The delimiter that finds three numbers on most lines, and a row of the commonest form."""
    rows = {
        delimiter: [
            cells
            for cells in (split_cells(line, delimiter) for line in sample)
            if len(_numeric(cells[:MAX_COLUMNS])) >= 3
        ]
        for delimiter in DELIMITERS
    }
    delimiter = max(rows, key=lambda delimiter: len(rows[delimiter]))
    if not rows[delimiter]:
        flat = any(len(_numeric(split_cells(s, d))) == 2 for s in sample for d in DELIMITERS)
        remedy = "; two-dimensional points need a third column, of zeros" if flat else ""
        raise NotACloudError(f"has no rows of three numbers, for x, y and z{remedy}")
    forms = [(len(cells), *_numeric(cells)[:3]) for cells in rows[delimiter]]
    typical = rows[delimiter][forms.index(Counter(forms).most_common(1)[0][0])]
    if len(typical) > MAX_COLUMNS:
        raise ValueError(f"has {len(typical):,} columns; write one point on each line")
    # Tabs that only align columns come in runs, and are blanks like any other.
    if delimiter == "\t" and any("" in row[: _numeric(row)[2]] for row in rows["\t"]):
        widths = {len(cells) for cells in rows[None]}
        if len(rows[None]) == len(rows["\t"]) and len(widths) == 1 < len(set(forms)):
            return None, rows[None][0]
    for row in (row for row in rows[delimiter] if len(row) == len(typical)):
        # A value that is missing here does not make its column one of text.
        typical = [b if a.lower() in MISSING else a for a, b in zip(typical, row, strict=True)]
    return delimiter, typical


def _data_range(lines: Sequence[str], delimiter: str | None, typical: list[str]) -> tuple[int, int]:
    """The lines between titles and footers. A damaged row counts as data, to be reported."""
    expected = _numeric(typical)[:3]

    def is_data(index: int) -> bool:
        if is_comment(lines[index]):
            return False
        cells = split_cells(lines[index], delimiter)
        numeric = _numeric(cells)
        in_place = [cells[position] for position in expected if position in numeric]
        if len(in_place) > 1 or (len(cells) == len(typical) and "." in "".join(in_place)):
            return True
        # Nothing but numbers, though with another delimiter or too few. A count is a header.
        words = re.split(r"[\s,;|]+", lines[index].strip(" \t,;|"))
        is_count = _COUNT.fullmatch(lines[index]) and index + 1 < len(lines)
        only_numbers = all(is_number(word) or word.lower() in MISSING for word in words)
        return only_numbers and any(words) and not is_count

    start = next(filter(is_data, range(len(lines))))
    for last in filter(is_data, reversed(range(start, len(lines)))):
        if not any(map(_SUMMARY.fullmatch, split_cells(lines[last], delimiter))):
            break
    return start, last + 1


def _is_numbered_header(first: list[str], rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, and writes every float with a decimal mark."""
    numbers = first[1:] if first[0] == "" else first
    if numbers != [str(i) for i in range(len(numbers))] or len(first) < 3 or not rows:
        return False
    cells = [cell for row in rows for cell in row[-len(numbers) :][:3]]
    return first[0] == "" or not any(cell.lstrip("-").isdecimal() for cell in cells)


def _header(preamble: Sequence[str], delimiter: str | None, width: int) -> list[str]:
    """The column names: the last line that names the axes, or else one that looks like names."""
    unknown: list[str] = []
    for line in reversed(preamble[-SAMPLE_LINES:]):
        for names in (header_names(line, mark) for mark in (delimiter, *DELIMITERS)):
            if named_positions(names) and (len(names) in (3, width) or not is_comment(line)):
                return names
        names = header_names(line, delimiter)
        if _looks_like_names(names, delimiter, width, is_comment(line)):
            unknown = names
    return unknown


def _looks_like_names(names: list[str], delimiter: str | None, width: int, comment: bool) -> bool:
    """Tells a header that lacks an axis from a title."""
    if delimiter == "," and 1 < len(names) < width:  # decimal commas may have split the rows
        return len(names) <= 3 and names_two_axes(names)
    if len(names) != width or not all(names[1:]):
        return False
    short = [name for name in names if len(name) <= 2 and not is_number(name)]
    return names_two_axes(names) or (not comment and (bool(delimiter) or len(short) >= 3))


def _positions(names: list[str], typical: list[str], delimiter: str | None) -> list[int]:
    numeric = _numeric(typical)
    named = named_positions(names)
    if named is None:
        some_named = names_two_axes(names) or any(name.lower() in AXES for name in names)
        if some_named or (names and len(numeric) > 3):
            raise ValueError(f"cannot tell x, y and z among {', '.join(names)}; {_CHOOSE} 1,2,3")
        return numeric[:3]
    if len(names) == len(typical) or (delimiter and numeric[-1] < len(names)):
        return named
    # The names do not line up with the cells, as where a name has a blank in it.
    if len(numeric) == 3:
        return [numeric[sorted(named).index(position)] for position in named]
    if delimiter != "," and max(named) == 2 and len(names) > len(typical):
        return named
    hint = "if commas are also decimal marks, save with semicolons, or " if delimiter == "," else ""
    raise ValueError(
        f"the header names {len(names)} columns but the rows have {len(typical)}; "
        f"{hint}{_CHOOSE} 1,2,3"
    )


def _decimal_mark(cells: list[str], delimiter: str | None) -> str:
    commas = [cell for cell in cells if not is_number(cell, ".")]
    points = [cell for cell in cells if not is_number(cell, ",")]
    if commas and delimiter != ";" and all(map(_THOUSANDS.fullmatch, cells)):
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands; "
            "save with decimal points, or with semicolons between the columns"
        )
    return "," if len(commas) > len(points) else "."


def _read_body(
    lines: list[str], start: int, stop: int, layout: Layout
) -> tuple[np.ndarray, list[int]]:
    """The points, and the counts that head further scans. Joined files repeat their header."""
    preamble = set(lines[:start])
    blocks, counts = [], []
    for first in range(start, stop, BLOCK_LINES):
        block = lines[first : min(first + BLOCK_LINES, stop)]
        points = load_regular(block, layout)
        if points is None:
            for i, line in enumerate(block):
                count = _COUNT.fullmatch(line)
                if count and first + i + 1 < stop and any(map(_COUNT.fullmatch, preamble)):
                    counts.append(int(count[1]))
                    block[i] = ""
                elif line.lstrip("\ufeff") in preamble:
                    block[i] = ""
            points = parse_rows(block, range(first + 1, first + 1 + len(block)), layout)
        blocks.append(points)
    return np.concatenate(blocks), counts


def _refuse_misplaced_columns(points: np.ndarray, rows: list[list[str]], layout: Layout) -> None:
    """Without names the first three numbers are the point, unless they look like something else."""
    if len(points) <= 3 and all(len(_numeric(row)) > MAX_CHANNELS for row in rows):
        raise ValueError(
            f"its rows of {layout.width:,} numbers may each be one coordinate of many points; "
            f"write one point on each line, or {_CHOOSE} 1,2,3"
        )
    six_by_commas = layout.delimiter == "," and layout.width == 6
    if six_by_commas and all(_SPLIT_DECIMALS.fullmatch(",".join(row)) for row in rows):
        raise ValueError(
            f"{','.join(rows[0])!r} may be six whole numbers or three with decimal commas; "
            f"save with semicolons between the columns, or {_CHOOSE} 1,2,3"
        )
    fourth = layout.positions[2] + 1
    following = [row[fourth] for row in rows if len(row) > fourth and is_number(row[fourth])]
    first = points[:, 0]
    counts_up = len(first) > 2 and (first == first.round()).all() and (np.diff(first) > 0).all()
    if counts_up and any(re.search(r"[.,]\d*[1-9]", cell) for cell in following):
        x = layout.positions[0] + 1
        raise ValueError(
            f"column {x} may be x or a point number; "
            f"{_CHOOSE} {x + 1},{x + 2},{x + 3} or --columns {x},{x + 1},{x + 2}"
        )
