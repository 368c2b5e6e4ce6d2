"""The one certificate: from data and coefficients, for one machine or a stack of them.

No solver's internal state enters here.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, PerMachine, column, dot, largest, peak
from dualgap._support.lazy import cached_property
from dualgap.core.certificate import Certificate
from dualgap.core.instance import Instance
from dualgap.derivation.findings import Findings, findings, support_of
from dualgap.gram.norms import DualNorm, exact_norm, low_rank_norm
from dualgap.problems import NEGLIGIBLE

if TYPE_CHECKING:
    from dualgap.core.task import Answer

# In ulp: how far `repair` may leave an equality open, and a sum of positive terms be off.
_OPEN_EQUALITY, _SUMMATION = 20, 8


@dataclass(frozen=True, eq=False)
class Assessment:
    """A certificate, with outputs = Kβ. `support` and `bounded` mark rows."""

    certificate: Certificate
    outputs: Floats
    instance: Instance
    answer: Answer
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
    def beta(self) -> Floats:
        """The dual point."""
        return self.derived.point if self.derived else self.answer.beta

    @property
    def priced_gap(self) -> float:
        """A guide for solvers: the relative gap, were broken constraints merely charged for."""
        return self.derived.priced_gap if self.derived else self.certificate.proven_gap

    @property
    def support(self) -> Mask:
        return self._rows[0]

    @property
    def bounded(self) -> Mask:
        return self._rows[1]

    @cached_property
    def variables(self) -> dict[str, PerMachine]:
        """The primal's other variables: the one place where ρ and ε are recovered."""
        if self.derived:
            return self.derived.variables
        f = self.outputs + column(self.answer.intercept)
        return self.instance.formulation.widths(f, self.instance.y, self.instance.s)

    @property
    def margin(self) -> PerMachine:
        """What LIBSVM divides the model by: ρ, unless there is none or it is lost in rounding."""
        rho = self.variables.get("rho", 1.0) if self.instance.trusted else 1.0
        return np.where((rho > 0) & np.logical_not(self.certificate.vanishes), rho, 1.0)[()]


def assess(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """With `sample`, the dual value of a low-rank answer may be estimated from that many rows."""
    if not instance.derives:
        return from_values(instance, answer, sample)
    found, qp, kkt = findings(instance.risk, answer), instance.box_qp, np.nan
    if qp is not None and qp.groups:
        kkt = qp.violation(answer.beta, found.outputs, answer.intercept)
    moved = _relative_move(found.offered, found.point.ravel())
    figures = found.primal, found.dual, moved, kkt, found.rounding
    certificate = _certificate(instance, *figures, **found.labels)
    return Assessment(certificate, found.outputs, instance, answer, found)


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
        lp, labels, width = instance.tube_lp, {}, formulation.widths(f, y, s).get("epsilon", 0.0)
        kkt = np.nan if lp is None else lp.violation(repaired, f, width)
        kkt = max(kkt, excess - 1, largest((1 - np.sign(coef) * correlations) * used))
        repaired = repaired / excess
        dual = formulation.dual_value(repaired, y, s)
        dual_error = abs(dual) * max(most / excess - 1, 0.0)

    # An equality left open by rounding shifts the dual by its multiplier, which is like f in size.
    leak = _OPEN_EQUALITY * np.abs(repaired).sum(-1) * (peak(y) + peak(outputs) + abs(b))
    with np.errstate(invalid="ignore"):
        sums = leak + _SUMMATION * (abs(value) + abs(primal - value) + abs(dual))
        error = np.where(value < np.inf, abs(worst - value) + EPSILON * sums, EPSILON * leak)
    moved, kkt = _relative_move(point, repaired), np.maximum(kkt, peak(noise))
    figures = primal, dual, moved, kkt, error + dual_error
    certificate = _certificate(instance, *figures, **labels, checked=instance.trusted)
    return Assessment(certificate, outputs, instance, answer)


def _relative_move(point: Floats, repaired: Floats) -> PerMachine:
    moved = peak(point - repaired)
    return moved / np.maximum(peak(point), peak(repaired)).clip(1e-300) if moved.any() else moved


def _certificate(instance: Instance, *figures: PerMachine, **labels: Any) -> Certificate:
    plain = [each if np.ndim(each) else float(each) for each in figures]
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
