"""Newton's method and the bound from its plane, with no other solver to take over."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from primals import TERMS, Primal, noisy
from races import Written
from scipy import sparse
from support import Nothing

from dualgap import InputError, solve
from dualgap import formulations as F
from dualgap.core.goal import Goal
from dualgap.core.task import Task
from dualgap.kernels import RBF, Linear
from dualgap.solvers import Newton
from dualgap.solving import pose

ALONE = Newton(then=Nothing())
REFUSED = {
    "nu margin": "further variables",
    "nu tube": "further variables",
    "two slacks": "further variables",
    "hinge, three moments": "equality",
    "robust hinge": "further variables",
    "hinge in a ball": "further variables",
}


def hinges(f, y):
    return cp.sum(cp.pos(1 - cp.multiply(y, f)))


ON_WEIGHTS = {
    "elastic net": lambda w, f, y: [cp.sum_squares(w) + 9 * cp.norm1(w) + hinges(f, y)],
    "lasso": lambda w, f, y: [30 * cp.sum(cp.abs(w)) + cp.sum_squares(y - f)],
    "sparse logistic": lambda w, f, y: [9 * cp.norm1(w) + cp.sum(cp.logistic(-cp.multiply(y, f)))],
    "signs": lambda w, f, y: [cp.sum_squares(w) + hinges(f, y), w >= 0],
}


@pytest.mark.parametrize("kernel", [RBF(0.2), Linear()])
@pytest.mark.parametrize("name", sorted(TERMS.keys() - REFUSED.keys()))
def test_it_meets_clarabel(name, kernel):
    X, y, z = noisy(Primal(name).task, 60)
    if "budget" in name and kernel == Linear():  # no line could keep to it
        kernel = RBF(0.3)
    if "norm of" in name and kernel == RBF(
        0.2
    ):  # it would fit every row, where the norm has its kink
        kernel = RBF(0.01)
    ours, theirs = (
        solve(Primal(name), X, y, kernel=kernel, given={"z": z}, solver=solver)
        for solver in (ALONE, "clarabel-primal")
    )
    assert ours.converged
    assert ours.certificate.primal == pytest.approx(theirs.certificate.primal, rel=2e-6)
    assert ours.certificate.dual <= theirs.certificate.primal * (1 + 1e-9)


@pytest.mark.parametrize("gamma", [0.15, 0.25, 0.5])
@pytest.mark.parametrize("rows", [60, 70])
def test_a_stiff_limit_on_a_sum_of_hinges_still_gives_a_dual_point(rows, gamma):
    X, y, z = noisy("classification", rows)
    ours, theirs = (
        solve(Primal("hinge budget"), X, y, kernel=RBF(gamma), given={"z": z}, solver=solver)
        for solver in (ALONE, "clarabel-primal")
    )
    assert ours.certificate.dual == pytest.approx(theirs.certificate.primal, rel=2e-6)


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_what_it_cannot_take(name, reason):
    X, y, z = noisy(Primal(name).task, 30)
    with pytest.raises(InputError, match=reason):
        solve(Primal(name), X, y, given={"z": z}, solver="newton")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ON_WEIGHTS)
def test_zeros_and_signs_of_w_are_exact(name, layout):
    X, y, _ = noisy("classification", 200)
    X *= np.logspace(-1, 1, 8)
    w = cp.Variable(8)
    value, *rules = ON_WEIGHTS[name](w, X @ w, y)
    optimum = cp.Problem(cp.Minimize(value), rules).solve("CLARABEL")
    solution = solve(Written(ON_WEIGHTS[name]), layout(X), y, solver=ALONE, gap=1e-7)
    assert solution.certificate.primal == pytest.approx(optimum, rel=2e-7)
    assert solution.certificate.dual <= optimum * (1 + 1e-8)
    is_zero = np.abs(w.value) < 1e-6
    assert is_zero.any()
    np.testing.assert_array_equal(solution.variables["w"] == 0, is_zero)


@pytest.mark.parametrize(
    "formulation",
    [F.Quantile(3, 0.2), F.Huber(2, 0.3), Written(ON_WEIGHTS["lasso"], "regression")],
)
def test_no_plane_gives_a_false_bound(formulation):
    X, y, _ = noisy("regression", 40)
    task = Task(pose(formulation, X, y, Linear(), None), Goal(gap=1e-9))
    answer, random = ALONE(task), np.random.default_rng(0)
    optimum, plane = task.assess(answer).certificate.primal, answer.witness.plane
    for size in np.logspace(-12, 2, 30):
        for moved in (plane * (1 + size), plane + size * random.normal(size=len(plane))):
            other = replace(answer, witness=replace(answer.witness, plane=moved))
            assert not task.assess(other).certificate.dual > optimum * (1 + 1e-12)


@pytest.mark.parametrize(("shift", "unit"), [(2000.0, 1.0), (0.0, 1e-9), (1.7e9, 1e5)])
def test_the_units_of_a_side_column_change_nothing(shift, unit):
    class WithTrend(F.QuadraticFormulation):
        task = "regression"

        def primal(self, features, y, s, z):
            w, f, model = F.linear_model(features)
            loss = s @ cp.abs(y - f - z * cp.Variable())
            return cp.Problem(cp.Minimize(cp.sum_squares(w) + loss), [model])

    X, y, z = noisy("regression", 80)
    plain, moved = (
        solve(WithTrend(), X, y, kernel=RBF(0.3), given={"z": column}, solver=solver).certificate
        for column, solver in ((z, "clarabel-primal"), (shift + unit * z, ALONE))
    )
    assert moved.primal == pytest.approx(plain.primal, rel=2e-6)
    assert moved.dual <= plain.primal * (1 + 1e-9)


def test_the_rows_at_the_bound_are_those_inside_the_margin():
    X, y, z = noisy("classification", 300)
    options = {"kernel": RBF(0.2), "given": {"sensitive": z}, "gap": 1e-9}
    ours, theirs = (solve(F.FairSVM(), X, y, solver=each, **options) for each in (ALONE, "smo"))
    np.testing.assert_array_equal(ours.bounded, theirs.bounded)
    assert ours.multipliers["fair"] == pytest.approx(theirs.multipliers["fair"], rel=1e-4)
