"""OFF files. trimesh's loader accepts one that lacks faces, and covers concave faces with fans."""

import re

from ._mesh_text import content_lines, counted_polygons, vertex_rows
from ._polygons import mesh_geometry
from ._source import Geometry, Source, decode, require

_OFF_KEYWORD = re.compile(r"(ST)?C?N?OFF", re.I)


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
    vertices = vertex_rows(lines[start:middle], numbers[start:middle])
    return mesh_geometry(vertices, counted_polygons(lines[middle:stop], numbers[middle:stop]))
