"""Every entry of the table of atoms, against CVXPY and finite differences.

An atom of one vector is found by the names that it `reads`. One with settings needs a line in `MORE`.
"""

import cvxpy as cp
import numpy as np
import pytest

from dualgap.derivation.engines import minimise
from dualgap.proof.atoms import TABLE, Max, Positive, atom_of
from dualgap.proof.terms import Terms

P = np.array([[2.0, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
MORE = {
    "maximum": [lambda x: cp.maximum(x, 1, 2 - x)],
    "minimum": [lambda x: cp.minimum(x, 1, 2 - x)],
    "quad_form": [lambda x: cp.quad_form(x, P)],
    "quad_over_lin": [lambda x: cp.quad_over_lin(x, 3)],
    "huber": [lambda x: cp.huber(x, 0.8)],
    "pnorm": [lambda x: cp.pnorm(x, 3, approx=False)],
    "power": [lambda x, p=p: cp.power(x, p, approx=False) for p in (-1.5, -1, 0.3, 1.5, 4, 6)],
}
NAMES = sorted({name for entry in TABLE for name in entry.reads})
CASES = [
    pytest.param(function, id=f"{name}-{number}")
    for name in NAMES
    for number, function in enumerate(MORE.get(name) or [getattr(cp, name)])
]
POINT = np.array([0.4, 1.3, 0.7])


def test_every_entry_is_tried():
    x = cp.Variable(3, nonneg=True)
    assert {type(atom_of(case.values[0](x))) for case in CASES} == set(TABLE)


@pytest.mark.parametrize("function", CASES)
def test_values_and_derivatives(function):
    x = cp.Variable(3, nonneg=True)
    x.value, node = POINT, function(x)
    atom = atom_of(node)
    parts = [np.broadcast_to(each.value, 3) for each in atom.arguments(node)]
    a = np.column_stack(parts) if node.size == 3 else POINT[None]
    np.testing.assert_allclose(atom.value(a), np.ravel(node.value))
    assert (atom.convexity > 0, atom.convexity < 0) == (node.is_convex(), node.is_concave())

    step = np.random.default_rng(0).normal(size=a.shape)
    ahead, behind = a + 1e-6 * step, a - 1e-6 * step
    slopes = (atom.value(ahead) - atom.value(behind)) / 2e-6
    np.testing.assert_allclose((atom.gradient(a) * step).sum(axis=1), slopes, atol=1e-7)
    bends = (atom.gradient(ahead) - atom.gradient(behind)) / 2e-6
    np.testing.assert_allclose(atom.curvature(a, step), bends, atol=1e-6)


@pytest.mark.parametrize("function", CASES)
@pytest.mark.parametrize("in_a_constraint", [False, True])
def test_the_epigraph_gives_the_value(function, in_a_constraint):
    x, bound = cp.Variable(3, nonneg=True), cp.Variable()
    x.value, node = POINT, function(x)
    convex = cp.sum(node) if node.is_convex() else -cp.sum(node)
    value, rules = (bound, [convex <= bound]) if in_a_constraint else (convex, [])
    terms = Terms(cp.Problem(cp.Minimize(value), [x == POINT, *rules]), [])
    assert not terms.unknown
    program = terms.in_cones(unsquared=0).assemble().program
    assert program.value(minimise(program).v) == pytest.approx(convex.value, abs=1e-6)


@pytest.mark.parametrize("size", [1e-200, 1e-3, 1e200])
@pytest.mark.parametrize("p", [2, 200])
def test_a_norm_neither_underflows_nor_overflows(size, p):
    value = atom_of(cp.pnorm(cp.Variable(2), p, approx=False)).value(size * np.array([[1, -1]]))
    assert value / size == pytest.approx(2 ** (1 / p))


def test_an_atom_outside_the_table_may_hold_one_inside_and_be_held_by_one():
    x = cp.Variable(3)
    x.value = POINT
    value = cp.exp(cp.sum_largest(cp.square(x), 2)) + cp.sum_squares(x - cp.mean(x))
    terms = Terms(cp.Problem(cp.Minimize(value), [x == POINT]), [x])
    assert len(terms.unknown) == 1
    program = terms.in_cones(unsquared=0).assemble().program
    assert program.value(minimise(program).v) == pytest.approx(value.value, rel=1e-7)


def test_only_equal_terms_are_shared():
    x, other = cp.Variable(3), cp.Variable(3)
    parts = [cp.huber(x - POINT, 1), cp.huber(x - POINT, 1), cp.huber(x - POINT, 2)]
    parts += [cp.huber(other - POINT, 1), cp.huber(x - POINT[::-1], 1)]
    assert len(Terms(cp.Problem(cp.Minimize(cp.sum(sum(parts)))), []).all) == 4


def test_a_positive_part_is_a_maximum_with_zero():
    a = np.array([[-2.0], [0.0], [0.3], [5.0]])
    both = np.hstack([a, 0 * a])
    assert Positive().value(a).tolist() == Max().value(both).tolist() == [0, 0, 0.3, 5]
    assert Positive().gradient(a).tolist() == Max().gradient(both)[:, :1].tolist()
    assert Positive().slopes(1).inside(a).ravel().tolist() == [0, 0, 0.3, 1]
