"""Files from public collections and from other programs' writers, through the commands."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.svm import SVC
from support import needs_libsvm

X, NUMBERS = load_iris(return_X_y=True)
NAMES = load_iris().target_names[NUMBERS]
EXPECTED = SVC(gamma=0.25).fit(X, NUMBERS)


def predicted():
    return Path("out").read_text().split()


@pytest.mark.parametrize("separator", [",", " "])
def test_a_file_without_a_header_predicts_as_it_trained(dualgap, separator):
    table = pd.DataFrame(X).assign(kind=NAMES)
    parts = {"all": table, "one": table[:1], "few": table[49:], "bare": table.iloc[:, :4]}
    for name, part in parts.items():
        part.to_csv(name, sep=separator, header=False, index=False)
    dualgap("train all m")
    for name, part in parts.items():
        said = dualgap(f"predict {name} m out").stdout
        assert predicted() == load_iris().target_names[EXPECTED.predict(X[part.index])].tolist()
        assert ("Accuracy" in said) == (name != "bare")
    assert "(101/101)" not in dualgap("tune all few -c 0.001 -g 1").stdout


def test_the_flags_settle_a_doubtful_first_row(dualgap):
    Path("t.csv").write_text("green,big,no\n" + "red,big,no\nblue,small,yes\n" * 5)
    assert "--header or --no-header" in dualgap("train --encode t.csv m", code=2).stderr
    dualgap("train --encode --no-header t.csv m")
    assert "/11)" in dualgap("predict t.csv m out").stdout
    dualgap("train --encode --header t.csv m")
    assert "/10)" in dualgap("predict t.csv m out").stdout


def test_labels_that_the_model_does_not_know_are_named(dualgap):
    Path("train.csv").write_text("x,label\n1,high\n2,high\n8,low\n9,low\n")
    Path("test.csv").write_text("x,label\n1,high.\n9,low.\n")
    dualgap("train train.csv m")
    assert not dualgap("predict train.csv m out").stderr
    assert "'high.', 'low.'. It knows 'high', 'low'" in dualgap("predict test.csv m out").stderr


@pytest.fixture
def from_zero(dualgap):
    """The test rows lack the first feature, so nothing in their file says where the indices begin."""
    new = X * [0, 1, 1, 1]
    dump_svmlight_file(X, NUMBERS, "train")
    dump_svmlight_file(new, NUMBERS, "test")
    return new


@pytest.mark.parametrize("model", ["m", "m.dualgap"])
def test_indices_from_zero_are_remembered(dualgap, from_zero, model):
    dualgap(f"train train {model}")
    dualgap(f"predict test {model} out")
    np.testing.assert_array_equal(np.loadtxt("out"), EXPECTED.predict(from_zero))
    dualgap(f"certify train {model} --gap 1e-2")


@needs_libsvm
def test_svm_predict_takes_the_same_files(dualgap, from_zero):
    dualgap("train train m")
    subprocess.run(["svm-predict", "-q", "test", "m", "out"], check=True)
    np.testing.assert_array_equal(np.loadtxt("out"), EXPECTED.predict(from_zero))


def test_saved_ranges_remember_indices_from_zero(dualgap, from_zero):
    dualgap("scale -l 0 -s ranges train")
    first = dualgap("scale -r ranges test").stdout.split("\n")[0].split()[1:]
    expected = (from_zero[0] - X.min(axis=0)) / np.ptp(X, axis=0)
    assert first == [f"{index}:{value:g}" for index, value in enumerate(expected)]


def test_files_that_count_differently_are_refused(dualgap, from_zero):
    dump_svmlight_file(X, NUMBERS, "from-one", zero_based=False)
    dualgap("train train m")
    assert "ran from 0 to 3" in dualgap("predict from-one m out", code=2).stderr
    dualgap("train from-one m")
    assert "as they did in training" in dualgap("predict train m out", code=2).stderr
