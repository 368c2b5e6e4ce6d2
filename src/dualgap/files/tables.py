"""Tables, as spreadsheets, other programs and people save them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dualgap._support.arrays import Floats
from dualgap._support.lazy import cached_property
from dualgap.errors import InputError
from dualgap.files.cells import MISSING, NUMBER, Cells, Record, is_number
from dualgap.files.headers import is_header

_GROUPED = {mark: rf"[-+−]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+" for mark in ".,"}
#: For each decimal mark: a number, with or without the other mark between its thousands.
_WRITTEN = {
    mark: re.compile(
        rf"(?:{_GROUPED[other]}(?:\{mark}\d*)?|[-+−]?(?:\d+(?:\{mark}\d*)?|\{mark}\d+))(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_IMPUTE = "; fill it in, delete the row, or train with --impute"


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` are text, indexed by their line. Without a header, the columns are named "1", "2", ...
    and `named` is false. The file may say which columns are `categorical`.
    """

    source: str
    cells: pd.DataFrame
    named: bool
    separator: str
    categorical: Collection[str] = ()

    @cached_property
    def names(self) -> list[str]:
        return self.cells.columns.tolist()

    def find(self, name: str) -> int | None:
        """A column by its name; failing that, ignoring case, spaces at the ends and NumPy's #."""
        if name in self.cells:
            return self.cells.columns.get_loc(name)
        wanted = name.strip().removeprefix("# ").casefold()
        close = [n for n, own in enumerate(self.names) if own.casefold() == wanted]
        return close[0] if len(close) == 1 else None

    def _column(self, column: int) -> pd.Series:
        return self.cells.iloc[:, column]

    def _error(self, cells: pd.Series, problem: str) -> InputError:
        """It names the first of these cells."""
        return InputError(f"{self.source}, line {cells.index[0]}, column {cells.name!r}: {problem}")

    def is_text(self, column: int) -> bool:
        """A column that is mostly numbers is not, so that a slip in it is reported."""
        cells = self._column(column)
        present = cells[~cells.str.casefold().isin(MISSING)]
        texts = len(present) - present.str.fullmatch(NUMBER).sum()
        return cells.name in self.categorical or 2 * texts >= len(present) > 0

    def texts(self, column: int, *, gaps: bool, what: str = "value") -> Any:
        """With `gaps`, a missing cell is NaN."""
        cells = self._column(column)
        missing = cells.str.casefold().isin(MISSING - {"-"})
        if missing.any() and not gaps:
            remedy = _IMPUTE if what == "value" else ""
            raise self._error(
                cells[missing], f"the {what} is missing ({cells[missing].iloc[0]!r}){remedy}"
            )
        spellings: dict[str, str] = {}
        for cell in cells[~missing].unique():
            key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if len(key) > 1 and spellings.setdefault(key, cell) != cell:
                problem = (
                    f"{cell!r} and {spellings[key]!r} differ only in case or form; spell them alike"
                )
                raise self._error(cells[cells == cell], problem)
        return cells.mask(missing).to_numpy(object)

    def decimal_mark(self, columns: Iterable[int]) -> str:
        """That of the first number in these columns which can be read only one way.

        1,234 could be either of two numbers, and with semicolons so could 1.234.
        """
        doubtful = None
        for cells in map(self._column, columns):
            for cell in (each for each in cells.tolist() if "." in each or "," in each):
                marks = [mark for mark in ".," if _WRITTEN[mark].fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks and doubtful is None and ("," in cell or self.separator == ";"):
                    doubtful = cells[cells == cell]
        if doubtful is not None:
            problem = "could have a decimal mark or a thousands mark; say which with --decimal"
            raise self._error(doubtful, f"{doubtful.iloc[0]} {problem}")
        return "."

    def numbers(self, column: int, mark: str, *, gaps: bool = False, label: bool = False) -> Floats:
        """`mark` is the decimal mark. With `gaps`, a missing cell is NaN."""
        cells = self._column(column)
        sound = cells.str.fullmatch(_WRITTEN[mark]).astype(bool)
        faulty = cells[~sound]
        faulty = faulty[~faulty.str.casefold().isin(MISSING)] if gaps else faulty
        if len(faulty):
            why = _why_not_a_number(faulty.iloc[0], mark, label, self.is_text(column))
            raise self._error(faulty, why)
        plain = cells.where(sound, "nan")
        for old, new in ("," if mark == "." else ".", ""), (",", "."), ("−", "-"):
            plain = plain.str.replace(old, new) if old in "".join(plain.tolist()) else plain
        values = plain.to_numpy(float)
        if np.isinf(values).any():
            raise self._error(cells[np.isinf(values)], "the number is too large")
        return values

    def has_numeric_labels(self, column: int) -> bool:
        return 2 * self._column(column).str.fullmatch(NUMBER).sum() > len(self.cells)


def _why_not_a_number(cell: str, mark: str, label: bool, text: bool) -> str:
    if cell.casefold() in MISSING:
        return (
            f"the label is missing ({cell!r})"
            if label
            else f"the value is missing ({cell!r}){_IMPUTE}"
        )
    if is_number(cell):
        return f"{cell!r} is not a number with {mark!r} as the decimal mark, as the other cells have it"
    if not text:
        return f"{cell[:40]!r} is not a number, as most of the column is; correct it, or name it with --categorical"
    return (
        f"{cell[:40]!r} is not a number; train with --encode if the column holds categories, "
        "name it with --target if it is the label, or leave it out with --ignore"
    )


def _is_title(
    records: list[Record], width: int, header: bool | None, known: Collection[str]
) -> bool:
    """Whether the first row is a text alone. If it is of full width, it may be data with gaps."""
    text, *others = records[0].cells
    if any(others) or is_number(text):
        return False
    recurs = text in known or any(cells[0] == text for _, cells in records[1:])
    return len(others) + 1 < width or not (recurs or header is False)


def _lacks_the_row_names(records: list[Record], width: int, quoted: bool) -> bool:
    """Whether the first row is R's header, which has no cell over the rows' own names."""
    first, rows = records[0].cells, [cells for _, cells in records[1:]]
    if len(first) != width - 1 or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    unlike_values = all(name.isdecimal() or not is_number(name) for name in names)
    like_names = quoted or (unlike_values and not any(map(is_number, first)))
    return like_names and len(set(names)) == len(names)


def _filled(records: list[Record], width: int, source: str) -> list[list[str]]:
    """Each row with `width` cells. Only empty ones may be lacking, or to spare."""
    full, in_use = [cells for _, cells in records if len(cells) == width], width
    while in_use and not any(cells[in_use - 1] for cells in full):
        in_use -= 1
    for line, cells in records:
        if any(cells[width:]) or (len(cells) < in_use and any(cells)):
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells, where other lines have {width}"
            )
    return [(cells + [""] * width)[:width] for _, cells in records]


def as_table(
    cells: Cells,
    source: str,
    *,
    header: bool | None = None,
    names: Collection[str] = (),
    known: Collection[str] = (),
    gaps: bool = False,
) -> Table:
    """Blank rows and columns, titles above the header and an unnamed index column are passed over.

    Args:
        header: Whether the first row names the columns. None finds out.
        names: What some columns are expected to be called.
        known: Texts that cells are expected to hold.
        gaps: Whether a row of empty cells before the last full one is a row of missing values.
    """
    records = [each for each in cells.records if any(each.cells)]
    if not records:
        raise InputError(f"{source} has no data")
    if cells.declares is not None:
        records.insert(0, Record(1, list(cells.declares)))
        header, width = True, len(cells.declares)
    else:
        width = Counter(len(row) for _, row in records[::-1]).most_common(1)[0][0]
        while width > 1 and len(records) > 1 and _is_title(records, width, header, known):
            del records[0]
    first = records[0]
    if header is not False and _lacks_the_row_names(records, width, cells.quoted):
        records[0], header = Record(first.line, ["", *first.cells]), True
    if header is None:
        header = is_header(first.cells, [row for _, row in records[1:]], names, known)
    if header is None:
        raise InputError(
            f"{source}, line {first.line}: {cells.separator.join(first.cells)[:60]!r} could be a "
            "header or a row of data; say which with --header or --no-header"
        )
    if header and len(records) == 1:
        raise InputError(f"{source} has a header but no data")
    if gaps:
        span = range(records[header].line if cells.declares else first.line, records[-1].line)
        blank = (each for each in cells.records if len(each.cells) > 1 and not any(each.cells))
        records = sorted([*records, *(each for each in blank if each.line in span)])
    frame = pd.DataFrame(
        _filled(records, width, source), [line for line, _ in records], dtype=object
    )
    frame = frame.loc[:, (frame != "").any()]
    if header:
        frame = _named(frame, source)
    else:
        frame.columns = [str(n + 1) for n in range(frame.shape[1])]
    nominal = [name for name, kind in (cells.declares or {}).items() if kind == "nominal"]
    return Table(source, frame, header, cells.separator, nominal)


def _named(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """With its first row as the names of its columns, and without an unnamed index."""
    if not frame.iat[0, 0] and frame.iat[0, -1]:
        frame = frame.iloc[:, 1:]
    names = frame.iloc[0].tolist()
    names[0] = names[0].removeprefix("# ")  # as NumPy writes it
    for name, count in Counter(names).items():
        if count > 1 or not name:
            problem = f"two columns are named {name!r}" if name else "a column has no name"
            raise InputError(f"{source}, line {frame.index[0]}: {problem}")
    return frame.iloc[1:].set_axis(names, axis=1)
