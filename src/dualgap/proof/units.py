"""A cone program in units in which its variables, rows and terms are all of size about one.

This is done once, on the way in. It changes no optimum: variables are shifted and mixed, rows are
transformed in ways that keep their cones, and the objective is divided by a number.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, largest
from dualgap._support.threads import blas_limit
from dualgap.proof.cones import Exponential
from dualgap.proof.program import ConeProgram
from dualgap.proof.sizes import (
    Shape,
    Spread,
    balanced,
    power_of_two,
    row_norms,
    unrotated,
    upper_quartile,
)

# A column is centred if the columns before it explain all but this share of it.
_NEARLY_ALL = 0.05
_MOST_CENTRED = 64
# What is left of a sum is only its rounding if it is under this share of its terms.
_NOISE = 64 * EPSILON


class Layout(NamedTuple):
    """The first `outputs` variables are models' values, and the next `norms` their norms, which
    share one unit. `radius` is the root of the largest k(x, x), and `rows` counts the training rows.
    """

    outputs: int
    norms: int
    radius: float
    rows: int


@dataclass(frozen=True, eq=False)
class Units:
    """The variables as written are `columns` @ v + `origin`, and the objective is `objective` times
    the standard one. The matrices in `rows`, applied in turn, give the standard rows.
    """

    columns: sparse.csr_array
    origin: Floats
    rows: tuple[sparse.csr_array, ...] = ()
    objective: float = 1.0

    @classmethod
    def as_written(cls, program: ConeProgram) -> Units:
        return cls(sparse.eye_array(len(program.q), format="csr"), np.zeros(len(program.q)))

    def variables(self, v: Floats) -> Floats:
        return self.columns @ v + self.origin

    def multipliers(self, z: Floats) -> Floats:
        for matrix in reversed(self.rows):
            z = matrix.T @ z
        return self.objective * z


def standardised(program: ConeProgram, layout: Layout) -> tuple[ConeProgram, Units]:
    shape, rotation = unrotated(program)
    shape, mixing, origin = _centred(shape, layout)
    sizes = _column_sizes(shape, layout)
    objective = _objective_size(shape.program, sizes, layout)
    sizes = _sized_by_cost(shape.program, sizes, objective)
    units = sizes.copy()
    units[: layout.outputs + layout.norms] = sizes[0]
    scaled, own = _scaled(shape, rotation, sizes, units, objective)
    return scaled, replace(own, columns=sparse.csr_array(mixing @ own.columns), origin=origin)


def rescaled(program: ConeProgram, v: Floats | None = None) -> tuple[ConeProgram, Units]:
    """Any program, in units taken from a rough solution v; or without one, from its constants."""
    shape, rotation = unrotated(program)
    if v is None:
        sizes = Spread(shape)(np.zeros(len(program.q)))
        sizes = np.where(sizes > 0, sizes, upper_quartile(sizes) or 1.0)
        objective = upper_quartile(_costs(program, sizes))
    else:
        sizes = np.maximum(np.abs(v), (upper_quartile(np.abs(v)) or 1.0) / 30)
        objective = max(abs(program.value(v)), 1e-6 * _costs(program, np.abs(v)).sum()) / 10
    return _scaled(shape, rotation, sizes, sizes, objective or 1.0)


def without_noise(total: Floats, terms: Floats) -> Floats:
    return total * (np.abs(total) > _NOISE * terms)


def _centred(shape: Shape, layout: Layout) -> tuple[Shape, sparse.csr_array, Floats]:
    """Takes out of each long column, and of the constants, what the free variables explain.

    A column of years beside an intercept becomes the years less their mean. So do the targets.
    Returns the new shape, with T and the origin of its variables.
    """
    program, count = shape.program, len(shape.program.q)
    strength = row_norms(program.A[:, : layout.outputs])
    # Rows whose limit is met at zero are left out, as it may be idle and huge.
    demands = shape.demands > 0
    rows = np.flatnonzero((strength > 0) & (demands | (program.b == 0)))
    lengths = np.bincount(program.A[rows].indices, minlength=count)
    lengths[: layout.outputs + layout.norms] = 0
    long = np.flatnonzero(lengths >= max(3, layout.rows / 16))[:_MOST_CENTRED]
    elsewhere = np.bincount(program.A[np.flatnonzero(strength == 0)].indices, minlength=count)
    free = (elsewhere[long] == 0) & (np.diff(program.P.indptr)[long] == 0)
    long, bases = np.append(long[free], long[~free]), int(free.sum())
    block = program.A[rows][:, long].toarray() / strength[rows, None]

    mixing, origin = np.eye(len(long)), np.zeros(count)
    for place in range(1, len(long)):
        earlier = min(place, bases)
        shares = _explained(block[:, :earlier], block[:, place])
        terms = np.abs(block[:, :earlier]) @ np.abs(shares) + np.abs(block[:, place])
        block[:, place] = without_noise(block[:, place] - block[:, :earlier] @ shares, terms)
        mixing[:, place] -= mixing[:, :earlier] @ shares
    wanted = (program.b[rows] / strength[rows])[demands[rows]]
    origin[long] = mixing[:, :bases] @ _explained(block[demands[rows], :bases], wanted)

    at, of = np.nonzero(np.triu(mixing, 1))
    added = sparse.csr_array((mixing[at, of], (long[at], long[of])), (count, count))
    T = sparse.csr_array(sparse.eye_array(count) + added)
    if len(at) or origin.any():
        moved = program.substituted(T, origin)
        A = moved.A.multiply(abs(moved.A) > _NOISE * (abs(program.A) @ abs(T)))
        q = without_noise(moved.q, abs(T).T @ np.abs(program.q))
        b = without_noise(moved.b, np.abs(program.b) / 16)
        program = replace(moved, A=sparse.csr_array(A), q=q, b=b)
    return shape._replace(program=program), T, origin


def _explained(columns: Floats, target: Floats) -> Floats:
    """The least-squares shares of the columns in the target, if they explain nearly all of it."""
    shares, norms = np.zeros(columns.shape[1]), np.linalg.norm(columns, axis=0)
    if not (norms.any() and target.any()):
        return shares
    norms[norms == 0] = np.inf
    with blas_limit(1):
        for _ in range(2):  # the second round corrects the first's rounding
            shares += np.linalg.lstsq(columns / norms, target - columns @ shares)[0] / norms
    shares *= np.abs(shares) * np.where(shares, norms, 0.0) > EPSILON * np.linalg.norm(target)
    return shares * (largest(target - columns @ shares) < _NEARLY_ALL * largest(target))


def _column_sizes(shape: Shape, layout: Layout) -> Floats:
    """The outputs are as large as the constraints demand, or else as the objective makes them."""
    program, spread, (outputs, norms) = shape.program, Spread(shape), layout[:2]

    def spread_from(size: float) -> Floats:
        known = np.zeros(len(program.q))
        known[:outputs], known[outputs : outputs + norms] = size, size / layout.radius
        return spread(known)

    strength = row_norms(program.A[:, :outputs])
    strength[strength == 0] = np.inf
    size = upper_quartile(shape.demands / strength)
    if not size:
        wanted = np.arange(len(program.q)) < outputs
        size = upper_quartile(spread(np.zeros(len(program.q)), wanted)[:outputs])
    if not size:  # the least of −Lφ + Qφ² is at φ = L/2Q, unless a limit comes first
        sizes = spread_from(1.0)
        linear, quadratic = np.abs(program.q) @ sizes, program.P.diagonal() @ sizes**2
        rows = spread.rows(sizes)
        limits = np.abs(program.b) / np.where(rows > 0, rows, np.inf)
        balance = linear / quadratic / np.sqrt(layout.rows) if linear and quadratic else np.inf
        size = min(balance, limits[limits > 0].min(initial=np.inf))
    return spread_from(float(power_of_two(size)) if size < np.inf else 1.0)


def _costs(program: ConeProgram, sizes: Floats) -> Floats:
    return np.abs(program.q) * sizes + program.P.diagonal() * sizes**2 / 2


def _objective_size(program: ConeProgram, sizes: Floats, layout: Layout) -> float:
    """One row's loss; or less where that dwarfs the penalty, as the loss may then nearly vanish."""
    costs = _costs(program, sizes)
    penalty = costs[layout.outputs : layout.outputs + layout.norms].sum()
    costs[layout.outputs : layout.outputs + layout.norms] = 0.0
    loss = costs.sum() / layout.rows
    if loss and penalty:
        return float(np.clip(np.sqrt(loss * penalty), loss / 100, loss))
    return float(loss or penalty or 1.0)


def _sized_by_cost(program: ConeProgram, sizes: Floats, objective: float) -> Floats:
    """A variable that no row gave a size is as large as it must be to matter in the objective."""
    steepness = np.maximum(np.abs(program.q) / objective, np.sqrt(program.P.diagonal() / objective))
    return np.where(sizes > 0, sizes, 1 / np.where(steepness > 0, steepness, 1.0))


def _scaled(
    shape: Shape, rotation: sparse.csr_array, sizes: Floats, units: Floats, objective: float
) -> tuple[ConeProgram, Units]:
    """The variables are divided by their `units`, and the rows by what the variables' `sizes` give."""
    program, count = shape.program, len(shape.program.b)
    rows = np.hypot(np.sqrt(program.A.power(2) @ sizes**2), program.b)
    divisors = power_of_two(np.where(rows > 0, rows, 1.0))
    shear = sparse.eye_array(count, format="csr")
    for cone in shape.curved:
        divisors[cone.index] = balanced(cone, rows[cone.index])
        if isinstance(cone, Exponential):  # y exp(x/y) ≤ z is y exp((x + y log λ)/y) ≤ λz
            x, y, z = cone.index.T
            shear += sparse.csr_array((np.log(divisors[y] / divisors[z]), (x, y)), (count, count))
    scaling = sparse.csr_array(shear @ sparse.diags_array(1 / divisors))
    columns = sparse.diags_array(power_of_two(units), format="csr")
    objective = float(power_of_two(objective))

    moved = program.substituted(columns, np.zeros(len(units)))
    A = sparse.csr_array(rotation @ (scaling @ moved.A))
    A.eliminate_zeros()
    scaled = ConeProgram(
        P=moved.P / objective,
        q=moved.q / objective,
        A=A,
        b=rotation @ (scaling @ moved.b),
        cones=program.cones,
        offset=moved.offset / objective,
    )
    halves: Indices = np.diff(
        rotation.indptr
    )  # the rotation's inverse is itself over its row's length
    undone = sparse.csr_array(sparse.diags_array(1 / halves) @ rotation)
    return scaled, Units(columns, np.zeros(len(units)), (undone, scaling, rotation), objective)
