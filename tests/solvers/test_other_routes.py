import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from support import LINEAR, QUADRATIC, sample

from dualgap import ConvergenceWarning, solve
from dualgap.formulations import CSVM, LPSVR, LSSVM, EpsilonSVR, NuSVM
from dualgap.kernels import RBF, Sigmoid
from dualgap.solvers import Chunking, TextbookSMO, smo_steps


@pytest.mark.parametrize("rule", ["second-order", "first-order", "random"])
def test_each_textbook_step_is_feasible_and_descends(rule):
    X, y, _ = sample(rows=30)
    K, signs = rbf_kernel(X, gamma=0.5), 2.0 * y - 1
    values = [0.0]
    for step in smo_steps(K, CSVM(1.0).box_qp(signs, np.ones(30)), rule):
        assert abs(step.z.sum()) < 1e-12
        assert 0 <= (signs * step.z).min() <= (signs * step.z).max() <= 1
        values.append(signs @ step.z - step.z @ K @ step.z / 2)
    assert np.diff(values).min() > -1e-13
    for solver in ("clarabel", TextbookSMO(rule)):
        assert values[-1] == pytest.approx(
            solve(CSVM(1.0), X, y, kernel=RBF(0.5), solver=solver).certificate.dual, rel=1e-6
        )


def test_small_chunks_reach_the_optimum():
    X, y, _ = sample(rows=120)
    chunked = solve(CSVM(1.0), X, y, kernel=RBF(0.5), solver=Chunking(size=32))
    assert chunked.iterations > 3
    assert chunked.certificate.dual == pytest.approx(
        solve(CSVM(1.0), X, y, kernel=RBF(0.5)).certificate.dual, rel=1e-6
    )


@pytest.mark.parametrize("formulation", QUADRATIC + LINEAR, ids=repr)
def test_direct_reaches_rounding_error(formulation):
    X, y, weights = sample(formulation.task, rows=200)
    solution = solve(
        formulation, X, y, kernel=RBF(0.5), sample_weight=weights, solver="direct", gap=1e-3
    )
    assert abs(solution.certificate.relative_gap) < 1e-12


@pytest.mark.parametrize(
    ("kernel", "matrix"),
    [
        (RBF(0.5), lambda X: rbf_kernel(X, gamma=0.5)),
        (Sigmoid(1.0, 0.0), lambda X: sigmoid_kernel(X, gamma=1, coef0=0)),
    ],
)
def test_generation_matches_the_whole_lp_written_out(kernel, matrix):
    X, y, _ = sample("regression", rows=80)
    K, eye = matrix(X), np.eye(80)
    f = np.hstack([K, -K, np.ones((80, 1)), -np.ones((80, 1))])
    costs = np.r_[np.ones(160), 0, 0, np.full(80, 3.0)]
    whole = linprog(costs, np.block([[f, -eye], [-f, -eye]]), np.r_[y + 0.1, 0.1 - y])
    assert solve(
        LPSVR(3.0, 0.1), X, y, kernel=kernel, gap=1e-9
    ).certificate.primal == pytest.approx(whole.fun, rel=1e-8)


@pytest.mark.parametrize("solver", ["smo", "smo-textbook", "chunking", "clarabel", "osqp"])
def test_max_iter_is_obeyed_and_the_bounds_still_hold(solver):
    X, y, _ = sample(rows=300)
    optimum = solve(CSVM(10.0), X, y, kernel=RBF(0.5), gap=1e-10).certificate.dual
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        solution = solve(CSVM(10.0), X, y, kernel=RBF(0.5), solver=solver, max_iter=1)
    assert solution.iterations == 1
    assert solution.certificate.dual < optimum < solution.certificate.primal


def test_an_indefinite_linear_system_is_solved_and_called_stationary():
    X, y, _ = sample()
    with pytest.warns(ConvergenceWarning, match="only stationary"):
        solution = solve(LSSVM(5.0), X, y, kernel=Sigmoid(1.0, 0.0), solver="direct")
    np.testing.assert_allclose(
        solution.decision_function(X) + solution.coef / 5, 2 * y - 1, atol=1e-9
    )


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("formulation", [CSVM(1.0), NuSVM(0.5), EpsilonSVR(0.5)], ids=repr)
def test_the_smallest_chunks_reach_the_optimum(formulation, size):
    X, y, _ = sample(formulation.task, rows=30)
    found, expected = (
        solve(formulation, X, y, kernel=RBF(0.5), solver=s) for s in (Chunking(size), "clarabel")
    )
    assert found.certificate.dual == pytest.approx(expected.certificate.dual, rel=2e-6)


def test_the_direct_solve_in_several_blocks(monkeypatch):
    monkeypatch.setattr("dualgap.solvers.direct._BLOCK", 16)
    rows = np.random.default_rng(0).normal(size=(70, 3))
    labels, K = np.sign(rows[:, 0]), RBF(0.5).matrix(rows, rows)
    system = np.block([[K + np.eye(70) / 3, np.ones((70, 1))], [np.ones((1, 70)), 0]])
    found = solve(LSSVM(3), rows, labels, kernel=RBF(0.5), solver="direct", max_iter=1)
    np.testing.assert_allclose(found.coef, np.linalg.solve(system, np.append(labels, 0))[:-1])
