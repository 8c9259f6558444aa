"""OFF, OBJ and STL files.

OFF and OBJ faces are read here, as polygons: trimesh's loaders accept a file that lacks faces,
cover concave faces with fans, and count OBJ's negative indices from the file's last vertex.
"""

import io
import re
from collections.abc import Sequence

import numpy as np

from ._rows import Layout, read_rows
from ._source import Geometry, Source, decode, require
from ._surface import Polygons, mesh_geometry

_OFF_KEYWORD = re.compile(r"(ST)?C?N?OFF", re.I)
_STL_HEADER_BYTES = 84
_STL_FACE_BYTES = 50


def content_lines(text: str, first: int = 1) -> tuple[list[str], Sequence[int]]:
    """The lines that hold more than blanks and comments, and their numbers in the file."""
    lines = (re.sub(r"#[^\r\n]*", " ", text) if "#" in text else text).rstrip().splitlines()
    if all(map(str.strip, lines)):
        return lines, range(first, first + len(lines))
    kept = [i for i, line in enumerate(lines) if line.strip()]
    return [lines[i] for i in kept], [first + i for i in kept]


def counted_polygons(lines: Sequence[str], numbers: Sequence[int], skip: int = 0) -> Polygons:
    """Faces written as a count of corners, `skip` values into the line, and then the corners."""
    polygons = []
    for number, line in zip(numbers, lines, strict=True):
        words = line.split()[skip:]
        corners = int(words[0]) if words and words[0].isdecimal() else len(words)
        if corners >= len(words) or not all(map(str.isdecimal, words[1 : corners + 1])):
            raise ValueError(f"line {number} is not a whole face: {line.strip()[:80]!r}")
        polygons.append(list(map(int, words[1 : corners + 1])))
    return polygons


def _vertices(lines: Sequence[str], numbers: Sequence[int], first: int = 0) -> np.ndarray:
    """Three numbers from each line. Colours or weights may follow on some lines and not others."""
    positions = range(first, first + 3)
    if not lines:
        return np.empty((0, 3))
    try:
        return np.loadtxt(lines, usecols=positions, comments=None, ndmin=2)
    except ValueError:
        cut = [" ".join(line.split()[: first + 3]) for line in lines]
        return read_rows(cut, numbers, Layout(first + 3, positions))


def read_off(source: Source) -> Geometry:
    lines, numbers = content_lines(decode(source.path.read_bytes()))
    keyword = _OFF_KEYWORD.match(lines[0].strip()) if lines else None
    if keyword is None:
        raise ValueError("is not an OFF file: it does not start with OFF")
    # Many ModelNet files have the counts on the keyword's line, as in OFF700 664 0.
    glued = lines[0].strip()[keyword.end() :].split()
    start = 1 if glued else 2
    counts = (glued or "".join(lines[1:2]).split())[:2]
    if len(counts) < 2 or not all(map(str.isdecimal, counts)):
        raise ValueError("has no counts of vertices and faces after OFF")
    middle = start + int(counts[0])
    stop = middle + int(counts[1])
    require(stop - start, len(lines) - start, "vertices and faces")
    vertices = _vertices(lines[start:middle], numbers[start:middle])
    return mesh_geometry(vertices, counted_polygons(lines[middle:stop], numbers[middle:stop]))


def read_obj(source: Source) -> Geometry:
    # A backslash continues a line of numbers; at the end of a comment it is part of a path.
    text = re.sub(r"\\\r?\n(?=[ \t]*[-+.\d])", " ", decode(source.path.read_bytes()))
    vertex_lines: list[str] = []
    vertex_numbers, polygons = [], []
    for line, number in zip(*content_lines(text), strict=True):
        keyword = line.lstrip()[:2].rstrip()
        if keyword == "v":
            vertex_lines.append(line)
            vertex_numbers.append(number)
        elif keyword == "f":
            try:
                corners = [int(word.partition("/")[0]) for word in line.split()[1:]]
            except ValueError:
                corners = []
            if len(corners) < 3:
                raise ValueError(f"line {number} is not a whole face: {line.strip()[:80]!r}")
            polygons.append([i + len(vertex_lines) if i < 0 else i - 1 for i in corners])
    return mesh_geometry(_vertices(vertex_lines, vertex_numbers, first=1), polygons)


def read_stl(source: Source) -> Geometry:
    import trimesh

    data = source.path.read_bytes()
    size = _STL_HEADER_BYTES + _STL_FACE_BYTES * int.from_bytes(data[80:84], "little")
    # Binary files may start with "solid" too, but any text read as their count claims gigabytes.
    text = decode(data).lower() if size > len(data) else ""
    if text.lstrip().startswith("solid") and "\0" not in text:
        if text.rfind("endsolid") < text.rfind("endloop") or "endsolid" not in text:
            raise ValueError("truncated: it has no endsolid after its last facet")
        data = "\n".join(text.splitlines()).encode()
    else:
        require(size, len(data), "bytes")
        data = data[:size]
    mesh = trimesh.load_mesh(io.BytesIO(data), file_type="stl", process=False)
    return mesh_geometry(np.asarray(mesh.vertices), np.asarray(mesh.faces))
