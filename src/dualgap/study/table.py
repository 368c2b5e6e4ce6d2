"""One measure of a study as a paper sets it, in text, HTML and LaTeX."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np

from dualgap._support.display import untypeset

_WIDTH = 80
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau"
_NAMED = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {"\n": " "}
_LATEX |= {sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", _NAMED, strict=True)}
_LATEX |= {
    sign: rf"$\{name}$" for sign, name in zip("αβγδεζηθκλμνξπρστ", _GREEK.split(), strict=True)
}
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ these would be read as its options


class Cell(NamedTuple):
    """One model on one data set. `failed` says that at least one of its runs did."""

    mean: float = np.nan
    error: float = np.nan
    is_bold: bool = False
    failed: bool = False


class Row(NamedTuple):
    """`names` are the data set's and, if there are several, the solver's."""

    names: tuple[str, ...]
    cells: Sequence[Cell]
    decimals: int


def even_decimals(rows: Sequence[Sequence[Cell]]) -> list[int]:
    """The decimal places of each row: the same for all, unless they are on different scales."""
    needs = [_decimals(cells) for cells in rows]
    known = [need for need in needs if need is not None] or [0]
    if max(known) - min(known) <= 2:
        return [max(known)] * len(rows)
    return [max(known) if need is None else need for need in needs]


def _decimals(cells: Sequence[Cell]) -> int | None:
    """Enough for a typical standard error: two digits if it starts with 1 or 2, and else one.

    With no errors, enough for three digits of a typical mean.
    """
    known = [cell for cell in cells if np.isfinite(cell.mean) and cell.mean]
    if not known:
        return None
    sizes = np.abs([cell.mean for cell in known])
    errors = [cell.error for cell in known if cell.error > 1e-9 * abs(cell.mean)]
    if not errors and not (sizes % 1).any():
        return 0
    typical = _places(np.median(errors) / 3, 1) if errors else _places(np.median(sizes), 3)
    # A small mean should not read as zero, and a large one should not run to many digits.
    return min(max(typical, _places(sizes.min(), 1)), _places(sizes.max(), 6))


def _places(size: float, digits: int) -> int:
    return max(digits - 1 - int(np.floor(np.log10(size))), 0)


def _figures(cell: Cell, decimals: int) -> tuple[str, str]:
    """The mean, and what follows it."""
    error = "" if np.isnan(cell.error) else f" ± {cell.error:.{decimals}f}"
    return f"{cell.mean:z.{decimals}f}", error


def _as_text(cell: Cell, decimals: int) -> str:
    if np.isnan(cell.mean):
        return "failed " if cell.failed else "- "
    mark = "†" if cell.failed else "*" if cell.is_bold else " "
    return "".join(_figures(cell, decimals)) + mark


def _as_html(cell: Cell, decimals: int) -> str:
    if not cell.is_bold:
        return _as_text(cell, decimals).strip()
    mean, error = _figures(cell, decimals)
    return f"<b>{mean}</b>{error}"


def _as_latex(cell: Cell, decimals: int) -> str:
    if np.isnan(cell.mean):
        return "failed" if cell.failed else "--"
    mean, error = _figures(cell, decimals)
    formula = (rf"\mathbf{{{mean}}}" if cell.is_bold else mean) + error
    formula = formula.replace("±", r"\pm").replace("inf", r"\infty")
    return f"${formula}$" + (r"\rlap{$^\dagger$}" if cell.failed else "")


def wrapped(note: str) -> str:
    return textwrap.fill(note, _WIDTH, break_on_hyphens=False)


@dataclass(frozen=True, repr=False)
class Table:
    """What `Study.table` returns. It prints as text, and shows as HTML in a notebook.

    Attributes:
        title: The measure, and what the numbers are.
        headings: Those of the columns that name a row.
        models: Those of the other columns.
        rows: One for each data set and solver.
        bold_means: What a cell in bold stands for. It is empty if nothing is ranked.
        provenance: The seed and the versions.
    """

    title: str
    headings: Sequence[str]
    models: Sequence[str]
    rows: Sequence[Row]
    bold_means: str
    provenance: str

    def _body(
        self, name_as: Callable[[str], str], cell_as: Callable[[Cell, int], str]
    ) -> list[list[str]]:
        """A data set is named only on the first of its rows."""
        lines, previous = [], None
        for (data, *others), cells, decimals in self.rows:
            names = ["" if data == previous else data, *others]
            lines.append([*map(name_as, names), *(cell_as(cell, decimals) for cell in cells)])
            previous = data
        return lines

    def _key(self, bold: str, dagger: str) -> list[str]:
        cells = [cell for row in self.rows for cell in row.cells]
        notes = [f"{bold} {self.bold_means}"] if any(cell.is_bold for cell in cells) else []
        if any(cell.failed and not np.isnan(cell.mean) for cell in cells):
            notes.append(
                f"{dagger} Some runs failed. This is the mean of the rest, and is not ranked."
            )
        return notes

    def __repr__(self) -> str:
        header = [*self.headings, *(f"{name} " for name in self.models)]
        columns = []
        for place, texts in enumerate(zip(header, *self._body(str, _as_text), strict=True)):
            align = str.ljust if place < len(self.headings) else str.rjust
            columns.append([align(text, max(map(len, texts))) for text in texts])
        # Models that do not fit go to a further block, since a wrapped line cannot be read.
        names = columns[: len(self.headings)]
        blocks = [list(names)]
        for column in columns[len(names) :]:
            width = sum(len(each[0]) + 2 for each in blocks[-1]) + len(column[0])
            if width > _WIDTH and len(blocks[-1]) > len(names):
                blocks.append(list(names))
            blocks[-1].append(column)
        lines = ["  ".join(line).rstrip() for block in blocks for line in zip(*block, strict=True)]
        return "\n".join([wrapped(self.title), *lines, *map(wrapped, self._key("*", "†"))])

    def _repr_html_(self) -> str:
        def line(tag: str, texts: Sequence[str]) -> str:
            cells = (f'<{tag} style="white-space: nowrap">{text}</{tag}>' for text in texts)
            return f"<tr>{''.join(cells)}</tr>"

        head = line("th", [escape(name) for name in (*self.headings, *self.models)])
        body = "".join(line("td", texts) for texts in self._body(escape, _as_html))
        notes = "<br>".join(map(escape, [self.title, *self._key("Bold:", "†")]))
        return untypeset(f"<p>{notes}</p><table><thead>{head}</thead><tbody>{body}</tbody></table>")

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package, after comments that hold what a caption needs."""

        def plain(name: str) -> str:
            return name.translate(str.maketrans(_LATEX))

        notes = [self.title, *self._key("Bold:", "Dagger:"), self.provenance]
        comments = "\n".join(map(wrapped, notes)).replace("±", "+-")
        header = [plain(name) for name in (*self.headings, *self.models)]
        head, *body = (
            " & ".join(each) + r" \\" for each in [header, *self._body(plain, _as_latex)]
        )
        lines = [
            textwrap.indent(comments, "% "),
            rf"\begin{{tabular}}{{{'l' * len(self.headings)}{'r' * len(self.models)}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"
