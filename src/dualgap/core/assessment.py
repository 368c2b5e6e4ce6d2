"""An answer with its certificate, its support and the primal's other variables."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dualgap._support.arrays import Floats, Mask, PerMachine, largest
from dualgap._support.lazy import cached_property
from dualgap.problems import NEGLIGIBLE
from dualgap.proof.bounds import SLACK, PrimalBounds
from dualgap.proof.certificate import Certificate
from dualgap.proof.kernel_risk import Witness

if TYPE_CHECKING:
    from dualgap.core.instance import Instance
    from dualgap.core.task import Answer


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

    #: How far from the exact ones the bounds may be beyond their rounding, relative to their size.
    slack = 0.0

    def of(self, answer: Answer) -> Self:
        """This one, for an answer at the same point that may have another stop or count of steps."""
        if (answer.stop, answer.iterations) == (self.answer.stop, self.answer.iterations):
            return self
        return replace(self, answer=replace(answer, coef=self.answer.coef))

    @property
    def support(self) -> Mask:
        return self._support_and_bounded[0]

    @property
    def bounded(self) -> Mask:
        return self._support_and_bounded[1]

    @cached_property
    def _support_and_bounded(self) -> tuple[Mask, Mask]:
        instance, answer = self.instance, self.answer
        if instance.box_qp is not None:
            return instance.box_qp.support(answer.beta, self.outputs, answer.intercept)
        size, reach = np.abs(answer.coef) / (largest(answer.coef) or 1.0), np.array(1e-7)
        if not instance.quadratic:
            slack = 1 - np.sign(answer.coef) * instance.correlations(answer.beta)
            reach = np.clip(slack, 0.0, NEGLIGIBLE)
        return size > reach, np.zeros(len(size), bool)

    @property
    def witness(self) -> Witness | None:
        """The point at which the bounds hold, if that is more than the answer."""
        return None

    @property
    def multipliers(self) -> dict[str, PerMachine]:
        """Those of the named constraints, if they were found."""
        return {}

    @property
    def priced_gap(self) -> float:
        """A guide to progress: the relative gap, were broken constraints merely charged for."""
        return self.certificate.proven_gap

    @property
    def doubt(self) -> str | None:
        """Why the bounds are no proof, if the primal itself disowns them."""
        return None

    @property
    def recedes(self) -> bool:
        """Whether the objective is known to keep falling as the model is scaled up."""
        return False


@dataclass(frozen=True, eq=False)
class PrimalAssessment(Assessment):
    """One whose `bounds` come from the primal itself."""

    bounds: PrimalBounds
    slack = SLACK

    @cached_property
    def _support_and_bounded(self) -> tuple[Mask, Mask]:
        instance, answer = self.instance, self.answer
        is_apart = instance.quadratic and answer.dual_point is not None
        is_own_dual_point = answer.landmarks is None and instance.extension is None and not is_apart
        coefficients = answer.coef if is_own_dual_point else self.beta
        support = np.abs(coefficients) > 1e-7 * largest(coefficients)
        if self.bounds.plane is not None and instance.layered is not None:
            bounded = instance.layered.at_bound(self.bounds.plane) & support
        else:
            bounded = instance.risk.bounded(self.bounds.lower) & support & instance.quadratic
        both = np.reshape([support, bounded], (2, len(support), -1))[:, : instance.size]
        in_support, at_bound = np.asarray(both.any(axis=2))
        return in_support, at_bound

    @property
    def witness(self) -> Witness:
        return self.bounds.witness

    @property
    def multipliers(self) -> dict[str, PerMachine]:
        return self.bounds.multipliers

    @property
    def priced_gap(self) -> float:
        high, low = self.bounds.upper.estimate, self.bounds.lower.value
        if not high - low < math.inf:
            return math.inf
        return abs(high - low) / (max(abs(high), abs(low)) or 1.0)

    @property
    def doubt(self) -> str | None:
        return self.bounds.doubt

    @property
    def recedes(self) -> bool:
        return self.bounds.recedes


def assess(instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
    """With `sample`, the dual value of a low-rank answer may be estimated from that many rows."""
    return instance.prover.assess(instance, answer, sample)
