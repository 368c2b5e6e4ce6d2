"""A cone program in units in which its variables, rows and terms are all of size about one.

This is done once, on the way in. It changes no optimum: variables are shifted and mixed, rows are
transformed in ways that keep their cones, and the objective is divided by a number.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, largest
from dualgap._support.threads import blas_limit
from dualgap.proof.cones import Exponential
from dualgap.proof.program import ConeProgram
from dualgap.proof.sizes import (
    Shape,
    Spread,
    balanced,
    costs,
    power_of_two,
    row_norms,
    sized_by_cost,
    unrotated,
    upper_quartile,
)

# A column is centred if the columns before it explain all but this share of it.
_NEARLY_ALL = 0.05
_MOST_CENTRED, _SAMPLED = 64, 10_000
# What is left of a sum is only its rounding if it is under this share of its terms.
_NOISE = 64 * EPSILON


class Layout(NamedTuple):
    """The first variables are the models' values, in `spans`, and then come their norms.

    `radii` has how large each model's values can be for a norm of one. `rows` counts the training rows.
    """

    spans: list[slice]
    radii: Floats
    rows: int

    @property
    def outputs(self) -> int:
        return self.spans[-1].stop

    @property
    def norms(self) -> slice:
        return slice(self.outputs, self.outputs + len(self.spans))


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

    def standard_variables(self, written: Floats) -> Floats:
        """The inverse of `variables`."""
        return spsolve(sparse.csc_array(self.columns), written - self.origin)

    def standard_multipliers(self, written: Floats) -> Floats:
        """The inverse of `multipliers`."""
        z = written / self.objective
        for matrix in self.rows if len(z) else ():
            z = spsolve(sparse.csc_array(matrix.T), z)
        return z


def standardised(program: ConeProgram, layout: Layout) -> tuple[ConeProgram, Units]:
    shape, rotation = unrotated(program)
    shape, mixing, origin = _centred(shape, layout)
    sizes = _column_sizes(shape, layout)
    objective = _objective_size(shape.program, sizes, layout)
    sizes = sized_by_cost(shape.program, sizes, objective)
    sizes[sizes == 0] = sizes[0]
    units = sizes.copy()
    units[layout.norms] = [sizes[span.start] for span in layout.spans]  # so that K is as it was
    scaled, own = _scaled(shape, rotation, sizes, units, objective)
    return scaled, replace(own, columns=sparse.csr_array(mixing @ own.columns), origin=origin)


def rescaled(program: ConeProgram, v: Floats | None = None) -> tuple[ConeProgram, Units]:
    """Any program, in units taken from a rough solution v; or without one, from its constants."""
    shape, rotation = unrotated(program)
    if v is None:
        sizes = Spread(shape)(np.zeros(len(program.q)))
        sizes = np.where(sizes > 0, sizes, upper_quartile(sizes) or 1.0)
        objective = upper_quartile(costs(program, sizes))
    else:
        sizes = np.maximum(np.abs(v), (upper_quartile(np.abs(v)) or 1.0) / 30)
        for cone in shape.curved:
            if isinstance(cone, Exponential):  # exp(x) is in units of its own, however small
                own = np.unique(program.A[cone.index[:, 2]].indices)
                sizes[own] = np.where(v[own] != 0, np.abs(v[own]), sizes[own])
        objective = max(abs(program.value(v)), 1e-6 * costs(program, np.abs(v)).sum()) / 10
    return _scaled(shape, rotation, sizes, sizes, objective or 1.0)


def without_noise(total: Floats, terms: Floats | float) -> Floats:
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
    long, bases = _long_columns(program, layout, rows, strength == 0)
    written = program.A[rows][:, long].toarray() / strength[rows, None]
    block, mixing, vanished = _orthogonalised(written, bases)
    wanted = (program.b[rows] / strength[rows])[demands[rows]]
    origin = np.zeros(count)
    origin[long] = mixing[:, :bases] @ _explained(block[demands[rows], :bases], wanted)
    T = _identity_but(mixing, long, count)
    if np.count_nonzero(mixing) == len(long) and not origin.any():
        return shape, T, origin

    # A column that vanished had terms of size one, so what is left of it is their rounding.
    moved, gone = program.substituted(T, origin), np.isin(np.arange(count), long[vanished])
    A = moved.A.tocoo()
    A.data[gone[A.col] & (np.abs(A.data) <= 2 * _NOISE * strength[A.row])] = 0.0
    A.eliminate_zeros()
    prices = np.abs(program.q[long]) / np.abs(written).max(axis=0)
    q = np.where(gone, without_noise(moved.q, 4 * prices.sum()), moved.q)
    b = without_noise(moved.b, strength * largest(wanted) / 16 * origin.any())
    return shape._replace(program=replace(moved, A=A.tocsr(), q=q, b=b)), T, origin


def centred_columns(
    written: Floats, costs: Floats, constants: Floats, strengths: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The same for a few free variables x that have these dense columns, and `costs` in the objective.

    `strengths` has how much each row depends on the models. Returns the columns and the costs of ξ,
    with the T and the origin of x = Tξ + origin.
    """
    if not written.shape[1]:
        return written, costs, np.zeros((0, 0)), np.zeros(0)
    sizes = np.where(strengths > 0, strengths, np.abs(written).max(axis=1))
    sizes[sizes == 0] = 1.0
    block, mixing, vanished = _orthogonalised(written / sizes[:, None], len(costs))
    rows = np.flatnonzero((strengths > 0) & (constants != 0))[:: 1 + len(written) // _SAMPLED]
    origin = mixing @ _explained(block[rows], -constants[rows] / sizes[rows])
    mixed = np.where(
        vanished, without_noise(costs @ mixing, 4 * np.abs(costs) @ np.abs(mixing)), costs @ mixing
    )
    return block * sizes[:, None], mixed, mixing, origin


def _long_columns(
    program: ConeProgram, layout: Layout, rows: Indices, without_outputs: Mask
) -> tuple[Indices, int]:
    """The variables that are in many of these rows, and how many of them, which come first, are free.

    A free one has no square, and is in no row that is `without_outputs`.
    """
    count = len(program.q)
    lengths = np.bincount(program.A[rows].indices, minlength=count)
    lengths[: layout.norms.stop] = 0
    long = np.flatnonzero(lengths >= max(3, layout.rows / 16))[:_MOST_CENTRED]
    elsewhere = np.bincount(program.A[np.flatnonzero(without_outputs)].indices, minlength=count)
    is_free = (elsewhere[long] == 0) & (np.diff(program.P.indptr)[long] == 0)
    return np.append(long[is_free], long[~is_free]), int(is_free.sum())


def _identity_but(block: Floats, places: Indices, count: int) -> sparse.csr_array:
    """The identity, with this block in these rows and columns."""
    at, of = np.nonzero(block)
    own = sparse.csr_array((block[at, of], (places[at], places[of])), (count, count))
    return sparse.csr_array(own + sparse.diags_array(1.0 * ~np.isin(np.arange(count), places)))


def _orthogonalised(written: Floats, bases: int) -> tuple[Floats, Floats, Mask]:
    """Gram–Schmidt against the first `bases` columns, but only for columns that those nearly explain.

    Returns the new columns, the matrix that makes them from the old, and those of which only
    rounding is left. Such a column is zero, and its terms are scaled to one.
    """
    block, mixing = written.copy(), np.eye(written.shape[1])
    vanished = np.zeros(len(mixing), bool)
    for place in range(1, len(mixing)):
        earlier = min(place, bases)
        shares = _explained(block[:, :earlier], block[:, place])
        mixing[:, place] -= mixing[:, :earlier] @ shares
        block[:, place] -= block[:, :earlier] @ shares
        terms = largest(np.abs(written) @ np.abs(mixing[:, place]))
        if largest(block[:, place]) <= _NOISE * terms:
            block[:, place], vanished[place] = 0.0, True
            mixing[:, place] /= power_of_two(terms)
    return block, mixing, vanished


def _explained(columns: Floats, target: Floats) -> Floats:
    """The least-squares shares of the columns in the target, if they explain nearly all of it."""
    shares, norms = np.zeros(columns.shape[1]), np.linalg.norm(columns, axis=0)
    if not (norms.any() and target.any()):
        return shares
    norms[norms == 0] = np.inf
    with blas_limit(1):
        for _ in range(2):  # the second round corrects the first's rounding
            shares += np.linalg.lstsq(columns / norms, target - columns @ shares, 1e-10)[0] / norms
    return shares * (largest(target - columns @ shares) < _NEARLY_ALL * largest(target))


def _column_sizes(shape: Shape, layout: Layout) -> Floats:
    """The outputs are as large as the constraints demand, or else as the objective makes them."""
    program, spread, first = shape.program, Spread(shape), layout.spans[0]

    def spread_from(size: float) -> Floats:
        """A further model's size is found from the first's, as any variable's is."""
        known = np.zeros(len(program.q))
        for model, span in enumerate(layout.spans):
            own = size if model == 0 else upper_quartile(spread(known)[span]) or size
            known[span] = power_of_two(own)
            known[layout.outputs + model] = own / layout.radii[model]
        return spread(known)

    strength = row_norms(program.A[:, first])
    strength[strength == 0] = np.inf
    size = upper_quartile(shape.demands / strength)
    if not size:
        wanted = np.arange(len(program.q)) < first.stop
        size = upper_quartile(spread.until(wanted)[first])
    if not size:  # the least of −Lφ + Qφ² is at φ = L/2Q, unless a limit comes first
        sizes = spread_from(1.0)
        linear, quadratic = np.abs(program.q) @ sizes, program.P.diagonal() @ sizes**2
        rows = spread.rows(sizes)
        limits = np.abs(program.b) / np.where(rows > 0, rows, np.inf)
        balance = linear / quadratic / np.sqrt(layout.rows) if linear and quadratic else np.inf
        size = min(balance, limits[limits > 0].min(initial=np.inf))
    return spread_from(size if size < np.inf else 1.0)


def _objective_size(program: ConeProgram, sizes: Floats, layout: Layout) -> float:
    """One row's loss; or less where that dwarfs the penalty, as the loss may then nearly vanish."""
    terms = costs(program, sizes)
    penalty = terms[layout.norms].sum()
    terms[layout.norms] = 0.0
    loss = terms.sum() / layout.rows
    if loss and penalty:
        return float(np.clip(np.sqrt(loss * penalty), loss / 100, loss))
    return float(loss or penalty or 1.0)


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
