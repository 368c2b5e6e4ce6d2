"""A risk with what solvers ask of it. No proof depends on any of this."""

from __future__ import annotations

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, largest
from dualgap._support.lazy import cached_property
from dualgap.derivation.reduction import Reduction
from dualgap.problems import NEGLIGIBLE
from dualgap.proof.lower import Lower
from dualgap.proof.risk import Risk


class Derived(Risk):
    @property
    def ridges(self) -> Floats:
        """Each model's c of ½c‖w‖², or one of the usual size where it has no such term."""
        curvature = self.curvature[: self.models]
        return np.where(curvature, curvature, self.radii**2 if self.quadratic else 1.0)

    @property
    def written_ridge(self) -> float:
        """The first model's c as it is written, or 0."""
        return float(self.curvature[0] * self.units.objective / self.unit**2)

    @cached_property
    def beyond_box(self) -> Mask:
        """The multipliers that no box QP has: of curved cones, and of sums over many rows' variables."""
        many = np.diff(self.A.indptr) > max(self.rows / 4, 16)
        return many | (np.arange(len(self.b)) >= self.cones.linear)

    @cached_property
    def polyhedral(self) -> bool:
        """Whether the risk is piecewise linear or quadratic, with a dual that SMO can take."""
        return self.is_ridge and not self.beyond_box.any() and not self.coupled.any()

    @cached_property
    def reduction(self) -> Reduction:
        """The whole dual if the risk is polyhedral, and otherwise its polyhedral part."""
        return Reduction(self, self.ridges, np.zeros(len(self.b)), np.zeros(self.models))

    @cached_property
    def _products(self) -> list[tuple[Floats, Floats]]:
        return []

    def lasting_product(self, coef: Floats) -> Floats:
        """`product` for a constraint's direction, which comes again in many multiples."""
        unit = coef[np.abs(coef).argmax()] or 1.0
        for known, values in self._products:
            if largest(known - coef / unit) <= 8 * EPSILON:
                return unit * values
        self._products.append((coef / unit, self.product(coef / unit)))
        return unit * self._products[-1][1]

    def bounded(self, dual: Lower) -> Mask:
        """The first model's entries whose loss has its multipliers at an end other than zero.

        A constraint's multiplier adds to β too, and is left out.
        """
        if not self.cones.nonneg:
            return self.main(np.zeros(self.size, bool))
        reduction, qp, beta = self.reduction, self.reduction.qp, dual.beta
        of_loss = reduction.on_rows & (np.isfinite(qp.upper - qp.lower) | (qp.ridge > 0))
        if dual.z is not None:
            others = ~of_loss & (np.diff(qp.M.indptr) > 0)
            beta = self.beta(dual.z * ~(reduction.rows_of(others) | self.beyond_box))
        own, at_end = beta / (self.curvature[0] or 1.0), np.zeros(self.size, bool)
        for limit in qp.lower, qp.upper:
            end = np.bincount(reduction.row, np.where(of_loss, limit, 0.0), self.size)
            at_end |= (end != 0) & (np.abs(own - end) <= NEGLIGIBLE * np.abs(own))
        return self.main(at_end)
