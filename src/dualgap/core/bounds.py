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
from dualgap.errors import InputError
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
    def beta(self) -> Floats:
        """The dual point."""
        return self.answer.beta

    @property
    def multipliers(self) -> dict[str, PerMachine]:
        return {}

    @property
    def priced_gap(self) -> float:
        """A guide for solvers: the relative gap, were broken constraints merely charged for."""
        return self.certificate.proven_gap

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


@dataclass(frozen=True, eq=False)
class _FromPrimal(Assessment):
    point: Floats
    values: dict[str, PerMachine]
    prices: dict[str, PerMachine]
    estimate: float

    beta = property(lambda self: self.point)
    variables = property(lambda self: self.values)
    multipliers = property(lambda self: self.prices)
    priced_gap = property(lambda self: self.estimate)

    @cached_property
    def _rows(self) -> tuple[Mask, Mask]:
        risk, coef = self.instance.risk, self.answer.coef
        pulling = coef if self.answer.landmarks is None else self.point
        support = (np.abs(pulling) > 1e-7 * largest(pulling)).reshape(len(coef), -1).any(axis=1)
        whole = np.append(self.point, np.zeros(risk.size - coef.size))
        bounded = risk.main(risk.bounded(whole)).reshape(len(coef), -1).any(axis=1)
        return support, support & bounded & self.instance.quadratic  # type: ignore[return-value]


def assess(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """With `sample`, the dual value of a low-rank answer may be estimated from that many rows."""
    return (
        from_primal(instance, answer) if instance.derives else from_values(instance, answer, sample)
    )


def from_primal(instance: Instance, answer: Answer) -> Assessment:
    """Bounds that rest on nothing but the primal as it is written."""
    risk, witness, coef, labels, norms = (
        instance.risk,
        answer.witness,
        answer.coef.ravel(),
        {},
        None,
    )
    intercept = np.broadcast_to(answer.intercept, risk.reading.g[0].shape[1:])
    if witness is None or not (
        np.array_equal(risk.main(witness.coef), answer.coef)
        and np.array_equal(next(risk.intercepts(witness.x)), intercept)
    ):
        if coef.size != risk.size:
            raise InputError(
                f"a certificate for {instance.formulation} needs {risk.size} coefficients, for all its "
                f"outputs and models; got {coef.size}"
            )
        witness = risk.witness(
            coef, intercept, None if answer.dual_point is None else answer.dual_point.ravel()
        )
    beta = risk.dual_point(witness)
    if answer.landmarks is not None:
        norm = low_rank_norm(instance.gram, beta, coef, answer.landmarks)
        labels, norms = (
            norm.labels,
            (np.sqrt([norm.norm2]), np.sqrt([norm.norm2 + norm.error]) - np.sqrt(norm.norm2)),
        )
    lower, upper = risk.lower(witness, beta, norms), risk.upper(witness, beta)
    # A model with an intercept is outside a primal that has none.
    allowed = upper.valid and (risk.reading.models[0].b is not None or not intercept.any())
    primal, dual = upper.estimate if allowed else np.inf, lower.estimate if lower.valid else -np.inf
    rounding = upper.rounding * allowed + (lower.rounding if lower.valid else 0.0)

    outputs, point = risk.main(risk.outputs(witness.coef)[0]), risk.main(beta)
    own = answer.beta * (risk.curvature[0] if risk.ridged and answer.dual_point is None else 1.0)
    moved = (
        largest(point - own) / (max(largest(point), largest(own)) or 1.0)
        if answer.witness is None
        else 0.0
    )
    qp = instance.box_qp if instance.quadratic else None
    kkt = np.nan if qp is None else qp.violation(answer.beta, outputs, answer.intercept)
    certificate = certificate_of(instance, primal, dual, moved, kkt, rounding, **labels)

    intercepts = [model.b for model in risk.reading.models[:1]]
    values = {
        each.name(): np.array(each.value)[()]
        for each in risk.further
        if not any(each is b for b in intercepts)
    }
    prices = {
        rule.label: np.array(rule.dual_variables[0].value)[()]
        for rule in risk.problem.constraints
        if rule.label
    }
    for model, span in zip(risk.reading.models, risk.spans, strict=True):
        if model.constraint.label:
            prices[model.constraint.label] = beta[span].reshape(model.f.shape)
    estimate = abs(upper.estimate - lower.estimate) / (
        max(abs(upper.estimate), abs(lower.estimate)) or 1.0
    )
    return _FromPrimal(
        certificate,
        outputs,
        instance,
        answer,
        point,
        values,
        prices,
        estimate if estimate >= 0 else np.inf,
    )


def from_values(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """Bounds from the formulation's NumPy values."""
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
            size * (size > 1e-12 * value) / NEGLIGIBLE / (size.max() or 1), 1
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
    with np.errstate(invalid="ignore"):
        sums = leak + _SUMMATION * (abs(value) + abs(primal - value) + abs(dual))
        rounding = (
            np.where(value < np.inf, abs(worst - value) + EPSILON * sums, EPSILON * leak)
            + dual_error
        )
    moved = peak(point - repaired)
    if moved.any():
        moved = moved / np.maximum(np.maximum(peak(point), peak(repaired)), 1e-300)
    figures = primal, dual, moved, np.maximum(kkt, peak(noise)), rounding
    return Assessment(
        certificate_of(instance, *figures, **labels, checked=instance.trusted),
        outputs,
        instance,
        answer,
    )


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
