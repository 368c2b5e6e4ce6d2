"""The linear kernel's own solver, and many classes in batches, against other solvers."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peers
from support import peak_megabytes, sample

from dualgap import formulations as F
from dualgap import program, solve, svm
from dualgap.core.methods import by_hand
from dualgap.kernels import RBF
from dualgap.solvers import generation


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "formulation",
    [
        F.CSVM(),
        F.CSVM(100),
        F.NuSVM(0.6),
        F.EpsilonSVR(),
        F.LSSVM(),
        F.SquaredHinge(),
        F.Quantile(tau=0.2),
    ],
    ids=repr,
)
def test_the_optimum_is_clarabels(formulation, form):
    X, y, weights = sample(formulation.task, rows=1500, features=12)
    X = X * np.geomspace(0.1, 10, 12) + 3
    found, chosen = (
        solve(formulation, form(X), y, sample_weight=weights, solver=each)
        for each in ("linear", None)
    )
    assert chosen.solver == ("linear" if "box_qp" in by_hand(formulation) else "newton")
    assert chosen.certificate.primal == pytest.approx(found.certificate.primal, rel=2e-6)
    expected = program(formulation, X, y, sample_weight=weights).solve(cp.CLARABEL)
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("width", [5_000, 2**25])
@pytest.mark.parametrize("classes", [2, 3])
def test_wide_rows_stay_sparse_and_predict_from_w(width, classes):
    random = np.random.default_rng(0)
    columns = random.choice(width, 3000)[random.integers(3000, size=12_000)]
    X = sparse.csr_array((random.random(12_000), (np.arange(12_000) // 8, columns)), (1500, width))
    y = np.arange(1500) % classes
    model = svm.SVC(kernel="linear", decision_function_shape="ovo", gap=1e-9).fit(
        X[:1200], y[:1200]
    )
    values, peak = peak_megabytes(lambda: model.decision_function(X))
    used = np.unique(X.indices)
    K = sparse.csr_array((X.data, np.searchsorted(used, X.indices), X.indptr))
    K = (K @ K[:1200].T).toarray()
    peer = peers.SVC(kernel="precomputed", decision_function_shape="ovo", tol=1e-9).fit(
        K[:1200], y[:1200]
    )
    np.testing.assert_allclose(values, peer.decision_function(K), atol=1e-3)
    assert peak < 100


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_batches_of_machines_are_libsvms(name):
    random, y = np.random.default_rng(0), np.arange(2400) % 40
    X = random.normal(size=(40, 6))[y] + random.normal(size=(2400, 6))
    ours, theirs = (
        getattr(library, name)(decision_function_shape="ovo", tol=1e-6, gamma=0.2).fit(X, y)
        for library in (svm, peers)
    )
    np.testing.assert_allclose(
        ours.decision_function(X[:50]), theirs.decision_function(X[:50]), atol=1e-3
    )
    assert len(ours.certificate_.machines) == 780


@pytest.mark.parametrize("formulation", [F.LPSVR(10, 0.05), F.NuLPSVR(10, 0.5)], ids=repr)
def test_a_large_lp_by_interior_points_is_highs_own(formulation, monkeypatch):
    X, y, _ = sample("regression", rows=200, features=2)
    expected = program(formulation, X, y, kernel=RBF(0.5)).solve(cp.HIGHS)
    monkeypatch.setattr(generation, "_INTERIOR_FROM_ROWS", 0)
    monkeypatch.setattr(generation, "_Master", None)
    found = solve(formulation, X, y, kernel=RBF(0.5))
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)
    assert len(found.support) < 40
