"""The units of columns, targets and limits do not matter, nor how far from zero they lie."""

import cvxpy as cp
import numpy as np
import pytest
from proofs.written import Written, assert_proves, by_clarabel, half, hinge, rows, signs
from support import sample

from dualgap import formulations as F
from dualgap import solve
from dualgap.kernels import RBF

UNITS = [1e-12, 1e-9, 1e-6, 1e6, 1e12]
LOSSES = {
    "norm": lambda w, r: half(w) + cp.norm(w) + 100 * cp.norm(r),
    "squares": lambda w, r: half(w) + cp.sum_squares(r),
    "absolute": lambda w, r: half(w) + cp.sum(cp.abs(r)),
    "smooth": lambda w, r: half(w) + cp.sum(cp.logistic(r) + cp.logistic(-r)),
}


def with_side(loss, z, **attributes):
    return Written(lambda w, f, y: LOSSES[loss](w, y - f - cp.Variable(**attributes) * z))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("attributes", [{}, {"nonneg": True}], ids=["free", "signed"])
def test_a_side_column_in_any_units_or_far_from_zero(loss, attributes):
    X, u, y = rows(20)
    optimum = by_clarabel(with_side(loss, 3 + u, **attributes), X, y, RBF(0.5))
    for z in [
        *(unit * (3 + u) for unit in UNITS),
        2000 + 10 * u,
        1.7e9 + 86400 * u,
        1.7e12 + 1e7 * u,
    ]:
        assert_proves(optimum, with_side(loss, z, **attributes), X, y, kernel=RBF(0.5))


def test_side_columns_that_repeat_the_intercept():
    X, u, y = rows(24)
    groups = np.eye(3)[np.arange(24) % 3]

    def primal(Z):
        return Written(lambda w, f, y: LOSSES["absolute"](w, y - f - Z @ cp.Variable(Z.shape[1])))

    optimum = by_clarabel(primal(np.column_stack([groups[:, 1:], u])), X, y)
    assert_proves(optimum, primal(np.column_stack([groups * [1e-9, 1, 1e9], 2000 + u])), X, y)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "terms",
    [
        lambda w, r, c: (half(w) + cp.sum_squares(r), []),
        lambda w, r, c: (half(w) + c * cp.sum(cp.abs(r)), []),
        lambda w, r, c: (half(w) + cp.sum(cp.huber(r, c / 2)), [cp.abs(r) <= 4 * c]),
        lambda w, r, c: (cp.sum_squares(r), [cp.norm(w) <= c]),
        lambda w, r, c: (half(w), [cp.sum_squares(r) <= 40 * c**2]),
        lambda w, r, c: (half(w) + cp.sum(cp.power(cp.abs(r), 3)) / c, [cp.sum(r) >= c]),
        lambda w, r, c: (half(w) + c**2 * cp.log_sum_exp(cp.hstack([r, -r]) / c), []),
    ],
)
def test_targets_in_any_units(terms, unit):
    """`c` is the targets' unit, which every term is then proportional to the square of."""
    X, _, y = rows(20)
    optimum = by_clarabel(Written(lambda w, f, y: terms(w, y - f, 1.0)), X, y, RBF(0.5))
    raw = Written(lambda w, f, y: terms(w, y - f, unit))
    assert_proves(optimum * unit**2, raw, X, unit * y, kernel=RBF(0.5))
    assert_proves(optimum * unit**2, raw, X, unit * (y + 1e5), kernel=RBF(0.5))


def test_a_ball_in_large_units_is_not_infeasible():
    ball = Written(lambda w, f, y: (cp.sum_squares(y - f), [cp.norm(w) <= 1e5]))
    X, y = np.arange(6.0)[:, None], 1e5 * np.array([2, 3, 5, 4, 7, 9])
    assert solve(ball, X, y, kernel=RBF(0.5)).certificate.primal == pytest.approx(
        2.173509e11, rel=2e-6
    )


def test_infinite_limits():
    limits = np.array([np.inf, np.inf, 1])
    capped = Written(lambda w, f, y: (half(w) + cp.sum_squares(y - f), [f <= limits, f >= -np.inf]))
    assert_proves(14 / 11, capped, [[0], [1], [2]], [0, 1, 2])


@pytest.mark.parametrize("unit", [*UNITS, 1e7])
@pytest.mark.parametrize("kind", [F.LPSVR, F.NuLPSVR])
def test_linear_programs_in_any_units(kind, unit):
    X, _, y = rows(40)
    formulation = kind(2.0, 0.1)
    optimum = solve(formulation, X, y, kernel=RBF(0.5), solver="highs-primal").certificate.primal
    raw = kind(2.0, 0.1 * unit) if kind is F.LPSVR else formulation
    assert_proves(unit * optimum, raw, X, unit * (y + 100), kernel=RBF(0.5))


def test_a_loss_with_no_penalty_on_prices():
    X, _u, y = rows(200, 4)
    alone = Written(lambda w, f, y: cp.sum(cp.abs(y - f)))
    optimum = by_clarabel(alone, X, y)
    assert_proves(5e4 * optimum, alone, X * [1, 10, 100, 0.1] + [0, 2000, 0, 0], 5e4 * y + 2e5)


CATALOGUE = {
    F.Quantile: lambda c: {"C": 2 * c, "tau": 0.8},
    F.Huber: lambda c: {"C": 2.0, "delta": 0.3 * c},
    F.EpsilonSVR: lambda c: {"C": 2 * c, "epsilon": 0.1 * c},
    F.NuSVR: lambda c: {"C": 2 * c},
    F.LSSVR: lambda c: {"C": 2.0},
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("kind", CATALOGUE, ids=lambda kind: kind.__name__)
def test_the_catalogues_regressors_in_any_units(kind, unit):
    X, y, weights = sample("regression")
    options = {"kernel": RBF(0.5), "sample_weight": weights}
    optimum = solve(kind(**CATALOGUE[kind](1.0)), X, y, **options, gap=1e-9).certificate.primal
    for shift in (0, 1e5):
        assert_proves(
            unit**2 * optimum, kind(**CATALOGUE[kind](unit)), X, unit * (y + shift), **options
        )


@pytest.mark.parametrize("unit", UNITS)
def test_a_sensitive_column_and_its_limit_in_any_units(unit):
    X, _u, y = rows(40)
    options = {"kernel": RBF(0.5)}
    optimum = solve(
        F.FairSVM(1, 0.02), X, y > 0, given={"sensitive": y}, gap=1e-9, **options
    ).certificate
    given = {"sensitive": unit * (y + 2000)}
    assert_proves(optimum.primal, F.FairSVM(1, 0.02 * unit), X, y > 0, given=given, **options)


@pytest.mark.parametrize("unit", UNITS)
def test_an_objective_in_any_units(unit):
    X, _, y = rows(30)
    optimum = solve(F.CSVM(), X, signs(y), kernel=RBF(0.5), gap=1e-9).certificate.primal
    scaled = Written(lambda w, f, y: unit * (half(w) + hinge(y, f)), "classification")
    assert_proves(unit * optimum, scaled, X, signs(y), kernel=RBF(0.5))


@pytest.mark.parametrize(
    ("unit", "capped"), [(1e-12, False), (1e12, False), (1e-6, True), (1e6, True)]
)
def test_under_a_log_link_the_targets_unit_only_moves_the_intercept(unit, capped):
    def gamma_regression(cap):
        def terms(w, f, y):
            value = half(w) + cp.sum(cp.multiply(y, cp.exp(-f)) + f - np.log(y))
            return value, [cp.exp(f) <= cap] * capped

        return Written(terms)

    X, _, y = rows(40)
    y = np.exp(y / 2)
    optimum = by_clarabel(gamma_regression(3.0), X, y, RBF(0.5))
    assert_proves(optimum, gamma_regression(3 * unit), X, unit * y, kernel=RBF(0.5))
