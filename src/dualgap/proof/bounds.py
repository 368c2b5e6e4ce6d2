"""What the primal as it is written says of one answer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices, PerMachine, largest
from dualgap._support.lazy import cached_property
from dualgap.gram.norms import exact_norm, low_rank_norm
from dualgap.gram.nystrom import Span
from dualgap.proof.by_plane import bounds_by_plane
from dualgap.proof.kernel_risk import KernelRisk, Witness
from dualgap.proof.last_word import Model, difference
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Plane
from dualgap.proof.lower import Lower, lower_bound
from dualgap.proof.risk import Risk
from dualgap.proof.upper import Point, Upper, upper_bound

#: How far from the exact ones derived bounds may be, relative to their size.
SLACK = 1e-7


@dataclass(frozen=True, eq=False)
class PrimalBounds:
    """The bounds are as written. `doubt` says why they are no proof, if the primal disowns them.

    `labels` are further fields of the certificate.
    """

    risk: KernelRisk
    point: Point
    lower: Lower
    upper: Upper
    doubt: str | None
    labels: dict[str, Any]
    #: The one behind the lower bound, if the risk is layered.
    plane: Plane | None = None

    @property
    def primal(self) -> float:
        valid = self.upper.valid and not self.doubt
        return self.upper.estimate * self.risk.objective_unit if valid else math.inf

    @property
    def dual(self) -> float:
        return -math.inf if self.doubt else self.lower.value * self.risk.objective_unit

    @property
    def rounding(self) -> float:
        """Bounds that cross, as where CVXPY's cones are a quadrature, are off by at least so much."""
        error = self.upper.rounding * self.upper.valid + self.lower.rounding
        if self.upper.valid and not self.doubt:
            error = max(error, self.lower.value - self.upper.estimate)
        return error * self.risk.objective_unit

    @property
    def outputs(self) -> Floats:
        return self.risk.unit * self.risk.main(self.point.g)

    @property
    def beta(self) -> Floats:
        """Every model's dual point."""
        return self.lower.beta * self.risk.dual_units

    @property
    def clear_gap(self) -> float:
        """The part of the gap that neither rounding nor the bounds' own slack can explain."""
        slack = SLACK * min(abs(self.primal), abs(self.dual))
        return self.primal - self.dual - self.rounding - slack

    @property
    def recedes(self) -> bool:
        """Whether the objective keeps falling along the answer's ray, as a loss with no penalty may."""
        risk, point = self.risk, self.point
        if risk.curvature[: risk.models].all() or not (self.upper.valid and point.coef.any()):
            return False
        if not isinstance(risk, Risk):  # layers without a ridge have an L1 penalty
            return False

        def value_at(k: float) -> float:
            upper = upper_bound(risk, Witness(k * point.coef, k * point.x, None), self.lower.beta)
            return upper.estimate if upper.valid else math.inf

        if self.upper.estimate == 0:  # a loss that has underflowed is tiny on the way there
            return any(0 < value_at(0.5**j) < 1e-30 for j in range(1, 40))
        return value_at(4) <= value_at(2) < self.upper.estimate

    @property
    def witness(self) -> Witness:
        """The point at which the bounds hold."""
        if self.plane is not None:
            return Witness(self.point.coef, self.point.x, None, self.plane.touch)
        return Witness(self.point.coef, self.point.x, self.lower.z)

    @cached_property
    def variables(self) -> dict[str, PerMachine]:
        reading = self.risk.reading
        own = [each for each in reading.further if each is not reading.models[0].b]
        values: dict[str, PerMachine] = {}
        for each in reversed(own):
            name = each.name()
            while name in values:  # an earlier variable of the same name gets a prime
                name += "'"
            values[name] = np.array(self.point.values(each))[()]
        return self._weights() | dict(reversed(values.items()))

    def _weights(self) -> dict[str, PerMachine]:
        """The w of each linear model whose primal uses its entries."""
        reading, found = self.risk.reading, {}
        coef = self.risk.canonical(self.point.coef) * self.risk.entry_units
        for model, own, span in zip(reading.models, reading.extensions, reading.spans, strict=True):
            if own and own.has_coordinates:
                scaled = coef[span][-model.w.size :].reshape(model.w.shape)
                found[model.w.name()] = (scaled.T * own.scales[own.spans[-1]]).T + 0.0
        return found

    @cached_property
    def multipliers(self) -> dict[str, PerMachine]:
        risk, prices = self.risk, {}
        rules = [rule for rule in risk.problem.constraints if rule.label]
        if rules and self.lower.z is not None:
            found = risk.multipliers(self.lower.z)
            prices = {rule.label: found[rule.id] for rule in rules if rule.id in found}
        for model, span in zip(risk.reading.models, risk.spans, strict=True):
            if model.constraint.label:
                prices[model.constraint.label] = self.beta[span][: model.f.size].reshape(
                    model.f.shape
                )
        return prices


class _OtherNorms:
    """`DualNorms` in which the first model's is for the Nyström kernel of some `landmarks`, or else
    is estimated from a `sample` of rows. `labels` say so on the certificate.
    """

    def __init__(
        self, risk: KernelRisk, coef: Floats, landmarks: Indices | None, sample: int | None
    ) -> None:
        self._risk, self._coef, self._sample = risk, coef, sample
        self._span = None if landmarks is None else Span(risk.grams[0], landmarks)
        self.labels: dict[str, Any] = {} if self._span is None else {"rank": self._span.rank}

    def __call__(self, beta: Floats) -> tuple[Floats, Floats, Floats]:
        risk, in_first = self._risk, np.arange(len(beta)) < self._risk.spans[0].stop
        norms, errors, outputs = risk.dual_norms(beta * ~in_first, self._coef)
        parts = []
        for _, gram, entries in (each for each in risk.functions if each.model == 0):
            own, coef = beta[entries], self._coef[entries]
            if self._span is None:
                g = risk.outputs(self._coef)[0][entries]
                parts.append(exact_norm(gram, own, coef, g, self._sample))
            else:
                parts.append(low_rank_norm(self._span, own, coef))
                if not risk.is_ridge:  # a limit on the norm is met along its gradient
                    outputs[entries] = self._span.outputs(
                        self._span.project(own), np.arange(gram.size)
                    )
        norm2, error = sum(each.norm2 for each in parts), sum(each.error for each in parts)
        norms[0] = math.sqrt(max(norm2, 0.0))
        errors[0] = math.sqrt(max(norm2, 0.0) + error) - norms[0]
        if spreads := [
            each.labels["standard_error"] for each in parts if "standard_error" in each.labels
        ]:
            spread = sum(spreads) / risk.curvature[0] * risk.objective_unit
            self.labels = {"sampled_rows": self._sample, "standard_error": spread}
        return norms, errors, outputs


def _obeys_relations(risk: KernelRisk, point: Point) -> bool:
    """Whether ‖w − wΠ‖ is only rounding. It is found from coefficients, which leave less than outputs."""
    if all(each is None for each in risk.reading.projectors):
        return True
    return largest(point.coef - risk.projected(point.coef)) <= 1e-13 * largest(point.coef)


def bounds_of(
    risk: Risk | LayeredRisk,
    witness: Witness,
    intercept: Floats,
    landmarks: Indices | None = None,
    sample: int | None = None,
) -> PrimalBounds:
    """`intercept` is the one that the model will predict with, which the witness must have.

    A `sample` is used only where ‖w‖ is merely squared, as an estimate could not meet a limit.
    """
    norms_of = None
    if landmarks is not None or (sample is not None and risk.is_ridge):
        norms_of = _OtherNorms(risk, witness.coef, landmarks, sample)
    point, plane = Point(risk, witness, intercept), None
    if isinstance(risk, Risk):
        lower = lower_bound(risk, witness, norms_of)
        upper = upper_bound(risk, witness, lower.beta, point)
    else:
        assert witness.plane is not None
        plane = Plane(risk.layers, witness.plane)
        lower, upper = bounds_by_plane(risk, plane, point, norms_of)
    if risk.reading.models[0].b is None and np.any(intercept):
        upper = upper._replace(valid=False)  # a model with an intercept is outside such a primal
    if not _obeys_relations(risk, point):
        upper = upper._replace(valid=False)

    models = [
        Model(
            *((risk.entry_units * each)[span].reshape(g.shape) for each in (witness.coef, point.g))
        )
        for span, g in zip(risk.spans, risk.reading.g, strict=True)
    ]
    doubt = difference(risk.reading, point.values, point.neighbours(1e-12), models)
    if doubt:
        doubt = f"the primal is another problem when it is called again at the answer: {doubt}"
    allowed = upper.rounding + lower.rounding + SLACK * abs(lower.value)
    labels = norms_of.labels if norms_of else {}
    if upper.valid and lower.value > upper.estimate + allowed and "sampled_rows" not in labels:
        doubt = "the bounds cross, so CVXPY's cones for some term are not what its value says"
    return PrimalBounds(risk, point, lower, upper, doubt, labels, plane)
