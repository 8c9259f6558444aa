"""Text tables, as people and their programs save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmetrics import io
from pointmetrics.io._rows import BLOCK_LINES

pytest.importorskip("webencodings")

POINTS = [[1.5, -2.25, 3.0], [665187.5221, 5648349.895, 0.125], [-7.0, 8.5, 9.75]]


def table(row, head="", foot="", decimal="."):
    cells = [[str(value).replace(".", decimal) for value in point] for point in POINTS]
    rows = [row.format(x=x, y=y, z=z, i=i + 1) for i, (x, y, z) in enumerate(cells)]
    return head + "\n".join(rows) + "\n" + foot


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "cloud.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return io.read_cloud(path, **options)

    return read


SAVED = {
    "blanks": table("  {x}   {y} {z} "),
    "commas": table("{x},{y},{z}"),
    "commas and blanks": table("{x}, {y}, {z}"),
    "trailing delimiter": table("{x};{y};{z};", "x;y;z;\n"),
    "tabs": table("{x}\t{y}\t{z}\t\t7"),
    "aligning tabs": "1.5\t\t-2.25\t3.0\n665187.5221\t5648349.895\t0.125\n-7.0\t8.5\t\t9.75\n",
    "count line": table("{x} {y} {z} -12 1 2 3", "3\n"),
    "two scans": "1\n1.5 -2.25 3\n2\n665187.5221 5648349.895 .125\n-7 8.5 9.75\n",
    "header": table("{x} {y} {z}", "x y z\n"),
    "any order": table("{z},{i},{x},a b,{y}", "Z,id,X,label,Y\n"),
    "units": table("{y} {x} {z}", "Y (m) X (m) Z [m]\n"),
    "blank in a name": table("{z} {y} {x} 0.5", "Z Y X Scalar field\n"),
    "family": table("0,0,1,{x},{y},{z}", "normal_x,normal_y,normal_z,posX,posY,posZ\n"),
    "glued names": table("255 0 0 {z} {y} {x} 0 0 1", "r g b pz py px nx ny nz\n"),
    "glued capitals": table("{z},{x},{y}", "ZCOORD,XCOORD,YCOORD\n"),
    "title of four words": table("{x} {y} {z} 7", "Scan of the hall\n"),
    "comment on an axis": table("{x} {y} {z}", "# z is up\n"),
    "survey": table("{i},{y},{x},{z},IRON PIN", "Point,Northing,Easting,Elevation,Code\n"),
    "paraview": table("4,{x},{y},{z}", '"T","Points:0","Points:1","Points:2"\n'),
    "cloudcompare": table("{x},{y},{z},255", "//X,Y,Z,R\n3\n"),
    "savetxt": table("{z} {y} {x}", "# z y x\n"),
    "pandas": table("{i},{x},{y},{z}", ",x,y,z\n"),
    "pandas, tabs": table("{i}\t{x}\t{y}\t{z}", "\tx\ty\tz\n"),
    "pandas, unnamed": table("{x},{y},{z}", "0,1,2\n"),
    "pandas, unnamed with index": table("{i},{x},{y},{z}", ",0,1,2\n"),
    "leading label": table("P{i} {x} {y} {z}"),
    "ragged notes": table("{x} {y} {z} wall").replace("wall", "top of wall", 1),
    "stray quotes": table('{x},{y},{z},"'),
    "line break in a cell": table('{x},{y},{z},"two\nlines"', "x,y,z,note\n"),
    "line break before x": table('"two\nlines",{x},{y},{z}', "note,x,y,z\n"),
    "titles": table("{x},{y},{z}", "Survey of 3 May 2024,,\n,,\nx,y,z\nm,m,m\n", ",,\nEnd,,\n"),
    "total": table("p,{x},{y},{z}", "name,x,y,z\n", "Total,665182.0,5648356.1,12.875\n"),
    "comments": table("{x} {y} {z} # fine\n\n# 1 2 3", "# 4 5 6\n"),
    "commented out": table("{i},{x},{y},{z}\n#9,1,2,3", "id,x,y,z\n"),
    "joined files": table("x,y,z\n{x},{y},{z}"),
    "decimal commas": table("{x};{y};{z};v1.2", "sep=;\nx;y;z;v\n", decimal=","),
    "decimal commas and blanks": table("{x} {y} {z}", decimal=","),
    "quoted decimal commas": table('"{x}","{y}","{z}"', decimal=","),
    "thousands": table('"{x}","{y}","{z}"').replace("665187", "665,187"),
    "minus sign": table("{x} {y} {z}").replace("-", "\u2212"),
    "CRLF and BOM": table("{y},{x},{z}", "\ufeffy,x,z\n").replace("\n", "\r\n"),
    "CR": table("{x} {y} {z}").replace("\n", "\r"),
    "UTF-16": table("{x}\t{y}\t{z}", "x\ty\tz\n").encode("utf-16"),
    "Windows-1252": table("{x};{y};{z};Tür", "x;y;z;Maß\n").encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_form_gives_the_exact_points(read, form):
    assert read(SAVED[form]).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y,z\n", "no rows of three numbers"),
        ("1 2\n3 4\n", "no rows of three numbers.*two-dimensional"),
        ("x,y\n1,5,2,25\n", "cannot tell x, y and z among x, y"),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "cannot tell x, y and z among , x, y"),
        ("id x y\n7 1.5 2.5\n", "cannot tell x, y and z among id, x, y"),
        ("# id x y\n7 1.5 2.5\n", "cannot tell x, y and z among id, x, y"),
        ("id,easting,northing\n7,1.5,2.5\n", "cannot tell"),
        ("id,pos_x,pos_y\n7,1.5,2.5\n", "cannot tell"),
        (table("7 {x} {y} {z}", "t a b c\n"), "cannot tell x, y and z among t, a, b, c"),
        (("0.5 " * 17 + "\n") * 3, "one point on each line"),
        ("1 2 3\n4 5 six\n7 8 9\n", "line 2 has 'six'"),
        ("1 2 x\n4 5 6\n7 8 9\n", "line 1 has 'x'"),
        ("1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2 has '#DIV/0!'"),
        ("1 2 3\n4 5 6\n7 8", "line 3 has 2 columns"),
        ("1 2 3\n4 5 6\n7", "line 3 has 1 column"),
        ("1 2 3 9\n4 6 9\n7 8 9 9\n", "line 2 has 3 columns"),
        ("1.5,2.5,3.5\n4,5,5.5,6.5\n7.5,8.5,9.5\n", "line 2 has 4 columns"),
        ("1000000000000\n1 2 3\n", "claims 1,000,000,000,000 points"),
        ("1,5;2,5;3,5\n1.234;2,5;3,5\n", "line 2 has '1.234'.*decimal mark"),
        ("1,234\t2,345\t12\n", "decimals or thousands"),
        ("1,5,2,25,-3,0\n", "six whole numbers or three with decimal commas"),
        ("x,y,z\n1,5,2,3,0\n", "header names 3 columns but the rows have 5"),
        (table("{i},{x},{y},{z}"), "x or a point number.*--columns 2,3,4"),
        (table("7,{x},{y},{z}", "t,a,b,c\n"), "cannot tell x, y and z among t, a, b, c"),
        (table("{x},{y},{z},{x},{y},{z}", "x1,y1,z1,x2,y2,z2\n"), "cannot tell"),
        ("id,x,y\n1,2,3\n", "cannot tell x, y and z among id, x, y"),
        ("1.5,?,?\n1,2,3\n", "line 1 has '[?]'"),
        ("nan nan nan\n", "every point"),
        (b"\x01\0\0\x02 1 2 3", "not text"),
    ],
)
def test_damaged_or_ambiguous_table_names_file_and_cause(read, content, cause):
    with pytest.raises(io.ReadError, match=rf"cloud\.csv: .*{cause}"):
        read(content)


def test_columns_settle_what_is_ambiguous(read):
    assert read(table("{i},{x},{y},{z}"), columns=[2, 3, 4]).points.tolist() == POINTS
    named = table("7,{z},{x},{y}", "t,c,a,b\n")
    assert read(named, columns=["A", "b", "c"]).points.tolist() == POINTS
    with pytest.raises(io.ReadError, match="'q' does not name one of its columns"):
        read(named, columns=["a", "b", "q"])


def test_first_point_that_resembles_column_numbers_is_kept(read):
    assert read("0,1,2\n3,4.5,5\n").points.tolist() == [[0, 1, 2], [3, 4.5, 5]]


def test_missing_values_are_dropped_and_counted(read):
    cloud = read(table("{x},{y},{z}", "x,y,z\n1,,3\nNA,2,3\n", "nan,inf,1\n"))
    assert (cloud.points.tolist(), cloud.dropped) == (POINTS, 3)


def test_missing_value_does_not_shift_the_columns(read):
    assert read("4,,6,9\n1,2,3,9\n").points.tolist() == [[1, 2, 3]]


def test_fault_in_a_late_block_names_its_line(read):
    lines = ["x y z", *["1 2 3"] * (2 * BLOCK_LINES)]
    lines[BLOCK_LINES + 9] = "1 2 ?"
    with pytest.raises(io.ReadError, match=f"line {BLOCK_LINES + 10} "):
        read("\n".join(lines))


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=1),
    st.sampled_from([(" ", "."), (",", "."), ("\t", "."), (";", "."), (";", ",")]),
    st.permutations([0, 1, 2]),
)
def test_any_doubles_survive_any_dialect(read, points, dialect, order):
    delimiter, decimal = dialect
    rows = [["xyz"[axis] for axis in order]]
    rows += [[repr(point[axis]).replace(".", decimal) for axis in order] for point in points]
    assert np.array_equal(read("\n".join(map(delimiter.join, rows))).points, points)
