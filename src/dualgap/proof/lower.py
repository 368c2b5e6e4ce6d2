"""Lower bounds on a primal's optimum: weak duality, at a dual point that has been made feasible.

An equality left open would cost its residual times the optimal value of its variable, which
nothing here bounds. So a point that cannot be made feasible gives no bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Mask, dot, largest
from dualgap.gram import Gram
from dualgap.proof.feasibility import (
    Conditions,
    DualPoint,
    cleaned,
    dual_point,
    dual_value,
    is_negative,
    residual,
    without_objective,
)
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.program import ConeProgram
from dualgap.proof.projection import MOST_DENSE
from dualgap.proof.risk import Risk

#: From β: each model's dual norm of it, a bound on that's error, and Kβ.
DualNorms = Callable[[Floats], tuple[Floats, Floats, Floats]]

_NEGLIGIBLE = 1e-3
# The room to leave under a limit on a norm, in turn. With none, the norm is made zero.
_MARGINS = 1e-13, 1e-11, 1e-9, 1e-7, 0.0, 0.0


class Lower(NamedTuple):
    """`value` is −∞ if there is no bound. `beta` and `z` are the dual point, feasible if there is."""

    value: float
    rounding: float
    beta: Floats
    z: Floats | None


def lower_bound(risk: Risk, witness: Witness, norms_of: DualNorms | None = None) -> Lower:
    norms_of = norms_of or (lambda beta: risk.dual_norms(beta, witness.coef))
    if witness.z is None:
        return Lower(-math.inf, 0.0, 0 * witness.coef, None)
    g = risk.outputs(witness.coef)[0]
    near = DualPoint(witness.z, np.append(g, witness.x))
    bounds = [Lower(-math.inf, 0.0, risk.beta(witness.z), witness.z)]
    has_limits = (~risk.unpriced & (risk.curvature[: risk.models] == 0)).any()
    for negligible in (_NEGLIGIBLE, 0.0)[: 1 + has_limits]:
        if found := _feasible(risk, risk.program, near, norms_of, negligible):
            bounds.append(_weak_duality(risk, *found))
            none_was_zeroed = found[1].all()
            if none_was_zeroed or largest(found[0].z - witness.z) <= 1e-6 * largest(witness.z):
                break
    return max(bounds, key=lambda bound: bound.value)


def _weak_duality(risk: Risk, point: DualPoint, norms: Floats, errors: Floats) -> Lower:
    # Over w, the least of −βᵀFw + rt + ½ct² with t ≥ ‖w‖ is −(‖Fᵀβ‖ − r)₊²/2c.
    slopes, own = residual(risk.program, point), slice(risk.size, risk.size + risk.models)
    curvature = risk.curvature[: risk.models]
    slopes[: risk.size], slopes[own] = 0.0, np.maximum(norms - slopes[own], 0.0) * (curvature > 0)
    value, rounding = dual_value(risk.program, point, slopes)
    rounding += dot(errors, (slopes[own] + errors) / np.where(curvature, curvature, np.inf))
    return Lower(
        value if math.isfinite(value) else -math.inf, rounding, risk.beta(point.z), point.z
    )


def _feasible(
    risk: Risk,
    program: ConeProgram,
    near: DualPoint,
    norms_of: DualNorms,
    negligible: float = _NEGLIGIBLE,
) -> tuple[DualPoint, Floats, Floats] | None:
    """A feasible dual point, with its norms and their errors.

    Where ‖w‖ is not squared in the objective, the dual also asks that ‖Fᵀβ‖ ≤ r, the slope in t.
    If r is a `negligible` share of that norm, the first thing tried is Fᵀβ = 0.
    """
    own = slice(risk.size, risk.size + risk.models)
    limited, idle = program.P.diagonal()[own] == 0, risk.unpriced
    point = dual_point(program, near, own.stop, _no_model(risk, program, idle))
    for margin in _MARGINS:
        if point is None:
            break
        beta = -(risk.G.T @ point.z + program.q[: risk.size])
        norms, errors, outputs = norms_of(beta)
        norms, errors = norms * ~idle, errors * ~idle
        limits = residual(program, point)[own]
        broken = limited & ~idle & (norms + errors > limits)
        if not broken.any():
            return point, norms, errors

        # Where r is all but zero, or the norm cannot be brought under it, Fᵀβ is made zero.
        was_cut = margin != _MARGINS[0]
        dual = _Dual(beta, outputs, norms, limits, 2 * errors + margin * norms, was_cut)
        hopeless = broken & (limits < negligible * norms) if margin else broken
        moved = _moved(risk, program, point, dual, limited, idle | hopeless)
        if moved is None and (hopeless != broken).any():
            hopeless = broken
            moved = _moved(risk, program, point, dual, limited, idle | hopeless)
        point, idle = moved, idle | hopeless
    return None


def _moved(
    risk: Risk, program: ConeProgram, point: DualPoint, dual: _Dual, limited: Mask, idle: Mask
) -> DualPoint | None:
    """A point near this one that meets the first of the `_conditions` that can be met."""
    for conditions in _conditions(risk, program, dual, limited & ~idle, idle):
        if moved := dual_point(program, point, risk.size + risk.models, conditions):
            return moved
    return None


def _conditions(
    risk: Risk, program: ConeProgram, dual: _Dual, limited: Mask, idle: Mask
) -> Iterator[Conditions]:
    """Each way to bring the `limited` models' norms under their limits, and the `idle` ones' to zero."""
    if risk.quadratic:
        ways = [_tangent_cuts(risk, program, limited, dual)]
        # What a cut leaves is of second order. Another would cost a pass, and leave some again.
        if dual.was_cut and _has_own_multipliers(risk, program, limited):
            ways.insert(0, _shrinking(risk, program, limited, dual._replace(limits=np.inf)))
    else:
        ways = [_shrinking(risk, program, limited, dual)]
        if ways[0].above.nnz:  # r is a constraint's multiplier, so it may rise and leave β as it is
            ways.insert(0, _shrinking(risk, program, limited, dual._replace(limits=np.inf)))
    second = _no_model(risk, program, idle)
    for first in ways:
        yield Conditions(
            equal=sparse.vstack([first.equal, second.equal], "csr"),
            totals=np.append(first.totals, second.totals),
            above=sparse.vstack([first.above, second.above], "csr"),
            least=np.append(first.least, second.least),
        )


class _Dual(NamedTuple):
    """β with Kβ; and for each model its dual norm, the limit on that, and the room to leave."""

    beta: Floats
    outputs: Floats
    norms: Floats
    limits: Floats | float
    spare: Floats
    was_cut: bool


def _slopes_in_t(risk: Risk, program: ConeProgram, models: Mask) -> tuple[sparse.csr_array, Floats]:
    """R and r₀, with r = Rz + r₀ for these models."""
    columns = risk.size + np.flatnonzero(models)
    return sparse.csr_array(program.A[:, columns].T), program.q[columns]


def _has_own_multipliers(risk: Risk, program: ConeProgram, models: Mask) -> bool:
    """Whether each model's r has a multiplier that is no part of β."""
    R = _slopes_in_t(risk, program, models)[0]
    return bool(models.any() and (abs(R) @ (np.diff(risk.G.indptr) == 0)).all())


def _tangent_cuts(risk: Risk, program: ConeProgram, limited: Mask, dual: _Dual) -> Conditions:
    """r − uᵀβ ≥ spare, where u = Kβ/‖Fᵀβ‖ is the norm's gradient."""
    u = np.zeros((risk.models, risk.size))
    for model, span in enumerate(risk.spans):
        u[model, span] = dual.outputs[span] / (dual.norms[model] or 1.0)
    R, constant = _slopes_in_t(risk, program, limited)
    above = sparse.csr_array(R + (risk.G @ u[limited].T).T)
    least = dual.spare[limited] - constant - u[limited] @ program.q[: risk.size]
    return Conditions(above[:0], least[:0], above, least)


def _shrinking(risk: Risk, program: ConeProgram, limited: Mask, dual: _Dual) -> Conditions:
    """For an LP, whose norm has many corners: β becomes θβ, and r ≥ θ‖Kβ‖∞ + spare."""
    with np.errstate(all="ignore"):
        theta = np.fmin((dual.limits - dual.spare) / dual.norms, 1.0).clip(0.0)
    R, constant = _slopes_in_t(risk, program, limited)
    entries = np.flatnonzero(risk.by_model(limited))
    totals = -(risk.by_model(theta) * dual.beta + program.q[: risk.size])[entries]
    least = (theta * dual.norms + 0.75 * dual.spare)[limited] - constant
    return Conditions(sparse.csr_array(risk.G[:, entries].T), totals, R, least)


def _spanning_columns(gram: Gram) -> sparse.csr_array:
    """Φ such that Φᵀβ = 0 gives Kβ = 0: the features if there are few, or else one for each distinct row."""
    features = gram.features
    if features is not None and 0 < min(features.width, gram.size - features.width) < MOST_DENSE:
        return sparse.csr_array(features.packed.matrix[features.rows])
    every = np.arange(gram.size)
    twins = every if gram.twins is None else gram.twins
    return sparse.csr_array((np.ones(gram.size), (every, twins)), (gram.size, gram.size))


def _no_model(risk: Risk, program: ConeProgram, idle: Mask) -> Conditions:
    """Φᵀβ = 0 and r ≥ 0, for the `idle` models."""
    blocks, totals = [sparse.csr_array((0, len(program.b)))], [np.zeros(0)]
    for model, gram, entries in risk.functions:
        if idle[model]:
            columns = _spanning_columns(gram)
            blocks.append((risk.G[:, entries] @ columns).T)
            totals.append(-(columns.T @ program.q[entries]))
    R, constant = _slopes_in_t(risk, program, idle)
    return Conditions(sparse.vstack(blocks, "csr"), np.concatenate(totals), R, -constant)


def least_norm(risk: Risk, ray: Floats) -> tuple[float, Floats]:
    """What a ray proves of the norm of any feasible model: ∞ if there is none, and 0 if nothing.

    Also the ray itself, as it was checked. By Farkas's lemma, Σ ‖w‖ (‖Fᵀβ‖ − r) ≥ −bᵀz.
    """
    program, own = without_objective(risk.program), slice(risk.size, risk.size + risk.models)
    near = DualPoint(ray, 0 * program.q)

    def norms_of(beta: Floats) -> tuple[Floats, Floats, Floats]:
        return risk.dual_norms(beta, 0 * beta)

    for each in cleaned(ray):
        found = _feasible(risk, program, near._replace(z=each), norms_of)
        if found is not None and is_negative(program.b, found[0].z):
            return math.inf, found[0].z
    point = dual_point(program, near, own.stop)
    if point is None or not is_negative(program.b, point.z):
        return 0.0, ray
    norms, errors, _ = norms_of(-(risk.G.T @ point.z))
    excess = np.maximum(norms + errors - residual(program, point)[own], 0.0).sum()
    return -dot(program.b, point.z) / excess if excess else math.inf, point.z
