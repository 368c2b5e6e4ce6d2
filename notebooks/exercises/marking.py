"""From a student's function to one message: what it gave, what was expected, and the likely slip."""

import copy
import traceback
from functools import cache
from typing import NamedTuple

import numpy as np

EXERCISES = {}
FORGOTTEN = "it returned None. Did you forget `return`?"
_USUAL_SLIPS = {
    -1: "The sign is flipped.",
    2: "It is twice too large, on every input.",
    0.5: "It is half of what it should be, on every input.",
}


class Case(NamedTuple):
    """One input. `expected` is a name, numbers, or a dict of numbers under what they are called.

    `slips` maps a hint to the value that its mistake gives here, even if that is the right one.
    """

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
    """Registers a generator of `Case`s, under the name of the function that the student writes.

    `hint` is shown when no slip explains an answer, so it must not claim to know the mistake.
    """

    def register(cases):
        EXERCISES[cases.__name__] = Exercise(cache(lambda: list(cases())), hint, read, tolerance)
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


def _difference(found, expected, tolerance):
    """In words, how a value differs from another; None if it does not."""
    if isinstance(expected, dict):
        for part, value in expected.items():
            if words := _difference(found[part], value, tolerance):
                return f"as {part} {words}"
        return None
    if isinstance(expected, str):
        if found is None:
            raise Unusable(FORGOTTEN)
        same = isinstance(found, str) and found == expected
        return None if same else f"you gave {found!r}, and {expected!r} was expected."
    found, expected = as_array(found), np.asarray(expected, float)
    if found.shape != expected.shape:
        return f"you gave {_shape(found)}, and {_shape(expected)} was expected."
    errors = np.nan_to_num(np.abs(found - expected), nan=np.inf)
    if errors.max() <= tolerance * max(np.abs(expected).max(), 1e-3):
        return None
    at = np.unravel_index(errors.argmax(), found.shape)
    place = f" at {list(map(int, at))}" if at else ""
    return f"you gave {found[at]:.6g}{place}, and {expected[at]:.6g} was expected."


def _slips(case):
    if isinstance(case.expected, str | dict):
        return case.slips or {}
    multiples = {hint: factor * np.asarray(case.expected) for factor, hint in _USUAL_SLIPS.items()}
    return (case.slips or {}) | multiples


def _value(answer, task, case):
    arguments = copy.deepcopy(case.arguments)
    return task.read(answer, *arguments) if task.read else answer(*arguments)


def _hint(answer, task, failed):
    """Two mistakes can agree on one input by chance, so a slip must explain all the values."""
    hints = list(_slips(failed))
    try:
        for case in task.cases():
            found = _value(answer, task, case)
            for hint, wrong in _slips(case).items():
                if hint in hints and _difference(found, wrong, task.tolerance):
                    hints.remove(hint)
            if not hints:
                return task.hint
    except Exception:  # no slip raises, and the first failure is the one to report
        return task.hint
    return hints[0]


def _raised(error, name):
    own = [
        frame.line
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.name in (name, "dual", "box_qp")
    ]
    where = f", in the line\n    {own[0]}" if own and own[0] else ""
    return f"your code raised {type(error).__name__}: {error}{where}"


def verdict(answer):
    name = getattr(answer, "__name__", None)
    if name not in EXERCISES:
        return "Give `check` the exercise's function itself, under its own name."
    task = EXERCISES[name]
    for case in task.cases():
        try:
            fault = _difference(_value(answer, task, case), case.expected, task.tolerance)
        except NotImplementedError:
            return "Not yet: the exercise is unanswered."
        except Unusable as error:
            return f"Not yet. For {case.about}, {error}"
        except Exception as error:
            return f"Not yet. For {case.about}, {_raised(error, name)}"
        if fault:
            return f"Not yet. For {case.about}, {fault}\n{_hint(answer, task, case)}"
    return f"Correct, on all {len(task.cases())} inputs."
