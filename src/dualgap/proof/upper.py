"""Upper bounds on a primal's optimum: its own objective, at a point that its constraints accept."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dot, largest
from dualgap._support.lazy import cached_property, cp
from dualgap.gram.outputs import summed_error
from dualgap.proof.evaluation import Evaluation, is_met, leeway
from dualgap.proof.kernel_risk import KernelRisk, Witness
from dualgap.proof.risk import Risk

#: A constraint counts as met if moving the variables by this share of their size could meet it.
TOLERANCE = 1e-8
_PROBES = 4
_WILD = 1e8


class Upper(NamedTuple):
    """`estimate` is the objective, with a `charge` for any violation. It is a bound if `valid`."""

    estimate: float
    rounding: float
    valid: bool
    charge: float = 0.0


class Point:
    """A witness's primal point, in standard units and as written, with the primal's values there.

    An `intercept` takes the place of the witness's own.
    """

    def __init__(self, risk: KernelRisk, witness: Witness, intercept: Floats | None = None) -> None:
        self._risk, self.coef, self.x = risk, witness.coef, witness.x.copy()
        self.g, self.noise = risk.outputs(witness.coef)
        self.x[: risk.models] = risk.norms(witness.coef, self.g)
        self.written = risk.as_written(self.g, self.x)
        if intercept is not None and (b := risk.reading.models[0].b) is not None:
            self.written[risk.size + risk.places[b.id]] = np.ravel(intercept)
        self.values = Evaluation(risk.stated, risk.values(self.written))

    @cached_property
    def broken(self) -> list[cp.Constraint]:
        """The constraints that do not hold exactly."""
        rules = self._risk.stated.rules
        return [rule for rule in rules if not is_met(rule, self.values.sides(rule))]

    def nearly_meets(self, share: float) -> bool:
        """Whether the `neighbours` at this share are as far off as any constraint is from holding."""
        others = list(self.neighbours(share)) if self.broken else []
        sides = [(rule, self.values.sides(rule)) for rule in self.broken]
        return all(
            is_met(rule, own, leeway(own, (each.sides(rule) for each in others)))
            for rule, own in sides
        )

    def neighbours(self, share: float) -> Iterator[Evaluation]:
        """The values at a few points that are off by rounding, and by this share of the variables."""
        risk, random = self._risk, np.random.default_rng(0)
        moves = risk.moves(self.g, self.x, share) + np.append(self.noise, np.zeros(len(self.x)))
        for _ in range(_PROBES):
            shape = 2, len(moves)
            standard, rounding = random.uniform(0.5, 1, shape) * random.choice([-1, 1], shape)
            moved = self.written * (1 + 8 * EPSILON * rounding)
            yield Evaluation(risk.stated, risk.values(moved + risk.written_moves(moves * standard)))


def upper_bound(risk: Risk, witness: Witness, beta: Floats, point: Point | None = None) -> Upper:
    """In standard units. `beta` is the dual point, which says how steep the risk is."""
    point = point or Point(risk, witness)
    value, g, x = point.values.objective / risk.units.objective, point.g, point.x
    if not math.isfinite(value):
        return Upper(math.inf, 0.0, False)
    z = np.zeros(len(risk.b)) if witness.z is None else np.abs(witness.z)
    prices = np.maximum(z, risk.slack_prices)

    broken, valid, charge, doubt = point.broken, point.nearly_meets(TOLERANCE), 0.0, 0.0
    if broken:
        # A violation costs its slack's price even where the answer's own multiplier is zero. With
        # no slack to pay, the optimum may put all the multipliers' weight on the worst row.
        violation = risk.cones.violation(risk.b - risk.G @ g - risk.A @ x)
        charge = dot(prices, violation)
        doubt = z[risk.slack_prices == 0].sum() * largest(violation)

    slopes = np.abs(beta)
    if witness.z is not None:  # a row at a kink may be on its steep side
        slopes = np.maximum(
            slopes, abs(risk.G).T @ np.where(risk.slack_prices, prices, 0.0) * (beta != 0)
        )
    # Standard units hide what cancels as written, such as an intercept against a column of years.
    hidden = (point.written / risk.units.columns.diagonal())[risk.size :] - x
    size = largest(g) + max(map(largest, risk.intercepts(x))) / risk.unit + largest(hidden)
    terms = (
        abs(value)
        + abs(risk.offset)
        + dot(np.abs(risk.q), np.abs(x))
        + dot(np.abs(risk.h), np.abs(g))
    )
    rounding = 1.5 * dot(slopes, point.noise) + 8 * EPSILON * terms
    rounding += 6 * EPSILON * size * summed_error(slopes) * bool(witness.coef.any() or hidden.any())
    # Then, and where a term may invert a nearly singular matrix, the objective's noise is measured.
    if largest(hidden) > _WILD or risk.cones.psd:
        moves = [
            abs(each.objective / risk.units.objective - value) for each in point.neighbours(0.0)
        ]
        # A few probes can miss the one direction in which a matrix is nearly singular.
        rounding = max(rounding, np.nan_to_num(moves).max() * (2 if risk.cones.psd else 1 / 4))
    # Where rounding could hide a violation as costly as the whole objective, nothing is bounded.
    hopeless = bool(broken) and rounding > 1e-3 * max(abs(value), 1.0)
    charge = max(charge, doubt)
    return Upper(value + charge, rounding, valid and not hopeless and math.isfinite(charge), charge)
