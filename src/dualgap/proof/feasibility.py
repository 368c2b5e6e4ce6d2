"""Points of a cone program, and of its dual, that are feasible to rounding."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Mask, dot, largest
from dualgap.proof.cones import Free, Nonnegative
from dualgap.proof.program import ConeProgram
from dualgap.proof.projection import project


class DualPoint(NamedTuple):
    """Multipliers z, and the point `v` at which the quadratic term is replaced by its tangent."""

    z: Floats
    v: Floats


class Conditions(NamedTuple):
    """Further conditions on z: `equal` @ z = `totals`, and `above` @ z ≥ `least`."""

    equal: sparse.csr_array
    totals: Floats
    above: sparse.csr_array
    least: Floats


def coupled(program: ConeProgram) -> Mask:
    """The variables that P ties to others."""
    return np.diff(program.P.indptr) > (program.P.diagonal() != 0)


def residual(program: ConeProgram, point: DualPoint) -> Floats:
    """The Lagrangian's slope in each variable, less that of the variable's own square."""
    return program.A.T @ point.z + program.q + program.P @ (point.v * coupled(program))


def dual_point(
    program: ConeProgram, near: DualPoint, exempt: int = 0, extra: Conditions | None = None
) -> DualPoint | None:
    """A point of the dual cones at which the Lagrangian is bounded below; or None.

    Each variable with no square of its own gives an equality, except the first `exempt`.
    """
    rows, tied = len(program.b), np.flatnonzero(coupled(program))
    flat = (program.P.diagonal() == 0) | coupled(program)
    flat = exempt + np.flatnonzero(flat[exempt:])
    none = sparse.csr_array((0, rows))
    extra = extra or Conditions(none, np.zeros(0), none, np.zeros(0))
    slacks = len(extra.least)
    forward, backward = program.cones.dual_maps(rows)
    E = sparse.block_array(
        [
            [program.A[:, flat].T @ forward, program.P[flat][:, tied], None],
            [extra.equal @ forward, None, None],
            [extra.above @ forward, None, -sparse.eye_array(slacks)],
        ],
        format="csr",
    )
    e = np.concatenate([-program.q[flat], extra.totals, extra.least])
    free = np.append(program.cones.equalities, rows + np.arange(len(tied)))
    cones = [Free(free[:, None]), Nonnegative(rows + len(tied) + np.arange(slacks)[:, None])]
    start = np.concatenate([backward @ near.z, near.v[tied], extra.above @ near.z - extra.least])
    found = project(cones + program.cones.of_slacks(), E, e, start)
    if found is None:
        return None
    v = near.v.copy()
    v[tied] = found[rows : rows + len(tied)]
    return DualPoint(forward @ found[:rows], v)


def dual_value(program: ConeProgram, point: DualPoint, slopes: Floats) -> tuple[float, float]:
    """offset − bᵀz − ½vᵀPv − Σ slope²/2Pⱼⱼ, and a bound on its rounding.

    `slopes` is the `residual`. In a variable with no square it is only rounding, which is counted
    at the variable's present size.
    """
    tied = point.v * coupled(program)
    curvature = program.P.diagonal() * ~coupled(program)
    bends = curvature > 0
    squares = dot(slopes[bends], slopes[bends] / curvature[bends]) / 2
    value = program.offset - dot(program.b, point.z) - dot(tied, program.P @ tied) / 2 - squares
    sizes = abs(program.A).T @ np.abs(point.z) + np.abs(program.q) + abs(program.P) @ np.abs(tied)
    terms = abs(program.offset) + dot(np.abs(program.b), np.abs(point.z)) + squares
    open_ = dot(np.abs(slopes[~bends]), np.abs(point.v[~bends]))
    return float(value), float(8 * EPSILON * (terms + dot(sizes, np.abs(point.v))) + open_)


def primal_point(
    program: ConeProgram, near: Floats, equal: sparse.csr_array | None = None
) -> Floats | None:
    """A point near this one whose slacks are in their cones, and with `equal` @ v = 0; or None."""
    count, zero = len(near), program.cones.zero
    slacks = sparse.eye_array(len(program.b), format="csc")[:, zero:]
    equal = sparse.csr_array((0, count)) if equal is None else equal
    E = sparse.block_array([[program.A, slacks], [equal, None]], format="csr")
    cones = [Free(np.arange(count)[:, None]), *program.cones.of_slacks(count - zero)]
    start = np.append(near, (program.b - program.A @ near)[zero:])
    found = project(cones, E, np.append(program.b, np.zeros(equal.shape[0])), start)
    return None if found is None else found[:count]


def enclosure(program: ConeProgram, v: Floats, z: Floats) -> tuple[float, float]:
    """Bounds on the optimum, from what a solver returned. Its status has no part in them."""
    low, high = -np.inf, np.inf
    if (point := dual_point(program, DualPoint(z, v))) is not None:
        value, rounding = dual_value(program, point, residual(program, point))
        low = value - rounding
    if (inside := primal_point(program, v)) is not None:
        size = np.abs(inside)
        terms = size @ (abs(program.P) @ size + np.abs(program.q) + abs(program.A).T @ np.abs(z))
        high = program.value(inside) + 100 * EPSILON * (terms + abs(program.offset))
    return low, high


def without_objective(program: ConeProgram) -> ConeProgram:
    return replace(program, P=sparse.csr_array(program.P.shape), q=0 * program.q, offset=0.0)


def is_negative(weights: Floats, ray: Floats) -> bool:
    """Whether the inner product is below zero by more than cancellation could explain."""
    return bool(dot(weights, ray) < -1e-9 * dot(np.abs(weights), np.abs(ray)))


def cleaned(ray: Floats) -> list[Floats]:
    """A solver's ray as it is, and without what it may still have of the point that it left."""
    return [ray * (np.abs(ray) > trace * largest(ray)) for trace in (0.0, 1e-5, 1e-2)]


def is_unbounded(program: ConeProgram, ray: Floats) -> bool:
    """Whether a direction near this one keeps every constraint and lowers the objective for ever."""
    directions = replace(program, b=0 * program.b)
    found = (primal_point(directions, each, program.P) for each in cleaned(ray))
    return any(each is not None and is_negative(program.q, each) for each in found)


def is_infeasible(program: ConeProgram, ray: Floats) -> bool:
    """Whether multipliers near these add the constraints up to 0 ≤ bᵀz < 0, as in Farkas's lemma."""
    found = dual_point(without_objective(program), DualPoint(ray, 0 * program.q))
    return found is not None and is_negative(program.b, found.z)
