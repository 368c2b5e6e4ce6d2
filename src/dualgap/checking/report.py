"""The result of a cross-check, as a table."""

import math
from dataclasses import asdict, dataclass
from enum import StrEnum
from html import escape
from typing import Any

from dualgap._public.names import pickled_in, stored
from dualgap._support.display import untypeset
from dualgap.core.solution import Solution


@stored
class Status(StrEnum):
    CERTIFIED = "certified"
    NOT_CONVERGED = "not converged"
    DISAGREES = "DISAGREES"
    CHECKED = "checked"
    NOT_CHECKED = "not checked"
    SKIPPED = "skipped"
    FAILED = "failed"


@stored
@dataclass(frozen=True)
class Route:
    """One row. `objective` and `dual` bound the optimum from above and below.

    `distance` is the largest difference in f, on the training rows, from the route with the
    smallest gap. An `independent` route owes nothing to SMO.
    """

    route: str
    status: Status
    independent: bool
    objective: float = math.nan
    dual: float = math.nan
    gap: float = math.nan
    distance: float = math.nan
    support: int | None = None
    free: int | None = None
    bounded: int | None = None
    seconds: float = math.nan
    note: str = ""


_COLUMNS = {
    "route": "",
    "status": "",
    "objective": ".10g",
    "gap": ".1e",
    "distance": ".1e",
    "free": "d",
    "bounded": "d",
    "seconds": ".3f",
}


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


@pickled_in("dualgap")
@dataclass(frozen=True, repr=False)
class Report:
    """What `cross_check` found. It prints as a table with a line for each route.

    See the guide `certificate.md`.

    Attributes:
        title: The formulation, the kernel and the number of rows.
        agree: True if no route disagrees, every method that you wrote was checked, and two routes
            that share no solver reached the gap.
        verdict: The result in a sentence, which names any route at fault.
        routes: A record for each route. It has the name `route`, the upper bound `objective`, the
            lower bound `dual`, their `gap`, the largest `distance` in f from the best route, the
            counts `support`, `free` and `bounded` of support vectors, the `seconds`, a `note`, and
            whether the route is `independent` of SMO. Its `status` is "certified", "not converged",
            "DISAGREES", "checked", "not checked", "skipped" or "failed".
        solutions: Each route's `Solution`, by its name.

    Examples:
        >>> from dualgap import cross_check
        >>> from dualgap.formulations import CSVM
        >>> report = cross_check(CSVM(), [[0], [4]], [0, 1], routes=["smo", "clarabel"])
        >>> [(each.route, str(each.status)) for each in report.routes]
        [('smo', 'certified'), ('clarabel-dual', 'certified')]
    """

    title: str
    agree: bool
    verdict: str
    routes: tuple[Route, ...]
    solutions: dict[str, Solution]

    def to_frame(self) -> Any:
        """A pandas DataFrame with one row for each route, indexed by its name."""
        import pandas as pd

        rows = [{**asdict(route), "status": str(route.status)} for route in self.routes]
        counts = dict.fromkeys(("support", "free", "bounded"), "Int64")
        return pd.DataFrame(rows).astype(counts).set_index("route")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is unknown or infinite."""
        routes = [{key: _known(value) for key, value in asdict(r).items()} for r in self.routes]
        return {
            "problem": self.title,
            "agree": self.agree,
            "verdict": self.verdict,
            "routes": routes,
        }

    def _cells(self) -> list[list[str]]:
        def text(value: Any, style: str) -> str:
            return "-" if value is None or value != value else format(value, style)

        rows = [
            [text(getattr(r, name), style) for name, style in _COLUMNS.items()] for r in self.routes
        ]
        return [list(_COLUMNS), *rows]

    def _remarks(self) -> list[str]:
        by_note: dict[str, list[str]] = {}
        for route in self.routes:
            if route.note:
                by_note.setdefault(route.note, []).append(route.route)
        return [*(f"{', '.join(names)}: {note}" for note, names in by_note.items()), self.verdict]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if style else cell.ljust(width)
                for cell, width, style in zip(row, widths, _COLUMNS.values(), strict=True)
            )
            for row in cells
        ]
        return "\n".join([self.title, *lines, *self._remarks()])

    def _repr_html_(self) -> str:
        header, *body = self._cells()
        rows = ["".join(f"<th>{cell}</th>" for cell in header)]
        rows += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in body]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        remarks = "<br>".join(map(escape, self._remarks()))
        return untypeset(f"<b>{escape(self.title)}</b><table>{table}</table><p>{remarks}</p>")
