"""The one certificate: from data and coefficients, for one machine or a stack of them.

No solver's internal state enters here.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, PerMachine, column, dot, largest, peak
from dualgap.core.certificate import Certificate
from dualgap.core.instance import Instance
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

    @cached_property
    def _rows(self) -> tuple[Mask, Mask]:
        instance, answer = self.instance, self.answer
        if instance.quadratic and instance.box_qp is not None:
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

    @cached_property
    def variables(self) -> dict[str, PerMachine]:
        """The primal's other variables: the one place where ρ and ε are recovered."""
        f = self.outputs + column(self.answer.intercept)
        return self.instance.formulation.widths(f, self.instance.y, self.instance.s)

    @property
    def margin(self) -> PerMachine:
        """What LIBSVM divides the model by: ρ, unless there is none or it is lost in rounding."""
        rho = self.variables.get("rho", 1.0) if self.instance.trusted else 1.0
        return np.where((rho > 0) & np.logical_not(self.certificate.vanishes), rho, 1.0)[()]


def assess(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """Bounds from the formulation's NumPy values. With `sample`, a low-rank β's is estimated."""
    formulation: Any = instance.formulation
    y, s, coef, point, b = instance.y, instance.s, answer.coef, answer.beta, answer.intercept
    outputs, noise = instance.outputs(coef), instance.outputs.noise
    f, size = outputs + column(b), np.abs(coef)
    if instance.quadratic:
        penalty, penalty_error = dot(coef, outputs), dot(size, noise)
    else:
        penalty, penalty_error = size.sum(), 0.0

    # Every error in f is taken at its largest, and in the direction in which the loss grows.
    noise = noise + EPSILON * (np.abs(f) * (noise > 0) + 2 * np.abs(f - y))
    labelled = formulation.task == "classification"
    worse = np.copysign(1.0, f - y) if formulation.two_sided else -y if labelled else -1.0
    value = formulation.primal_value(penalty, f, y, s)
    worst = formulation.primal_value(penalty + penalty_error, f + worse * noise, y, s)
    primal = value + formulation.intercept_price(s) * b

    repaired = formulation.repair(point, y, s)
    if instance.quadratic:
        norm = _dual_norm(
            instance, answer, repaired, DualNorm(penalty, penalty_error), outputs, sample
        )
        dual, dual_error = formulation.dual_value(repaired, norm.norm2, y, s), norm.error / 2
        qp, labels = instance.box_qp, norm.labels
        kkt = np.nan if qp is None else qp.violation(point, outputs, b)
        kkt = np.maximum(kkt, norm.distance * instance.radius)
    else:
        correlations = instance.correlations(repaired)
        excess = max(1.0, largest(correlations))
        imbalance = abs(repaired.sum() - formulation.intercept_price(s)) + EPSILON * largest(
            repaired
        )
        most = (
            largest(np.abs(correlations) + instance.correlations.noise)
            + imbalance * instance.radius**2
        )
        slack = (1 - np.sign(coef) * correlations) * np.minimum(
            size / NEGLIGIBLE / (size.max() or 1), 1
        )
        lp, labels, width = instance.tube_lp, {}, formulation.widths(f, y, s).get("epsilon", 0.0)
        kkt = max(
            np.nan if lp is None else lp.violation(repaired, f, width), excess - 1, largest(slack)
        )
        repaired = repaired / excess
        dual = formulation.dual_value(repaired, y, s)
        dual_error = abs(dual) * max(most / excess - 1, 0.0)

    # An equality left open by rounding shifts the dual by its multiplier, which is like f in size.
    leak = _OPEN_EQUALITY * np.abs(repaired).sum(-1) * (peak(y) + peak(outputs) + abs(b))
    sums = (
        leak + _SUMMATION * (abs(value) + abs(primal - value) + abs(dual))
        if np.all(np.isfinite(value))
        else leak
    )
    with np.errstate(invalid="ignore"):
        rounding = np.where(np.isinf(value), 0.0, abs(worst - value)) + dual_error + EPSILON * sums
    moved = peak(point - repaired) / np.maximum(np.maximum(peak(point), peak(repaired)), 1e-300)
    figures = primal, dual, moved, np.maximum(kkt, peak(noise)), rounding
    return Assessment(certificate_of(instance, *figures, **labels), outputs, instance, answer)


def certificate_of(instance: Instance, *figures: PerMachine, **labels: Any) -> Certificate:
    primal, dual, moved, kkt, rounding = (
        each if np.ndim(each) else float(each) for each in figures
    )
    known, convex = instance.data.definiteness, instance.convex
    return Certificate(primal, dual, moved, kkt, rounding, known, convex, **labels)


def _dual_norm(
    instance: Instance,
    answer: Answer,
    beta: Floats,
    own: DualNorm,
    outputs: Floats,
    sample: int | None,
) -> DualNorm:
    """βᵀKβ. `own` is that of the model's coefficients, which β mostly is."""
    if answer.landmarks is not None:
        return low_rank_norm(instance.gram, beta, answer.coef, answer.landmarks)
    if answer.dual_point is not None:
        return exact_norm(instance.gram, beta, answer.coef, outputs, sample)
    if np.array_equal(beta, answer.coef):
        return own
    return DualNorm(dot(beta, instance.outputs(beta)), dot(np.abs(beta), instance.outputs.noise))
