"""Whether a table's first row names its columns. A wrong "yes" loses a row, so doubt is reported."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum, auto

from dualgap.files.cells import MISSING, is_number

#: The label is the column of such a name, unless another is given.
LABEL_NAMES = ("label", "target", "class", "y")
# A row of data has a new category in every column less often than this, or it is not ruled out.
_UNLIKELY = 1e-3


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
    numbers = sum(count for each, count in below.items() if is_number(each))
    if is_number(cell):
        return Sign.NUMBER if 2 * numbers >= below.total() else Sign.NONE
    if cell in below or cell in known:
        return Sign.RECURS
    if 2 * numbers >= below.total() > 0:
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
    expected = {each.strip().casefold() for each in names} | set(LABEL_NAMES[:3])
    fresh = [cell for cell, sign in zip(first, signs, strict=True) if sign != Sign.RECURS]
    if any(cell.casefold() in expected and not is_number(cell) for cell in fresh):
        return True
    if _is_numbered(first) and not count[Sign.RECURS]:
        return _numbers_are_names(first, columns)
    new = count[Sign.OVER_NUMBERS] + count[Sign.NEW]
    if not rest:
        return not count[Sign.NUMBER] and not count[Sign.RECURS]
    if not new:
        return False
    if count[Sign.OVER_NUMBERS]:
        if count[Sign.NUMBER]:  # years may be names; but one slip makes no header of a row
            return True if new > 1 and not count[Sign.RECURS] else None
        return True if count[Sign.RECURS] < new else None
    chances = (
        _chance_of_a_new_text(c) for c, sign in zip(columns, signs, strict=True) if sign == Sign.NEW
    )
    unlike_data = not count[Sign.NUMBER] and not count[Sign.RECURS] and new > 1
    return True if unlike_data and math.prod(chances) < _UNLIKELY else None


def _is_numbered(first: Sequence[str]) -> bool:
    """Whether the row is as pandas names columns, 0, 1, …, apart from an index's and the label's."""
    *cells, last = first[1:] if not first[0] else first
    in_turn = len(cells) > 1 and cells == [str(n) for n in range(len(cells))]
    return in_turn and (not is_number(last) or last in ("0", str(len(cells))))


def _numbers_are_names(first: Sequence[str], columns: list[Counter[str]]) -> bool | None:
    """They are if an index has its empty name, or if many stand over columns of fractions."""
    fractions = sum(not any(cell.isdecimal() for cell in below) for below in columns[:-1] if below)
    return True if not first[0] or fractions >= 4 else None
