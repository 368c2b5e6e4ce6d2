"""A proof is of the primal as it is written."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from proofs.written import Written, assert_proves, by_clarabel, half, hinge, rows, signs

from dualgap import ConvergenceWarning, InputError, certify, cross_check, solve
from dualgap.formulations import CSVM, QuadraticFormulation, linear_model
from dualgap.kernels import RBF

TWO = np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0]]), [1, -1]
BY_WIDTH = {
    "size": lambda w, f, y: cp.sum_squares(w) / w.size + hinge(y, f),
    "mean": lambda w, f, y: cp.mean(cp.square(w)) + hinge(y, f),
    "loop": lambda w, f, y: cp.sum_squares(w) / (2 + len(range(2, w.size))) + hinge(y, f),
}


@pytest.mark.parametrize("name", BY_WIDTH)
def test_the_number_of_features_is_the_datas_own_and_a_kernel_has_none(name):
    formulation = Written(BY_WIDTH[name], "classification")
    assert_proves(0.25, formulation, *TWO)
    assert cross_check(formulation, *TWO).agree
    with pytest.raises(InputError, match="may not depend on the number of features"):
        solve(formulation, *TWO, kernel=RBF(1.0))


def test_a_constraint_on_later_features_is_not_lost():
    def terms(w, f, y):
        return half(w) + hinge(y, f), [w[j] == 0 for j in range(3, w.size)]

    with pytest.raises(InputError, match="cannot express"):
        solve(Written(terms, "classification"), *TWO, kernel=RBF(1.0))


def test_a_primal_that_draws_random_numbers_is_refused():
    random = np.random.default_rng(0)
    X, _, y = rows(10)
    with pytest.raises(InputError, match="another problem"):
        solve(Written(lambda w, f, y: half(w) + random.random(10) @ cp.abs(y - f)), X, y)


@pytest.mark.parametrize("part", ["objective", "constraint"])
def test_the_primal_has_the_last_word(part):
    calls = itertools.count()

    def terms(w, f, y):
        later = 1.0 + (next(calls) >= 2)
        weight, limit = (later, 1.0) if part == "objective" else (1.0, later)
        return half(w) + weight * cp.sum_squares(y - f), [f <= limit]

    X, _, y = rows(10)
    with pytest.warns(ConvergenceWarning, match=f"no proof.*called again.*{part}"):
        solution = solve(Written(terms), X, y, kernel=RBF(0.5))
    assert not solution.converged
    assert "no proof" in str(solution.certificate)
    assert all(step.dual == -np.inf for step in solution.history)


@pytest.mark.parametrize("limit", [1e12, np.inf])
def test_each_entry_of_a_constraint_is_judged_in_its_own_units(limit):
    capped = Written(
        lambda w, f, y: (cp.sum_squares(w) + cp.sum_squares(y - f), [f <= np.array([0, limit])]),
        intercept=False,
    )
    assert certify(capped, np.eye(2), [1, 1], coef=[0.5, 0.5]).primal == np.inf
    assert_proves(1.5, capped, np.eye(2), [1, 1])


@pytest.mark.parametrize("gap", [1e-3, 1e-6])
def test_an_atom_that_broadcasts_has_true_bounds(gap):
    def terms(w, f, y):
        rival = cp.maximum(f[:, 1:], f[:, :1] + 1)
        return half(w) + cp.sum_squares(cp.pos(rival - y[:, None])) + cp.sum(cp.logistic(1 - f))

    X, _, y = rows(15)
    formulation = Written(terms, outputs=3)
    optimum = by_clarabel(formulation, X, y, RBF(0.5))
    assert assert_proves(optimum, formulation, X, y, gap, kernel=RBF(0.5)).solver == "newton"


@pytest.mark.parametrize("gap", [1e-3, 1e-6])
def test_an_exponent_is_taken_as_written(gap):
    def primal(approx):
        return Written(
            lambda w, f, y: (
                half(w) + cp.sum(cp.power(cp.abs(y - f), 1.5002, approx=approx)),
                [cp.sum(f) <= -20],
            )
        )

    X, _, y = rows(20)
    assert_proves(by_clarabel(primal(False), X, 5 * y), primal(True), X, 5 * y, gap)
    assert cross_check(primal(True), X, 5 * y).agree


def test_a_variable_keeps_both_its_sign_and_its_bounds():
    def terms(w, f, y):
        xi = cp.Variable(len(y), name="xi", nonneg=True, bounds=[None, 100])
        return half(w) + 50 * cp.sum(xi), [cp.multiply(y, f) >= 1 - xi]

    X, _, y = rows(30)
    optimum = solve(CSVM(50), X, signs(y), kernel=RBF(0.5), gap=1e-10).certificate.primal
    found = assert_proves(optimum, Written(terms, "classification"), X, signs(y), kernel=RBF(0.5))
    assert found.variables["xi"].min() >= 0


def test_a_primal_can_use_its_intercept():
    X, _, y = rows(20)
    ridge = Written(
        lambda w, f, y: half(w) + cp.square(f.intercept) / 2 + cp.sum_squares(y - f) / 2
    )
    ones = np.column_stack([X, np.ones(20)])
    expected = np.linalg.solve(ones.T @ ones + np.eye(3), ones.T @ (y + 5))
    assert solve(ridge, X, y + 5, gap=1e-12).intercept == pytest.approx(expected[2], rel=1e-5)
    none = Written(lambda w, f, y: half(w) + cp.sum_squares(y - f + f.intercept), intercept=False)
    assert solve(none, X, y).intercept == 0


@pytest.mark.parametrize("intercept", [True, False])
def test_a_variable_named_b_is_not_taken_for_the_intercept(intercept):
    own = Written(
        lambda w, f, y: half(w) + cp.norm(y - f - cp.Variable(name="b")), intercept=intercept
    )
    with pytest.raises(InputError, match=r"f\.intercept"):
        solve(own, *rows(10)[::2])


def test_names_that_clash_are_refused():
    class Twice(QuadraticFormulation):
        task = "regression"

        def primal(self, F, y, s, z):
            w, f, model = linear_model(F)
            v, g, other = linear_model(z, kernel=RBF(1.0))
            return cp.Problem(cp.Minimize(half(w) + half(v) + cp.norm(y - f - g)), [model, other])

    X, u, y = rows(10)
    with pytest.raises(InputError, match="two models named 'w'"):
        solve(Twice(), X, y, given={"z": u})
    with pytest.raises(InputError, match="several variables or columns"):
        solve(CSVM().subject_to(lambda b: b >= 0), X, y > 0, given={"b": u})


def test_a_primal_that_reads_the_values_of_its_features_is_told_so():
    class Peeking(CSVM):
        def primal(self, F, y, s):
            return super().primal(F, y, s * float(np.max(F.sum(axis=1))))

    with pytest.raises(InputError, match=r"values or the width of F|another problem"):
        solve(Peeking(), *TWO)


def test_without_a_feasible_dual_point_there_is_no_proof():
    """The optimum is at a = 1e9, which nothing in this model hints at."""

    def terms(w, f, y):
        return half(w) + cp.sum(cp.abs(y - f - cp.Variable() * 1e-9 * u))

    X, u, y = rows(20)
    without = solve(Written(lambda w, f, y: half(w) + cp.sum(cp.abs(y - f))), X, y)
    optimum = solve(Written(terms), X, y).certificate.primal
    found = certify(Written(terms), X, y, coef=without.coef, intercept=without.intercept)
    assert found.dual <= optimum < without.certificate.dual / 2

    endless = Written(lambda w, f, y: half(w) + cp.sum(cp.pos(y - f)) + 30 * f.intercept)
    found = certify(endless, X, y, coef=without.coef)
    assert found.dual == -np.inf
    assert "no proof: no feasible dual point" in str(found)


def test_two_variables_of_one_name_are_both_reported():
    def terms(w, f, y):
        first, second = cp.Variable(name="t"), cp.Variable(name="t")
        return half(w) + cp.sum_squares(y - f) + cp.square(first - 1) + cp.square(second - 2)

    variables = solve(Written(terms), *TWO).variables
    assert variables == pytest.approx({"t'": 1, "t": 2}, abs=1e-3)


def test_a_second_model_without_a_kernel_is_plain_variables():
    X, u, y = rows(20)

    def terms(w, f, y):
        v, extra, model = linear_model(u[:, None], "v")
        return half(w) + cp.norm1(v) + cp.sum_squares(y - f - extra), [model]

    assert_proves(by_clarabel(Written(terms), X, y), Written(terms), X, y)
