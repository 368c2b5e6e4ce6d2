"""The few words that formulations add to CVXPY."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Labels, PerMachine, Rows, by_machine, filled
from dualgap._support.lazy import cp
from dualgap._support.resources import require_memory
from dualgap.core.parameters import is_parameter
from dualgap.errors import InputError
from dualgap.formulations.quantiles import select_quantiles
from dualgap.inputs.checks import check_number
from dualgap.proof.models import linear_model as linear_model


def named(**constraints: Any) -> list[cp.Constraint]:
    """Give constraints names, and return them as the list that `cp.Problem` takes.

    A name is shown when the problem is printed. It is also the constraint's key in
    `Solution.multipliers` and in `dualgap.constraints`.

    See the guide `extending.md`.

    Args:
        **constraints: CVXPY constraints, each under the name that it is to have.

    Examples:
        >>> import cvxpy as cp
        >>> from dualgap.formulations import named
        >>> xi = cp.Variable(3)
        >>> [rule.label for rule in named(slack=xi >= 0, budget=cp.sum(xi) <= 1)]
        ['slack', 'budget']
    """
    return [constraint.set_label(name) for name, constraint in constraints.items()]


def variables(size: int, names: str) -> list[cp.Variable]:
    """One vector variable for each word in `names`."""
    return [cp.Variable(size, name=name) for name in names.split()]


def check_parameter(name: str, value: Any, high: float = math.inf, closed: str = "") -> None:
    """A number between 0 and `high`, or a `cp.Parameter`, which is checked when it is used."""
    if not is_parameter(value):
        check_number(name, value, 0.0, high, closed=closed)


def ordered_pairs(y: Floats, query: Labels) -> tuple[Indices, Indices]:
    """Every pair of rows i, j in one query with y[i] > y[j]."""
    number = np.unique(query, return_inverse=True)[1].ravel()
    order = np.lexsort((y, number))
    first = np.searchsorted(number[order], number[order])
    new = np.append(True, (np.diff(y[order]) != 0) | (np.diff(number[order]) != 0))
    below = np.maximum.accumulate(np.arange(len(y)) * new) - first
    if not below.any():
        raise InputError(
            "no query has two rows with different targets, so there is nothing to rank"
        )
    require_memory(2e3 * below.sum(), f"ranking {below.sum():,} pairs", "split the largest queries")
    places = np.arange(below.sum()) + np.repeat(first - (below.cumsum() - below), below)
    return np.repeat(order, below), order[places]


def as_numbers(side: Rows) -> Floats:
    """Given data as dense numbers. A column of names becomes a column of 0 and 1 for each name."""
    side = side.toarray() if sparse.issparse(side) else side
    if side.dtype.kind in "biuf":
        return side.astype(float)
    columns = []
    for values in side.reshape(len(side), -1).T:
        if all(isinstance(each, Real) for each in values):
            columns.append(values.astype(float))
        else:
            names = np.unique(values.astype(str))
            # Of two groups, each has the other's covariance but for its sign.
            columns += [1.0 * (values.astype(str) == name) for name in names[len(names) == 2 :]]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def positive_part(values: Floats | float) -> Floats:
    return np.maximum(values, 0.0)


def quantiles(values: Floats, s: Floats, share: float) -> tuple[PerMachine, PerMachine]:
    """The least and the greatest t with `share` of the weight below it, ties counting either way."""
    ends = np.empty((2, *values.shape[:-1]))
    values, s = by_machine(filled(values.shape, values), filled(values.shape, s))  # to reorder
    select_quantiles(values, s, float(share), ends.reshape(2, -1))
    return ends[0], ends[1]
