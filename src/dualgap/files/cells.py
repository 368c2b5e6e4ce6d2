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
_THINLY_SPACED = re.compile(r"[-+−]?\d{1,3}(?:[\u00a0\u202f\u2009]\d{3})+(?:[.,]\d+)?")
_ARFF_COMMENT = re.compile(r"""('(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")|(?<!\S)%.*""")
_ARFF_DATA = re.compile(r"^[ \t]*@data\b.*", re.IGNORECASE | re.MULTILINE)


class Record(NamedTuple):
    line: int
    cells: list[str]


class Cells(NamedTuple):
    """`records` has every row, blank ones too. An ARFF file also `declares` its columns' types.

    If `quoted`, every line begins with a text in quotes.
    """

    records: list[Record]
    separator: str
    declares: dict[str, str] | None = None
    quoted: bool = False


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?:\s*%.*\n)*\s*@relation\b", text[:100_000], re.IGNORECASE))


def split(text: str, source: str) -> Cells:
    if is_arff(text):
        return _arff(text, source)
    separator = _separator(text, source)
    records = _records(text, separator, source)
    if _may_be_aligned(text, records, separator):
        by_spaces = _records(_with_spaces(text), " ", source)
        # R's header is one cell short. With no other separator, a ragged row is a fault to report.
        widths = _widths([each for each in by_spaces if any(each.cells)][1:] or by_spaces)
        if (len(widths) == 1 and widths != {1}) or _widths(records) == {1}:
            records, separator = by_spaces, " "
    return Cells(records, separator, quoted=not re.search(r'(?m)^[^"\n]', text))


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
        records = [Record(reader.line_num, list(map(_cleaned, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}") from None
    return _without_comments(records)


def _without_comments(records: list[Record]) -> list[Record]:
    """Lines that begin with # and stand above or below the table. One of full width is a row, and
    the last above may be the header that NumPy writes.
    """
    rows = [n for n, (_, cells) in enumerate(records) if any(cells) and cells[0][:1] != "#"]
    if not rows:
        return records
    first, last, width = rows[0], rows[-1], len(records[rows[-1]].cells)
    above, below = records[:first], records[last + 1 :]
    marked = above and above[-1].cells[:1] == ["#"] and len(above[-1].cells) == width + 1
    if marked and all(map(is_number, records[first].cells)):
        above[-1] = Record(above[-1].line, above[-1].cells[1:])
    above, below = (
        [each for each in part if len(each.cells) == width or not any(each.cells)]
        for part in (above, below)
    )
    return [*above, *records[first : last + 1], *below]


def _widths(records: list[Record]) -> set[int]:
    return {len(cells) for _, cells in records if any(cells)}


def _sample(text: str) -> str:
    return "\n".join(text.lstrip().split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES])


def _separator(text: str, source: str) -> str:
    sample = _sample(text)
    tried = {each: _records(sample, each, source) if each in sample else [] for each in _SEPARATORS}

    def numbers(separator: str) -> int:
        return sum(is_number(cell) for _, cells in tried[separator] for cell in cells)

    for separator, records in tried.items():
        widths = [len(cells) for _, cells in records if any(cells)]
        if 2 * sum(width > 1 for width in widths) > len(widths):
            # Bars also join the items of a list, within a cell.
            even_commas = len(_widths(tried[","])) == 1 and _widths(tried[","]) != {1}
            in_cells = separator == "|" and even_commas and numbers(",") > numbers("|")
            return "," if in_cells else separator
    return next((each for each in _SEPARATORS if each in sample.rpartition("\n")[2]), ",")


def _may_be_aligned(text: str, records: list[Record], separator: str) -> bool:
    """Whether spaces may separate columns: if nothing else does; if the commas are all decimal
    marks; or if tabs leave the rows ragged, or leave numbers in one cell that are set apart.
    """
    if (widths := _widths(records)) == {1}:
        return True
    if separator == ",":
        words = [word for word in _sample(text).split() if "," in word]
        return all(re.fullmatch(r"[-+−]?\d+,\d+([eE][-+]?\d+)?", word) for word in words)
    cells = (cell for _, row in records[:_SAMPLED_LINES] for cell in row)
    set_apart = any("  " in cell and all(map(is_number, cell.split())) for cell in cells)
    return separator == "\t" and (len(widths - {1}) > 1 or set_apart)


def _with_spaces(text: str) -> str:
    return "\n".join(line.replace("\t", " ").strip() for line in text.split("\n"))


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
    body = "\n" * head.count("\n") + _ARFF_COMMENT.sub(r"\1", text[start.end() :])
    if body.lstrip().startswith("{"):
        raise InputError(f"{source} is sparse ARFF; save it as dense ARFF, or as LIBSVM text")
    quote = '"' if re.search(r'(?m)(^|[, ])"', body) else "'"
    separator, body = (",", body) if "," in body else (" ", _with_spaces(body))
    records = _records(body, separator, source, quotechar=quote, escapechar="\\")
    names = (_cleaned(name.strip("'")) for name in declared.names())
    return Cells(records, separator, dict(zip(names, declared.types(), strict=True)))
