"""Sums over indices of data, variables and multipliers, on SymPy's arithmetic."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy

from dualgap._support.arrays import Floats, Indices

Expression: TypeAlias = Any


class Role(Enum):
    PARAMETER = auto()
    DATA = auto()
    #: Data that the primal computed, which get a letter.
    CONSTANT = auto()
    VARIABLE = auto()
    #: An atom's value.
    VALUE = auto()
    MULTIPLIER = auto()


@dataclass(eq=False)
class Range:
    """What an index runs over. It may be the `subset` of another range that a selection picks."""

    size: int
    meaning: str
    subset: Selection | None = None
    _bound: list[Index] = field(default_factory=list)
    #: Its size in a formula.
    count: Expression = None

    def index(self) -> Index:
        made = Index()
        made.range = self
        return made

    def bound(self) -> Iterator[Index]:
        """The indices for sums, which are always the same ones, so that equal sums look equal."""
        for place in itertools.count():
            if place == len(self._bound):
                self._bound.append(self.index())
            yield self._bound[place]


class Index(sympy.Dummy):  # type: ignore[misc]
    range: Range


@dataclass(eq=False)
class Selection:
    """Entry p of the result is entry `chosen[p]` of the `source`. A single number picks one entry."""

    source: Range
    chosen: Indices
    meaning: str = ""

    @property
    def shift(self) -> int | None:
        """c, if it is the slice p → p + c."""
        is_slice = self.chosen.ndim == 1 and (np.diff(self.chosen) == 1).all()
        return int(self.chosen[0]) if is_slice else None

    def matrix(self) -> Floats:
        return 1.0 * (self.chosen[..., None] == np.arange(self.source.size))


class Quantity(sympy.Dummy):  # type: ignore[misc]
    """A number or a table of them. `wanted` is its name, if that is free."""

    role: Role
    wanted: str
    meaning: str
    #: An unknown's own indices.
    indices: tuple[Index, ...] = ()
    #: Gives the values of data. Large ones are not made until a program needs them.
    values: Callable[[], Floats]
    #: Whether it is the 0 and 1 of a selection; or some entries of another quantity.
    selection: Selection | None = None
    part_of: tuple[Quantity, Selection] | None = None
    #: Whether its entries are ±1, are 0 or 1, or have not been computed.
    is_sign = is_binary = is_lazy = False
    #: The symbol for the sum of its entries, if that has one.
    total: Expression = None
    #: A constant's formula, with its indices.
    definition: Any = None
    #: A multiplier's constraint, or its term.
    rule: Any = None
    term: Any = None
    #: For ‖w‖, that w. For a model's further values, its f, with their `points` and functionals.
    of: Any = None
    is_norm = False
    points: Any = None
    #: For a model's values: whether the first index is the row's, as it is unless there is one row.
    has_rows = True

    def __call__(self, *indices: Index | None) -> Expression:
        return Entry(self, *indices)

    @property
    def own(self) -> Expression:
        return self(*self.indices)

    @property
    def is_known(self) -> bool:
        return self.role in (Role.PARAMETER, Role.DATA, Role.CONSTANT)


def quantity(role: Role, wanted: str = "", meaning: str = "", **facts: Any) -> Quantity:
    made = Quantity()
    made.role, made.wanted, made.meaning = role, wanted, meaning
    for name, fact in facts.items():
        setattr(made, name, fact)
    return made


def known(role: Role, values: Any, wanted: str = "", meaning: str = "") -> Quantity:
    table = np.array(values, float)
    is_table = table.ndim > 0
    return quantity(
        role,
        wanted,
        meaning,
        values=lambda: table,
        is_sign=is_table and bool((np.abs(table) == 1).all()) and np.ptp(table) > 0,
        is_binary=is_table and bool(np.isin(table, (0, 1)).all()) and np.ptp(table) > 0,
    )


class Entry(sympy.Function):  # type: ignore[misc]
    """(quantity, *indices)"""


class Binding(sympy.Function):  # type: ignore[misc]
    """Its first argument, reduced over the indices among the others."""


class Sum(Binding):
    """(body, *indices)"""


class Norm(Binding):
    """(body, p, *indices). With no index it is the absolute value."""


class Largest(Binding):
    """(body, *indices)"""


class Vector(Binding):
    """(body, *indices): all the entries, as one argument of another function."""


class Bracket(sympy.Function):  # type: ignore[misc]
    """A sum that is written as it stands, and not multiplied out."""


class Maximum(sympy.Function):  # type: ignore[misc]
    """Of its arguments."""


class PowerOver(sympy.Function):  # type: ignore[misc]
    """(a, c, q): c |a/c|^q"""


class RelativeEntropy(sympy.Function):  # type: ignore[misc]
    """(a, c): a log(a/c)"""


class BinaryEntropy(sympy.Function):  # type: ignore[misc]
    """(a, c): c h(a/c), where h(p) = −p log p − (1 − p) log(1 − p)"""


class ExpOver(sympy.Function):  # type: ignore[misc]
    """(a, c): c exp(a/c)"""


class FormOver(sympy.Function):  # type: ignore[misc]
    """(P, vector, c): aᵀPa/c"""


class KernelNorm(sympy.Function):  # type: ignore[misc]
    """(K, *vectors): √(βᵀKβ), or for an LP ‖Kβ‖∞, where β is the vectors end to end."""


class Named(sympy.Function):  # type: ignore[misc]
    """(name, *arguments): a function that is only called by its name."""


def bound_in(node: Binding) -> tuple[Index, ...]:
    return tuple(each for each in node.args[1:] if isinstance(each, Index))


def free_in(expression: Expression) -> set[Index]:
    if isinstance(expression, Index):
        return {expression}
    inner = set[Index]().union(*map(free_in, expression.args))
    return inner - set(bound_in(expression)) if isinstance(expression, Binding) else inner


def unknowns(expression: Expression) -> set[Quantity]:
    return {each for each in expression.atoms(Quantity) if not each.is_known}


def in_order(symbols: Iterable[Any]) -> list[Any]:
    """In the order in which they were made."""
    return sorted(symbols, key=lambda each: each.dummy_index)


class Summand(NamedTuple):
    """Σ `factor` · `unknown`, over some indices. `unknown` is 1 if there is none."""

    factor: Expression
    unknown: Expression
    over: tuple[Index, ...]

    @property
    def whole(self) -> Expression:
        return summed(self.factor * self.unknown, self.over)


def summed(body: Expression, over: Sequence[Index]) -> Expression:
    return Sum(body, *over) if over and body != 0 else body


def _products(expression: Expression) -> list[tuple[Expression, tuple[Index, ...]]]:
    """With every sum multiplied out, and a new index for each Σ."""
    if isinstance(expression, sympy.Add):
        return [each for part in expression.args for each in _products(part)]
    if isinstance(expression, Sum):
        new = {old: old.range.index() for old in bound_in(expression)}
        inner = _products(expression.args[0].xreplace(new))
        return [(body, (*new.values(), *over)) for body, over in inner]
    if isinstance(expression, sympy.Mul):
        return [
            (sympy.Mul(*(body for body, _ in choice)), sum((over for _, over in choice), ()))
            for choice in itertools.product(*map(_products, expression.args))
        ]
    return [(expression, ())]


def _without_powers(factor: Expression) -> Expression:
    """y² = 1 for signs, and d² = d for zeros and ones."""
    base, exponent = factor.as_base_exp()
    if isinstance(base, Entry) and exponent.is_Integer:
        if base.args[0].is_sign:
            return base ** (exponent % 2)
        if base.args[0].is_binary and exponent > 0:
            return base
    return factor


def _sum_of(entry: Expression, index: Index) -> Expression | None:
    """Σ entry over one index, if that has a symbol, or is 0 or 1 for a constant."""
    if not isinstance(entry, Entry) or not (own := entry.args[0]).is_known:
        return None
    if own.selection is not None:
        return sympy.S.One if index == entry.args[-1] else None
    if own.total is not None or own.role != Role.CONSTANT or own.is_lazy:
        return own.total
    axis = entry.args[1:].index(index)
    sums, sizes = own.values().sum(axis), np.abs(own.values()).sum(axis)
    if own.is_sign:  # a balance of labels would be chance
        return None
    return next((sympy.S(v) for v in (0, 1) if (np.abs(sums - v) <= 1e-13 * sizes).all()), None)


def _reduced(body: Expression, over: Sequence[Index]) -> tuple[Expression, tuple[Index, ...]]:
    """Without the sums that can be done, and with the usual indices for the others."""
    body, left = sympy.Mul(*map(_without_powers, sympy.Mul.make_args(body))), []
    for index in over:
        users = [each for each in sympy.Mul.make_args(body) if each.has(index)]
        if not users:
            body *= index.range.count or index.range.size
        elif len(users) == 1 and (total := _sum_of(users[0], index)) is not None:
            body = body / users[0] * total
        else:
            left.append(index)
    if any(not body.has(each) for each in left):
        return _reduced(body, left)
    # The unknown's own indices are named first, so that its terms can be collected.
    entries = sorted(body.atoms(Entry), key=lambda e: (e.args[0].is_known, e.args[0].dummy_index))
    met = dict.fromkeys(index for entry in entries for index in entry.args[1:] if index in left)
    taken, names = body.atoms(Index) - set(left), {}
    for index in met | dict.fromkeys(left):
        names[index] = next(each for each in index.range.bound() if each not in taken)
        taken.add(names[index])
    return body.xreplace(names), tuple(names.values())


def summands(expression: Expression) -> list[Summand]:
    """With like terms collected."""
    factors = defaultdict[tuple[Expression, tuple[Index, ...]], Expression](lambda: sympy.S.Zero)
    for product, indices in _products(sympy.S(expression)):
        body, over = _reduced(product, indices)
        parts = sympy.Mul.make_args(body)
        unknown = sympy.Mul(*(each for each in parts if unknowns(each)))
        factors[unknown, over] += sympy.Mul(*(each for each in parts if not unknowns(each)))
    found = [Summand(_factored(factor), *key) for key, factor in factors.items()]
    return [each for each in found if each.factor != 0]


def _factored(factor: Expression) -> Expression:
    if not isinstance(factor, sympy.Add):
        return factor
    # SymPy is kept out of our functions, whose arguments it would rewrite.
    hidden = {
        each: sympy.Dummy()
        for each in sorted(factor.atoms(sympy.Function), key=sympy.default_sort_key)
    }
    return sympy.factor(factor.xreplace(hidden)).xreplace({v: k for k, v in hidden.items()})


def collected(expression: Expression) -> Expression:
    return sympy.Add(*(each.whole for each in summands(expression)))


def slope(parts: Sequence[Summand], variable: Quantity) -> Expression:
    """What multiplies one entry of a variable, in a sum that is linear in it and has no free index."""
    found = []
    for factor, unknown, over in parts:
        for entry in sympy.Mul.make_args(unknown):
            if isinstance(entry, Entry) and entry.args[0] == variable:
                own = dict(zip(entry.args[1:], variable.indices, strict=True))
                rest = (factor * unknown / entry).xreplace(own)
                found.append(summed(rest, [each for each in over if each not in own]))
    return collected(sympy.Add(*found))


def with_value(expression: Expression, unknown: Quantity, value: Expression) -> Expression:
    """With `value`, which is in the unknown's own indices, in the place of each of its entries."""
    if not expression.has(unknown):
        return expression
    if isinstance(expression, Entry):
        fresh = {each: each.range.index() for each in value.atoms(Index) - free_in(value)}
        return value.xreplace(fresh | dict(zip(unknown.indices, expression.args[1:], strict=True)))
    parts = [with_value(each, unknown, value) for each in expression.args]
    if isinstance(expression, sympy.Function) and not isinstance(expression, Sum):
        parts = [each if each.is_Atom else collected(each) for each in parts]
    return expression.func(*parts)


def numbers(expression: Expression, indices: Sequence[Index | None]) -> Floats:
    """The values of data, with an axis for each index, of length one where they do not vary."""
    if expression.is_Number:
        return np.full((1,) * len(indices), float(expression))
    if isinstance(expression, Entry):
        own = expression.args[1:]
        grids = [
            np.arange(each.range.size).reshape([-1 if each == other else 1 for other in indices])
            for each in own
        ]
        values = expression.args[0].values()
        return values[tuple(grids)] if own else np.full((1,) * len(indices), values)
    if isinstance(expression, Sum):
        over = bound_in(expression)
        body = numbers(expression.args[0], [*(None if i in over else i for i in indices), *over])
        shape = (*body.shape[: len(indices)], *(each.range.size for each in over))
        return np.broadcast_to(body, shape).sum(axis=tuple(range(len(indices), len(shape))))
    parts = [numbers(each, indices) for each in expression.args]
    result = _OPERATIONS[expression.func](*parts[:2])
    for part in parts[2:]:
        result = _OPERATIONS[expression.func](result, part)
    return result


_OPERATIONS: dict[Any, Any] = {
    sympy.Add: np.add,
    sympy.Mul: np.multiply,
    sympy.Pow: np.power,
    sympy.log: np.log,
    sympy.exp: np.exp,
}


def sign_of(data: Expression, *, strictly: bool = False) -> int:
    """1 or −1 if no entry has the other sign, at the present values; and otherwise 0."""
    sign = 1
    for factor in sympy.Mul.make_args(data):
        own = factor.atoms(Quantity)
        if isinstance(factor, Entry) and factor.args[0].selection and not strictly:
            continue
        if any(each.is_lazy or each.selection for each in own):
            return 0
        values = numbers(factor, in_order(free_in(factor)))
        if strictly and not values.all():
            return 0
        sign *= 1 if (values >= 0).all() else -1 if (values <= 0).all() else 0
    return sign
