"""What `compare` returns: the runs, and their summary as text, LaTeX and figures."""

import re
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dualgap._public.names import pickled_in
from dualgap._support.display import untypeset
from dualgap.errors import InputError

_KEYS = ["data", "formulation", "solver"]
_SHOWN = ("test_error", "support", "seconds")
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau"
_NAMED = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar")
_LATEX = {sign: rf"\{sign}" for sign in "&%$#_{}"} | {"\n": " "}
_LATEX |= {sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", _NAMED, strict=True)}
_LATEX |= {
    sign: rf"$\{name}$" for sign, name in zip("αβγδεζηθκλμνξπρστ", _GREEK.split(), strict=True)
}
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ these would be read as its options


def _with_error(mean: float, error: float) -> str:
    """To the second digit of the error."""
    if np.isnan(mean):
        return "-"
    if not error > 1e-9 * abs(mean):
        return f"{mean:.4g}"
    digits = max(1 - int(np.floor(np.log10(error))), 0)
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


@pickled_in("dualgap")
@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of `compare`.

    Attributes:
        frame: A row for each run. `test_error` is the error rate, the mean squared error, or for one
            class the share outside. `objective` is summed over a classifier's machines, and `gap` is
            the worst one's. `parameters` are those tuned, and `error` is why a run failed.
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
        return [_SHOWN[0], *self.measures, *_SHOWN[1:]]

    def summary(self) -> pd.DataFrame:
        """For each data set, formulation and solver: each measure's mean and standard error `_se`.

        `p` is the paired test's of the test error, against the lowest on that data set.
        """
        groups = self.frame.groupby(_KEYS, sort=False)
        table = groups[self._shown].mean().join(groups[self._shown].sem().add_suffix("_se"))
        table["gap"], table["failed"], table["p"] = (
            groups.gap.max(),
            groups.error.agg(lambda notes: (notes != "").sum()),
            np.nan,
        )
        for _, own in table.dropna(subset="test_error").groupby(level=0, sort=False):
            best = own.test_error.idxmin()
            table.loc[own.index, "p"] = [
                np.nan if key == best else self._p_value(key, best, "test_error")
                for key in own.index
            ]
        return table

    def paired_test(self, first: str, second: str, measure: str = "test_error") -> pd.Series:
        """For each data set, the p-value of no difference between two formulations, by the first solver.

        Splits overlap, so the variance is widened by test rows / training rows (Nadeau and Bengio, 2003).

        Args:
            first: One formulation's name.
            second: The other's.
            measure: A column of `frame` other than the objective, which is not on one scale for both.
        """
        if unknown := {first, second} - set(self.frame.formulation):
            raise InputError(f"no formulation is named {unknown.pop()!r}")
        if measure not in self._shown:
            raise InputError(
                f"measure must be one of {', '.join(self._shown)}; objectives are not on one scale"
            )
        solver = self.frame.solver.iloc[0]
        return pd.Series(
            {
                name: self._p_value((name, first, solver), (name, second, solver), measure)
                for name in self.frame.data.unique()
            },
            name="p",
        )

    def _p_value(self, first: Any, second: Any, measure: str) -> float:
        groups = self.frame.set_index("repeat").groupby(_KEYS)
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
        """The mean objective by solver, within each formulation. Different rows are not on one scale."""
        return self.frame.pivot_table("objective", _KEYS[:2], "solver", sort=False)

    def _table(self) -> pd.DataFrame:
        summary = self.summary()
        table = summary.index.to_frame(index=False).astype(str)
        for name in self._shown:
            table[name.replace("_", " ")] = list(
                map(_with_error, summary[name], summary[f"{name}_se"])
            )
        for name, style in (("p", ".2g"), ("gap", ".0e")):
            if summary[name].notna().any():
                table[name] = [
                    "-" if np.isnan(value) else format(value, style) for value in summary[name]
                ]
        if summary.failed.any():
            table["failed"] = summary.failed.astype(str).tolist()
        return table if table.solver.nunique() > 1 else table.drop(columns="solver")

    def _notes(self) -> list[str]:
        failed = self.frame[self.frame.error != ""].drop_duplicates([*_KEYS, "error"])
        return [
            f"Mean ± standard error over up to {self.frame.repeat.nunique()} splits, seed {self.seed}. "
            "p: corrected paired t-test against the lowest test error.",
            ", ".join(f"{name} {number}" for name, number in self.versions.items()),
            *(
                f"{row.formulation} on {row.data} failed: {row.error}"
                for row in failed.itertuples()
            ),
        ]

    def __repr__(self) -> str:
        parts = [self._table().to_string(index=False)]
        if self.frame.solver.nunique() > 1:
            parts += [
                "Objectives by solver:",
                self.objectives().to_string(float_format="{:.9g}".format),
            ]
        return "\n".join([*parts, *self._notes()])

    def _repr_html_(self) -> str:
        by_solver = self.objectives().to_html() if self.frame.solver.nunique() > 1 else ""
        notes = "<br>".join(map(escape, self._notes()))
        tables = self._table().to_html(index=False) + by_solver
        return untypeset(f"{tables}<p>{notes}</p>")

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package, with the versions and the seed in comments."""
        table, signs = self._table(), str.maketrans(_LATEX)
        names = sum(name in _KEYS for name in table.columns)

        def number(text: str) -> str:
            text = re.sub(
                r"e([+-])0*(\d+)", lambda m: rf"\cdot10^{{{m[1].strip('+')}{m[2]}}}", text
            )
            return "--" if text == "-" else "$" + text.replace("±", r"\pm") + "$"

        lines = [f"% {note}".replace("±", "+-") for note in self._notes()[:2]]
        lines += [
            rf"\begin{{tabular}}{{{'l' * names}{'r' * (table.shape[1] - names)}}}",
            r"\toprule",
        ]
        lines.append(
            " & ".join("$p$" if name == "p" else name.translate(signs) for name in table.columns)
            + r" \\"
        )
        for _, own in table.groupby("data", sort=False):
            lines.append(r"\midrule")
            for place, row in enumerate(own.to_numpy().tolist()):
                cells = [cell.translate(signs) for cell in ("" if place else row[0], *row[1:names])]
                lines.append(" & ".join([*cells, *map(number, row[names:])]) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def plot(self) -> Any:
        """A figure with a row for each data set: test error against support vectors, and time
        against gap, each panel a column wide. Save it as PDF or SVG with `.savefig`.
        """
        import matplotlib.pyplot as plt

        from dualgap.plot.style import COLOURS

        def literal(name: object) -> str:
            return str(name).replace("$", r"\$")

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
                look = {
                    "color": COLOURS[number % len(COLOURS)],
                    "fmt": "osD^vP*X<>h"[number % 11],
                    "markersize": 5,
                    "linewidth": 1,
                }
                handles[number] = left.errorbar(
                    row.support, row.test_error, row.test_error_se, row.support_se, **look
                )
                right.errorbar(max(abs(row.gap), 1e-16), row.seconds, row.seconds_se, **look)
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
