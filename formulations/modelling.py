"""The few words that formulations add to CVXPY."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dualgap.arrays import Floats
from dualgap.contract import is_parameter
from dualgap.inputs import check_number
from dualgap.lazy import cp


def named(**constraints: Any) -> list[cp.Constraint]:
    """Constraints labelled by their keywords, for printing and for `dualgap.constraints`."""
    return [constraint.set_label(name) for name, constraint in constraints.items()]


def variables(size: int, names: str) -> list[cp.Variable]:
    """One vector variable for each word in `names`."""
    return [cp.Variable(size, name=name) for name in names.split()]


def linear_model(F: Any, name: str = "w") -> tuple[cp.Variable, cp.Variable, cp.Constraint]:
    """Weights w, outputs f, and the constraint f = Fw + b that ties them."""
    w, b = cp.Variable(F.shape[1], name=name), cp.Variable(name="b")
    f = cp.Variable(F.shape[0], name="f")
    return w, f, f == F @ w + b


def intercept_of(model: cp.Constraint) -> cp.Variable:
    """The b in a `linear_model`."""
    return next(variable for variable in model.variables() if variable.name() == "b")


def check_parameter(name: str, value: Any, high: float = math.inf, closed: str = "") -> None:
    """A number between 0 and `high`, or a `cp.Parameter`, which is checked when it is used."""
    if not is_parameter(value):
        check_number(name, value, 0.0, high, closed=closed)


def positive_part(values: Floats) -> Floats:
    return np.maximum(values, 0.0)


def weighted_quantile(values: Floats, s: Floats, share: float) -> float:
    """The smallest value with at least `share` of the weight at or below it."""
    order = np.argsort(values)
    cumulative = np.cumsum(s[order])
    position = np.searchsorted(cumulative, share * cumulative[-1])
    return float(values[order[min(position, len(order) - 1)]])
