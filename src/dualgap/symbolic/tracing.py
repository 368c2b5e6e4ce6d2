"""Finds what the numbers in a primal stand for.

The primal is called with parameters and data that remember what is done to them. CVXPY keeps only
the values, so those are first moved a little, to make each formula's value its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from dualgap._support.arrays import Floats, Indices
from dualgap.symbolic.algebra import Expression, Quantity, Role, known

_FORMULAS: dict[Any, Callable[..., Expression]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.reciprocal: lambda a: 1 / a,
    np.square: lambda a: a**2,
    np.sqrt: sympy.sqrt,
    np.log: sympy.log,
    np.exp: sympy.exp,
}


def simple_number(value: float) -> Expression | None:
    """A fraction of small terms, or a decimal of few digits, that is this number."""
    if not np.isfinite(value):
        return None
    near = Fraction(value).limit_denominator(100)
    for exact in (near if abs(near) < 1000 else Fraction(0), Fraction(f"{value:.4g}")):
        if abs(exact - value) <= 1e-14 * abs(value):
            return sympy.Rational(exact)
    return None


class Trace:
    """Every traced value, with its formula. A table stands in a formula for any one of its entries.

    `rows` is the symbol for the number of rows, and `part` gives that for some entries of a table.
    """

    def __init__(self, rows: Quantity, part: Callable[[Quantity, Indices], Quantity]) -> None:
        self.rows, self.part = rows, part
        self.formulas: list[tuple[Floats, Expression]] = []

    def of(self, values: Any, formula: Expression) -> Any:
        """The values, as a number or an array that is traced."""
        self.formulas.append((np.array(values, float), formula))
        traced: Any = _Array.viewing(values) if np.ndim(values) else _Number(values)
        traced.record, traced.formula = self, formula
        return traced

    def formula_of(self, values: Floats) -> Expression | None:
        """The first that gave these values."""
        for own, formula in self.formulas:
            if own.shape == values.shape and np.allclose(own, values, 1e-14, 0):
                return formula
        return None

    def apply(self, ufunc: Any, inputs: tuple[Any, ...]) -> Any:
        result = ufunc(*map(_plain, inputs))
        is_numeric = isinstance(result, np.ndarray | np.floating) and result.dtype.kind == "f"
        if not is_numeric or ufunc not in _FORMULAS:
            return result
        if any(np.shape(each) not in ((), result.shape) for each in inputs):
            return result
        return self.of(result, _FORMULAS[ufunc](*map(self._operand, inputs)))

    def _operand(self, value: Any) -> Expression:
        if getattr(value, "formula", None) is not None:
            return value.formula
        values = np.asarray(value, float)
        if values.size and not np.ptp(values):
            if (number := float(values.flat[0])) == self.rows.values():
                return self.rows
            values = np.asarray(number)
            if (simple := simple_number(number)) is not None:
                return simple
        found = self.formula_of(values)
        return known(Role.CONSTANT, values) if found is None else found


def _plain(value: Any) -> Any:
    if isinstance(value, _Number):
        return float(value)
    return value.view(np.ndarray) if isinstance(value, _Array) else value


def _operator(ufunc: Any, *, swapped: bool = False) -> Any:
    def method(self: _Number, other: Any) -> Any:
        if not isinstance(other, int | float | np.number | np.ndarray):
            return NotImplemented
        return self.record.apply(ufunc, (other, self) if swapped else (self, other))

    return method


class _Traced:
    record: Trace
    formula: Expression = None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and self.formula is not None:
            return self.record.apply(ufunc, inputs)
        for changed in options.get("out", ()):
            if isinstance(changed, _Array):
                changed.formula = None
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **options)


class _Number(_Traced, float):
    __add__, __radd__ = _operator(np.add), _operator(np.add, swapped=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, swapped=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, swapped=True)
    __truediv__ = _operator(np.true_divide)
    __rtruediv__ = _operator(np.true_divide, swapped=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, swapped=True)

    def __neg__(self) -> Any:
        return self.record.apply(np.negative, (self,))


class _Array(_Traced, np.ndarray):
    """What is made of it in any other way than these has no formula."""

    @classmethod
    def viewing(cls, values: Any) -> _Array:
        return np.array(values).view(cls)

    def __getitem__(self, key: Any) -> Any:
        values = self.view(np.ndarray)[key]
        if self.formula is None or np.ndim(values) != 1 or len(values) < 2:
            return values
        if self.ndim > 1:
            return self._column(values, key)
        chosen = np.arange(len(self))[key]
        tables = [each for each in self.formula.atoms(Quantity) if each.values().ndim]
        parts = {each: self.record.part(each, chosen) for each in tables}
        return self.record.of(values, self.formula.xreplace(parts))

    def _column(self, values: Floats, key: Any) -> Any:
        is_column = (
            isinstance(key, tuple) and isinstance(key[0], slice) and len(values) == len(self)
        )
        if not (is_column and isinstance(key[1], int) and isinstance(self.formula, Quantity)):
            return values
        if (formula := self.record.formula_of(values)) is None:
            number, whole = key[1] % self.shape[1], self.formula
            meaning = f"column {number} of {whole.meaning or 'a constant'}"
            formula = known(whole.role, whole.values()[key], f"{whole.wanted}{number}", meaning)
        return self.record.of(values, formula)

    def sum(self, *arguments: Any, **options: Any) -> Any:
        total = self.view(np.ndarray).sum(*arguments, **options)
        has_symbol = isinstance(self.formula, Quantity) and self.formula.total is not None
        return self.record.of(total, self.formula.total.args[0]) if has_symbol else total

    def mean(self, *arguments: Any, **options: Any) -> Any:
        mean = self.view(np.ndarray).mean(*arguments, **options)
        if np.ndim(mean) or not isinstance(self.formula, Quantity) or not self.formula.meaning:
            return mean
        if (formula := self.record.formula_of(np.asarray(mean))) is None:
            meaning = f"the mean of {self.formula.meaning}"
            formula = known(Role.CONSTANT, self.formula.values().mean(), meaning=meaning)
        return self.record.of(mean, formula)
