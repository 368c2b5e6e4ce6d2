"""What `compare` returns: the runs, their summary, and the paired test between two models."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dualgap._public.names import pickled_in
from dualgap._support.display import untypeset
from dualgap.errors import InputError
from dualgap.inputs.checks import check_count, check_number
from dualgap.study.table import Cell, Row, Table, even_decimals, wrapped

_KEYS = ["data", "formulation", "solver"]
#: The measures of every study. For each of them, less is better.
_TITLES = {"test_error": "Test error", "support": "Support vectors", "seconds": "Seconds"}


@pickled_in("dualgap")
@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of `compare`. It prints as a table for each measure, with the seed and versions.

    See the guide `studies.md`.

    Attributes:
        frame: A row for each run. `test_error` is the error rate, the mean squared error, or for
            one class the share outside. `objective` is summed over a classifier's two-class
            problems, and `gap` is the worst one's. `parameters` are those tuned, and `error` is
            why a run failed.
        seed: The one that decided every split and fold.
        versions: Those of Python and the libraries.
        measures: The names of your own further columns.
    """

    frame: pd.DataFrame
    seed: int
    versions: dict[str, str]
    measures: tuple[str, ...] = ()

    @property
    def _shown(self) -> list[str]:
        return list(dict.fromkeys(["test_error", *self.measures, *_TITLES]))

    def _check(self, measure: str) -> None:
        if measure not in self._shown:
            raise InputError(
                f"measure must be one of {', '.join(self._shown)}; objectives are not on one scale"
            )

    def summary(self) -> pd.DataFrame:
        """The numbers behind the tables, with a row for each data set, formulation and solver.

        Returns:
            Each measure's mean, and its standard error in a column that ends in `_se`. `gap` is
                the worst relative gap, and `failed` counts the runs that failed. `p` is the
                paired test's p-value for the test error, against the best on that data set.
        """
        groups = self.frame.groupby(_KEYS, sort=False)
        table = groups[self._shown].mean().join(groups[self._shown].sem().add_suffix("_se"))
        table["gap"] = groups.gap.max()
        table["failed"] = groups.error.agg(lambda notes: (notes != "").sum())
        leaders = _leaders(table, "test_error", "lowest")
        table["p"] = [
            np.nan
            if leaders.get(key[0], key) == key
            else self._p_value(key, leaders[key[0]], "test_error")
            for key in table.index
        ]
        return table

    def paired_test(self, first: str, second: str, measure: str = "test_error") -> pd.Series:
        """Test whether two formulations differ, by a two-sided paired t-test over the splits.

        The splits overlap, so the variance of the mean difference is taken as that of the
        differences times 1 / splits + test rows / training rows (Nadeau and Bengio, 2003).
        If the study has several solvers, the first one's runs are used.

        Args:
            first: One formulation's name.
            second: The other's.
            measure: "test_error", "support", "seconds", or one of your own `measures`.

        Returns:
            The p-value for each data set. It is NaN if fewer than two splits have both runs.
        """
        if unknown := {first, second} - set(self.frame.formulation):
            raise InputError(f"no formulation is named {unknown.pop()!r}")
        self._check(measure)
        solver = self.frame.solver.iloc[0]
        return pd.Series(
            {
                name: self._p_value((name, first, solver), (name, second, solver), measure)
                for name in self.frame.data.unique()
            },
            name="p",
        )

    def _p_value(self, first: Any, second: Any, measure: str) -> float:
        groups = self.frame.set_index("repeat").groupby(_KEYS, sort=False)
        one, other = groups.get_group(first), groups.get_group(second)
        differences = (one[measure] - other[measure]).dropna()
        if len(differences) < 2:
            return np.nan
        variance = differences.var() * (
            1 / len(differences) + (one.test_rows / one.train_rows).mean()
        )
        if variance == 0:
            return float(differences.mean() == 0)
        return float(
            2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1)
        )

    def objectives(self) -> pd.DataFrame:
        """The mean objective, with a row for each data set and formulation and a column by solver.

        The solvers of one row should agree. Different rows are not on one scale.
        """
        return self.frame.pivot_table("objective", _KEYS[:2], "solver", sort=False)

    def table(
        self,
        measure: str = "test_error",
        *,
        best: str | None = "auto",
        level: float = 0.05,
        decimals: int | None = None,
    ) -> Table:
        """One measure as a table for a paper, with data sets as rows and models as columns.

        The best mean on each data set is in bold, together with those that the test of
        `paired_test` cannot tell from it. A model with a failed run is not ranked.

        Args:
            measure: "test_error", "support", "seconds", or one of your own `measures`.
            best: "lowest" or "highest", or None for no bold. "auto" is "lowest" for the three
                measures named above, and None for your own.
            level: A model is told from the best if its p-value is below this.
            decimals: The decimal places of every number. None chooses them by the standard errors.

        Returns:
            A table that prints as text with a star for bold, shows as HTML in a notebook, and has
                a method `to_latex()`.

        Examples:
            >>> from dualgap import compare, datasets
            >>> from dualgap.formulations import CSVM, LSSVM
            >>> models = {"hinge": CSVM(), "square": LSSVM()}
            >>> study = compare(models, {"wine": datasets.wine()}, repeats=3, scale=True)
            >>> latex = study.table("support", decimals=0).to_latex()
            >>> "data & hinge & square" in latex
            True
        """
        self._check(measure)
        check_number("level", level, 0, 1)
        if decimals is not None:
            check_count("decimals", decimals, 0)
        if best not in ("auto", "lowest", "highest", None):
            raise InputError(f'best must be "auto", "lowest", "highest" or None, got {best!r}')
        if best == "auto":
            best = None if measure in self.measures else "lowest"

        cells = self._cells(measure, best, level)
        models = list(dict.fromkeys(model for _, model, _ in cells))
        lines = list(dict.fromkeys((data, solver) for data, _, solver in cells))
        grid = [
            [cells.get((data, model, solver), Cell()) for model in models] for data, solver in lines
        ]
        places = even_decimals(grid) if decimals is None else [decimals] * len(grid)
        headings = ("data", "solver") if self.frame.solver.nunique() > 1 else ("data",)
        names = [tuple(map(str, line[: len(headings)])) for line in lines]
        return Table(
            self._title(measure),
            headings,
            [str(model) for model in models],
            list(map(Row, names, grid, places)),
            self._bold_means(best, level) if best else "",
            self._provenance,
        )

    def _cells(self, measure: str, best: str | None, level: float) -> dict[Any, Cell]:
        summary = self.summary()
        leaders = _leaders(summary, measure, best) if best else {}
        means, cells = summary[measure].to_dict(), {}
        for key, row in summary.iterrows():
            leader, is_bold = leaders.get(key[0]), False
            if leader is not None and not row["failed"]:
                is_tied = means[key] == means[leader]
                is_bold = is_tied or self._p_value(key, leader, measure) >= level
            cells[key] = Cell(means[key], row[f"{measure}_se"], is_bold, bool(row["failed"]))
        return cells

    @property
    def _splits(self) -> pd.Series:
        return self.frame.groupby("data", sort=False)["repeat"].nunique()

    def _title(self, measure: str) -> str:
        name, most = _TITLES.get(measure, measure), self._splits.max()
        if most == 1:
            return f"{name}, on one split"
        count = most if self._splits.min() == most else f"up to {most}"
        return f"{name}: mean ± standard error over {count} splits"

    def _bold_means(self, best: str, level: float) -> str:
        if self._splits.max() == 1:
            return f"The {best}. One split allows no test."
        note = (
            f"The {best}, or not significantly worse (corrected paired t-test, {100 * level:g}%)."
        )
        if self._splits.min() == 1:
            note += " With no ± there is one split, and no test."
        return note

    @property
    def _provenance(self) -> str:
        versions = ", ".join(f"{name} {number}" for name, number in self.versions.items())
        return f"Seed {self.seed}; {versions}"

    def _tables(self) -> list[Table]:
        """One for each measure that has a value. The test error's also shows what failed."""
        known = [name for name in self._shown[1:] if self.frame[name].notna().any()]
        return [self.table(name) for name in ("test_error", *known)]

    def _notes(self) -> list[str]:
        failed = self.frame[self.frame.error != ""].drop_duplicates([*_KEYS, "error"])
        gap = self.frame.gap.max()
        return [
            *([] if np.isnan(gap) else [f"The worst relative duality gap is {gap:.0e}."]),
            wrapped(self._provenance),
            *(
                f"{row.formulation} on {row.data} failed: {row.error}"
                for row in failed.itertuples()
            ),
        ]

    def __repr__(self) -> str:
        parts = list(map(repr, self._tables()))
        if self.frame.solver.nunique() > 1:
            by_solver = self.objectives().to_string(float_format="{:.9g}".format)
            parts.append(f"Objectives by solver:\n{by_solver}")
        return "\n\n".join([*parts, "\n".join(self._notes())])

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self._tables())
        by_solver = ""
        if self.frame.solver.nunique() > 1:
            by_solver = f"<p>Objectives by solver</p>{self.objectives().to_html()}"
        notes = "<br>".join(map(escape, self._notes()))
        return tables + untypeset(f"{by_solver}<p>{notes}</p>")

    def to_latex(self) -> str:
        """The test errors as a `tabular` for the booktabs package.

        Comments before it say what bold means, and give the seed and the versions. For another
        measure or other settings, use `table(...).to_latex()`.
        """
        return self.table().to_latex()

    def plot(self) -> Any:
        """Draw test error against support vectors, and time against gap, for each data set.

        Returns:
            A Matplotlib figure with a row of two panels for each data set. Each panel is as wide
                as a column of a paper. Save it as PDF or SVG with `.savefig`.
        """
        import matplotlib.pyplot as plt

        from dualgap.plot.style import literal, look

        summary = self.summary()
        methods, groups = summary.index.droplevel(0).unique(), summary.groupby(level=0, sort=False)
        height = 2.3 * len(groups) + 0.3 + 0.2 * (len(methods) // 4)
        figure, panels = plt.subplots(
            len(groups), 2, figsize=(6.8, height), layout="constrained", squeeze=False
        )
        handles = {}
        for (name, own), (left, right) in zip(groups, panels, strict=True):
            for key, row in own.iterrows():
                number = methods.get_loc(key[1:])
                style = {**look(number), "linestyle": "none", "markersize": 5, "elinewidth": 1}
                handles[number] = left.errorbar(
                    row.support, row.test_error, row.test_error_se, row.support_se, **style
                )
                right.errorbar(max(abs(row.gap), 1e-16), row.seconds, row.seconds_se, **style)
            left.set(xlabel="support vectors", ylabel="test error", title=literal(name))
            right.set(xlabel="worst relative gap", ylabel="seconds", title=literal(name))
            if own.gap.notna().any():
                right.set(xscale="log", yscale="log")
        several = self.frame.solver.nunique() > 1
        names = [
            literal(", ".join(map(str, methods[n])) if several else methods[n][0]) for n in handles
        ]
        figure.legend(
            handles.values(),
            names,
            loc="outside lower center",
            ncols=min(len(names), 4),
            frameon=False,
        )
        return figure


def _leaders(summary: pd.DataFrame, measure: str, best: str) -> dict[Any, Any]:
    """Each data set's best row. A mean that lacks a failed run is over other splits, so is left out."""
    means = summary.loc[summary["failed"] == 0, measure].dropna()
    return {
        name: own.idxmin() if best == "lowest" else own.idxmax()
        for name, own in means.groupby(level=0, sort=False)
    }
