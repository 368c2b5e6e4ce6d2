"""The parts of a proof, each against something that shares no code with it."""

import cvxpy as cp
import numpy as np
import pytest
from proofs.written import Written, assert_proves, by_clarabel, half, rows
from scipy import sparse

from dualgap.derivation.engines import minimise
from dualgap.kernels import RBF
from dualgap.proof.feasibility import enclosure
from dualgap.proof.layers import Layers, Plane
from dualgap.proof.linear_program import LinearProgram
from dualgap.proof.program import Canonical
from dualgap.proof.terms import Terms
from dualgap.solvers.derived import explicit
from dualgap.solvers.derived.newton.hessian import Hessian
from dualgap.solvers.derived.newton.tangent import Tangent

P = np.array([[2.0, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
SMOOTH = [
    lambda x: cp.sum_squares(cp.maximum(x[:, 1:], x[:, :1] + 1, 0.2)),
    lambda x: cp.sum(cp.huber(cp.neg(x), 0.4)) + cp.sum(cp.exp(x / 2)),
    lambda x: cp.sum(cp.log_sum_exp(x, axis=0)) + cp.sum(cp.logistic(x @ P)),
    lambda x: cp.sum(cp.power(cp.abs(x), 2.5, approx=False)) + cp.sum(cp.norm(x, axis=1)),
    lambda x: cp.pnorm(x, 3) + cp.quad_form(x[0], P) + cp.square(cp.norm1(x)),
    lambda x: cp.sum_squares(cp.norm_inf(x, axis=0)) + cp.var(x),
    lambda x: cp.sum(cp.exp(cp.max(x, axis=1) - cp.min(x))) + cp.quad_over_lin(x, 3),
]


@pytest.mark.parametrize("risk", SMOOTH)
def test_slopes_are_finite_differences_and_tangents_lie_below(risk):
    x, random = cp.Variable((5, 3)), np.random.default_rng(0)
    expression = risk(x)
    terms = Terms(cp.Problem(cp.Minimize(expression)), [x])
    layers = Layers(terms, terms.all)

    def value(point):
        x.value = point.reshape(5, 3)
        return expression.value

    def tangent(point):
        return Tangent(layers, [None] * len(layers.layers), layers.V @ point + layers.constant)

    point, step = random.normal(size=(2, 15))
    here, ahead, behind = (tangent(point + k * 1e-6 * step) for k in (0, 1, -1))
    assert here.exact_value == pytest.approx(value(point), rel=1e-12)
    slope = (value(point + 1e-6 * step) - value(point - 1e-6 * step)) / 2e-6
    gradient = layers.V.T @ here.by_base
    assert gradient @ step == pytest.approx(slope, rel=1e-6)
    change = (ahead.by_base - behind.by_base) / 2e-6
    np.testing.assert_allclose(Hessian(here).bend(layers.V @ step), change, atol=1e-5)
    level = here.plane().intercept()[0]
    assert level + gradient @ point == pytest.approx(value(point), rel=1e-12)
    # Any plane lies below, wherever it touches.
    for touch, other in zip(
        np.abs(random.normal(size=(20, len(here.base)))), random.normal(size=(20, 15)), strict=True
    ):
        assert level + gradient @ other <= value(other)
        plane = Plane(layers, touch)
        assert plane.intercept()[0] + plane.gradient @ other <= value(other)


def test_a_linear_program_is_read_as_cvxpy_reads_it():
    random = np.random.default_rng(0)
    X, v, t = cp.Variable((4, 3)), cp.Variable(4), cp.Variable(nonneg=True)
    A, B = random.normal(size=(2, 4)), sparse.random_array((3, 5), density=0.6, rng=random)
    rules = [
        t + 1 >= A @ X @ B,
        X.T[1:, ::-2] / 4 == cp.vstack([v[:2], -v[[3, 0]]]),
        cp.sum(X, axis=0, keepdims=True) + cp.multiply(A.T[:, :1], X) >= cp.sum(A[1] @ X),
        cp.reshape(X, (2, 6), order="F") @ np.arange(6) == cp.hstack([t, 2.0]),
    ]
    problem = cp.Problem(cp.Minimize(A[0] @ v - cp.sum(X) / 3 + 2 * t + 5), rules)
    ours, theirs = LinearProgram(problem, [v, X]), Canonical(problem, [v, X])
    assert ours.stated.cones == theirs.stated.cones
    np.testing.assert_allclose(ours.stated.A.toarray(), theirs.stated.A.toarray(), atol=1e-14)
    for part in ("b", "q", "offset"):
        np.testing.assert_allclose(getattr(ours.stated, part), getattr(theirs.stated, part))
    z = random.random(len(ours.stated.b))
    for rule in rules:
        np.testing.assert_array_equal(ours.multipliers(z)[rule.id], theirs.multipliers(z)[rule.id])


def closed_forms():
    """A problem in each kind of cone, and its optimum."""
    x, X = cp.Variable(3), cp.Variable((3, 3), PSD=True)
    c, simplex = np.array([1.0, 2.0, 2.0]), [cp.sum(x) == 1]
    yield c @ x, [*simplex, x >= 0], 1.0
    yield c @ x, [cp.norm(x) <= 1], -3.0
    yield -cp.sum(cp.entr(x)), simplex, -np.log(3)
    yield cp.sum(cp.power(x, 1.5, approx=False)), simplex, 3**-0.5
    yield -cp.geo_mean(x, approx=False), simplex, -1 / 3
    yield cp.trace(P @ X), [cp.trace(X) == 1], np.linalg.eigvalsh(P)[0]
    yield cp.quad_form(x, P), simplex, 1 / np.linalg.inv(P).sum()


@pytest.mark.parametrize(("value", "rules", "optimum"), list(closed_forms()))
@pytest.mark.parametrize("error", [1e-9, 1e-5, 1e-2])
def test_a_point_that_is_off_gives_bounds_that_hold(value, rules, optimum, error):
    program, random = (
        Canonical(cp.Problem(cp.Minimize(value), rules), []).program,
        np.random.default_rng(0),
    )
    _, v, z = minimise(program)
    for _ in range(5):
        low, high = enclosure(
            program, *(each + error * random.normal(size=len(each)) for each in (v, z))
        )
        assert low <= optimum <= high
        assert high - low <= 1e3 * error or error > 1e-5


@pytest.mark.parametrize(
    "terms",
    [
        lambda w, f, y: cp.norm(w) + 3 * cp.norm(y - f),
        lambda w, f, y: (cp.sum(cp.logistic(y - f) + cp.logistic(f - y)), [cp.norm(w) <= 2]),
        lambda w, f, y: (half(w) + cp.norm1(y - f), [cp.sum_squares(f) <= 4]),
    ],
)
def test_a_growing_subspace_needs_no_last_resort(terms, monkeypatch):
    monkeypatch.setattr(explicit, "_SMALL", 0)
    monkeypatch.setattr(explicit, "_TINY", 0)
    X, _, y = rows(40)
    assert_proves(
        by_clarabel(Written(terms), X, y, RBF(0.5)), Written(terms), X, y, kernel=RBF(0.5)
    )
