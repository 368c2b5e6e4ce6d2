"""CVXPY's affine atoms on tables of symbols."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, dense
from dualgap.proof.trees import Node, is_matmul, kinds
from dualgap.symbolic.algebra import (
    Expression,
    Index,
    Range,
    Role,
    Sum,
    bound_in,
    free_in,
    known,
    quantity,
    summed,
    unknowns,
)
from dualgap.symbolic.constants import Constants

Axes = tuple[Index | None, ...]


class Table(NamedTuple):
    """One entry of an array, with an index for each of its axes that is longer than one."""

    entry: Expression
    axes: Axes

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(each for each in self.axes if each is not None)

    def on(self, axes: Axes) -> Expression:
        """Its entry under other indices, which are matched from the last as NumPy broadcasts."""
        pairs = zip(self.axes[::-1], axes[::-1], strict=False)
        return self.entry.xreplace({old: new for old, new in pairs if old is not None})


class Arithmetic:
    def __init__(self, constants: Constants) -> None:
        self._constants, self._subsets = constants, dict[object, Range]()

    def axes(self, shape: Sequence[int]) -> Axes:
        return tuple(self._constants.range(size).index() if size > 1 else None for size in shape)

    def common_axes(self, parts: Sequence[Table], shape: Sequence[int]) -> Axes:
        """New indices, with the range that the parts' unknowns have."""
        axes = list(self.axes(shape))
        for part in sorted(parts, key=lambda each: bool(unknowns(each.entry))):
            for place, index in enumerate(part.axes, len(shape) - len(part.axes)):
                if index in free_in(part.entry) and index is not None and index.range.subset:
                    axes[place] = index.range.index()
        return tuple(axes)

    def applied(self, node: Node, parts: list[Table]) -> Table:
        kind, axes = kinds(), self.common_axes(parts, node.shape) if _is_elementwise(node) else ()
        if type(node) is kind.add:
            return Table(sum(part.on(axes) for part in parts), axes)
        if type(node) is kind.negation:
            return Table(-parts[0].on(axes), axes)
        if type(node) is kind.multiply:
            return Table(parts[0].on(axes) * parts[1].on(axes), axes)
        if type(node) is kind.divide:
            return Table(
                parts[0].on(axes) / (_count_of_mean(node, parts) or parts[1].on(axes)), axes
            )
        if is_matmul(node) and all(1 <= len(part.axes) <= 2 for part in parts):
            return self._product(node, *parts)
        if type(node) is kind.sum:
            kept, over = reduced_axes(node, parts[0])
            return Table(summed(parts[0].entry, over), kept)
        if type(node) in kind.rearranging:
            return self._rearranged(node, parts)
        return self._by_matrix(node, parts)

    def _product(self, node: Node, left: Table, right: Table) -> Table:
        facing = Table(left.entry, left.axes[-1:]), Table(right.entry, right.axes[:1])
        inner = self.common_axes(facing, node.args[1].shape[:1])
        outer = [each and each.range.index() for each in (*left.axes[:-1], *right.axes[1:])]
        before, after = outer[: len(left.axes) - 1], outer[len(left.axes) - 1 :]
        body = left.on((*before, *inner)) * right.on((*inner, *after))
        return Table(summed(body, Table(body, inner).indices), tuple(outer))

    def _rearranged(self, node: Node, parts: list[Table]) -> Table:
        """Applying the atom to its arguments' numbers shows where each entry goes."""
        starts = np.cumsum([0, *(part.size for part in node.args)])
        numbered = [
            np.arange(start, start + part.size).reshape(part.shape)
            for start, part in zip(starts, node.args, strict=False)
        ]
        places = np.reshape(node.numeric(numbered), node.shape).astype(np.int64)
        if len(parts) == 1:
            return self.taken(parts[0], node.args[0].shape, places) or self._by_matrix(node, parts)
        axes, total = self.axes(node.shape), 0
        for part, own in zip(parts, numbered, strict=True):
            if (placed := self._placed(part, axes, np.argsort(places.ravel())[own], node)) is None:
                return self._by_matrix(node, parts)
            total += placed
        return Table(total, axes)

    def taken(self, part: Table, shape: tuple[int, ...], places: Indices) -> Table | None:
        """The entries at these flat places, if each of their indices follows one axis of the result."""
        axes, factor = list(self.axes(places.shape)), 1
        names, over = dict[Index, Any](), list[Index]()
        coordinates = np.unravel_index(places, shape) if shape else ()
        lines = [_line(each) for each in coordinates]
        if any(each is None for each in lines):
            return None
        own = [
            (i, line) for i, line in zip(part.axes, lines, strict=True) if i is not None and line
        ]
        own = [(index, line) for index, line in own if index in free_in(part.entry)]
        for index, (axis, chosen) in own:
            if axis is not None and np.array_equal(chosen, np.arange(index.range.size)):
                axes[axis] = index.range.index()
            elif axis is not None and sum(line[0] == axis for _, line in own) == 1:
                axes[axis] = self._range_of(index.range, chosen).index()
        for index, (axis, chosen) in own:
            if axis is not None and np.array_equal(chosen, np.arange(index.range.size)):
                names[index] = axes[axis]
                continue
            over.append(names.setdefault(index, index.range.index()))
            result = () if axis is None else (axes[axis],)
            factor *= self._constants.selection(index.range, chosen)(*result, over[-1])
        return Table(summed(factor * part.entry.xreplace(names), over), tuple(axes))

    def _range_of(self, source: Range, chosen: Indices) -> Range:
        selection = self._constants.selection(source, chosen).selection
        assert selection is not None
        is_end_cut = selection.shift is not None and len(chosen) >= source.size - 2
        if is_end_cut or not (np.diff(chosen) > 0).all() or source.subset:
            return self._constants.range(len(chosen))
        if selection not in self._subsets:
            meaning = f"the number of {selection.meaning or 'entries in that set'}"
            count = known(Role.PARAMETER, len(chosen), f"n{len(self._subsets) + 1}", meaning)
            self._subsets[selection] = Range(len(chosen), "", selection, count=count())
        return self._subsets[selection]

    def _placed(self, part: Table, axes: Axes, places: Indices, node: Node) -> Expression | None:
        """A part of a stack, in its place and with zeros elsewhere."""
        names, factor, over = dict[Index, Index](), 1, []
        for index, each in zip(axes, np.unravel_index(places, node.shape), strict=True):
            if (line := _line(np.asarray(each))) is None:
                return None
            if index is None:
                continue
            source = None if line[0] is None else part.axes[line[0]]
            if source is not None and np.array_equal(line[1], np.arange(index.range.size)):
                names[source] = index
                continue
            own = [] if source is None else [names.setdefault(source, source.range.index())]
            factor *= self._constants.selection(index.range, line[1])(*own, index)
            over += own
        return summed(factor * part.entry.xreplace(names), over)

    def _by_matrix(self, node: Node, parts: list[Table]) -> Table:
        """Any other linear map gets a letter."""
        axes, total = self.axes(node.shape), 0
        is_linear_in_all = type(node) in kinds().rearranging
        for place, part in enumerate(parts):
            if not (is_linear_in_all or node.args[place].variables()):
                continue
            inner = Table(0, tuple(each and each.range.index() for each in part.axes))
            matrix = quantity(
                Role.CONSTANT,
                "A",
                "the matrix of one of the primal's linear maps",
                values=cache(lambda place=place: _matrix_of(node, place, is_linear_in_all)),
                is_lazy=True,
            )
            entry = matrix(*Table(0, axes).indices, *inner.indices)
            total += summed(entry * part.on(inner.axes), inner.indices)
        return Table(total, axes)


def _count_of_mean(node: Node, parts: list[Table]) -> Expression:
    """The size of a set of rows, if the node divides a sum over that set by it."""
    total, divisor = parts[0].entry, node.args[1].value
    if type(node.args[0]) is not kinds().sum or not isinstance(total, Sum):
        return None
    own = bound_in(total)[0].range
    return own.count if own.subset and np.all(divisor == own.size) else None


def is_known(node: Node) -> bool:
    """Whether it is an affine atom that needs no matrix."""
    kind = type(node)
    return (
        _is_elementwise(node)
        or is_matmul(node)
        or kind is kinds().sum
        or kind in kinds().rearranging
    )


def _is_elementwise(node: Node) -> bool:
    return type(node) in (kinds().add, kinds().negation, kinds().multiply, kinds().divide)


def reduced_axes(node: Node, part: Table) -> tuple[Axes, tuple[Index, ...]]:
    """For an atom that works along axes: the axes of its value, and the indices that it runs over."""
    count, axis = len(part.axes), getattr(node, "axis", None)
    along = range(count) if axis is None else [each % count for each in np.atleast_1d(axis)]
    kept = [None if k in along else each for k, each in enumerate(part.axes)]
    if node.ndim < count:
        kept = [each for k, each in enumerate(kept) if k not in along]
    over = Table(0, tuple(part.axes[k] for k in along)).indices
    return (*[None] * (node.ndim - len(kept)), *kept), over


def _line(coordinates: Indices) -> tuple[int | None, Indices] | None:
    """The one axis along which they vary, if any, and their values along it; or None."""
    varying = [k for k in range(coordinates.ndim) if np.ptp(coordinates, k).any()]
    if len(varying) > 1:
        return None
    at = tuple(slice(None) if k in varying else 0 for k in range(coordinates.ndim))
    return (varying[0] if varying else None), np.asarray(coordinates[at])


def _matrix_of(node: Node, place: int, is_linear_in_all: bool) -> Floats:
    """By the result's axes, and then the argument's."""
    values = [
        np.zeros(each.shape) if is_linear_in_all or each.variables() else each.value
        for each in node.args
    ]
    shape, columns = node.args[place].shape, []
    for unit in np.eye(node.args[place].size):
        values[place] = unit.reshape(shape)
        columns.append(np.ravel(dense(node.numeric(values))))
    return np.reshape(np.transpose(columns), [n for n in (*node.shape, *shape) if n > 1])
