"""Newton steps by SMO, with no other method to take over."""

import cvxpy as cp
import numpy as np
import pytest
from primals import Primal, noisy
from scipy import optimize, special
from sklearn.metrics.pairwise import rbf_kernel

from dualgap import formulations as F
from dualgap import solve
from dualgap.core.driver import Method, drive
from dualgap.core.goal import Goal
from dualgap.core.task import Task
from dualgap.kernels import RBF
from dualgap.solvers.derived.newton.by_pairs import steps_by_pairs
from dualgap.solvers.derived.newton.one_piece import Piece, steps_on_piece
from dualgap.solvers.derived.newton.rowwise import RowwiseLoss
from dualgap.solving import pose

GAMMA = 0.2


def by_pairs(task):
    return drive(task, [Method(steps_by_pairs(task, RowwiseLoss.of(task.instance.layered)), 3)])


def least(X, loss):
    """min ½‖w‖² + Σ loss(Fw + b), by SciPy. `loss` gives its values and slopes."""
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=GAMMA))
    features = vectors * np.sqrt(values.clip(0))

    def objective(point):
        w, b = point[:-1], point[-1]
        losses, slopes = loss(features @ w + b)
        return w @ w / 2 + losses.sum(), np.append(w + features.T @ slopes, slopes.sum())

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 10_000}
    start = np.zeros(len(X) + 1)
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).fun


def positive(values):
    return np.maximum(values, 0)


LOSSES = {
    "exponential": lambda f, y: (np.exp(-y * f), -y * np.exp(-y * f)),
    "cubed hinge": lambda f, y: (positive(1 - y * f) ** 3, -3 * y * positive(1 - y * f) ** 2),
    "power 1.5": lambda f, y: (abs(f - y) ** 1.5, 1.5 * np.sign(f - y) * abs(f - y) ** 0.5),
    "squared tube": lambda f, y: (
        positive(abs(f - y) - 0.1) ** 2,
        2 * np.sign(f - y) * positive(abs(f - y) - 0.1),
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_it_finds_the_optimum(name):
    X, y, z = noisy(Primal(name).task, 200)
    s = np.linspace(0.1, 3, len(y))
    options = {"kernel": RBF(GAMMA), "sample_weight": s, "given": {"z": z}, "gap": 1e-9}
    found = solve(Primal(name), X, y, solver=by_pairs, **options)
    optimum = least(X, lambda f: [s * each for each in LOSSES[name](f, y)])
    assert found.converged
    assert found.certificate.primal == pytest.approx(optimum, rel=1e-8)
    assert found.certificate.dual <= optimum * (1 + 1e-12)


@pytest.mark.parametrize("C", [1e-3, 1, 300])
def test_the_logistic_loss_in_several_blocks(C):
    X, y, _ = noisy("classification", 300)
    found = solve(F.Logistic(C), X, y, kernel=RBF(GAMMA), solver=by_pairs, memory_mb=0.3)
    optimum = least(X, lambda f: (C * np.logaddexp(0, -y * f), -C * y * special.expit(-y * f)))
    assert found.certificate.primal == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("unit", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e3)])
def test_the_targets_units_scale_a_quadratic_optimum(unit, shift):
    X, y, z = noisy("regression", 200)
    plain, moved = (
        solve(Primal("expectile"), X, own, kernel=RBF(GAMMA), given={"z": z}, solver=solver)
        for own, solver in ((y, "clarabel-primal"), (unit * y + shift, by_pairs))
    )
    assert moved.certificate.primal == pytest.approx(unit**2 * plain.certificate.primal, rel=2e-6)


def test_a_start_near_the_optimum_saves_steps():
    X, y, _ = noisy("classification", 300)
    options = {"kernel": RBF(GAMMA), "solver": by_pairs}
    near, cold = (solve(F.Logistic(C), X, y, **options) for C in (9.9, 10))
    warm = solve(F.Logistic(10), X, y, warm_start=near, **options)
    assert warm.certificate.primal == pytest.approx(cold.certificate.primal, rel=2e-6)
    assert warm.iterations < cold.iterations


class PenalisedIntercept(F.QuadraticFormulation):
    task = "classification"

    def primal(self, features, y, s, z):
        w, f, model = F.linear_model(features)
        loss = s @ cp.logistic(-cp.multiply(y, f)) + cp.square(f.intercept)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) + loss), [model])


@pytest.mark.parametrize(
    "formulation",
    [
        *map(Primal, ["norm of hinges", "logistic, fair", "logistic plus hinge"]),
        PenalisedIntercept(),
    ],
)
def test_other_risks_are_not_row_wise(formulation):
    X, y, z = noisy("classification", 30)
    task = Task(pose(formulation, X, y, RBF(GAMMA), None, given={"z": z}), Goal())
    assert RowwiseLoss.of(task.instance.layered) is None


def in_one_step(task):
    loss = RowwiseLoss.of(task.instance.layered)
    return drive(task, [Method(steps_on_piece(task, loss, Piece.of(loss)), 3)])


@pytest.mark.parametrize("accuracy", [{"gap": 1e-9}, {"tol": 1e-3}])
@pytest.mark.parametrize(
    ("formulation", "loss"),
    [
        (F.SquaredHinge(3), lambda f, y: (positive(1 - y * f) ** 2, -2 * y * positive(1 - y * f))),
        (F.Huber(3, 0.2), lambda f, y: (special.huber(0.2, f - y), np.clip(f - y, -0.2, 0.2))),
    ],
)
def test_one_quadratic_piece_needs_only_smo(formulation, loss, accuracy):
    X, y, _ = noisy(formulation.task, 200)
    found = solve(formulation, X, y, kernel=RBF(GAMMA), solver=in_one_step, **accuracy)
    optimum = least(X, lambda f: [3 * each for each in loss(f, y)])
    assert found.certificate.primal == pytest.approx(optimum, rel=1e-6)
    assert found.certificate.dual <= optimum * (1 + 1e-12)


@pytest.mark.parametrize("name", ["expectile", "squared tube", "cubed hinge"])
def test_other_losses_have_no_single_piece(name):
    X, y, z = noisy(Primal(name).task, 30)
    instance = pose(Primal(name), X, y, RBF(GAMMA), None, given={"z": z})
    assert Piece.of(RowwiseLoss.of(instance.layered)) is None


@pytest.mark.parametrize("kind", [F.Logistic, F.SquaredHinge])
def test_copies_of_a_row_count_as_its_weight(kind):
    """Some copies have the other label, and some another weight."""
    X, y, _ = noisy("classification", 150)
    random = np.random.default_rng(0)
    rows = random.integers(150, size=1800)
    labels = y[rows] * random.choice([1, 1, 1, -1], 1800)
    weights = random.choice([0.1, 0.1, 0.3], 1800)
    positives, negatives = (np.bincount(rows, weights * (labels == side), 150) for side in (1, -1))

    def one_side(margin):
        if kind is F.Logistic:
            return np.logaddexp(0, -margin), -special.expit(-margin)
        return positive(1 - margin) ** 2, -2 * positive(1 - margin)

    def loss(f):
        (value, slope), (other_value, other_slope) = one_side(f), one_side(-f)
        return (
            positives * value + negatives * other_value,
            positives * slope - negatives * other_slope,
        )

    found = solve(kind(), X[rows], labels, kernel=RBF(GAMMA), sample_weight=weights, gap=1e-8)
    assert found.converged
    assert found.certificate.primal == pytest.approx(least(X, loss), rel=2e-8)


@pytest.mark.filterwarnings("error")
def test_equal_rows_give_the_best_constant():
    """m(1 − b)² + n(1 + b)² is least at 4mn/(m + n). Rounding makes βᵀKβ negative here."""
    y = np.where(np.arange(1600) < 323, 1, -1)
    found = solve(F.SquaredHinge(), np.ones((1600, 3)), y, kernel=RBF(1.0))
    assert found.certificate.primal == pytest.approx(4 * 323 * 1277 / 1600, rel=1e-6)


def test_a_start_near_the_rounding_is_still_improved():
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 4))[random.integers(100, size=1600)]
    y = np.sign(X[:, 0] * X[:, 1] + random.normal(size=1600) / 2)
    formulation, kernel = F.SquaredHinge(1e4), RBF(0.4)
    best = solve(formulation, X, y, kernel=kernel).certificate
    floor = best.rounding / best.primal
    start = solve(formulation, X, y, kernel=kernel, gap=10 * floor)
    gap = start.certificate.relative_gap
    assert 2 * floor < gap < 10 * floor
    assert solve(formulation, X, y, kernel=kernel, warm_start=start, gap=gap).converged
