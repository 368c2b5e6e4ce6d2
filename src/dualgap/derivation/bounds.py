"""Bounds on the optimum of a primal as it is written.

The upper one is the primal's own objective, at a point that its own constraints accept. The lower
one is weak duality in the cone program, whatever reduction found the multipliers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, dot, largest
from dualgap._support.lazy import cached_property, cp
from dualgap.derivation import cone
from dualgap.derivation.reduction import Reduction, onto_equalities
from dualgap.derivation.risk import Risk, Witness
from dualgap.problems import NEGLIGIBLE

#: A constraint, primal or dual, counts as met to this share of its terms. The rest is charged for.
TOLERANCE = 1e-8


class Bound(NamedTuple):
    """`estimate` is the value with violated constraints priced; it is a bound if `valid`."""

    estimate: float
    rounding: float
    valid: bool


def _prices(rule: cp.Constraint) -> Floats:
    """The size of each entry's multiplier; for a cone, the largest."""
    sizes = [np.abs(each.value) for each in rule.dual_variables if each.value is not None]
    if len(sizes) == 1 and sizes[0].shape == rule.shape:
        return sizes[0]
    return np.array(max(map(largest, sizes), default=0.0))


class Derived(Risk):
    """A risk with its bounds."""

    @cached_property
    def reduction(self) -> Reduction:
        """The whole dual if the risk is polyhedral, and otherwise its polyhedral part."""
        return Reduction(self, self.ridges, np.zeros(len(self.b)), np.zeros(self.models))

    @cached_property
    def _steepest(self) -> Floats:
        """How steep the risk can be in each entry of g, as far as a box says."""
        qp = self.reduction.qp
        ends = np.abs([qp.lower, qp.upper])
        return (
            abs(qp.M)
            @ np.where(np.isfinite(ends), ends, 0.0).max(axis=0, initial=0.0)
            * (self.curvature[0] or 1.0)
        )

    @cached_property
    def _steepness(self) -> list[float]:
        """How much each constraint moves with its variables, so that its units do not decide if it is met."""
        random, values = np.random.default_rng(0), []
        for _ in range(2):
            self.assign(random.uniform(1, 2, self.size), random.uniform(1, 2, len(self.q)), None)
            values.append(
                [
                    np.concatenate([np.ravel(part.value) for part in rule.args])
                    for rule in self.rules
                ]
            )
        return [
            largest(np.nan_to_num(a - b, posinf=0, neginf=0)) for a, b in zip(*values, strict=True)
        ]

    @cached_property
    def _mending(self) -> list[Floats]:
        """For each constraint, what the objective charges for a unit of its cheapest slack variable.

        A violation costs that much even where an answer's own multiplier is zero, or is wrong.
        """
        entries, prices = self.A.tocoo(), np.full(len(self.b), np.inf)
        slack = (entries.col >= self.models) & (self.q[entries.col] != 0) & (entries.data != 0)
        costs = np.abs(self.q[entries.col[slack]] / entries.data[slack])
        np.minimum.at(prices, entries.row[slack], costs)
        self.assign(np.ones(self.size), np.ones(len(self.q)), np.nan_to_num(prices, posinf=0))
        return [_prices(rule) for rule in self.rules]

    def dual_point(self, witness: Witness) -> Floats:
        if witness.z is not None:
            return self.beta(witness.z)
        found = self.slope(self.outputs(witness.coef)[0], witness.x)
        return 0 * witness.coef if found is None else -found[1]

    def upper(self, witness: Witness, beta: Floats) -> Bound:
        """Leaves the primal's variables and multipliers at the witness's values."""
        (g, noise), x = self.outputs(witness.coef), witness.x.copy()
        x[: self.models] = self.norms(witness.coef, g)
        size = largest(g) + max(map(largest, self.intercepts(x)))
        with np.errstate(all="ignore"):
            facts = zip(self.rules, self._steepness, self._mending, strict=True)
            self.assign(g, x, witness.z)
            value, charge, doubt, valid = float(self.problem.value), 0.0, 0.0, True
            for rule, steepness, mending in facts:
                if (excess := np.abs(rule.violation())).any():
                    prices = _prices(rule)
                    charge += float((np.maximum(prices, mending) * excess).sum())
                    # With no slack to pay, the optimum may put all its weight on the worst entry.
                    doubt += float((prices * (mending == 0)).sum() * largest(excess))
                    valid &= largest(excess) <= TOLERANCE * max(
                        size * min(1e3 * steepness, 1.0),
                        *(largest(part.value) for part in rule.args),
                    )
        if not math.isfinite(value + charge):
            return Bound(math.inf, 0.0, False)
        slopes = (
            np.abs(beta)
            if witness.z is None
            else np.maximum(np.abs(beta), self._steepest * (beta != 0))
        )
        terms = (
            abs(value)
            + abs(self.offset)
            + dot(np.abs(self.q), np.abs(x))
            + dot(np.abs(self.h), np.abs(g))
        )
        rounding = (
            dot(1.5 * slopes, noise + 4 * EPSILON * size * witness.coef.any()) + 8 * EPSILON * terms
        )
        return Bound(value + charge, rounding + max(charge, doubt), valid)

    def lower(
        self, witness: Witness, beta: Floats, norms: tuple[Floats, Floats] | None = None
    ) -> Bound:
        """`norms` are β's, for each model, with their errors."""
        count, curvature, x = self.models, self.curvature, witness.x
        if witness.z is None:  # the tangent plane is below a convex risk
            g = self.outputs(witness.coef)[0]
            value, _, open_ = self.slope(g, x) or (-math.inf, g, 0 * x)
            terms, sizes = (
                abs(value) + dot(np.abs(beta), np.abs(g)),
                np.full(len(x), np.abs(beta).sum()),
            )
            value, curvature = value + dot(beta, g), curvature * (np.arange(len(x)) < count)
        else:
            z, bent = witness.z, self.P @ (x * self.coupled)
            value, open_ = (
                self.offset - dot(self.b, z) - dot(x, bent) / 2,
                self.A.T @ z + self.q + bent,
            )
            terms, sizes = (
                abs(self.offset) + dot(np.abs(self.b), np.abs(z)),
                abs(self.A).T @ np.abs(z) + np.abs(self.q),
            )
        norm, error = norms or self.dual_norms(beta, witness.coef)
        open_[:count] = np.maximum(norm - open_[:count], 0.0)
        # Where x has curvature, what is left of its equality costs a known amount. Elsewhere it
        # costs itself times the optimal x, for which this x and the usual size of its entries stand in.
        bends = curvature > 0
        value -= dot(open_[bends], open_[bends] / curvature[bends]) / 2
        reach = np.abs(x) + math.sqrt(dot(x, x) / len(x))
        charge = dot(np.abs(open_[~bends]), reach[~bends])
        valid = (np.abs(open_) <= 100 * TOLERANCE * (sizes + sizes.mean()))[
            ~bends
        ].all() and math.isfinite(value)
        slopes = np.where(bends, open_ / np.where(bends, curvature, 1.0), reach)[:count]
        rounding = dot(slopes, error) + 8 * EPSILON * (terms + abs(value) + dot(sizes, np.abs(x)))
        return Bound(value - charge, rounding, bool(valid))

    def dual_norms(self, beta: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """Mostly β is a multiple of the coefficients but for rounding, which saves a pass."""
        at = [span.start + np.abs(coef[span]).argmax() for span in self.spans]
        c = self.by_model(beta[at] / np.where(coef[at], coef[at], 1.0))
        if self.quadratic and largest(beta - c * coef) <= 64 * EPSILON * largest(beta):
            twin, (outputs, noise) = c * coef, np.array(self.outputs(coef)) * [c, np.abs(c)]
        else:
            twin, (outputs, noise) = beta, self.outputs(beta, dual=True)
        norms = self.norms(twin, outputs, dual=True)
        if not self.quadratic:
            return norms, self.norms(twin, noise, dual=True)
        errors = np.abs(twin) * noise + 2 * np.abs((beta - twin) * outputs)
        return norms, np.sqrt(norms**2 + [errors[span].sum() for span in self.spans]) - norms

    def multipliers_for(self, beta: Floats, coef: Floats) -> Floats:
        """z whose β is near this one, which goes with the model `coef`."""
        if self.polyhedral and self.reduction.by_coefficients:
            return self.feasible(
                self.reduction.multipliers(
                    self._variables(beta / self.by_model(self.curvature[: self.models]))
                )
            )
        g = self.outputs(coef)[0]
        point = cone.nearest_dual(self, beta, g, self.norms(coef, g))
        if self.quadratic:
            return self.within_norms(point)
        # An LP's bound is only as exact as ‖Ku‖∞, so a u that is feasible as it is does better.
        return min(
            self.within_norms(point), self.within_norms(point, beta), key=lambda z: dot(self.b, z)
        )

    def within_norms(self, point: cone.Point, beta: Floats | None = None) -> Floats:
        """The point's z. Where ‖w‖ is not squared the dual limits ‖β‖, and z is made to respect that."""
        if point.status == "solved" and not self.curvature[: self.models].all():
            beta = self.beta(point.z) if beta is None else beta
            point = cone.along(
                self, beta, self.norms(beta, self.outputs(beta, dual=True)[0], dual=True)
            )
        return self.feasible(point.z if point.status == "solved" else 0 * point.z)

    def feasible(self, z: Floats) -> Floats:
        """Without the negative multipliers that rounding leaves. Clarabel's own are inside their cones."""
        z, signed = np.nan_to_num(z), slice(self.cones.zero, self.cones.zero + self.cones.nonneg)
        z[signed] = np.maximum(z[signed], 0.0)
        return z

    def _variables(self, coef: Floats) -> Floats:
        qp = self.reduction.qp
        y, own = self.reduction.variables(coef), self.reduction.on_rows
        if not own.all():  # slacks take up what they can first
            y[~own] = np.clip(
                np.linalg.lstsq(qp.E[:, np.flatnonzero(~own)].toarray(), qp.e - qp.E @ y)[0],
                qp.lower[~own],
                qp.upper[~own],
            )
        return onto_equalities(y, qp.E, qp.e, qp.lower, qp.upper)

    def witness(self, coef: Floats, intercept: Floats | float, beta: Floats | None) -> Witness:
        """For a model that came alone: the best x, and multipliers near `beta`."""
        g, b, x = self.outputs(coef)[0], self.reading.models[0].b, np.zeros(len(self.q))
        x[: self.models], free = self.norms(coef, g), np.arange(len(x)) >= self.models
        if b is not None:
            x[self.places[b.id]], free[self.places[b.id]] = intercept, False
        if beta is None:
            beta = self._beta_of(coef, g, x)
        z = self.multipliers_for(beta, coef)
        owner = self.reduction.qp.owner if self.polyhedral else None
        if (
            owner is not None
            and self.reduction.by_coefficients
            and np.isin(np.flatnonzero(~free)[self.models :], owner).all()
        ):
            shared = np.where(free[owner], np.nan, -x[owner])
            return Witness(coef, self.reduction.primal(self._variables(coef), g, shared), z)
        for slack in (0.0, TOLERANCE / 10):
            found = Witness(coef, cone.at_model(self, g, x, free, slack).x, z)
            if np.isfinite(found.x).all() and self.upper(found, beta).valid:
                return found
        return Witness(coef, x, z)

    def _beta_of(self, coef: Floats, g: Floats, x: Floats) -> Floats:
        """The multiple of the coefficients that would be β if they were optimal."""
        if self.ridged or not x[0]:
            return self.by_model(self.curvature[: self.models]) * coef
        point = cone.on_subspace(self, [g[None] / x[0]])
        return (
            coef * max(dot(self.beta(point.z), g), 0.0) / x[0] ** 2
            if point.status == "solved"
            else coef
        )

    def bounded(self, beta: Floats) -> Mask:
        """The entries of β at an end of their range other than zero."""
        reduction, qp = self.reduction, self.reduction.qp
        ends = [
            np.bincount(reduction.row, np.where(reduction.on_rows, end, 0.0), self.size)
            for end in (qp.lower, qp.upper)
        ]
        own = beta / (self.curvature[0] or 1.0)
        return np.any(
            [(end != 0) & (np.abs(own - end) <= NEGLIGIBLE * np.abs(own)) for end in ends], axis=0
        )
