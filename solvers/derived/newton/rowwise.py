"""A smooth risk Σᵢ ℓᵢ(fᵢ), in which each row has a loss of its own and f = Kp + b."""

from __future__ import annotations

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap.core.task import Answer
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Plane
from dualgap.solvers.derived.newton.descent import level_plane
from dualgap.solvers.derived.newton.hessian import Hessian
from dualgap.solvers.derived.newton.smoothing import kinked, size_of_f
from dualgap.solvers.derived.newton.tangent import Tangent

# A slope is looked for within this many times the size of f, by so many halvings.
_FARTHEST, _HALVINGS = 50.0, 22


class RowwiseLoss:
    """The risk as a function of f, divided by the c of ½c‖w‖². At the optimum, p = −ℓ′(f)."""

    def __init__(self, risk: LayeredRisk) -> None:
        self.risk, self._on_g, self._ridge = risk, risk.outline.on_g, risk.curvature[0]
        self._to_g, self._costs = self._on_g.T, risk.layers.costs[: risk.size]
        #: How the arguments change when f rises by one on every row.
        self._rise = self._on_g @ np.ones(risk.size)
        self.size_of_f = size_of_f(risk, risk.layers.constant)
        self.farthest = _FARTHEST * self.size_of_f

    @classmethod
    def of(cls, risk: LayeredRisk) -> RowwiseLoss | None:
        """None if the risk does not have this form."""
        is_one_function = len(risk.functions) == 1 and risk.reading.models[0].b is not None
        has_only_intercept = is_one_function and len(risk.outline.origin) == 1
        if not has_only_intercept or not risk.is_ridge or any(kinked(risk.layers)):
            return None
        loss = cls(risk)
        return loss if loss._intercept_is_in_f() and loss._has_diagonal_hessian() else None

    def _intercept_is_in_f(self) -> bool:
        layers, own = self.risk.layers, self.risk.outline.own
        slopes = np.append(layers.V[:, own].toarray(), layers.costs[own])
        return np.allclose(slopes, np.append(self._rise, self._costs.sum()), 1e-12, 0)

    def _has_diagonal_hessian(self) -> bool:
        """Seen at one random point. Were it wrong, steps would stall, and the next method go on."""
        f, change = self.size_of_f * np.random.default_rng(0).normal(size=(2, self.risk.size))
        here = self.tangent(f)
        response = self._to_g @ Hessian(here).bend(self._on_g @ change) / self._ridge
        return largest(response - self.curvatures(here) * change) < 1e-9 * largest(response)

    def tangent(self, f: Floats) -> Tangent:
        layers = self.risk.layers
        return Tangent(layers, [None] * len(layers.layers), layers.constant + self._on_g @ f)

    def value(self, here: Tangent, f: Floats) -> float:
        """Σ ℓ(f), where `here` is the tangent at f."""
        return (here.exact_value + dot(self._costs, f)) / self._ridge

    def coef(self, here: Tangent) -> Floats:
        """−ℓ′(f), which falls as f rises."""
        return -(self._to_g @ here.by_base + self._costs) / self._ridge

    def coef_at(self, f: Floats) -> Floats:
        return self.coef(self.tangent(f))

    def curvatures(self, here: Tangent) -> Floats:
        """ℓ″(f)"""
        return self._to_g @ Hessian(here).bend(self._rise) / self._ridge

    def level_plane(self, touching: Floats) -> Plane:
        """The plane that touches the risk near these values of f, and has no slope in b."""
        return level_plane(self.risk.outline, self.tangent(touching))

    def answer(self, coef: Floats, b: float, plane: Plane, steps: int) -> Answer:
        witness = Witness(coef, np.array([0.0, b]), None, plane.touch)
        return Answer(self.risk.main(coef), b, iterations=steps, witness=witness)

    def touching(self, coef: Floats, f: Floats) -> Floats:
        """The t near f at which −ℓ′(t) = coef; or as near to that as the loss's slopes come."""
        at_f = self.coef_at(f)
        near, at_near = f, at_f
        far = f + np.sign(at_f - coef) * self.farthest
        at_far = self.coef_at(far)
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            at_middle = self.coef_at(middle)
            is_short = (at_middle - coef) * (at_f - coef) > 0
            near, at_near = np.where(is_short, middle, near), np.where(is_short, at_middle, at_near)
            far, at_far = np.where(is_short, far, middle), np.where(is_short, at_far, at_middle)
        with np.errstate(all="ignore"):
            share = np.nan_to_num((coef - at_near) / (at_far - at_near))
        return near + np.clip(share, 0.0, 1.0) * (far - near)
