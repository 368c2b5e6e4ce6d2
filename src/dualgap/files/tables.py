"""CSV and TSV files, as spreadsheets and people save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.errors import InputError

_SEPARATORS = "\t;|,"
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SPACED = re.compile(r"[-+−]?\d{1,3}([\u00a0\u202f\u2009]\d{3})+([.,]\d+)?")
_IMPUTE = "; fill it in, delete the row, or train with --impute"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}


@dataclass(frozen=True)
class Table:
    """Cells by column. Without a header, `names` are "1", "2", ... and `named` is false."""

    source: str
    names: list[str]
    named: bool
    columns: list[tuple[str, ...]]
    lines: list[int]
    separator: str
    decimal: str | None

    def find(self, name: str) -> int | None:
        """A column by its name; failing that, ignoring case and spaces at the ends."""
        if name in self.names:
            return self.names.index(name)
        close = [n for n, own in enumerate(self.names) if own.casefold() == name.strip().casefold()]
        return close[0] if len(close) == 1 else None

    def _error(self, column: int, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.source}, line {self.lines[row]}, column {self.names[column]!r}: {problem}"
        )

    def is_text(self, column: int) -> bool:
        """A column that is mostly numbers is not, so that a slip in it is reported."""
        cells = [cell for cell in self.columns[column] if cell.casefold() not in _MISSING]
        return 2 * sum(_NUMBER.fullmatch(cell) is None for cell in cells) >= len(cells) > 0

    def texts(self, column: int, *, gaps: bool, what: str = "value") -> Any:
        """With `gaps`, a missing cell is NaN."""
        cells, spellings = np.array(self.columns[column], object), dict[str, str]()
        for row, cell in enumerate(self.columns[column]):
            key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if cell.casefold() in _MISSING - {"-"}:
                if not gaps:
                    remedy = _IMPUTE if what == "value" else ""
                    raise self._error(column, row, f"the {what} is missing ({cell!r}){remedy}")
                cells[row] = np.nan
            elif len(key) > 1 and spellings.setdefault(key, cell) != cell:
                problem = (
                    f"{cell!r} and {spellings[key]!r} differ only in case or form; spell them alike"
                )
                raise self._error(column, row, problem)
        return cells

    def numbers(self, column: int, *, gaps: bool = False, label: bool = False) -> Floats:
        """With `gaps`, a missing cell is NaN."""
        cells, mark = self.columns[column], self._decimal_mark(column)
        grouping = "." if mark == "," else ","
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            if gaps and cell.casefold() in _MISSING:
                values[row] = np.nan
                continue
            plain = cell
            if grouping in cell and _GROUPED[grouping].fullmatch(cell.partition(mark)[0]):
                plain = cell.replace(grouping, "")
            try:
                if grouping in plain or not _NUMBER.fullmatch(plain):
                    raise ValueError
                values[row] = float(plain.replace(mark, ".").replace("−", "-"))
            except ValueError:
                why = _why_not_a_number(cell, mark, label, self.is_text(column))
                raise self._error(column, row, why) from None
        if np.isinf(values).any():
            raise self._error(column, int(np.isinf(values).argmax()), "the number is too large")
        return values

    def _decimal_mark(self, column: int) -> str:
        """1,234 could be either of two numbers, and with semicolons so could 1.234."""
        if self.decimal:
            return self.decimal
        for row, cell in enumerate(self.columns[column]):
            if ("," in cell or (self.separator == ";" and "." in cell)) and _NUMBER.fullmatch(cell):
                problem = f"{cell} could have a decimal mark or a thousands mark; say which with --decimal"
                raise self._error(column, row, problem)
        return "."

    def labels(self, column: int) -> Any:
        """Numbers if they all are, otherwise text."""
        cells = self.columns[column]
        numeric = sum(_NUMBER.fullmatch(cell) is not None for cell in cells)
        if 2 * numeric > len(cells):
            return self.numbers(column, label=True)
        return self.texts(column, gaps=False, what="label").astype(str)


def _why_not_a_number(cell: str, mark: str, label: bool, text: bool) -> str:
    if cell.casefold() in _MISSING:
        return (
            f"the label is missing ({cell!r})"
            if label
            else f"the value is missing ({cell!r}){_IMPUTE}"
        )
    if _NUMBER.fullmatch(cell):
        return f"{cell!r} is not a number with {mark!r} as the decimal mark, as the other cells have it"
    if not text:
        return f"{cell[:40]!r} is not a number, as most of the column is; correct it, or name it with --categorical"
    return (
        f"{cell[:40]!r} is not a number; train with --encode if the column holds categories, "
        "name it with --target if it is the label, or leave it out with --ignore"
    )


def _cleaned(cell: str) -> str:
    cell = cell.strip()
    if cell.isascii():
        return cell
    return (
        re.sub(r"\s", "", cell) if _SPACED.fullmatch(cell) else unicodedata.normalize("NFC", cell)
    )


def _records(
    text: str, separator: str, source: str, gaps: bool = False
) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers. With `gaps`, a separator is enough."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [_cleaned(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}") from None
    return [(line, row) for line, row in rows if any(row) or (gaps and len(row) > 1)]


def _separator(text: str, source: str) -> str:
    """Commas come last, because in a file with other separators they are decimal marks."""
    sample = "\n".join(text.lstrip().split("\n", 50)[:50])
    for separator in _SEPARATORS:
        rows = _records(sample, separator, source)
        if 2 * sum(len(row) > 1 for _, row in rows) > len(rows):
            return separator
    return next(
        (separator for separator in _SEPARATORS if separator in sample.rpartition("\n")[2]), ","
    )


def _is_title(row: list[str]) -> bool:
    return not any(row[1:]) and not _NUMBER.fullmatch(row[0])


def _is_header(first: list[str], rest: list[list[str]], target: str | None) -> bool:
    if len(first) > 2 and first[:-1] == [str(n) for n in range(len(first) - 1)]:
        return True  # pandas' default column names
    for column, cell in enumerate(first):
        below = [row[column] for row in rest if column < len(row)]
        if _NUMBER.fullmatch(cell) or cell.casefold() in _MISSING or cell in below:
            continue
        if cell == target or not below or any(_NUMBER.fullmatch(other) for other in below[:20]):
            return True
        if len(set(below)) * 2 <= len(below):  # a text column whose labels recur, but not this one
            return True
    return False


def _evident_decimal_mark(columns: list[tuple[str, ...]]) -> str | None:
    """The mark of the first number that can be read only one way."""
    for cells in columns:
        for cell in cells:
            if ("," in cell or "." in cell) and _NUMBER.fullmatch(cell):
                last = cell[max(cell.rfind(","), cell.rfind("."))]
                if not _GROUPED[last].fullmatch(cell):
                    return last
                if cell.count(last) > 1:
                    return "," if last == "." else "."
    return None


def read_table(
    text: str,
    source: str,
    target: str | None = None,
    decimal: str | None = None,
    gaps: bool = False,
) -> Table:
    """Blank rows and columns, titles above the header and an unnamed index column are passed over.

    With `gaps`, a row of empty cells before the last full one is a row whose values are all missing.
    """
    separator = _separator(text, source)
    records = _records(text, separator, source)
    if not records:
        raise InputError(f"{source} has no data")
    width = Counter(len(row) for _, row in records[::-1]).most_common(1)[0][0]
    while width > 1 and len(records) > 1 and _is_title(records[0][1]):
        records.pop(0)
    named = _is_header(records[0][1], [row for _, row in records[1:]], target)
    filled = max(
        (n + 1 for _, row in records if len(row) == width for n, cell in enumerate(row) if cell),
        default=0,
    )
    for line, row in records:
        if any(row[width:]) or len(row) < filled:
            raise InputError(
                f"{source}, line {line}: {len(row)} cells, where other lines have {width}"
            )
        row[:] = (row + [""] * width)[:width]
    header_line, header = records.pop(0) if named else (0, [""] * width)
    if not records:
        raise InputError(f"{source} has a header but no data")

    if gaps:
        span = range(header_line or records[0][0], records[-1][0])
        blank = [line for line, row in _records(text, separator, source, True) if not any(row)]
        records = sorted(records + [(line, [""] * width) for line in blank if line in span])
    columns = list(zip(*(row for _, row in records), strict=True))
    kept = [n for n in range(width) if header[n] or any(columns[n])]
    if named and not header[kept[0]] and header[kept[-1]]:
        kept.pop(0)
    names = [header[n] for n in kept] if named else [str(n + 1) for n in range(len(kept))]
    for name, count in Counter(names).items():
        if count > 1 or not name:
            problem = f"two columns are named {name!r}" if name else "a column has no name"
            raise InputError(f"{source}, line {header_line}: {problem}")
    columns = [columns[n] for n in kept]
    mark = decimal or _evident_decimal_mark(columns)
    return Table(source, names, named, columns, [line for line, _ in records], separator, mark)
