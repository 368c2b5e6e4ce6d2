"""Data and helpers that several test files use."""

import lzma
import shutil
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from dualgap import formulations as F
from dualgap.kernels import RBF
from dualgap.solvers.base import Iterative

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the folder ../shared is absent")
needs_libsvm = pytest.mark.skipif(
    not shutil.which("svm-train"), reason="libsvm-tools is not installed"
)

QUADRATIC = [
    F.CSVM(2.0),
    F.NuSVM(0.5),
    F.OneClass(0.3),
    F.EpsilonSVR(2.0, 0.1),
    F.NuSVR(2.0, 0.4),
    F.LSSVM(2.0),
    F.LSSVR(2.0),
]
LINEAR = [F.LPSVR(2.0, 0.1), F.NuLPSVR(2.0, 0.4)]


def shared_file(name):
    return SHARED / "data" / f"{name}.xz"


@cache
def shared(name, features=None):
    """Read by scikit-learn, so that these tests do not depend on our readers."""
    with lzma.open(shared_file(name)) as file:
        X, y = load_svmlight_file(file, n_features=features)
    return X.toarray(), y


def sample(task="classification", rows=60, features=4, seed=0, classes=2):
    """Noisy rows with a smooth signal, and weights that include zeros."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    y = np.sin(X[:, 0]) + X[:, -1] / 2 + 0.3 * random.normal(size=rows)
    if task != "regression":
        y = np.argsort(np.argsort(y)) * classes // rows
    return X, y, random.choice([0.0, 0.5, 1.0, 3.0], rows, p=[0.1, 0.3, 0.3, 0.3])


def with_own_box(formulation, factor=1.0):
    """A subclass that writes its box QP by hand, with the weights off by `factor`."""
    kind = type(formulation)
    box_qp = {"box_qp": lambda self, y, s: kind.box_qp(self, y, factor * s)}
    return type("Planted", (kind,), box_qp)(**vars(formulation))


def board(rows, seed=0):
    """A 4 × 4 checkerboard with 15% of its labels flipped."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 4, (rows, 2))
    return X, (np.floor(X).sum(axis=1) % 2 * 2 - 1) * np.where(random.random(rows) < 0.15, -1, 1)


def peak_megabytes(work):
    """The result of `work`, and the most that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


CATALOGUE = [
    F.SquaredHinge(2.0),
    F.Logistic(2.0),
    F.Quantile(2.0, 0.8),
    F.Huber(2.0, 0.3),
    F.CSVM(2.0, intercept=False),
    F.FairSVM(2.0, 0.02),
    F.SVMPlus(2.0, 0.5, RBF(1.0)),
    F.Ordinal(2.0),
    F.Ranking(0.2),
    F.CrammerSinger(2.0),
    F.RobustSVM(2.0, 0.05),
]
each_formulation = pytest.mark.parametrize("formulation", CATALOGUE, ids=repr)


def problem_for(formulation, rows=45):
    X, y, weights = sample(
        formulation.task, rows, classes=2 if formulation.labels == "signs" else 3
    )
    columns = {
        F.FairSVM: {"sensitive": X[:, 0]},
        F.SVMPlus: {"privileged": X[:, :2] + y[:, None]},
        F.Ranking: {"query": np.array(list("abc"))[np.arange(rows) % 3]},
    }
    labels = y if formulation.task == "regression" else np.array(["p", "q", "r"])[y]
    return X, labels, weights, columns.get(type(formulation), {})


class Nothing(Iterative):
    """In the place of the solver that would take over."""

    def methods(self, task):
        return iter(())
