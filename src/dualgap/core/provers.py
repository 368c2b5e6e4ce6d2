"""The two ways to bound a problem's optimum, behind one interface."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.core.assessment import Assessment, PrimalAssessment
from dualgap.derivation.completion import is_for, witness_for
from dualgap.problems import confirmed_violation, relative_move
from dualgap.proof.bounds import bounds_of
from dualgap.proof.certificate import Certificate
from dualgap.proof.classic import from_values
from dualgap.proof.kernel_risk import Witness

if TYPE_CHECKING:
    from dualgap.core.instance import Instance
    from dualgap.core.task import Answer


class Prover(ABC):
    #: The shape of f on one row.
    outputs: tuple[int, ...] = ()
    #: Whether the short cuts are known to be the primal's own. A solver's running bounds on one are
    #: then bounds on the optimum, and the loss is a sum over the rows, weighted by s.
    vouched: bool = False
    #: Whether it judges the primal's other variables and multipliers too, which an answer should bring.
    takes_witness: bool = False

    @abstractmethod
    def assess(self, instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
        """With `sample`, the dual value of a low-rank answer may be estimated from that many rows."""


@dataclass(frozen=True)
class ByValues(Prover):
    """From the formulation's `primal_value`, `dual_value` and `repair`, without CVXPY."""

    vouched: bool

    def assess(self, instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
        found = from_values(instance, answer, sample)
        certificate = Certificate(
            primal=float(found.bounds.primal),
            dual=float(found.bounds.dual),
            infeasibility=float(found.bounds.infeasibility),
            kkt_violation=float(found.bounds.kkt_violation),
            rounding=float(found.bounds.rounding),
            definiteness=instance.data.definiteness,
            convex=instance.convex,
            checked=self.vouched,
            **found.labels,
        )
        return Assessment(certificate, found.outputs, instance, answer, answer.beta, found.widths)


def _witness(instance: Instance, answer: Answer, intercept: Floats) -> Witness:
    """The answer's own if it is for this model, and otherwise one that is found in the cone program."""
    offered = answer.witness
    if offered is not None and offered.plane is not None:
        layered = instance.layered
        fits = layered and (layered.size, len(layered.layers.constant)) == (
            len(offered.coef),
            len(offered.plane),
        )
        if layered and fits and is_for(layered, offered, answer.coef, intercept):
            return offered
        offered = instance.for_cones(offered) if fits else None
    return witness_for(instance.risk, answer.coef, intercept, answer.dual_point, offered)


@dataclass(frozen=True)
class ByPrimal(Prover):
    """From the primal itself."""

    outputs: tuple[int, ...]
    takes_witness = True

    def assess(self, instance: Instance, answer: Answer, sample: int | None = None) -> Assessment:
        qp, intercept = instance.box_qp, np.broadcast_to(answer.intercept, self.outputs)
        witness = _witness(instance, answer, intercept)
        risk = instance.risk_of(witness)
        found = bounds_of(risk, witness, intercept, answer.landmarks, sample)

        beta, moved, violation = risk.main(found.beta), 0.0, np.nan
        if witness is not answer.witness:
            is_own = risk.is_ridge and answer.dual_point is None
            ridge = instance.risk.written_ridge if is_own else 1.0
            moved = relative_move(ridge * answer.beta.ravel(), beta.ravel())
        if qp and qp.groups and answer.landmarks is None:
            model = answer.beta, found.outputs, answer.intercept
            violation = confirmed_violation(qp, *model, found.clear_gap)
        certificate = Certificate(
            primal=float(found.primal),
            dual=float(found.dual),
            infeasibility=float(moved),
            kkt_violation=float(violation),
            rounding=float(found.rounding),
            definiteness=instance.data.definiteness,
            convex=instance.convex,
            checked=not found.doubt,
            **found.labels,
        )
        return PrimalAssessment(
            certificate, found.outputs, instance, answer, beta, found.variables, found
        )
