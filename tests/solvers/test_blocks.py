"""Block ascent, the corrections for a smooth loss, and proximal Newton steps: each without a fallback."""

import cvxpy as cp
import numpy as np
import pytest
from primals import noisy
from races import Written
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from support import Nothing
from workloads import many, text

from dualgap import ConvergenceWarning, InputError, program, solve
from dualgap import formulations as F
from dualgap.kernels import RBF, Linear, Polynomial
from dualgap.solvers import Blocks, Newton


@pytest.mark.parametrize("kernel", [RBF(0.05), Linear()])
def test_block_ascent_meets_clarabel(kernel):
    X, y = many(80, 4)
    options = {"kernel": kernel, "sample_weight": np.linspace(0.5, 2, 80)}
    found = solve(F.CrammerSinger(0.3), X, y, solver=Blocks(then=Nothing()), **options)
    expected = program(F.CrammerSinger(0.3), X, y, **options).solve("CLARABEL")
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)
    again = solve(F.CrammerSinger(0.3), X, y, solver="blocks", warm_start=found, **options)
    assert again.iterations <= found.iterations / 4


@pytest.mark.parametrize("kernel", [Linear(), Polynomial(1, 1.0, 0.0)])
def test_block_ascent_takes_wide_sparse_rows_and_an_empty_one(kernel):
    X, _ = text(60, words=10, vocabulary=2000)
    X, y = sparse.vstack([X, sparse.csr_array((1, X.shape[1]))], "csr"), np.arange(61) % 5
    used, own = X[:, np.unique(X.indices)].toarray(), np.eye(5)[y]
    w = cp.Variable((used.shape[1], 5))
    loss = cp.sum(cp.max(used @ w + 1 - own, axis=1)) - cp.sum(cp.multiply(own, used @ w))
    expected = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * loss)).solve("CLARABEL")
    found = solve(F.CrammerSinger(2), X, y, kernel=kernel, solver=Blocks(then=Nothing()))
    assert found.converged
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)


def test_block_ascent_that_crawls_hands_over_to_newton():
    X, y = many(400, 4)
    X = X[:, :3] + 30  # with no intercept, the rows are then nearly parallel
    with pytest.warns(ConvergenceWarning):
        solve(F.CrammerSinger(100), X, y, solver=Blocks(then=Nothing()), max_iter=10**6)
    found = solve(F.CrammerSinger(100), X, y)
    assert found.solver == "blocks"
    assert found.converged
    expected = program(F.CrammerSinger(100), X, y).solve("CLARABEL")
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)


def test_block_ascent_keeps_its_digits_where_the_multipliers_are_far_below_c():
    """The rows are separable, so the optimum is that of the hard margin."""
    X, y = np.random.default_rng(0).normal(size=(30, 60)), np.arange(30) % 3
    w, own = cp.Variable((60, 3)), np.eye(3)[y]
    of_own = cp.sum(cp.multiply(own, X @ w), axis=1, keepdims=True)
    hard = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [X @ w + 1 - own <= of_own])
    hard.solve("CLARABEL", tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        found = solve(F.CrammerSinger(1e8), X, y, solver=Blocks(then=Nothing()), gap=1e-12)
    np.testing.assert_allclose(found.decision_function(X), X @ w.value, atol=1e-7)


@pytest.mark.parametrize("kernel", [RBF(0.05), Linear()])
def test_block_ascent_keeps_to_max_iter(kernel):
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        found = solve(F.CrammerSinger(), *many(80, 4), kernel=kernel, solver="blocks", max_iter=7)
    assert found.iterations == 7


@pytest.mark.filterwarnings("ignore:overflow")
def test_block_ascent_returns_when_float32_overflows():
    X, y = many(80, 4)
    start = solve(F.CrammerSinger(), X, y, kernel=RBF(0.05), solver="blocks")
    options = {"kernel": Polynomial(5, 1.0, 1.0), "solver": Blocks(then=Nothing())}
    with pytest.warns(ConvergenceWarning):
        found = solve(F.CrammerSinger(), 1e4 * X, y, warm_start=start, **options)
    assert not found.converged


def test_block_ascent_keeps_a_start_whose_coefficients_are_no_dual_point():
    X, y = many(300, 4)
    X = X[:, :3] + 30
    first = solve(F.CrammerSinger(), X, y, solver="subspace")
    again = solve(F.CrammerSinger(), X, y, solver="blocks", warm_start=first, max_time=0)
    assert again.certificate.primal == pytest.approx(first.certificate.primal, rel=1e-6)


def test_block_ascent_takes_no_other_loss():
    X, y, _ = noisy("classification", 20)
    with pytest.raises(InputError, match="greatest of each row's outputs"):
        solve(F.Logistic(), X, y, solver="blocks")


def test_a_smooth_loss_on_many_rows_is_scikit_learns_on_the_same_features():
    X, y, _ = noisy("classification", 3200)
    found = solve(F.Logistic(), X, y, kernel=Polynomial(2, 0.1, 0.0), solver=Newton(then=Nothing()))
    features = 0.1 * (X[:, :, None] * X[:, None]).reshape(len(X), -1)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(features, y)
    np.testing.assert_allclose(
        found.decision_function(X), peer.decision_function(features), atol=5e-3
    )
    assert len(found.history) == 1


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_a_wide_l1_penalty_meets_clarabel(ridge):
    X, y = text(150, words=20, vocabulary=2000)

    def terms(w, f, y):
        value = cp.norm1(w) / 5 + cp.sum(cp.logistic(-cp.multiply(y, f)))
        return [value + ridge * cp.sum_squares(w) if ridge else value]

    w = cp.Variable(X.shape[1])
    expected = cp.Problem(cp.Minimize(terms(w, X @ w, y)[0])).solve("CLARABEL")
    found = solve(Written(terms), X, y, solver=Newton(then=Nothing()))
    assert solve(Written(terms), X, y).solver == "newton"
    assert found.certificate.primal == pytest.approx(expected, rel=2e-6)
    assert np.count_nonzero(found.variables["w"]) == pytest.approx(
        (np.abs(w.value) > 1e-5).sum(), abs=2
    )
