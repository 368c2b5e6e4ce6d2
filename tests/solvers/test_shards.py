"""SMO's rounds on rows in parts, with pools so small that many rounds are needed."""

import numpy as np
import pytest
from sklearn import svm
from support import board

from dualgap import ConvergenceWarning, InfeasibleError, solve
from dualgap.formulations import CSVM, LSSVM, EpsilonSVR, NuSVM, NuSVR, OneClass
from dualgap.kernels import RBF, Linear
from dualgap.partitions.rows import MappedRows
from dualgap.solvers import SMO
from dualgap.solvers.smo import scans, shards

X, y = board(1200)
order = np.argsort(y, kind="stable")  # so most parts have one class only
X, y = X[order], y[order]
WEIGHTS = np.arange(1200) % 3


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.setattr(shards, "POOL", 300)
    rows = MappedRows(X, memory_mb=0.016)
    assert len(rows.bounds) == 6
    return rows


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize(
    "formulation",
    [CSVM(10), NuSVM(0.6), EpsilonSVR(1, 0.1), NuSVR(1, 0.4), OneClass(0.2), LSSVM(0.3)],
    ids=str,
)
def test_every_bound_on_the_way_is_true(parts, formulation, shrinking):
    given = {"kernel": RBF(2.0), "sample_weight": WEIGHTS, "gap": 1e-9}
    optimum = solve(formulation, X, y, **given).certificate
    found = solve(formulation, parts, y, solver=SMO(shrinking), **given)
    assert found.converged
    assert found.certificate.dual == pytest.approx(optimum.dual, rel=2e-9)
    duals = [step.dual for step in found.history]
    assert len(duals) > 5
    assert max(duals) <= optimum.primal + optimum.rounding


def test_the_model_is_libsvms(parts):
    theirs = svm.SVC(C=10, gamma=2.0, tol=1e-8).fit(X, y)
    ours = solve(CSVM(10), parts, y, kernel=RBF(2.0), gap=1e-10)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_limits_and_infeasibility_are_reported(parts):
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert solve(CSVM(10), parts, y, kernel=RBF(2.0), max_iter=400).iterations == 400
    with pytest.raises(InfeasibleError):
        solve(CSVM(np.inf), parts, y, kernel=Linear(), solver="smo")


@pytest.mark.parametrize("seed", range(20))
def test_selection_finds_what_sorting_does(seed):
    random = np.random.default_rng(seed)
    keys = random.normal(size=500).round(seed % 3)  # with ties
    keys = np.sort(keys)[:: (-1) ** seed].copy() if seed < 4 else keys
    before, count, limit = random.random(500) < 0.2, int(random.integers(0, 300)), random.normal()
    chosen = before.copy()
    scans.mark_least(keys.copy(), np.arange(500), limit, count, chosen)
    assert chosen[before].all()
    expected = np.sort(keys[~before & (keys < limit)])[:count]
    np.testing.assert_array_equal(np.sort(keys[chosen & ~before]), expected)
