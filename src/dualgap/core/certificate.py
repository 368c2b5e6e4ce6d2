"""The one certificate: from data and coefficients, for one machine or a stack of them.

No solver's internal state enters here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, PerMachine, column, dot, largest, peak
from dualgap._support.display import labelled_lines, labelled_table
from dualgap._support.docstrings import documented
from dualgap._support.lazy import cached_property
from dualgap.core.instance import Instance
from dualgap.derivation.findings import Findings, findings, support_of
from dualgap.gram import Definiteness
from dualgap.gram.norms import DualNorm, exact_norm, low_rank_norm
from dualgap.problems import NEGLIGIBLE, confirmed_violation, relative_move

if TYPE_CHECKING:
    from dualgap.core.task import Answer

# In ulp: how far `repair` may leave an equality open, and a sum of positive terms be off.
_OPEN_EQUALITY, _SUMMATION = 20, 8


@documented
@dataclass(frozen=True)
class Certificate:
    """Bounds dual ≤ optimum ≤ primal, computed in float64 from the data and the coefficients.

    Attributes:
        primal: The primal objective of the model as returned.
        dual: The dual objective at the returned dual point, after repair if it was infeasible.
        infeasibility: How far repair moved that point, relative to its largest entry.
        kkt_violation: The worst violation of the optimality conditions, in units of f.
        rounding: A bound on the float64 rounding errors of `primal` and `dual` together.
        definiteness: What is known of the Gram matrix being positive semidefinite.
        convex: False if the kernel is indefinite, when a zero gap shows only a stationary point.
        machines: For a model of several machines this is the worst certificate, and these are all.
        rank: If not None, the bounds are for the kernel's Nyström approximation of this rank.
        sampled_rows: If not None, `dual` is no bound but an estimate from this many rows.
        standard_error: Of that estimate, and so of `gap`.
        checked: False if the figures rest on hand-written values that the primal could not confirm.
    """

    primal: float
    dual: float
    infeasibility: float
    kkt_violation: float
    rounding: float
    definiteness: Definiteness
    convex: bool
    machines: tuple[Certificate, ...] = field(default=(), repr=False)
    rank: int | None = None
    sampled_rows: int | None = None
    standard_error: float = 0.0
    checked: bool = True

    @property
    def gap(self) -> float:
        """primal − dual: the most by which the model's objective can exceed the optimum."""
        return self.primal - self.dual

    @property
    def scale(self) -> float:
        """The larger size of the two bounds, against which the gap is measured."""
        return np.maximum(abs(self.primal), abs(self.dual))

    @property
    def relative_gap(self) -> float:
        """(primal − dual) / max(|primal|, |dual|). Rounding can make it slightly negative."""
        gap, scale = self.primal - self.dual, max(abs(self.primal), abs(self.dual))
        return gap / (scale or 1.0) if abs(gap) < np.inf else np.inf

    @property
    def rounding_floor(self) -> float:
        """The relative gap below which float64 proves nothing."""
        return float(self.rounding / self.scale) if 0 < self.scale < np.inf else 0.0

    @property
    def proven_gap(self) -> PerMachine:
        """The widest that the relative gap can be, rounding included."""
        return np.fmin(abs(self.gap) + self.rounding, 1e200) / np.clip(self.scale, 1e-100, 1e100)

    @property
    def vanishes(self) -> PerMachine:
        """Whether the dual value is lost among the terms that cancel to give it."""
        return (abs(self.dual) <= 30 * self.rounding) & np.isfinite(self.rounding)

    @property
    def caveat(self) -> str | None:
        """Why even a zero gap would be no proof."""
        if not self.convex:
            return "the kernel is indefinite, so at best the point is only stationary, not a proven optimum"
        if not self.checked:
            return "no proof: the hand-written values could not be checked against the primal"
        return None

    @property
    def feasible(self) -> bool:
        """Whether the dual point needed no repair beyond 1e-9."""
        return self.infeasibility <= 1e-9

    @property
    def problem(self) -> str:
        """Which problem the figures are for."""
        if self.rank is not None:
            return f"the rank-{self.rank} approximation of the kernel"
        return "the exact kernel" + (", estimated" if self.sampled_rows else "")

    def rows(self) -> list[tuple[str, str]]:
        """Labelled values, for display."""
        if self.caveat:
            meaning = self.caveat
        elif self.sampled_rows:
            meaning = (
                f"no proof, but an estimate for the exact kernel from {self.sampled_rows:,} rows; "
                f"the relative gap's standard error is {self.standard_error / (self.scale or 1):.1e}"
            )
        elif self.rank is not None:
            meaning = f"a proof for {self.problem}, not for the exact kernel"
        elif self.definiteness == Definiteness.INDEFINITE:
            meaning = "a proof: a linear program is convex for any kernel"
        elif self.definiteness == Definiteness.ASSUMED:
            meaning = "a proof if the kernel is positive semidefinite, which is assumed"
        else:
            meaning = f"a proof: the kernel is positive semidefinite ({self.definiteness})"
        return [
            ("primal", f"{self.primal:.12g}"),
            ("dual", f"{self.dual:.12g}"),
            ("relative gap", f"{self.relative_gap:.2e}"),
            ("infeasibility", f"{self.infeasibility:.2e}"),
            *[("KKT violation", f"{self.kkt_violation:.2e}")] * (not np.isnan(self.kkt_violation)),
            ("meaning", meaning),
        ]

    def __str__(self) -> str:
        return labelled_lines(self.rows())

    def _repr_html_(self) -> str:
        return labelled_table(self.rows())


def worst(certificates: Sequence[Certificate]) -> Certificate:
    """The certificate with the widest relative gap, carrying all of them as `machines`."""
    widest = max(certificates, key=lambda certificate: abs(certificate.relative_gap))
    return replace(widest, machines=tuple(certificates))


@dataclass(frozen=True, eq=False)
class Assessment:
    """A certificate, with outputs = Kβ, the dual point `beta`, and the primal's other `variables`,
    such as ρ and ε. `support` and `bounded` mark rows.
    """

    certificate: Certificate
    outputs: Floats
    instance: Instance
    answer: Answer
    beta: Floats
    variables: dict[str, PerMachine]
    derived: Findings | None = None

    @cached_property
    def _rows(self) -> tuple[Mask, Mask]:
        instance, answer = self.instance, self.answer
        if self.derived:
            return support_of(instance.risk, answer, self.beta)
        if instance.box_qp is not None:
            return instance.box_qp.support(answer.beta, self.outputs, answer.intercept)
        size, reach = np.abs(answer.coef) / (largest(answer.coef) or 1.0), np.array(1e-7)
        if not instance.quadratic:
            slack = 1 - np.sign(answer.coef) * instance.correlations(answer.beta)
            reach = np.clip(slack, 0.0, NEGLIGIBLE)
        return size > reach, np.zeros(len(size), bool)

    @property
    def support(self) -> Mask:
        return self._rows[0]

    @property
    def bounded(self) -> Mask:
        return self._rows[1]


def assess(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """With `sample`, the dual value of a low-rank answer may be estimated from that many rows."""
    if not instance.derives:
        return from_values(instance, answer, sample)
    found, qp = findings(instance.risk, answer), instance.box_qp
    model = answer.beta, found.outputs, answer.intercept
    kkt = confirmed_violation(qp, *model, found.clear_gap) if qp and qp.groups else np.nan
    figures = found.primal, found.dual, found.moved, kkt, found.rounding
    proof = _certificate(instance, *figures, **found.labels)
    return Assessment(proof, found.outputs, instance, answer, found.point, found.variables, found)


def from_values(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """Bounds from the formulation's NumPy values."""
    formulation: Any = instance.formulation
    y, s, coef, point, b = instance.y, instance.s, answer.coef, answer.beta, answer.intercept
    outputs, noise = instance.outputs(coef), instance.outputs.noise
    f, size, price = outputs + column(b), np.abs(coef), formulation.intercept_price(s)
    penalty = dot(coef, outputs) if instance.quadratic else size.sum()
    penalty_error = dot(size, noise) if instance.quadratic else 0.0

    # Every error in f is taken at its largest, and in the direction in which the loss grows.
    noise = noise + EPSILON * (np.abs(f) * (noise > 0) + 2 * np.abs(f - y))
    labelled = formulation.task == "classification"
    worse = np.copysign(1.0, f - y) if formulation.two_sided else -y if labelled else -1.0
    value = formulation.primal_value(penalty, f, y, s)
    worst = formulation.primal_value(penalty + penalty_error, f + worse * noise, y, s)
    primal, repaired = value + price * b, formulation.repair(point, y, s)
    widths = formulation.widths(f, y, s)  # the one place where ρ and ε are recovered

    if instance.quadratic:
        norm = _dual_norm(instance, answer, repaired, outputs, sample)
        norm = norm or DualNorm(penalty, penalty_error)
        dual, dual_error = formulation.dual_value(repaired, norm.norm2, y, s), norm.error / 2
        qp, labels = instance.box_qp, norm.labels
        kkt = np.nan if qp is None else qp.violation(point, outputs, b)
        kkt = np.maximum(kkt, norm.distance * instance.radius)
    else:
        correlations = instance.correlations(repaired)
        excess = max(1.0, largest(correlations))
        imbalance = abs(repaired.sum() - price) + EPSILON * largest(repaired)
        most = largest(np.abs(correlations) + instance.correlations.noise)
        most += imbalance * instance.radius**2
        used = np.minimum(size * (size > 1e-12 * value) / NEGLIGIBLE / (size.max() or 1), 1)
        lp, labels = instance.tube_lp, {}
        kkt = np.nan if lp is None else lp.violation(repaired, f, widths.get("epsilon", 0.0))
        kkt = max(kkt, excess - 1, largest((1 - np.sign(coef) * correlations) * used))
        repaired = repaired / excess
        dual = formulation.dual_value(repaired, y, s)
        dual_error = abs(dual) * max(most / excess - 1, 0.0)

    # An equality left open by rounding shifts the dual by its multiplier, which is like f in size.
    leak = _OPEN_EQUALITY * np.abs(repaired).sum(-1) * (peak(y) + peak(outputs) + abs(b))
    with np.errstate(invalid="ignore"):
        sums = leak + _SUMMATION * (abs(value) + abs(primal - value) + abs(dual))
        error = np.where(value < np.inf, abs(worst - value) + EPSILON * sums, EPSILON * leak)
    moved, kkt = relative_move(point, repaired), np.maximum(kkt, peak(noise))
    figures = primal, dual, moved, kkt, error + dual_error
    certificate = _certificate(instance, *figures, **labels, checked=instance.trusted)
    return Assessment(certificate, outputs, instance, answer, point, widths)


def _certificate(instance: Instance, *figures: PerMachine, **labels: Any) -> Certificate:
    plain = [each if getattr(each, "ndim", 0) else float(each) for each in figures]
    return Certificate(*plain, instance.data.definiteness, instance.convex, **labels)  # type: ignore[arg-type, call-arg]


def _dual_norm(
    instance: Instance, answer: Answer, beta: Floats, outputs: Floats, sample: int | None
) -> DualNorm | None:
    """βᵀKβ; or None if β is the model's own coefficients, as it mostly is."""
    if answer.landmarks is not None:
        return low_rank_norm(instance.gram, beta, answer.coef, answer.landmarks)
    if answer.dual_point is not None:
        return exact_norm(instance.gram, beta, answer.coef, outputs, sample)
    if np.array_equal(beta, answer.coef):
        return None
    return DualNorm(dot(beta, instance.outputs(beta)), dot(np.abs(beta), instance.outputs.noise))
