import bz2
import gzip
import lzma

import pytest

from dualgap import InputError
from dualgap.files.data import read_data

ROWS, LABELS = [[1.5, 0.0], [-2.0, 1000.25], [0.5, 3.0]], [1, -1, 1]
LIBSVM = "+1 1:1.5\n-1 1:-2 2:1000.25\n1 1:0.5 2:3\n"
CSV = "a,b,label\n1.5,0,1\n-2,1000.25,-1\n0.5,3,1\n"


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d", LIBSVM),
        ("d", "\ufeff" + LIBSVM.replace("\n", " \r\n\r\n")),
        ("d", "# a, b\n" + LIBSVM.replace(" ", "\t ").replace("\n", "\r")),
        ("d.gz", gzip.compress(LIBSVM.encode(), mtime=0)),
        ("d.bz2", bz2.compress(LIBSVM.encode())),
        ("d.csv.xz", lzma.compress(CSV.encode())),
        ("d.txt", CSV),
        ("d.csv", CSV.partition("\n")[2]),
        ("d.tsv", CSV.replace(",", "\t")),
        (
            "d.csv",
            "\ufeffsep=;\n" + CSV.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        ),
        ("d.csv", CSV.replace("1000.25", '"1,000.25"').replace("-2", "−2")),
        ("d.csv", "Results,,\n,,\n" + CSV.replace("\n", "\n,,\n")),
        ("d.csv", "," + CSV.replace(",", " , ").replace("\n", ",\n,")),
        ("d.csv", ",a,b,label\n0,1.5,0,1\n1,-2,1000.25,-1\n2,0.5,3,1\n"),
        ("d.csv", "Label,a,b\n1,1.5,0\n-1,-2,1000.25\n1,0.5,3"),
        ("d.csv", "0,1,2\n" + CSV.partition("\n")[2]),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    samples = read(tmp_path, name, content)
    rows = samples.X.toarray() if hasattr(samples.X, "toarray") else samples.X
    assert (rows.tolist(), samples.y.tolist()) == (ROWS, LABELS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "d",
            LIBSVM + f"1 {2**33}:1\n",
            "line 4: feature index 8589934592 is above the limit of 2147483647",
        ),
        ("d", LIBSVM + "1 0:1\n", "line 4.*start at 1"),
        ("d", LIBSVM + "1 2:1 1:1\n", "line 4.*must increase"),
        ("d", LIBSVM + "1 1:nan\n", "line 4.*missing"),
        ("d", LIBSVM + "1 1:0,5\n", "line 4.*decimal point"),
        ("d", LIBSVM + "1:3 2:4\n", "line 4.*no label"),
        ("d", LIBSVM + "1 1:", "line 4.*not a number"),
        ("d", "\n", "no data"),
        ("d", LIBSVM.encode("utf-16"), "not UTF-8"),
        ("d.gz", gzip.compress(LIBSVM.encode(), mtime=0)[:-9], "cannot be read"),
        ("d.csv", CSV + "1,,1\n", "line 5, column 'b'.*missing"),
        ("d.csv", CSV + "1,2,NA\n", "line 5, column 'label'"),
        ("d.csv", CSV + "Total,2,1\n", "line 5, column 'a'.*not a number"),
        ("d.csv", CSV + "1,2\n", "line 5: 2 cells"),
        ("d.csv", CSV + "1,2,3,1\n", "line 5: 4 cells"),
        ("d.csv", CSV.replace("b,", "a,", 1), "two columns are named 'a'"),
        ("d.csv", "a;label\n1,234;1\n2;0\n", "line 2.*--decimal"),
        ("d.csv", "a;label\n1,5;1\n2.5;0\n", "line 3.*decimal mark"),
        ("d.csv", "a,label\n1,cat\n2,Cat\n", "line 3.*differ only in case"),
        ("d.csv", "a,class,label\n1,0,1\n", "--target"),
        ("d.csv", "a,b\n", "no data"),
    ],
)
def test_doubtful_files_name_the_line_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_columns_are_chosen_by_name(tmp_path):
    assert read(tmp_path, "d.csv", CSV, labelled=False).X.tolist() == ROWS
    text = "id,kind,a,b\nr1,cat,1,2\nr2,dog,3,4\n"
    samples = read(tmp_path, "d.csv", text, target="kind", ignore=["id"])
    assert (samples.X.tolist(), samples.y.tolist(), samples.features) == (
        [[1, 2], [3, 4]],
        ["cat", "dog"],
        ["a", "b"],
    )
    assert read(tmp_path, "d.csv", text, features=["b", "a"], labelled=None).X.tolist() == [
        [2, 1],
        [4, 3],
    ]
    assert read(tmp_path, "d.csv", "a;y\n1,234;1\n", decimal=",").X.tolist() == [[1.234]]
    with pytest.raises(InputError, match="no column 'sort'; its columns are id, kind"):
        read(tmp_path, "d.csv", text, target="sort")
