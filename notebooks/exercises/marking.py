"""From a student's function to one message: what it gave, what was expected, and the likely slip."""

import copy
import numbers
import traceback
from typing import NamedTuple

import numpy as np

EXERCISES = {}
FORGOTTEN = "it returned None. Did you forget `return`?"
_USUAL_SLIPS = {
    -1: "The sign is flipped.",
    2: "It is twice too large. Is a ½ missing?",
    0.5: "It is half of what it should be. Look for a stray ½, or a missing 2.",
}


class Case(NamedTuple):
    """`slips` maps a hint to the wrong value that earns it."""

    about: str
    arguments: tuple
    expected: object
    slips: dict | None = None


class Exercise(NamedTuple):
    """`read(answer, *arguments)` gives the value to compare, where that is not what is returned."""

    cases: object
    hint: str
    read: object
    tolerance: float


class Unusable(Exception):
    """An answer that cannot even be compared. The message says why."""


def exercise(hint, read=None, tolerance=1e-5):
    """Registers a generator of `Case`s, under the name of the function that the student writes."""

    def register(cases):
        EXERCISES[cases.__name__] = Exercise(cases, hint, read, tolerance)
        return cases

    return register


def as_array(value):
    if value is None:
        raise Unusable(FORGOTTEN)
    if hasattr(value, "is_convex") or hasattr(value, "is_dcp"):
        raise Unusable("it returned a CVXPY object. Solve the problem, and return a value.")
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        raise Unusable(
            f"it returned a {type(value).__name__}, where numbers were expected."
        ) from None


def _shape(array):
    return f"an array of shape {array.shape}" if array.ndim else "one number"


def _close(found, expected, tolerance):
    scale = max(np.abs(expected).max(), 1e-3)
    return np.shape(expected) == found.shape and bool(
        np.all(np.abs(found - expected) <= tolerance * scale)
    )


def _fault(found, case, task):
    """What is wrong with a value, or None."""
    slips = case.slips or {}
    if isinstance(case.expected, str):
        if isinstance(found, str) and found == case.expected:
            return None
        if found is None:
            raise Unusable(FORGOTTEN)
        hints = [hint for hint, wrong in slips.items() if isinstance(found, str) and found == wrong]
        return f"you gave {found!r}, and {case.expected!r} was expected.\n{[*hints, task.hint][0]}"
    found, expected = as_array(found), np.asarray(case.expected, float)
    if _close(found, expected, task.tolerance):
        return None
    if not isinstance(case.expected, numbers.Integral):
        slips = slips | {hint: factor * expected for factor, hint in _USUAL_SLIPS.items()}
    hints = [hint for hint, wrong in slips.items() if _close(found, wrong, task.tolerance)]
    hint = [*hints, task.hint][0]
    if found.shape != expected.shape:
        return f"you gave {_shape(found)}, and {_shape(expected)} was expected.\n{hint}"
    at = np.unravel_index(np.nan_to_num(np.abs(found - expected), nan=np.inf).argmax(), found.shape)
    place = f" at {list(map(int, at))}" if at else ""
    return f"you gave {found[at]:.6g}{place}, and {expected[at]:.6g} was expected.\n{hint}"


def verdict(answer):
    name = getattr(answer, "__name__", None)
    if name not in EXERCISES:
        return "Give `check` the exercise's function itself, under its own name."
    task, count = EXERCISES[name], 0
    for count, case in enumerate(task.cases(), 1):  # noqa: B007
        arguments = copy.deepcopy(case.arguments)
        try:
            fault = _fault(
                task.read(answer, *arguments) if task.read else answer(*arguments), case, task
            )
        except NotImplementedError:
            return "Not yet: the exercise is unanswered."
        except Unusable as error:
            fault = str(error)
        except Exception as error:
            own = [
                frame.line
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.name in (name, "dual", "box_qp")
            ]
            where = f", in the line\n    {own[0]}" if own and own[0] else ""
            fault = f"your code raised {type(error).__name__}: {error}{where}"
        if fault:
            return f"Not yet. For {case.about}, {fault}"
    return f"Correct, on all {count} inputs."
