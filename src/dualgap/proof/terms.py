"""Reads an expression tree into terms: atoms of the table, applied to affine arguments.

Term k has arguments aₖ = Aₖv + cₖ and values uₖ = φₖ(aₖ), where v holds the variables and the values
of earlier terms. With u in the atoms' places the objective and the constraints are affine, but for
any atom that the table lacks. CVXPY turns that remainder into cones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import cp
from dualgap.proof.affine import Affine
from dualgap.proof.atoms import Atom, Identity, atom_of
from dualgap.proof.epigraphs import Assembly, Epigraphs
from dualgap.proof.linear_program import LinearProgram, NotLinear
from dualgap.proof.program import Canonical, bounding_variable, repeated_argument
from dualgap.proof.trees import Node, Rewriter, digester, signed_variable, with_arguments


class Term(NamedTuple):
    """`rows` has the place of each entry of a among all the terms' arguments, and `columns` the
    place of u in v.
    """

    atom: Atom
    rows: Indices
    columns: slice


#: States one term in cones. It gets the term's number, its a and its u.
Statement = Callable[[int, Affine, Affine, Epigraphs], None]


class Terms:
    """A minimisation. v begins with the `leading` variables, and goes on with the terms' values.

    Attributes:
        all: The terms, each after those that it uses.
        A, c: Av + c has all their arguments.
        remainder: The objective and the constraints, as a cone program in v.
        unknown: The nodes whose atoms the table lacks.
    """

    def __init__(self, problem: cp.Problem, leading: list[cp.Variable]) -> None:
        reader = _Reader(problem)
        objective = reader.rewrite(problem.objective.expr)
        constraints = [reader.rewrite(rule) for rule in problem.constraints]
        # The program has the matrix of any affine expression that it is told is zero.
        probes = [cp.vec(each, order="C") == 0 for each in reader.arguments]
        whole = cp.Problem(cp.Minimize(objective), [*probes, *reader.definitions, *constraints])
        self._canonical: Canonical | LinearProgram
        try:
            self._canonical = LinearProgram(whole, [*leading, *reader.values])
        except NotLinear:
            self._canonical = Canonical(whole, [*leading, *reader.values])
        stated = self._canonical.stated

        probed = self._canonical.rows_of(probes)
        self.A, self.c = stated.A[probed], -stated.b[probed]
        self._rows = np.delete(np.arange(len(stated.b)), probed)
        cones = replace(stated.cones, zero=stated.cones.zero - len(probed))
        self.remainder = replace(
            stated, A=stated.A[self._rows], b=stated.b[self._rows], cones=cones
        )

        self.leading_size = sum(each.size for each in leading)
        #: The columns of each of the `leading` variables, by its id.
        self.places = {each.id: self._canonical.places[each.id] for each in leading}
        self.unknown, self.all, start = reader.unknown, list[Term](), self.leading_size
        for atom, rows in reader.atoms:
            self.all.append(Term(atom, rows, slice(start, start := start + len(rows))))

    def columns_of(self, variable: cp.Variable) -> Indices:
        """Those of any variable, even one whose attributes leave it fewer than its entries."""
        if variable.id in self.places:
            return self.places[variable.id]
        numbers = np.arange(1.0, 1 + len(self.remainder.q))
        found = np.unique(np.rint(np.real(self._canonical.values(numbers)[variable.id])))
        return found[(found > 0) & (found <= len(numbers))].astype(np.int64) - 1

    def arguments(self, term: Term) -> Affine:
        """Its a, as a function of v."""
        return Affine(sparse.csr_array(self.A[term.rows.ravel()]), self.c[term.rows])

    def epigraph(self, number: int, a: Affine, u: Affine, cones: Epigraphs) -> None:
        """The `Statement` that changes no optimum: the problem is convex, so u may exceed φ(a)."""
        self.all[number].atom.epigraph(a, u, cones)

    def in_cones(self, unsquared: int, state: Statement | None = None) -> Epigraphs:
        """The remainder with every term stated. No square is put on the first `unsquared` variables."""
        cones = Epigraphs(self.remainder, unsquared)
        for number, term in enumerate(self.all):
            cones.owner = number
            u = Affine.variables(np.arange(term.columns.start, term.columns.stop)[:, None])
            (state or self.epigraph)(number, self.arguments(term), u, cones)
        return cones

    def values(self, v: Floats) -> dict[int, Floats]:
        """Each variable's value, by its id."""
        return self._canonical.values(v)

    def arguments_at(self, assembly: Assembly, point: Floats) -> list[Floats]:
        """Each term's a at a point of the assembled program, with the terms' exact values."""
        v, found = self.as_v(assembly, point), []
        for term in self.all:
            found.append(
                (self.A[term.rows.ravel()] @ v).reshape(term.rows.shape) + self.c[term.rows]
            )
            v[term.columns] = term.atom.value(found[-1])
        return found

    def as_v(self, assembly: Assembly, point: Floats) -> Floats:
        """From a point of the assembled program."""
        v = np.zeros(len(self.remainder.q))
        v[assembly.columns] = point[: len(assembly.columns)]
        return v

    def multipliers(self, z: Floats) -> dict[int, Floats]:
        """Each constraint's multiplier among those of the remainder, by its id."""
        stated = np.zeros(len(self._canonical.stated.b))
        stated[self._rows] = z
        return self._canonical.multipliers(stated)


class _Reader:
    """`rewrite` puts a variable in the place of each atom of the table, innermost first."""

    def __init__(self, problem: cp.Problem) -> None:
        self._digest, self._alike = digester(problem), defaultdict[Any, list[Node]](list)
        self._by_digest: dict[bytes, Node] = {}
        self.atoms: list[tuple[Atom, Indices]] = []
        self.values: list[cp.Variable] = []
        self.arguments: list[Node] = []
        self.definitions: list[cp.Constraint] = []
        self.unknown: list[Node] = []
        self.rewrite, self._count = Rewriter(self._replace), 0

    def _replace(self, node: Node) -> Node | None:
        if isinstance(node, cp.Constraint):
            return None
        if not node.args or node.is_constant():
            return node
        if node.is_atom_affine():
            return self._with_sum_named(self.rewrite.arguments(node))
        if (atom := atom_of(node)) is None:
            self.unknown.append(node)
            return None
        if (first := self._first_like(node)) is not node:
            return self.rewrite(first)
        parts = [self.rewrite(part) for part in atom.arguments(node)]
        return self._term(atom, node, parts, _layout(node, parts))

    def _first_like(self, node: Node) -> Node:
        """A loss that is written out twice is one term. Only nodes that look alike are compared."""
        alike = self._alike[type(node), node.shape]
        alike.append(node)
        if len(alike) == 1:
            return node
        self._by_digest.setdefault(self._digest(alike[0]), alike[0])
        return self._by_digest.setdefault(self._digest(node), node)

    def _with_sum_named(self, node: Node) -> Node:
        """Otherwise a sum over n rows would be written out again in each of n rows that use it."""
        if (place := repeated_argument(node)) is None:
            return node
        parts, total = list(node.args), node.args[place]
        parts[place] = self._term(Identity(), total, [total], np.arange(total.size)[:, None])
        return with_arguments(node, parts)

    def _term(self, atom: Atom, node: Node, parts: list[Node], layout: Indices) -> cp.Variable:
        self.atoms.append((atom, self._count + layout))
        for part in parts:
            if not part.is_affine():  # it has an atom that the table lacks
                part, definition = bounding_variable(part)
                self.definitions.append(definition)
            self.arguments.append(part)
            self._count += part.size
        self.values.append(signed_variable(node.shape, node))
        return self.values[-1]


def _layout(node: Node, arguments: list[Node]) -> Indices:
    """The matrix a, as places among the arguments' entries. Row k gives the node's entry k."""
    from cvxpy.atoms.elementwise.elementwise import Elementwise

    places, start = [], 0
    for part in arguments:
        places.append(start + np.arange(part.size).reshape(part.shape))
        start += part.size
    if isinstance(node, Elementwise):
        return np.column_stack([np.broadcast_to(each, node.shape).ravel() for each in places])
    axis = getattr(node, "axis", None)
    if axis is None:
        return places[0].reshape(node.size, -1)
    axes = np.atleast_1d(axis).tolist()
    return np.moveaxis(places[0], axes, range(-len(axes), 0)).reshape(node.size, -1)
