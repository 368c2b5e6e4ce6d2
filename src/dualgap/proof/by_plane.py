"""Both bounds for a layered risk: from a plane that lies below it, and from the primal's own value."""

from __future__ import annotations

import math

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dot, largest
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Plane
from dualgap.proof.lower import DualNorms, Lower
from dualgap.proof.upper import Point, Upper


def bounds_by_plane(
    risk: LayeredRisk, plane: Plane, point: Point, norms_of: DualNorms | None
) -> tuple[Lower, Upper]:
    """The units are the primal's own, so a constraint gets no leeway but that of rounding."""
    layers, value = risk.layers, point.values.objective
    # Each argument's rounding counts at the risk's slope in it.
    sizes = abs(layers.V) @ np.abs(point.written) + np.abs(layers.constant)
    cancelling = dot(plane.steepest, sizes) + dot(np.abs(layers.costs), np.abs(point.written))
    lower = _lower(risk, plane, point, norms_of)
    lower = lower._replace(rounding=lower.rounding + 2 * EPSILON * np.nan_to_num(cancelling))
    if not math.isfinite(value):
        return lower, Upper(math.inf, 0.0, False)
    steepest = abs(risk.outline.on_g).T @ plane.steepest + np.abs(layers.costs[: risk.size])
    steepest += np.abs(risk.by_model(risk.curvature) * point.coef) / 2
    rounding = dot(steepest, point.noise) + EPSILON * (8 * abs(value) + 2 * cancelling)
    return lower, Upper(value, rounding, math.isfinite(rounding) and point.nearly_meets(0.0))


def _lower(risk: LayeredRisk, plane: Plane, point: Point, norms_of: DualNorms | None) -> Lower:
    """If a − βᵀg lies below the risk, the optimum is at least a − Σ ‖Fᵀβ‖²/2c."""
    beta, z = -plane.gradient[: risk.size], plane.by_base[risk.layers.constraints]
    value, terms = plane.intercept()
    if not (math.isfinite(value) and np.isfinite(beta).all() and risk.outline.is_level(plane)):
        return Lower(-math.inf, 0.0, np.nan_to_num(beta, posinf=0.0, neginf=0.0), None)
    norms, errors, _ = norms_of(beta) if norms_of else risk.dual_norms(beta, point.coef)
    curvature = np.where(risk.curvature > 0, risk.curvature, np.inf)
    penalty = dot(norms, norms / curvature) / 2
    rounding = 8 * EPSILON * (terms + penalty) + dot(errors, (norms + errors) / curvature)
    # What is left of the slope in x is rounding, and counts at the present x.
    own = risk.outline.own
    rounding += dot(np.abs(plane.gradient[own]), np.abs(point.written[own]))
    if risk.is_ridge:
        return Lower(value - penalty, rounding, beta, z)
    return Lower(_without_ridge(risk, value - penalty, beta), rounding, beta, z)


def _without_ridge(risk: LayeredRisk, value: float, beta: Floats) -> float:
    """Where c = 0, the plane's slope Fᵀβ in w is paid for by the L1 penalty.

    If it is at most ρλ in each entry, then optimum ≥ value − ρ Σ λ|w| ≥ value − ρ (optimum − floor).
    """
    if risk.lasso is None:
        return -math.inf
    (weights, floor), (outputs, noise) = risk.lasso, risk.outputs(beta, dual=True)
    # An entry of w is g/scale, and Kβ has its slope times that scale.
    entries = risk.coordinates & (risk.by_model(risk.curvature) == 0)
    rho = largest((np.abs(outputs) + noise)[entries] / (weights * risk.entry_scales**2)[entries])
    return (value + rho * floor) / (1 + rho)
