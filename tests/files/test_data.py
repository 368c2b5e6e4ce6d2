import bz2
import gzip
import lzma

import numpy as np
import pytest

from dualgap import InputError
from dualgap.files.data import read_data

ROWS, LABELS = [[1.5, 0.0], [-2.0, 1000.25], [0.5, 3.0]], [1, -1, 1]
LIBSVM = "+1 1:1.5\n-1 1:-2 2:1000.25\n1 1:0.5 2:3\n"
CSV = "a,b,label\n1.5,0,1\n-2,1000.25,-1\n0.5,3,1\n"
BY_R = '"a" "b" "kind"\n"1" 1.5 0 1\n"2" -2 1000.25 -1\n"3" 0.5 3 1\n'
ARFF = """% a comment, with 1 1:2
@relation 'some rows'
@attribute 'a one' numeric
  @attribute b real
@attribute kind {1,-1}

@data
1.5,0,1
% another
-2,1000.25,'-1'
0.5,3,1
"""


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
        ("d.csv", "0,1,label\n" + CSV.partition("\n")[2]),
        ("d.csv", ",0,1,2\n0,1.5,0,1\n1,-2,1000.25,-1\n2,0.5,3,1\n"),
        ("d", "1 0:1.5\n-1 0:-2 1:1000.25\n1 0:0.5 1:3\n"),
        ("d.data", CSV.replace(",", " ")),
        ("d.data", "  1.5     0     1\n -2   1000.25 -1 \n\n  0.5     3     1\n"),
        ("d.data", "1.5\t0\t1\n-2\t\t1000.25\t-1\n0.5\t3\t\t1\n"),
        ("d.data", "1.5   0\t1\n-2  1000.25\t-1\n0.5   3\t1\n"),
        ("d.txt", "1,5 0 1\n-2 1000,25 -1\n0,5 3 1\n"),
        ("d.txt", "# a b label\n" + CSV.partition("\n")[2].replace(",", " ")),
        ("d.tsv", "A short title\n" + CSV.replace(",", "\t")),
        *(("d.txt", BY_R.replace(" ", separator)) for separator in " \t,;"),
        ("d.txt", BY_R.replace(".", ",")),
        ("d.txt", BY_R.replace('"a" "b"', '"2019" "2020"').replace('"2"', '"1.1"')),
        ("d.csv", "# run 3, seed 5\n" + CSV.partition("\n")[2] + "# the end\n"),
        ("d.csv", "# label,a,b\n1,1.5,0\n-1,-2,1000.25\n1,0.5,3"),
        ("d.arff", ARFF.replace("3,1\n", "3,1 % a note\n")),
        (
            "d.arff",
            ARFF.replace("5,", "5 ")
            .replace("0,1", "0 1")
            .replace("2,1", "2 1")
            .replace("3,", "3 "),
        ),
        ("d.arff", ARFF),
        ("d.txt", ARFF.upper().replace("'", '"').replace(",", ", ").replace("\n", "\r\n")),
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
        ("d", LIBSVM + "1 -1:1\n", "line 4.*start at 1"),
        ("d", "3, 6 2:1 7:3\n1, 2 1:1\n", "line 1.*several labels"),
        ("d", LIBSVM + "1,0 2:2.5\n", "line 4.*several labels"),
        ("d.data", "1 2 3\n4 5\n6 7 8\n", "line 2: 2 cells"),
        ("d.csv", CSV.replace("a,", "", 1), "line 1: 2 cells"),
        ("d.arff", ARFF + "1,?,1\n", "line 12, column 'b'.*missing"),
        ("d.arff", ARFF + "1,2,3,1\n", "line 12: 4 cells"),
        ("d.arff", ARFF.replace("1.5,0,1", "{0 1.5, 2 1}"), "sparse ARFF"),
        ("d.arff", ARFF.replace("real", "odd"), "declarations cannot be read"),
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


BELOW = "red,big,no\nred,small,yes\nblue,big,yes\nblue,small,no\n" * 3
NUMBERS = "0.5,1.5,yes\n2.5,3,no\n" * 3


@pytest.mark.parametrize(
    ("first", "rest", "header"),
    [
        ("green,big,no", BELOW, None),
        ("green,huge,no", BELOW, None),
        ("red,big,yes", BELOW, False),
        ("colour,size,ripe", BELOW, True),
        ("red,size,class", BELOW, True),
        ("0,1,yes", NUMBERS, False),
        ("0,1,maybe", NUMBERS, None),
        ("4.5,7,maybe", NUMBERS, None),
        ("4.5,#DIV/0!,yes", NUMBERS, None),
        ("#N1,#N2,yes", NUMBERS, None),
        ("4.5,7,target", NUMBERS, None),
        ("#1,#2,10.99,0", "1,2,3.5,1\n" * 4, None),
        ("400.5,401,401.5,class", "1,2,3.5,a\n" * 4, True),
        ("a,b,ripe", NUMBERS, True),
        ("area,2019,ripe", NUMBERS, True),
        ("0,1,2", CSV.partition("\n")[2], None),
        ("0,1,1", CSV.partition("\n")[2], False),
        ("0,1,2,3,4", "0.5,1.5,2.5,3.5,1\n" * 3, True),
        ("0,1,2,3,4", "5,6,7,8,9\n" * 3, None),
    ],
)
def test_a_first_row_is_never_lost_in_silence(tmp_path, first, rest, header):
    def count(**options):
        return len(read(tmp_path, "d.csv", f"{first}\n{rest}", encode=True, **options).y)

    rows = rest.count("\n")
    if header is None:
        with pytest.raises(InputError, match=r"line 1.*--header or --no-header"):
            count()
        assert count(header=True) == rows
        assert "#" in first or count(header=False) == rows + 1
    else:
        assert count() == rows + (not header)


@pytest.mark.parametrize("time", ["18.00.00", "18.30"])
def test_an_ignored_column_does_not_set_the_decimal_mark(tmp_path, time):
    text = f"Time;CO;y\n{time};2,6;1\n19.00.00;1,250;0\n"
    assert read(tmp_path, "d.csv", text, ignore=["Time"]).X.tolist() == [[2.6], [1.25]]


def test_quoted_text_among_aligned_columns(tmp_path):
    text = '18.0   8   307.0\t"chevrolet chevelle malibu"\n15.0   8   ?    \t"buick skylark 320"\n'
    samples = read(tmp_path, "auto.data", text, target="1", ignore=["4"], impute=True)
    np.testing.assert_array_equal(samples.X, [[8, 307], [8, np.nan]])


def test_arff_says_which_columns_are_categories(tmp_path):
    head = (
        "@relation r\n@attribute ward {1,2}\n@attribute note string\n@attribute class {é,'no, 2'}\n"
    )
    samples = read(tmp_path, "d.arff", head + "@data\n1,'it\\'s',é\n2,b,'no, 2'\n", encode=True)
    assert samples.X.tolist() == [["1", "it's"], ["2", "b"]]
    assert samples.y.tolist() == ["é", "no, 2"]


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("1.5\t10 20\tno\n2\t30 40\tyes\n", {}, [1.5, "10 20"]),
        ("1.5,Action|Drama,no\n2,Comedy|War,yes\n", {}, [1.5, "Action|Drama"]),
        ("# 1.5 2\nA 3 4\n", {"target": "1", "header": False}, [1.5, 2]),
        ('"t" "b" "kind"\n"1" 10:00 2 "no"\n"2" 10:05 3 "yes"\n', {}, ["10:00", 2]),
        ("yes,,\nyes,1,2\n", {"target": "1", "impute": True}, [np.nan, np.nan]),
    ],
)
def test_cells_that_look_like_something_else(tmp_path, text, options, first):
    samples = read(tmp_path, "d.data", text, encode=True, **options)
    assert len(samples.y) == 2
    np.testing.assert_equal(samples.X[0].tolist(), first)


def test_a_line_may_be_very_long(tmp_path):
    assert read(tmp_path, "d.csv", ("0.1234567890123456," * 8000 + "1\n") * 2).X.shape == (2, 8000)
