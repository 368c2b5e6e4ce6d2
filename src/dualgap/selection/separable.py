"""Primals that are a penalty on w plus one small problem for each row.

A row's problem depends only on the primal's form and on that row's numbers. So what is learnt about
it on one fold holds on every other.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, dense
from dualgap._support.lazy import cp
from dualgap.proof.trees import Node, is_matmul, kinds
from dualgap.selection.multiples import PrimalTree


class Separated(NamedTuple):
    """`form` is the primal without its data, and `rows` has each row's label and numbers."""

    form: Hashable
    rows: list[bytes]


class _NotSeparable(Exception):
    """A node may tie one row to another."""


def separated(tree: PrimalTree, y: Floats) -> Separated | None:
    """None unless the rows are plainly tied by nothing but the model."""
    if not tree.is_plain:
        return None
    model, walk = tree.models[0], _Walk(y)
    try:
        form = (
            model.b is None,
            walk.by_row(model.f),
            *(tree.digest(t) if tree.is_in_w_alone(t) else walk.total(t) for t in tree.terms),
            *(walk.rule(each) for each in tree.problem.constraints if each is not model.constraint),
        )
    except _NotSeparable:
        return None
    table = np.column_stack(walk.columns)
    return Separated(form, table.view(f"V{table[0].nbytes}").ravel().tolist())


class _Walk:
    """Each method gives the form of a node, and moves its data to `columns`."""

    def __init__(self, y: Floats) -> None:
        self.columns, self._shape, self._variables = [y], y.shape, dict[int, int]()

    def total(self, node: Node) -> Hashable:
        """Of a number that is a weighted sum over the rows."""
        kind = kinds()
        if node.shape != ():
            raise _NotSeparable
        if not node.variables():
            return self._numbers(node)
        if type(node) in (kind.add, kind.negation, kind.multiply, kind.divide):
            return type(node), *map(self.total, node.args)
        if (type(node) is kind.sum or is_matmul(node)) and node.args[0].shape == self._shape:
            return type(node), *map(self.by_row, node.args)
        raise _NotSeparable

    def rule(self, constraint: Node) -> Hashable:
        if type(constraint) not in (cp.constraints.Inequality, cp.constraints.Equality):
            raise _NotSeparable
        return type(constraint), *map(self.by_row, constraint.args)

    def by_row(self, node: Node) -> Hashable:
        """Of a constant, or of a vector in which each entry depends on its own row alone."""
        kind = kinds()
        if not node.variables():
            return self._numbers(node)
        if node.shape != self._shape:
            raise _NotSeparable
        if isinstance(node, cp.Variable) and node.num_attributes == node.attributes["nonneg"]:
            return self._variables.setdefault(node.id, len(self._variables)), node.is_nonneg()
        linear = kind.add, kind.negation, kind.multiply, kind.divide
        if type(node) in (*linear, kind.maximum, kind.minimum, kind.abs):
            return type(node), *map(self.by_row, node.args)
        raise _NotSeparable

    def _numbers(self, constant: Node) -> Hashable:
        if constant.shape not in ((), self._shape) or not constant.is_real():
            raise _NotSeparable
        if (values := constant.value) is None:  # it has the placeholder for F in it
            raise _NotSeparable
        if constant.shape == ():
            return float(values)
        self.columns.append(np.asarray(dense(values), float))
        return "column"
