"""Code matrices: code[c, m] is the side of class c in machine m, or 0 if it sits out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualgap._support.arrays import Indices
from dualgap.errors import InputError, TooLargeError

MOST_PAIRED_CLASSES = 500
MOST_EXHAUSTIVE_CLASSES = 12
_RANDOM_TRIES = 200


def code_matrix(
    classes: int, scheme: str, code: Any, random: Callable[[], np.random.Generator]
) -> Indices:
    if scheme not in ("ovo", "ovr", "ecoc"):
        raise InputError(f'multiclass must be "ovo", "ovr" or "ecoc", got {scheme!r}')
    if code is not None and scheme != "ecoc":
        raise InputError('code= applies only with multiclass="ecoc"')
    if code is not None and not isinstance(code, str):
        return _checked(code, classes)
    if code not in (None, "exhaustive", "random"):
        raise InputError(f'code must be "exhaustive", "random" or a matrix, got {code!r}')
    if classes == 2 or scheme == "ovo":
        return one_against_one(classes)
    if scheme == "ovr":
        return 2 * np.eye(classes, dtype=np.int8) - 1
    if code == "exhaustive" or (code is None and classes <= 6):
        return _exhaustive(classes)
    return _random(classes, random())


def one_against_one(classes: int) -> Indices:
    """scikit-learn's signs: the later of two classes is positive, but the earlier of a pair is."""
    if classes == 2:
        return np.array([[-1], [1]], np.int8)
    machines = classes * (classes - 1) // 2
    if classes > MOST_PAIRED_CLASSES:
        raise TooLargeError(
            f"{classes:,} classes make {machines:,} one-against-one machines, and the limit is "
            f'{MOST_PAIRED_CLASSES} classes; use multiclass="ovr", or regression for a numeric target'
        )
    first, second = np.nonzero(np.arange(classes)[:, None] < np.arange(classes))
    code = np.zeros((classes, machines), np.int8)
    code[first, np.arange(machines)], code[second, np.arange(machines)] = 1, -1
    return code


def _exhaustive(classes: int) -> Indices:
    """Every split of the classes into two sides, once."""
    if classes > MOST_EXHAUSTIVE_CLASSES:
        raise TooLargeError(
            f"an exhaustive code for {classes} classes has 2^{classes - 1} - 1 machines, and the "
            f'limit is {MOST_EXHAUSTIVE_CLASSES} classes; use code="random"'
        )
    bits = np.arange(1, 2 ** (classes - 1)) >> np.arange(classes)[::-1, None] & 1
    return (1 - 2 * bits).astype(np.int8)


def _random(classes: int, random: np.random.Generator) -> Indices:
    """Of many dense codes of about 10 log₂(classes) machines, the one whose rows differ most."""
    length = int(np.ceil(10 * np.log2(classes)))

    def draw() -> Indices:
        code = random.choice([-1, 1], (classes, length))
        code = np.unique(code * code[0], axis=1)  # a split and its mirror image are one machine
        return code[:, code.min(axis=0) < 0]

    def least_distance(code: Indices) -> float:
        return (code.shape[1] - (code @ code.T)[np.triu_indices(classes, 1)].max()) / 2

    return max((draw() for _ in range(_RANDOM_TRIES)), key=least_distance).astype(np.int8)


def _checked(given: Any, classes: int) -> Indices:
    code = np.asarray(given)
    if code.ndim != 2 or len(code) != classes or not np.isin(code, (-1, 0, 1)).all():
        raise InputError(f"code must have a row for each of the {classes} classes, of -1, 0 and 1")
    one_sided = ~((code > 0).any(axis=0) & (code < 0).any(axis=0))
    if one_sided.any():
        raise InputError(
            f"column {one_sided.argmax()} of code needs both a 1 and a -1 (0 sits out)"
        )
    if len(np.unique(code, axis=0)) < classes or not code.any(axis=1).all():
        raise InputError("code must give every class a row of its own that is not all zero")
    return code.astype(np.int8)
