"""Against the real svm-train, svm-predict and svm-scale."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from support import needs_libsvm, sample

pytestmark = needs_libsvm


def libsvm(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def write_data(kind, classes=4):
    """The test file has a feature that training lacks, and lacks one that training has."""
    X, y, _ = sample(
        "regression" if kind >= 3 else "classification", rows=260, features=5, classes=classes
    )
    X = (X + (kind == 2)).round(3) * (np.abs(X) > 0.3)
    y = y if kind >= 3 else np.array([7, -2, 30, 4])[y]
    X[140:150] = X[150:160]
    dump_svmlight_file(X[100:], y[100:], "train", zero_based=False)
    dump_svmlight_file(np.c_[X[:100], X[:100, 0] / 3], y[:100], "wide", zero_based=False)
    dump_svmlight_file(X[:100, :4], y[:100], "narrow", zero_based=False)


@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2 -g 0.3", "-t 3 -g 0.01"])
@pytest.mark.parametrize(
    ("kind", "classes"), [(0, 2), (0, 4), (1, 2), (1, 4), (2, 2), (3, 2), (4, 2)]
)
def test_each_reads_the_others_models(dualgap, kind, classes, kernel):
    write_data(kind, classes)
    flags = (
        f"-s {kind} {kernel} -c 2 -n 0.83 -p 0.2 -e 1e-7 -m 50 -h {kind % 2} -q"
        + " -w7 3 -w-2 0.5" * (kind == 0)
    )
    libsvm(f"svm-train {flags} train theirs")
    dualgap(f"train {flags} train ours")
    for test in ("wide", "narrow"):
        outputs = []
        for model in ("theirs", "ours"):
            assert dualgap(f"predict {test} {model} a").stdout == libsvm(
                f"svm-predict {test} {model} b"
            )
            np.testing.assert_allclose(np.loadtxt("a"), np.loadtxt("b"), atol=1e-11)
            outputs.append(np.loadtxt("a"))
        if "-t 3" not in kernel:  # an indefinite kernel may have several stationary points
            np.testing.assert_allclose(*outputs, atol=1e-4)
    if "-t 3" not in kernel:
        flags = "-c 2 -n 0.83 -p 0.2 --json" + " -w7 3 -w-2 0.5" * (kind == 0)
        theirs, ours = (
            json.loads(dualgap(f"certify train {model} {flags}").stdout)
            for model in ("theirs", "ours")
        )
        assert max(theirs["relative_gap"], ours["relative_gap"]) < 1e-4


@pytest.mark.parametrize(("kind", "classes"), [(0, 2), (0, 4), (1, 3), (3, 2)])
def test_probabilities_cross_over(dualgap, kind, classes):
    write_data(kind, classes)
    libsvm(f"svm-train -s {kind} -b 1 train theirs")
    dualgap(f"train -s {kind} -b 1 train ours")
    tables = []
    for model in ("theirs", "ours"):
        assert dualgap(f"predict -b 1 wide {model} a").stdout == libsvm(
            f"svm-predict -b 1 wide {model} b"
        )
        assert (
            kind == 3
            or Path("a").read_text().split("\n")[0] == Path("b").read_text().split("\n")[0]
        )
        tables.append(np.loadtxt("a", skiprows=1, ndmin=2))
        np.testing.assert_allclose(tables[-1], np.loadtxt("b", skiprows=1, ndmin=2), atol=2e-6)
    for seed in range(1, 6):  # the folds are random, so ours are averaged over several draws
        dualgap(f"train -s {kind} -b 1 --seed {seed} train ours")
        dualgap("predict -b 1 wide ours a")
        tables.append(np.loadtxt("a", skiprows=1, ndmin=2))
    assert np.abs(tables[0] - np.mean(tables[1:], axis=0))[:, -1].mean() < 0.05


def test_some_rows_of_a_precomputed_kernel_and_weights_given_twice(dualgap):
    X, y, _ = sample()
    table = np.c_[np.arange(1, 61), X @ X[:40].T]
    dump_svmlight_file(table[39:5:-2], y[39:5:-2], "train", zero_based=True)
    dump_svmlight_file(table[40:], y[40:], "test", zero_based=True)
    flags = "-t 4 -e 1e-7 -c 0.05 -w0 2 -w0 3"
    objectives = [
        float(re.search(r"obj = (\S+),", said)[1])
        for said in (
            libsvm(f"svm-train {flags} train theirs"),
            dualgap(f"train {flags} train ours").stdout,
        )
    ]
    assert objectives[0] == pytest.approx(objectives[1], abs=2e-6)
    assert libsvm("svm-predict test ours a") == dualgap("predict test theirs b").stdout
    assert Path("a").read_text() == Path("b").read_text()


def test_precomputed_kernels(dualgap):
    X, y, _ = sample(classes=3)
    for name, rows in (("train", slice(40)), ("test", slice(40, 60))):
        table = np.c_[np.arange(1, 61), X @ X[:40].T][rows]
        dump_svmlight_file(table, y[rows], name, zero_based=True)
    libsvm("svm-train -t 4 -e 1e-7 train theirs")
    dualgap("train -t 4 -e 1e-7 train ours")
    libsvm("svm-predict test ours a")
    dualgap("predict test theirs b")
    assert Path("a").read_text() == Path("b").read_text()
    dualgap("certify train theirs --gap 1e-4")


@pytest.mark.parametrize("flags", ["", "-l 0 -u 2", "-l -3 -y 0 1"])
def test_scaling_is_identical(dualgap, flags):
    write_data(3)
    assert dualgap(f"scale {flags} -s ours train").stdout == libsvm(
        f"svm-scale {flags} -s theirs train"
    )
    assert Path("ours").read_text() == Path("theirs").read_text()
    for test in ("wide", "narrow"):
        assert dualgap(f"scale -r theirs {test}").stdout == libsvm(f"svm-scale -r ours {test}")


def test_certify_tells_a_sloppy_model_and_wrong_inputs(dualgap):
    write_data(0)
    libsvm("svm-train -c 10 -e 1 train sloppy")
    gap = float(
        re.search(
            r"relative gap +(\S+)", dualgap("certify train sloppy -c 10 --gap 1e-3", code=1).stdout
        )[1]
    )
    assert gap > 1e-2
    assert "these parameters" in dualgap("certify train sloppy -c 1").stderr
    assert "not a row of the data" in dualgap("certify narrow sloppy -c 10", code=2).stderr


def test_a_cut_model_file_is_refused(dualgap):
    write_data(0)
    libsvm("svm-train train model")
    text = Path("model").read_text()
    for broken in (
        text[:-9],
        text[: text.rindex("\n", 0, -2) + 1],
        text[:60],
        text.replace("rho", "rhoo"),
        text.replace("rbf", "wavelet"),
    ):
        Path("model").write_text(broken)
        assert "model" in dualgap("predict wide model out", code=2).stderr
