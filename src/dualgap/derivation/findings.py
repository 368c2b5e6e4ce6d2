"""What the primal as it is written says of one answer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Mask, PerMachine, largest
from dualgap.derivation.bounds import Derived
from dualgap.errors import InputError
from dualgap.gram.norms import low_rank_norm
from dualgap.problems import relative_move

if TYPE_CHECKING:
    from dualgap.core.task import Answer

# How much looser than the exact ones derived bounds may be, relative to their size.
_SLACK = 1e-7


class Findings(NamedTuple):
    """`point` is the dual point, `moved` so far from the answer's own. `priced_gap` is the relative
    gap, were broken constraints merely charged for. `labels` are further fields of the certificate.
    """

    primal: float
    dual: float
    rounding: float
    outputs: Floats
    point: Floats
    moved: float
    variables: dict[str, PerMachine]
    multipliers: dict[str, PerMachine]
    priced_gap: float
    labels: dict[str, Any]

    @property
    def clear_gap(self) -> float:
        """The part of the gap that neither rounding nor the bounds' own slack can explain."""
        slack = _SLACK * min(abs(self.primal), abs(self.dual))
        return self.primal - self.dual - self.rounding - slack


def findings(risk: Derived, answer: Answer) -> Findings:
    """The answer's witness is used only if it is for that very model."""
    coef, point, witness = answer.coef, answer.dual_point, answer.witness
    intercept = np.broadcast_to(answer.intercept, risk.reading.g[0].shape[1:])
    if witness is None or not (
        np.array_equal(risk.main(witness.coef), coef)
        and np.array_equal(next(risk.intercepts(witness.x)), intercept)
    ):
        if coef.size != risk.size:
            raise InputError(
                f"a certificate for this primal needs {risk.size} coefficients, for all its "
                f"outputs and models; got {coef.size}"
            )
        witness = risk.witness(coef.ravel(), intercept, None if point is None else point.ravel())
    beta, labels, norms = risk.dual_point(witness), {}, None
    if answer.landmarks is not None:
        norm = low_rank_norm(risk.grams[0], beta, coef.ravel(), answer.landmarks)
        length = np.sqrt([norm.norm2])
        labels, norms = norm.labels, (length, np.sqrt([norm.norm2 + norm.error]) - length)
    lower, upper = risk.lower(witness, beta, norms), risk.upper(witness, beta)
    first = risk.reading.models[0]
    # A model with an intercept is outside a primal that has none.
    allowed = upper.valid and (first.b is not None or not intercept.any())
    scale = max(abs(upper.estimate), abs(lower.estimate)) or 1.0
    priced_gap = abs(upper.estimate - lower.estimate) / scale
    unit = risk.curvature[0] if risk.ridged and point is None else 1.0
    own, repaired = unit * answer.beta.ravel(), risk.main(beta)
    return Findings(
        upper.estimate if allowed else np.inf,
        lower.estimate if lower.valid else -np.inf,
        upper.rounding * allowed + (lower.rounding if lower.valid else 0.0),
        risk.main(risk.outputs(witness.coef)[0]),
        repaired,
        0.0 if answer.witness else float(relative_move(own, repaired.ravel())),
        {each.name(): np.array(each.value)[()] for each in risk.further if each is not first.b},
        _multipliers(risk, beta),
        priced_gap if priced_gap >= 0 else np.inf,
        labels,
    )


def _multipliers(risk: Derived, beta: Floats) -> dict[str, PerMachine]:
    rules = [rule for rule in risk.problem.constraints if rule.label]
    prices = {rule.label: np.array(rule.dual_variables[0].value)[()] for rule in rules}
    for model, span in zip(risk.reading.models, risk.spans, strict=True):
        if model.constraint.label:
            prices[model.constraint.label] = beta[span].reshape(model.f.shape)
    return prices


def support_of(risk: Derived, answer: Answer, point: Floats) -> tuple[Mask, Mask]:
    """The rows that are support vectors, and those of them that are at a bound."""
    pulling = answer.coef if answer.landmarks is None else point
    support = (np.abs(pulling) > 1e-7 * largest(pulling)).reshape(len(point), -1).any(axis=1)
    whole = np.append(point, np.zeros(risk.size - point.size))
    bounded = risk.main(risk.bounded(whole)).reshape(len(point), -1).any(axis=1)
    return support, support & bounded & risk.quadratic  # type: ignore[return-value]
