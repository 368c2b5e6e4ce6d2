"""A linear program's matrices, read straight from its expression trees.

CVXPY does the same for any program, in twenty times as long. It is left whatever is not known here.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, dense
from dualgap._support.lazy import cp
from dualgap.proof.affine import Affine, in_one_column
from dualgap.proof.cones import Cones
from dualgap.proof.program import ConeProgram
from dualgap.proof.trees import Node, is_matmul, kinds


class NotLinear(Exception):
    """The problem has an atom, a constraint or a kind of variable that is not read here."""


class LinearProgram:
    """Like `Canonical`, and with the same order of rows."""

    def __init__(self, problem: cp.Problem, leading: list[cp.Variable]) -> None:
        known = {each.id for each in leading}
        others = [each for each in problem.variables() if each.id not in known]
        self._variables, self.places, count = [*leading, *others], dict[int, Indices](), 0
        for variable in self._variables:
            if variable.num_attributes > variable.attributes["nonneg"]:
                raise NotLinear
            is_leading = variable.id in known
            columns = count + np.arange(variable.size)
            self.places[variable.id] = columns if is_leading else _by_columns(columns, variable)
            count += variable.size
        self._count, self._known = count, dict[int, tuple[Node, Affine]]()

        signs = [each >= 0 for each in others if each.num_attributes]
        kind, rules = cp.constraints, [*signs, *problem.constraints]
        equalities = [each for each in rules if type(each) is kind.Equality]
        inequalities = [each for each in rules if type(each) is kind.Inequality]
        if len(equalities) + len(inequalities) < len(rules):
            raise NotLinear
        self._rules, self._rows, rows = [*equalities, *inequalities], dict[int, Indices](), 0
        sides = []
        for rule in self._rules:
            own = self._affine(rule.expr)
            sides.append(own if rule.expr.ndim < 2 else own.at(_in_fortran_order(rule.expr)))
            self._rows[rule.id] = _by_columns(np.arange(rows, rows := rows + rule.size), rule.expr)
        left, value = in_one_column(sides, count), self._affine(problem.objective.expr)
        zero = sum(each.size for each in equalities)
        left.matrix.eliminate_zeros()
        self.stated = ConeProgram(
            P=sparse.csr_array((count, count)),
            q=in_one_column([value], count).matrix.toarray()[0],
            A=left.matrix,
            b=-left.constant.ravel(),
            cones=Cones(zero=zero, nonneg=rows - zero),
            offset=value.constant.item(),
        )
        self._known.clear()

    def rows_of(self, equalities: list[cp.Constraint]) -> Indices:
        return np.concatenate([np.zeros(0, np.int64), *(self._rows[e.id] for e in equalities)])

    def values(self, v: Floats) -> dict[int, Floats]:
        """Each variable's value, by its id."""
        return {each.id: v[self.places[each.id]].reshape(each.shape) for each in self._variables}

    def multipliers(self, z: Floats) -> dict[int, Floats]:
        """Each constraint's multiplier, by its id."""
        return {rule.id: z[self._rows[rule.id]].reshape(rule.shape)[()] for rule in self._rules}

    def _affine(self, node: Node) -> Affine:
        """The node's entries in C order, as one column."""
        if id(node) not in self._known:
            self._known[id(node)] = node, self._read(node).as_column()
        return self._known[id(node)][1]

    def _read(self, node: Node) -> Affine:
        kind = kinds()
        if isinstance(node, cp.Variable):
            return Affine.variables(self.places[node.id][:, None])
        if not node.variables():
            return Affine.of(_numbers(node).reshape(-1, 1))
        if type(node) is kind.add:
            first, *rest = (self._spread(part, node) for part in node.args)
            return sum(rest, first)
        if type(node) is kind.negation:
            return -self._affine(node.args[0])
        if type(node) is kind.multiply or type(node) is kind.divide:
            return self._scaled(node)
        if is_matmul(node):
            return self._product(node)
        if type(node) is kind.sum:
            return self._sum(node)
        if type(node) in kind.rearranging:
            return self._rearranged(node)
        raise NotLinear

    def _spread(self, part: Node, whole: Node) -> Affine:
        own = self._affine(part)
        if part.size == whole.size:
            return own
        return own.at(np.broadcast_to(np.arange(part.size).reshape(part.shape), whole.shape))

    def _scaled(self, node: Node) -> Affine:
        part, other = node.args if node.args[0].variables() else node.args[::-1]
        factors = np.broadcast_to(_numbers(other), node.shape).reshape(-1, 1)
        if not np.isfinite(factors).all() or (type(node) is kinds().divide and not factors.all()):
            raise NotLinear
        return self._spread(part, node) * (1 / factors if type(node) is kinds().divide else factors)

    def _product(self, node: Node) -> Affine:
        """In C order, the entries of AXB are (A ⊗ Bᵀ) times those of X."""
        left, right = node.args
        if not (1 <= left.ndim <= 2 and 1 <= right.ndim <= 2):
            raise NotLinear
        if right.variables():
            part, matrix, copies = right, _matrix(left, (1, -1)), right.size // right.shape[0]
            if copies > 1:
                matrix = sparse.kron(matrix, sparse.eye_array(copies), "csr")
        else:
            part, matrix, copies = left, _matrix(right, (-1, 1)).T, left.size // left.shape[-1]
            if copies > 1:
                matrix = sparse.kron(sparse.eye_array(copies), matrix, "csr")
        return self._affine(part).combined(sparse.csr_array(matrix))

    def _sum(self, node: Node) -> Affine:
        part = node.args[0]
        axes = range(part.ndim) if node.axis is None else np.atleast_1d(node.axis).tolist()
        places = np.arange(part.size).reshape(part.shape)
        places = np.moveaxis(places, axes, range(-len(axes), 0)).ravel()
        starts = np.arange(node.size + 1) * (part.size // node.size)
        parts = np.ones(part.size), places.astype(np.int32), starts.astype(np.int32)
        adding = sparse.csr_array(parts, (node.size, part.size))
        return self._affine(part).combined(adding)

    def _rearranged(self, node: Node) -> Affine:
        """Applying the atom to its arguments' numbers shows where each entry goes."""
        starts = np.cumsum([0, *(part.size for part in node.args)])
        numbers = [
            np.arange(start, start + part.size).reshape(part.shape)
            for start, part in zip(starts, node.args, strict=False)
        ]
        parts = [self._affine(part) for part in node.args]
        whole = parts[0] if len(parts) == 1 else in_one_column(parts, self._count)
        return whole.at(np.asarray(node.numeric(numbers)).astype(np.int64))


def _numbers(constant: Node) -> Floats:
    if constant.variables() or constant.value is None or not constant.is_real():
        raise NotLinear
    return np.asarray(dense(constant.value), float).reshape(constant.shape)


def _matrix(constant: Node, shape_of_vector: tuple[int, int]) -> sparse.csr_array:
    is_sparse = constant.ndim == 2 and constant.is_real() and sparse.issparse(constant.value)
    values = constant.value if is_sparse and not constant.variables() else _numbers(constant)
    return sparse.csr_array(values.reshape(shape_of_vector) if constant.ndim == 1 else values)


def _in_fortran_order(node: Node) -> Indices:
    return np.arange(node.size).reshape(node.shape).ravel("F")


def _by_columns(numbers: Indices, node: Node) -> Indices:
    """These numbers given out in Fortran order, as CVXPY does, and listed in C order."""
    return numbers.reshape(node.shape, order="F").ravel()
