"""`explain`: a primal's derived dual as mathematics, and the route that solves it."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from dualgap._public.docstrings import documented
from dualgap._public.names import stored
from dualgap._support.arrays import Floats, Indices, Rows, dot, largest
from dualgap._support.display import untypeset
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.solvers.choice import choose
from dualgap.solvers.derived.factors import thin_factors
from dualgap.solving import pose

# How each piece of the text is typeset. Names of columns never reach the typeset form as they are.
_LATEX = {
    "½": r"\tfrac12 ", "ᵀ": r"^\top ", "β": r"\beta ", "α": r"\alpha ", "μ": r"\mu ", "Σ": r"\textstyle\sum ",
    "≤": r"\le ", "≥": r"\ge ", "−": "-", "ᵢ": "_i ", "²": "^2", "·": r"\,", "‖": r"\|", "∞": r"_\infty ",
    "′": "'", "*": "^*", **{chr(0x2080 + digit): f"_{digit} " for digit in range(10)},
}  # fmt: skip
_MOST_FAMILIES = 4


@stored
@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found.

    Attributes:
        problem: The formulation, the kernel and the number of rows.
        objective, constraints: The dual, which is maximised, as text.
        notes: What its symbols stand for.
        closed_form: Whether the dual is written out, and not left as a conjugate.
        route, reason: The solver that `solve` would choose, and why.
    """

    problem: str
    objective: str
    constraints: tuple[str, ...]
    notes: tuple[str, ...]
    closed_form: bool
    route: str
    reason: str

    @property
    def latex(self) -> str:
        """The dual, for a display."""
        lines = [rf"\max\ \ &{self.objective}"]
        lines += [
            (r"\text{s.t.}\ \ &" if n == 0 else "&") + rule
            for n, rule in enumerate(self.constraints)
        ]
        return (
            r"\begin{aligned}"
            + r"\\".join(lines).translate(str.maketrans(_LATEX))
            + r"\end{aligned}"
        )

    def __repr__(self) -> str:
        rules = [
            f"{'subject to' if n == 0 else '':<12}{rule}" for n, rule in enumerate(self.constraints)
        ]
        dual = [f"maximise    {self.objective}", *rules]
        return "\n".join(
            [f"The dual of {self.problem}:", *(f"  {line}" for line in dual), *self._prose]
        )

    @property
    def _prose(self) -> list[str]:
        return [*self.notes, f'Route: "{self.route}", because {self.reason}.']

    def _repr_html_(self) -> str:
        first, *rest = (
            untypeset(f"<p>{escape(line)}</p>")
            for line in (f"The dual of {self.problem}:", *self._prose)
        )
        return f"{first}<p>$${escape(self.latex)}$$</p>{''.join(rest)}"


def _sum(terms: list[tuple[float, str]]) -> str:
    """Such as "2·yᵢ − 0.1"."""
    text = ""
    for factor, name in terms:
        number = f"{abs(factor):.6g}"
        text += (" − " if factor < 0 else " + ") + (
            name if number == "1" and name else f"{number}·{name}" if name else number
        )
    return text.removeprefix(" + ").replace(" − ", "−", text.startswith(" − ")) or "0"


class _Symbols:
    """Writes a number for each row in terms of y, s and the given columns, where that is exact."""

    def __init__(self, instance: Instance) -> None:
        y, s, self.notes = instance.y, instance.s, list[str]()
        self._known = {"": np.ones(len(s))} | ({"yᵢ": y} if y.ndim == 1 else {})
        for name, values in instance.given.items():
            if values.ndim == 1 and values.dtype.kind in "biuf" and len(self._known) < 5:
                self._known[symbol := "zuv"[len(self.notes)] + "ᵢ"] = values.astype(float)
                self.notes += [f"{symbol} is the given column {name}."]
        if np.ptp(s):
            self._known |= {f"sᵢ{name}": s * values for name, values in self._known.items()} | {
                "(1/sᵢ)": 1 / s
            }
        self._spare, self._named = iter("acdehmpqr" * 9), dict[str, Floats]()

    def __call__(self, values: Floats) -> str:
        if len(values) == len(self._known[""]) or not np.ptp(values):
            known = self._known if np.ptp(values) else {"": np.ones(len(values))}
            for names in (
                each for count in (1, 2) for each in combinations(reversed(known), count)
            ):
                columns = np.column_stack([known[name] for name in names])
                factors = np.linalg.lstsq(columns, values)[0]
                if largest(columns @ factors - values) <= 1e-9 * largest(values):
                    return _sum([pair for pair in zip(factors, names, strict=True) if pair[0]])
        for name, seen in self._named.items():
            if seen.shape == values.shape and (
                np.allclose(seen, values) or np.allclose(seen, -values)
            ):
                return name if np.allclose(seen, values) else f"−{name}"
        self._named[name := f"{next(self._spare)}ᵢ"] = values
        signs = np.allclose(np.abs(values), 1)
        self.notes.append(
            f"{name} is ±1."
            if signs
            else f"{name} runs from {values.min():.4g} to {values.max():.4g}."
        )
        return name

    def times(self, values: Floats, variable: str) -> str:
        """A signed term."""
        factor = self(values)
        if " " in factor:
            return f" + Σ ({factor})·{variable}"
        sign, factor = " − " if factor[0] == "−" else " + ", factor.removeprefix("−")
        return "" if factor == "0" else f"{sign}Σ {'' if factor == '1' else factor + '·'}{variable}"

    def box(self, lower: Floats, upper: Floats, variable: str) -> Iterator[str]:
        ends = [self(each) if np.isfinite(each).all() else None for each in (lower, upper)]
        if any(ends):
            yield (
                f"{variable} ≥ {ends[0]}"
                if ends[1] is None
                else " ≤ ".join(filter(None, (ends[0], variable, ends[1])))
            )


def _families(instance: Instance) -> list[Indices] | None:
    """The variables in runs that have one for each row, and then each other by itself; if there are few."""
    reduction, count = instance.written_risk.reduction, instance.size
    own = np.flatnonzero(reduction.on_rows)
    runs = own.reshape(-1, count) if len(own) % count == 0 else None
    others = np.flatnonzero(~reduction.on_rows)
    if (
        runs is None
        or not len(runs)
        or instance.written_risk.size != count
        or max(len(runs), len(others)) > _MOST_FAMILIES
    ):
        return None
    regular = (reduction.row[runs] == np.arange(count)).all() and not reduction.qp.base.any()
    return [*runs, *others[:, None]] if regular else None


def _closed_form(instance: Instance) -> tuple[str, list[str], list[str]]:
    risk, symbols, families = instance.written_risk, _Symbols(instance), _families(instance)
    qp, unit = risk.reduction.qp, risk.curvature[0]
    if families is None:
        squares = " − ½ Σ dᵢαᵢ²" * bool(qp.ridge.any()) + " − ½‖Bα + o‖²" * bool(qp.B.nnz)
        rules = ["β = Mα" + " + m" * bool(qp.base.any()), "l ≤ α ≤ u"]
        rules += ["Eα = e"] * bool(len(qp.e)) + ["g ≤ Gα ≤ h"] * bool(len(qp.limits.low))
        note = (
            f"α has {len(qp.linear):,} entries, of which the median moves {np.median(np.diff(qp.M.indptr)):g} of β; "
            f"there are {len(qp.e):,} equalities and {len(qp.limits.low):,} sums with limits."
        )
        return f"cᵀα − ½βᵀKβ{squares}", rules, [note]
    objective, parts, boxes, sums = "", "", list[str](), [""] * len(qp.e)
    turn = np.where(qp.E @ (1.0 * risk.reduction.on_rows) < 0, -1.0, 1.0)
    runs = sum(len(each) > 1 for each in families)
    for number, own in enumerate(families):
        M, E = qp.M[:, own], turn[:, None] * qp.E[:, own].toarray()
        # Each variable is turned to be non-negative if its box allows, as in the textbooks.
        signs = np.where(qp.upper[own] <= 0, -1.0, 1.0)
        ends = np.sort([signs * qp.lower[own], signs * qp.upper[own]], axis=0) * unit + 0.0
        if number < runs:
            name = "α" + "′" * number + "ᵢ"
            parts += symbols.times(signs / unit, name).replace("Σ ", "", 1)
            objective += symbols.times(-signs * qp.linear[own], name) + symbols.times(
                -qp.ridge[own] / 2 / unit, f"{name}²"
            )
            sums = [
                text + symbols.times(signs * line, name) for text, line in zip(sums, E, strict=True)
            ]
        else:
            name, line = f"μ{chr(0x2081 + number - runs)}", M.toarray().ravel()
            parts += symbols.times(signs * line / unit, name).replace("Σ ", "", 1)
            objective += symbols.times(-signs * qp.linear[own], name).replace("Σ ", "")
            objective += symbols.times(-qp.ridge[own] / 2 / unit, f"{name}²").replace("Σ ", "")
            noise = np.abs(E) <= 1e-12 * np.abs(line).sum()
            sums = [
                text + symbols.times(signs * each, name).replace("Σ ", "")
                for text, each in zip(sums, E * ~noise, strict=True)
            ]
        boxes += symbols.box(*ends, name)  # type: ignore[call-arg]

    def tidy(text: str) -> str:
        return text.removeprefix(" + ").replace(" − ", "−", text.startswith(" − ")) or "0"

    z = risk.reduction.multipliers(np.zeros(len(qp.linear)))
    left, bends = (risk.A.T @ z + risk.q)[1:], risk.curvature[1:]
    constant = (
        risk.offset - dot(risk.b, z) - dot(left[bends > 0], left[bends > 0] / bends[bends > 0]) / 2
    )
    objective += " − ½βᵀKβ" if unit == 1 else f" − {unit / 2:.6g}·βᵀKβ"
    objective += " − ½‖Bα + o‖²" * bool(qp.B.nnz)
    if abs(constant) > 1e-9 * dot(np.abs(risk.b), np.abs(z)):
        objective += f" {'+' if constant > 0 else '−'} {abs(constant):.6g}"
    rules = [f"βᵢ = {tidy(parts)}", *boxes]
    rules += [
        f"{tidy(text)} = {_sum([(total * unit, '')] * bool(total))}"
        for text, total in zip(sums, turn * qp.e, strict=True)
    ]
    if qp.B.nnz:
        symbols.notes.append("B adds up the multipliers of the pieces that are squared together.")
    if len(qp.limits.low):
        rules.append("g ≤ Gα ≤ h")
        symbols.notes.append("G adds up the multipliers of the pieces of one maximum.")
    return tidy(objective), rules, symbols.notes


def _functionals(instance: Instance) -> list[str]:
    """What β and K cover beyond the training rows."""
    if (extension := instance.extension) is None:
        return []
    kinds = "values of f", "first derivatives of f", "second derivatives of f"
    parts = [f"{len(block):,} {kinds[block.order]}" for block in extension.blocks]
    if extension.has_coordinates:
        parts[-1] = f"the {len(extension.blocks[-1]):,} entries of w"
    return [f"β and K cover the training rows, and then {' and '.join(parts)}."]


def _reason(instance: Instance, route: str) -> str:
    if not instance.quadratic:
        return "the penalty is ‖β‖₁, which needs the columns of K themselves"
    if instance.box_qp is not None:
        return "its box QP is written by hand"
    risk, cones = instance.written_risk, instance.written_risk.cones
    if route == "smo":
        count = len(risk.reduction.qp.e)
        equalities = f"{count} {'equality' if count == 1 else 'equalities'}"
        return f"the risk is piecewise linear or quadratic, so its dual is a QP over a box, with {equalities}"
    if route == "interior":
        rank = sum(each.rank for each in thin_factors(instance.risk) or ())
        return f"the kernel has rank {rank} on these rows, so each step is a small dense system"
    if route == "newton":
        return "the risk is smooth, and has no constraint and no slack variables"
    found = {
        "‖w‖ occurs other than as its square in the objective": not risk.is_ridge,
        "the risk needs curved cones": len(risk.b) > cones.zero + cones.nonneg,
        "a constraint is on a sum of many rows' losses": risk.beyond_box[
            : cones.zero + cones.nonneg
        ].any(),
        "a quadratic form ties the rows together": risk.coupled.any(),
    }
    return " and ".join(reason for reason, holds in found.items() if holds)


@documented
def explain(
    formulation: Formulation, X: Rows, y: ArrayLike | None = None, *, kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None, given: Given = None,
) -> Explanation:  # fmt: skip
    """The dual that is derived from a formulation's primal, and how `solve` would go about it.

    Nothing is solved. The numbers in it are those of these parameters and data.

    Args:
        formulation: The problem whose dual is derived.
        X: The rows, as for `solve`.
        y: Their labels or targets, if the formulation takes any.
        kernel: The kernel, as for `solve`.
        sample_weight: Each row's weight.
        given: The side data that the primal takes, by name.

    Returns:
        An explanation that prints as text, and is typeset in a notebook. It has the dual's
            `objective`, `constraints` and `latex`, and the `route` with its `reason`.
    """
    instance = pose(formulation, X, y, kernel, sample_weight, given=given)
    risk, route = instance.written_risk, choose(None, instance).name
    if risk.polyhedral and risk.reduction.qp.size:
        objective, rules, notes = _closed_form(instance)
    else:
        balance = ["Σ βᵢ = 0"] * (risk.reading.models[0].b is not None and route == "newton")
        objective = "−R*(−β)" + " − ½βᵀKβ" * risk.is_ridge
        rules = balance if risk.is_ridge else ["‖Kβ‖∞ ≤ t" if not risk.quadratic else "βᵀKβ ≤ t²"]
        objective = objective if risk.is_ridge else "−R*(−β, −t)"
        notes = [
            "R is the primal's objective without its penalty, as a function of Fw; R* is its convex conjugate."
            if risk.is_ridge
            else "R is the primal's objective as a function of the outputs and the norm; R* is its convex conjugate.",
            'program(..., side="dual") states it over cones.',
        ]
    notes = [*notes, *_functionals(instance)]
    problem = f"{instance.formulation} with {instance.data.kernel} on {instance.size:,} rows"
    return Explanation(
        problem,
        objective,
        tuple(rules),
        tuple(notes),
        risk.polyhedral,
        route,
        _reason(instance, route),
    )
