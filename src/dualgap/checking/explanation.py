"""`explain`: a primal's dual as a textbook prints it, checked against the certificate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import ArrayLike

from dualgap._public.names import stored
from dualgap._support.arrays import Rows
from dualgap._support.display import untypeset
from dualgap._support.lazy import cp
from dualgap._support.resources import require_memory
from dualgap.core.formulation import Constrained, Formulation
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.derivation.engines import attempts
from dualgap.errors import InfeasibleError, InputError, SolverError
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.proof.feasibility import enclosure
from dualgap.proof.program import Canonical
from dualgap.solvers import Cvxpy
from dualgap.solvers.choice import choose
from dualgap.solvers.derived.factors import thin_factors
from dualgap.solvers.derived.newton.smoothing import kinked
from dualgap.solving import pose, run

if TYPE_CHECKING:
    from dualgap.symbolic.layout import Derivation

# The most values of all the models on which the dual is solved before it is shown.
_MOST_CHECKED = 600
_AGREEMENT = 1e-5
# Seconds for the primal, and for each attempt at the dual.
_PATIENCE = 5.0


@stored
@dataclass(frozen=True)
class Section:
    """A title, mathematics in both styles, and a sentence after it."""

    title: str
    lines: tuple[str, ...]
    latex: str
    remark: str = ""


@stored
@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found.

    Attributes:
        problem: The formulation, the kernel and the number of rows.
        objective: The dual's, which is maximised, as text.
        constraints: The dual's, as text.
        notes: What each symbol stands for.
        closed_form: Whether every term is written out, and none is left as a conjugate.
        route: The solver that `solve` would choose.
        reason: Why it would.
        sections: The dual, or each step of its derivation.
        checked: Whether the dual was solved, and had the certified optimum.
        check: The same in a sentence.
    """

    problem: str
    objective: str
    constraints: tuple[str, ...]
    notes: tuple[str, ...]
    closed_form: bool
    route: str
    reason: str
    sections: tuple[Section, ...] = ()
    checked: bool = False
    check: str = ""
    _program: Callable[[], cp.Problem] | None = field(default=None, compare=False)

    @property
    def program(self) -> cp.Problem:
        """The dual that is shown, as a CVXPY problem on the data."""
        if self._program is None:
            raise InputError(
                "a pickled explanation has no data: call explain again for its program"
            )
        return self._program()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_program": None}

    @property
    def latex(self) -> str:
        """The mathematics, for a display. It needs the package amsmath."""
        if len(self.sections) == 1:
            return self.sections[0].latex
        rows = [rf"&\text{{{each.title}}}\\ &\quad{each.latex}" for each in self.sections]
        return r"\begin{aligned}" + r"\\[6pt] ".join(rows) + r"\end{aligned}"

    @property
    def _shown(self) -> tuple[Section, ...]:
        return self.sections or (
            Section("", (f"maximise {self.objective}", *self.constraints), ""),
        )

    @property
    def _ending(self) -> list[str]:
        return [*filter(None, [self.check]), f'Solver: "{self.route}", because {self.reason}.']

    def __repr__(self) -> str:
        blocks = [[f"The dual of {self.problem}"]]
        for each in self._shown:
            title = [each.title] * (len(self.sections) > 1)
            lines = [f"  {line}" for line in each.lines]
            blocks.append([*title, *lines, *filter(None, [each.remark])])
        return "\n\n".join("\n".join(lines) for lines in [*blocks, list(self.notes), self._ending])

    def _repr_html_(self) -> str | None:
        def prose(*lines: str) -> str:
            return untypeset(f"<p>{'<br>'.join(map(escape, lines))}</p>")

        parts = [prose(f"The dual of {self.problem}")]
        for each in self.sections:
            parts += [f"<p><b>{each.title}</b></p>"] * (len(self.sections) > 1)
            parts += [f"<p>$${escape(each.latex)}$$</p>", prose(each.remark) * bool(each.remark)]
        return (
            "".join([*parts, prose(*self.notes), prose(*self._ending)]) if self.sections else None
        )


def _sections(derivation: Derivation, *, steps: bool) -> list[Section]:
    from dualgap.symbolic.layout import as_latex, as_text

    def section(title: str, *parts: str, remark: str = "") -> Section:
        text, latex = (
            [line for part in parts for line in getattr(pages, part)()]
            for pages in (derivation.text, derivation.latex)
        )
        return Section(title, tuple(as_text(text)), as_latex(latex), remark)

    dual = section("The dual", "dual")  # first, so that it has the first choice of letters
    if not steps:
        return [dual]
    has_losses = "Each loss is written as a maximum over its own multipliers." * bool(
        derivation.dual.conjugates
    )
    found = [
        section("The primal", "primal", "definitions"),
        section("The Lagrangian", "lagrangian", remark=has_losses),
        section(
            "Stationarity",
            "stationarity",
            remark="L has a least value over the primal's variables only if these hold.",
        ),
        section(
            "Multipliers that are removed",
            "removed",
            remark="Each is fixed by an equality above, or is best at its least allowed value.",
        ),
        dual,
        section("The model", "models"),
        section("Complementary slackness", "slackness", remark=derivation.support),
    ]
    return [each for each in found if each.lines]


class _Check(NamedTuple):
    passed: bool
    sentence: str


def _check(instance: Instance, program: Callable[[], cp.Problem]) -> _Check:
    """Raises `SolverError` if the dual is proved to have another optimum than the primal."""
    if sum(g.size for g in instance.reading.g) > _MOST_CHECKED:
        return _Check(False, f"Not checked: the models have over {_MOST_CHECKED} values.")
    if not instance.convex:
        return _Check(False, "Not checked: the kernel is indefinite, so this need not be a dual.")
    try:
        proof = run(
            instance, choose(None, instance), Goal(gap=1e-7, max_time=_PATIENCE)
        ).certificate
        low, high = proof.dual - proof.rounding, proof.primal + proof.rounding
        room = _AGREEMENT * max(abs(low), abs(high))
        if not high - low <= room:
            return _Check(False, "Not checked: the primal has no certified optimum here.")
        for least, most in _optima(program()):
            if most < low - room or least > high + room:
                raise _Differs
            if low - room <= least and most <= high + room:
                return _Check(
                    True, f"Checked: on these data it has the certified optimum, {high:.6g}."
                )
    except _Differs:
        raise SolverError(
            f"the dual that was written out for {instance.formulation} does not have the certified "
            'optimum, so it is not shown; program(..., side="dual") states one over cones'
        ) from None
    except (InfeasibleError, InputError, SolverError) as error:
        return _Check(False, f"Not checked: {error}.")
    return _Check(False, "Not checked: Clarabel could not solve it accurately on these data.")


class _Differs(Exception):
    pass


def _optima(problem: cp.Problem) -> Iterator[tuple[float, float]]:
    """Proved bounds on a maximum, from each of Clarabel's attempts."""
    negated = Canonical(cp.Problem(cp.Minimize(-problem.objective.expr), problem.constraints), [])
    for result in attempts(negated.program, False, lambda: _PATIENCE):
        if result.status == "solved":
            low, high = enclosure(negated.program, result.v, result.z)
            yield -high, -low


def _reason(instance: Instance, route: str) -> str:
    if not instance.quadratic:
        return "the penalty is ‖β‖₁, which needs the columns of K themselves"
    if instance.box_qp is not None:
        return "its box QP is written by hand"
    if route == "newton":
        assert instance.layered is not None
        if any(kinked(instance.layered.layers)):
            return "its kinks can be smoothed, and on these rows that is sooner than SMO"
        return "the loss is smooth, and there is no constraint"
    if route == "blocks":
        return "each row's loss is a maximum over its own outputs, so its multipliers move as one block"
    risk, cones = instance.written_risk, instance.written_risk.cones
    if route in ("smo", "linear"):
        count = len(risk.reduction.qp.e)
        equalities = f"{count} {'equality' if count == 1 else 'equalities'}"
        return f"the risk is piecewise linear or quadratic, so its dual is a QP over a box, with {equalities}"
    if route == "interior":
        rank = sum(each.rank for each in thin_factors(instance.risk) or ())
        return f"the kernel has rank {rank} on these points, so each step is a small dense system"
    found = {
        "‖w‖ occurs other than as its square in the objective": not risk.is_ridge,
        "the risk needs curved cones": len(risk.b) > cones.zero + cones.nonneg,
        "a constraint is on a sum of many rows' losses": risk.beyond_box[
            : cones.zero + cones.nonneg
        ].any(),
        "a quadratic form ties the rows together": risk.coupled.any(),
    }
    return " and ".join(reason for reason, holds in found.items() if holds)


def explain(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    given: Given = None,
    steps: bool = False,
) -> Explanation:
    """Derive a formulation's dual in symbols, and say which solver `solve` would choose.

    On a small problem the derived dual is also solved, and its optimum is compared with the
    certificate. Small means that the models have at most 600 values in all, which for most primals
    is 600 rows.

    See the guide `duals.md`.

    Args:
        formulation: The problem whose dual is derived.
        X: The rows, as for `solve`.
        y: Their labels or targets, if the formulation takes any.
        kernel: The kernel, as for `solve`.
        sample_weight: Each row's weight.
        given: The side data that the primal takes, by name.
        steps: Whether to show the derivation too: the primal, the Lagrangian, the conditions of
            stationarity, the model and complementary slackness.

    Returns:
        An explanation that prints as text, and is typeset in a notebook. It has the dual's
            `objective` and `constraints` as text, and its `latex`. Its `program` is that dual in
            CVXPY, and `checked` says whether it had the certified optimum. Its `route` is the
            solver's name, and `reason` says why that one is chosen.

    Examples:
        >>> from dualgap import explain
        >>> from dualgap.formulations import Quantile
        >>> shown = explain(Quantile(C=2.0, tau=0.9), [[0], [1], [2]], [0.0, 3.0, 1.0])
        >>> shown.objective
        'Σᵢ yᵢβᵢ − ½ βᵀKβ'
        >>> shown.constraints
        ('Csᵢ(τ − 1) ≤ βᵢ ≤ Cτsᵢ', 'Σᵢ βᵢ = 0')
    """
    from dualgap.symbolic.layout import Derivation  # SymPy is slow to import

    instance = pose(formulation, X, y, kernel, sample_weight, given=given)
    derivation = Derivation(instance)

    @cache
    def program() -> cp.Problem:
        what = f"a CVXPY problem on {instance.size:,} rows"
        require_memory(Cvxpy().bytes_needed(instance), what, "the text needs no such statement")
        return derivation.program()

    check, route = _check(instance, program), choose(None, instance).name
    sections = _sections(derivation, steps=steps)
    objective, *rules = (line.formula for line in derivation.text.dual() if line.lead != "where")
    # Its parameters are symbols here, so their values are left out.
    name = str(formulation).partition("(")[0] + ".subject_to(…)" * isinstance(
        formulation, Constrained
    )
    return Explanation(
        problem=f"{name} with {instance.data.kernel} on {instance.size:,} rows",
        objective=objective,
        constraints=tuple(rules),
        notes=tuple(derivation.legend()),
        closed_form=derivation.is_closed,
        route=route,
        reason=_reason(instance, route),
        sections=tuple(sections),
        checked=check.passed,
        check=check.sentence,
        _program=program,
    )
