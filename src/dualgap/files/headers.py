"""Whether a table's first row names its columns. A wrong "yes" loses a row, so doubt is reported."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum, auto
from itertools import islice

import numpy as np
import pandas as pd

from dualgap.files.cells import MISSING, is_number

#: Names that can only mean the label, as "y" may also be a coordinate or a category.
LABEL_WORDS = ("label", "target", "class")
#: The label is the column of such a name, unless another is given.
LABEL_NAMES = (*LABEL_WORDS, "y")
# A row of data has a new category in every column less often than this, or it is not ruled out.
_UNLIKELY = 1e-3
_SAMPLED_CELLS = 200


class Sign(Enum):
    """What a cell of the first row is, beside the cells below it."""

    NUMBER = auto()  # over numbers
    RECURS = auto()  # a text that is also below
    OVER_NUMBERS = auto()  # a text
    NEW = auto()  # a text over categories that recur, but not one of them
    NONE = auto()


def _sign(cell: str, below: Counter[str], known: Collection[str]) -> Sign:
    if cell.casefold() in MISSING:
        return Sign.NONE
    sample = dict(islice(below.items(), _SAMPLED_CELLS))
    numeric = 2 * sum(sample[each] for each in sample if is_number(each)) >= sum(sample.values())
    if is_number(cell):
        return Sign.NUMBER if numeric else Sign.NONE
    if cell in below or cell in known:
        return Sign.RECURS
    if numeric and below:
        return Sign.OVER_NUMBERS
    return Sign.NEW if 2 * len(below) <= below.total() else Sign.NONE


def _chance_of_a_new_text(below: Counter[str]) -> float:
    """Good and Turing's estimate: the share of the cells whose text occurs once, this one included."""
    return (sum(count == 1 for count in below.values()) + 1) / (below.total() + 1)


def is_header(
    first: Sequence[str],
    rest: Sequence[Sequence[str]],
    names: Collection[str] = (),
    known: Collection[str] = (),
) -> bool | None:
    """None if it could be either. `names` are expected of columns, and `known` texts of cells."""
    columns = [
        Counter(row[n] for row in rest if n < len(row) and row[n].casefold() not in MISSING)
        for n in range(len(first))
    ]
    signs = [_sign(cell, below, known) for cell, below in zip(first, columns, strict=True)]
    count = Counter(signs)
    fresh = {
        cell.casefold() for cell, sign in zip(first, signs, strict=True) if sign != Sign.RECURS
    }
    if any(name.strip().casefold() in fresh and not is_number(name) for name in names):
        return True
    if not fresh.isdisjoint(LABEL_WORDS) and _are_in_series(first, signs):
        return True
    if _is_numbered(first) and not count[Sign.RECURS]:
        return _numbers_are_names(first, columns)
    new = count[Sign.OVER_NUMBERS] + count[Sign.NEW]
    if not rest:
        return not count[Sign.NUMBER] and not count[Sign.RECURS]
    if not new:
        return False
    if count[Sign.RECURS]:
        return None
    if count[Sign.OVER_NUMBERS]:  # one slip makes no header of a row of numbers
        return (
            True if not count[Sign.NUMBER] or (new > 1 and _are_in_series(first, signs)) else None
        )
    chances = (
        _chance_of_a_new_text(c) for c, sign in zip(columns, signs, strict=True) if sign == Sign.NEW
    )
    unlike_data = not count[Sign.NUMBER] and new > 1
    return True if unlike_data and math.prod(chances) < _UNLIKELY else None


def _are_in_series(first: Sequence[str], signs: list[Sign]) -> bool:
    """Whether any numbers in the row could be names: years, or a run with even steps."""
    cells = [cell for cell, sign in zip(first, signs, strict=True) if sign == Sign.NUMBER]
    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells) or cells in (
        ["0", "1"],
        ["1", "2"],
    ):
        return True
    steps = np.diff(pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce"))
    return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.5)


def _is_numbered(first: Sequence[str]) -> bool:
    """Whether the row is as pandas names columns, 0, 1, …, apart from an index's and the label's."""
    *cells, last = first[1:] if not first[0] else first
    in_turn = len(cells) > 1 and cells == [str(n) for n in range(len(cells))]
    return in_turn and (not is_number(last) or last in ("0", str(len(cells))))


def _numbers_are_names(first: Sequence[str], columns: list[Counter[str]]) -> bool | None:
    """They are if an index has its empty name, or if many stand over columns of fractions."""
    fractions = sum(not any(cell.isdecimal() for cell in below) for below in columns[:-1] if below)
    return True if not first[0] or fractions >= 4 else None
