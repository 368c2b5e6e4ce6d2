"""Splits a table's text into rows of cells, whatever separates them."""

import csv
import io
import re
import unicodedata
from typing import Any, NamedTuple

from dualgap.errors import InputError

NUMBER = re.compile(r"[-+−]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?")
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
# Commas come last, because in a file with other separators they are decimal marks.
_SEPARATORS = "\t;|,"
_SAMPLED_LINES = 50
_THOUSANDS = r"[-+−]?\d{1,3}(?:%s\d{3})+(?:[.,]\d+)?"
_THINLY_SPACED = re.compile(_THOUSANDS % "[\u00a0\u202f\u2009]")
_PLAINLY_SPACED = re.compile(_THOUSANDS % " ")
_ARFF_DATA = re.compile(r"^[ \t]*@data\b.*", re.IGNORECASE | re.MULTILINE)


class Record(NamedTuple):
    line: int
    cells: list[str]


class Cells(NamedTuple):
    """`records` has every row, blank ones too. An ARFF file also `declares` its columns' types."""

    records: list[Record]
    separator: str
    declares: dict[str, str] | None = None


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s*%.*\n)*\s*@relation\b", text[:100_000], re.IGNORECASE))


def split(text: str, source: str) -> Cells:
    if is_arff(text):
        return _arff(text, source)
    separator = _separator(text, source)
    records = _records(text, separator, source)
    if _is_aligned(records, separator):
        by_spaces = _aligned_records(text, source)
        widths = _widths(by_spaces)
        # With no other separator at all, a row of another length is a fault that will be reported.
        if (len(widths) == 1 and widths != {1}) or _widths(records) == {1}:
            return Cells(by_spaces, " ")
    return Cells(records, separator)


def _cleaned(cell: str) -> str:
    cell = cell.strip()
    if cell.isascii():
        return cell
    if _THINLY_SPACED.fullmatch(cell):
        return re.sub(r"\s", "", cell)
    return unicodedata.normalize("NFC", cell)


def _records(text: str, separator: str, source: str, **dialect: Any) -> list[Record]:
    """By the standard library, as pandas pads a short row with empty cells and counts no lines."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **dialect)
    try:
        return [Record(reader.line_num, list(map(_cleaned, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}") from None


def _widths(records: list[Record]) -> set[int]:
    return {len(cells) for _, cells in records if any(cells)}


def _separator(text: str, source: str) -> str:
    sample = "\n".join(text.lstrip().split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES])
    for separator in _SEPARATORS:
        widths = [len(cells) for _, cells in _records(sample, separator, source) if any(cells)]
        if 2 * sum(width > 1 for width in widths) > len(widths):
            return separator
    return next((each for each in _SEPARATORS if each in sample.rpartition("\n")[2]), ",")


def _is_aligned(records: list[Record], separator: str) -> bool:
    """Whether spaces separate columns too: if nothing else does, if tabs leave the rows ragged,
    or if a cell holds several numbers.
    """
    if (widths := _widths(records)) == {1} or (separator == "\t" and len(widths - {1}) > 1):
        return True
    return any(
        " " in cell and all(map(is_number, cell.split())) and not _PLAINLY_SPACED.fullmatch(cell)
        for _, cells in records[:_SAMPLED_LINES]
        for cell in cells
    )


def _aligned_records(text: str, source: str) -> list[Record]:
    """Any run of spaces and tabs separates cells. A comment is passed over, unless it is the header
    that NumPy writes.
    """
    lines = [line.replace("\t", " ").strip() for line in text.split("\n")]
    first = next((n for n, line in enumerate(lines) if line and line[0] != "#"), 0)
    names = lines[first - 1].removeprefix("#").split() if first else []
    row = lines[first].split()
    if len(names) == len(row) and all(map(is_number, row)):
        lines[first - 1] = " ".join(names)
    kept = (line if not re.match(r"#(\s|$)", line) else "" for line in lines)
    return _records("\n".join(kept), " ", source)


def _arff(text: str, source: str) -> Cells:
    """SciPy reads the declarations. Its reader of the rows takes no free text, and only ASCII."""
    from scipy.io import arff

    if (start := _ARFF_DATA.search(text)) is None:
        raise InputError(f"{source} is an ARFF file without a line @data")
    head = re.sub(r"(?im)\sstring[ \t]*$", " {text}", text[: start.end()]).replace('"', "'")
    try:
        _, declared = arff.loadarff(io.StringIO(re.sub(r"(?m)^[ \t]+", "", head) + "\n"))
    except (OSError, ValueError, NotImplementedError, StopIteration) as error:
        raise InputError(f"{source}: its ARFF declarations cannot be read ({error})") from None
    body = "\n" * head.count("\n") + re.sub(r"(?m)^[ \t]*%.*", "", text[start.end() :])
    if body.lstrip().startswith("{"):
        raise InputError(f"{source} is sparse ARFF; save it as dense ARFF, or as LIBSVM text")
    quote = '"' if re.search(r'(?m)(^|,) *"', body) else "'"
    separator = "," if "," in body else "\t"
    records = _records(body, separator, source, quotechar=quote, escapechar="\\")
    names = (_cleaned(name.strip("'")) for name in declared.names())
    return Cells(records, separator, dict(zip(names, declared.types(), strict=True)))
