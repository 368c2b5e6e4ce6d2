"""A symbolic dual as a CVXPY problem on the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import sympy
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap._support.lazy import cp
from dualgap.errors import InputError
from dualgap.proof.trees import Rewriter
from dualgap.symbolic import algebra
from dualgap.symbolic.algebra import Expression, Index, Quantity, bound_in, free_in, in_order
from dualgap.symbolic.conjugates import name_of
from dualgap.symbolic.dual import Dual
from dualgap.symbolic.primal import Relation, real_parts

Indices = Sequence[Index]


def _shape(indices: Indices) -> tuple[int, ...]:
    return tuple(each.range.size for each in indices)


def _places(own: Indices, every: Indices) -> Floats:
    """For each value of all the indices, the flat place that it has among some of them."""
    grids = np.indices(_shape(every), sparse=True)
    places = sum(
        (grids[every.index(each)] * prod(_shape(own[k + 1 :])) for k, each in enumerate(own)), 0
    )
    return np.broadcast_to(places, _shape(every))


def dual_program(dual: Dual, name: Callable[[Quantity], str]) -> cp.Problem:
    """`name` gives each multiplier's variable its name."""
    return _Builder(dual, name).problem


class _Builder:
    """Each expression becomes a flat vector, in the C order of the indices that are asked for."""

    def __init__(self, dual: Dual, name: Callable[[Quantity], str]) -> None:
        self._primal, self._name = dual.primal, name
        self._variables, self._cones = dict[Quantity, cp.Variable](), list[cp.Constraint]()
        value = cp.sum(self._total(dual.objective, ()))
        rules = [self._constraint(each) for each in dual.constraints]
        self.problem = cp.Problem(cp.Maximize(value), rules + self._cones)

    def _constraint(self, rule: Relation) -> cp.Constraint:
        if isinstance(rule.expression, algebra.KernelNorm):  # a cone with no interior solves badly
            return self._normal(rule.expression) == 0
        value = self._total(rule.expression, rule.indices)
        stated = value == 0 if rule.is_equality else value <= 0
        return stated.set_label(f"from {rule.origin.wanted}") if rule.origin else stated

    def _total(self, expression: Expression, indices: Indices) -> Any:
        size, total = prod(_shape(indices)), cp.Constant(np.zeros(prod(_shape(indices))))
        for factor, unknown, over in algebra.summands(expression):
            every, own = [*indices, *over], in_order(free_in(unknown))
            factors = np.broadcast_to(algebra.numbers(factor, every), _shape(every))
            used = factors != 0
            places = _places(indices, every)[used], _places(own, every)[used]
            matrix = sparse.csr_array((factors[used], places), (size, prod(_shape(own))))
            values = np.ones(1) if unknown == 1 else cp.vec(self._unknown(unknown, own), order="C")
            total = total + matrix @ values
        return total

    def _affine(self, expression: Expression, indices: Indices) -> Any:
        """A convex part gets a variable above it, as a cone takes only affine arguments."""
        value = self._total(expression, indices)
        if value.is_affine():
            return value
        self._cones.append((above := cp.Variable(value.shape)) >= value)
        return above

    def _table(self, node: algebra.Binding, indices: Indices) -> Any:
        """Its body, with a row for each value of the free indices."""
        body = self._total(node.args[0], [*indices, *bound_in(node)])
        return cp.reshape(body, (prod(_shape(indices)), prod(_shape(bound_in(node)))), order="C")

    def _vector(self, node: algebra.Vector) -> Any:
        return self._affine(node.args[0], bound_in(node))

    def _unknown(self, node: Expression, indices: Indices) -> Any:
        match node:
            case algebra.Entry():
                own = node.args[0]
                if own not in self._variables:
                    self._variables[own] = cp.Variable(_shape(own.indices), name=self._name(own))
                flat = cp.vec(self._variables[own], order="C")
                return flat[_places(node.args[1:], indices).ravel()]
            case algebra.Norm():
                return self._norm(self._table(node, indices), node.args[1])
            case algebra.Maximum():
                return cp.maximum(*(self._total(each, indices) for each in node.args))
            case algebra.KernelNorm():
                p = 2 if self._primal.instance.quadratic else "inf"
                return cp.norm(self._normal(node), p)
            case algebra.PowerOver():
                return self._power(node, indices)
            case algebra.FormOver():
                return self._form(node)
            case algebra.Named():
                return self._conjugate(node)
        a, c = (self._affine(each, indices) for each in node.args)
        if isinstance(node, algebra.RelativeEntropy):
            return self._relative_entropy(a, c)
        if isinstance(node, algebra.BinaryEntropy):
            return -self._relative_entropy(a, c) - self._relative_entropy(c - a, c)
        assert isinstance(node, algebra.ExpOver)
        self._cones.append(cp.ExpCone(a, c, above := cp.Variable(a.shape)))
        return above

    def _relative_entropy(self, a: Any, c: Any) -> cp.Variable:
        """As a cone: CVXPY's own atom is infinite where a solver leaves a just below zero."""
        self._cones.append(cp.ExpCone(-(above := cp.Variable(a.shape)), a, c))
        return above

    def _norm(self, rows: Any, exponent: Expression) -> Any:
        if rows.shape[1] == 1:
            return cp.abs(rows[:, 0])
        p = np.inf if exponent == sympy.oo else float(algebra.numbers(exponent, []))
        if p in (1, 2, np.inf):
            return cp.norm(rows, p, axis=1)
        return cp.hstack([cp.pnorm(row, p, approx=False) for row in rows])

    def _power(self, node: algebra.PowerOver, indices: Indices) -> Any:
        base, divisor, q = node.args[0], node.args[1], float(algebra.numbers(node.args[2], []))
        c = self._affine(divisor, indices)
        if q == 2 and c.is_constant() and (c.value > 0).all():
            if isinstance(base, algebra.KernelNorm) and self._primal.instance.quadratic:
                return cp.sum_squares(self._normal(base)) / c.value.item()
            return cp.multiply(1 / c.value, cp.square(self._affine(base, indices)))
        a, value = self._affine(base, indices), cp.Variable(c.shape)
        if q == 2:  # a² ≤ value · c
            self._cones.append(cp.SOC(value + c, cp.vstack([2 * a, value - c]), axis=0))
        elif q > 1:
            self._cones.append(cp.PowCone3D(value, c, a, np.full(c.shape, 1 / q)))
        elif q > 0:
            self._cones.append(cp.PowCone3D(a, c, value, np.full(c.shape, q)))
        else:
            self._cones.append(cp.PowCone3D(value, a, c, np.full(c.shape, 1 / (1 - q))))
        return value

    def _form(self, node: algebra.FormOver) -> Any:
        values, vectors = np.linalg.eigh(np.atleast_2d(node.args[0].values()))
        root = (vectors * np.sqrt(values.clip(0))).T
        form = cp.quad_over_lin(
            root @ self._vector(node.args[1]), self._affine(node.args[2], ())[0]
        )
        return cp.vec(form, order="C")

    def _normal(self, node: algebra.KernelNorm) -> Any:
        """Fᵀβ, or for an LP Kβ."""
        instance, models = self._primal.instance, self._primal.models
        number = [each.gram for each in models].index(node.args[0])
        model, extension = models[number], instance.reading.extensions[number]
        if not instance.quadratic:
            F = instance.grams[number].matrix()
        else:
            F = instance.further_features()[number - 1] if number else instance.features
        blocks = [
            cp.reshape(self._vector(each), (-1, model.outputs), order="C") for each in node.args[1:]
        ]
        beta = cp.vstack(blocks)
        if extension is not None:  # the features are those of scaled functionals
            beta = sparse.diags_array(1 / extension.scales) @ beta
        normal = F.T @ beta
        return cp.vec(normal if model.projector is None else normal @ model.projector, order="C")

    def _conjugate(self, node: algebra.Named) -> Any:
        """The support function of the atom's epigraph, or of the constraint's set."""
        term, vectors = node.args[0].term, [self._vector(each) for each in node.args[1:]]
        point = cp.Variable(sum(each.size for each in vectors))
        ends = np.cumsum([0, *(each.size for each in vectors)])
        parts = {
            id(each): cp.reshape(point[start:end], each.shape, order="C")
            for each, (start, end) in zip(real_parts(term.node), pairwise(ends), strict=False)
        }
        try:
            copy = Rewriter(lambda each: parts.get(id(each)))(term.node)
            if term.value is not None:
                value, vectors[-1] = (
                    cp.reshape(point[ends[-2] :], copy.shape, order="C"),
                    -vectors[-1],
                )
                copy = copy <= value if copy.is_convex() else copy >= value
            return cp.suppfunc(point, [copy])(cp.hstack(vectors))
        except Exception as error:  # each atom has its own ways to refuse other arguments
            raise InputError(f"CVXPY cannot state the conjugate of {name_of(term)}") from error
