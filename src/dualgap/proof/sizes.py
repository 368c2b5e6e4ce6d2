"""How large each variable and each row of a cone program is likely to be, before it is solved.

Sizes spread outwards from the models' outputs: a row is as large as its known terms, and a new
variable is as large as it must be to matter in its rows. Zero stands for a size not yet known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Mask
from dualgap.proof.cones import Cone, Exponential, Power, SecondOrder, Semidefinite
from dualgap.proof.program import ConeProgram

_MOST_ROUNDS = 40


class Rotated(SecondOrder):
    """(u, v, x) with ‖x‖² ≤ 4uv. CVXPY writes it as the second-order cone (u + v, u − v, x)."""


class Shape(NamedTuple):
    """A program whose `Rotated` cones have been written as such, with all its `curved` cones."""

    program: ConeProgram
    curved: list[Cone]

    @property
    def demands(self) -> Floats:
        """The constants that force a variable away from zero. A limit that zero meets does not."""
        b, cones = self.program.b, self.program.cones
        limits = [cones.inequalities]
        limits += [cone.index[:, 0] for cone in self.curved if type(cone) is SecondOrder]
        demands, rows = np.abs(b), np.concatenate(limits)
        demands[rows] = np.maximum(-b[rows], 0.0)
        return demands


def _bases(cone: Rotated | Power, rows: Floats) -> tuple[Floats, Floats, Floats]:
    """For ‖x‖ ≤ Π baseᵅ: the bases' sizes, α, and the size of x."""
    alpha = cone.alpha if isinstance(cone, Power) else np.full((len(rows), 2), 0.5)
    count = alpha.shape[1]
    return rows[:, :count], alpha, np.linalg.norm(rows[:, count:], axis=1)


def _log(sizes: Floats) -> Floats:
    return np.log(np.where(sizes > 0, sizes, 1.0))


def _completed(cone: Cone, rows: Floats, guess: bool) -> Floats:
    """The sizes of each cone's rows, with those filled in that follow from the others.

    With `guess`, several unknown rows of one cone are taken to be alike.
    """
    if isinstance(cone, Rotated | Power):  # Σ α log base = log ‖x‖
        bases, alpha, norm = _bases(cone, rows)
        share, logs = (alpha * (bases == 0)).sum(axis=1), (alpha * _log(bases)).sum(axis=1)
        unknown = (bases == 0).sum(axis=1) + (norm == 0)
        solved = np.where(share > 0, (_log(norm) - logs) / np.where(share > 0, share, 1.0), logs)
        filling = np.where(
            (norm == 0) & (share > 0), rows.max(axis=1), np.exp(solved.clip(-200, 200))
        )
        filling = np.where(unknown == 0, norm, filling) * (guess | (unknown <= 1))
        return np.where(rows > 0, rows, filling[:, None])
    if isinstance(cone, Semidefinite):  # |Xᵢⱼ|² ≤ Xᵢᵢ Xⱼⱼ
        i, j = cone.triangle
        diagonal = rows[:, i == j]
        needed = np.zeros((len(rows), diagonal.shape[1], diagonal.shape[1]))
        needed[:, i, j] = needed[:, j, i] = rows**2
        needed = (needed / np.where(diagonal > 0, diagonal, np.inf)[:, None]).max(axis=2)
        diagonal = np.where(diagonal > 0, diagonal, needed)
        diagonal = np.where(diagonal > 0, diagonal, guess * rows.max(axis=1, keepdims=True))
        return np.where(rows > 0, rows, np.sqrt(diagonal[:, i] * diagonal[:, j]))
    if isinstance(cone, Exponential):  # x and z are in the units of y
        return np.where(
            rows > 0, rows, np.where(rows[:, 1:2] > 0, rows[:, 1:2], rows.max(1)[:, None])
        )
    return np.where(rows > 0, rows, np.linalg.norm(rows, axis=1, keepdims=True))


class Spread:
    """Finds the sizes of all variables from those of some."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._demands = shape, shape.demands
        self._squares = shape.program.A.power(2)
        self._constant = np.diff(shape.program.A.indptr) == 0

    def rows(self, columns: Floats, *, seeded: bool = False, guess: bool = False) -> Floats:
        """A demand counts in a row that has a known variable, or with `seeded` in any row."""
        squares = self._squares @ columns**2
        counted = (squares > 0) | self._constant | seeded
        rows = np.sqrt(squares + (self._demands * counted) ** 2)
        for cone in self._shape.curved:
            own = rows[cone.index]
            reached = (own * ~self._constant[cone.index]).any(axis=1) | seeded
            rows[cone.index] = np.where(reached[:, None], _completed(cone, own, guess), own)
        return rows

    def _columns(self, rows: Floats) -> Floats:
        """The size at which each variable's terms are as large as their rows, in the mean square."""
        weights = np.where(rows > 0, rows, np.inf) ** -2.0
        counts, totals = (self._squares != 0).T @ (1.0 * (rows > 0)), self._squares.T @ weights
        return np.sqrt(counts / np.where(totals > 0, totals, np.inf))

    def _step(self, columns: Floats, guess: bool) -> Floats:
        """The sizes that follow next: by the rows, or failing that by a guess, or by a demand."""
        ways = [(False, False), (False, True), (True, True)] if guess else [(False, False)]
        for seeded, guessed in ways:
            found = self._columns(self.rows(columns, seeded=seeded, guess=guessed)) * (columns == 0)
            if found.any():
                break
        return found

    def _spread(self, columns: Floats, guess: bool, wanted: Mask | None = None) -> Floats:
        for _ in range(_MOST_ROUNDS):
            if columns.all() or (wanted is not None and columns[wanted].any()):
                break
            if not (found := self._step(columns, guess)).any():
                break
            columns = columns + found
        return columns

    def until(self, wanted: Mask) -> Floats:
        """Sizes that spread from the demands alone, until one of these variables has one."""
        return self._spread(np.zeros(len(wanted)), guess=True, wanted=wanted)

    def __call__(self, columns: Floats) -> Floats:
        """Any variable that nothing reaches stays at 0.

        Where the rows leave a choice, as x²/v does between v and its epigraph, the other way to
        make it is that each term matters in the objective. The better balanced way is taken.
        """
        program, known = self._shape.program, self._spread(columns, guess=False)
        guessed, total = self._spread(known, guess=True), costs(program, known).sum()
        if known.all() or not total:
            return guessed
        priced = self._spread(sized_by_cost(program, known, total / 4), guess=True)
        return min(guessed, priced, key=self._imbalance)

    def _imbalance(self, columns: Floats) -> float:
        """Σ log² of each term's share of its row, or of the objective."""
        terms = sparse.csr_array(self._squares @ sparse.diags_array(columns**2))
        totals = np.repeat(terms.sum(axis=1), np.diff(terms.indptr))
        own = costs(self._shape.program, columns) ** 2
        shares = np.append(terms.data / np.where(totals, totals, 1.0), own / own.sum())
        return float(np.square(_log(shares)).sum())


def costs(program: ConeProgram, sizes: Floats) -> Floats:
    """Each variable's term in the objective."""
    return np.abs(program.q) * sizes + program.P.diagonal() * sizes**2 / 2


def sized_by_cost(program: ConeProgram, sizes: Floats, cost: float) -> Floats:
    """With each variable of unknown size as large as it must be to have this cost, if it has any."""
    steepness = np.maximum(np.abs(program.q) / cost, np.sqrt(program.P.diagonal() / cost))
    return np.where(sizes > 0, sizes, 1 / np.where(steepness > 0, steepness, np.inf))


def row_norms(matrix: sparse.csr_array) -> Floats:
    return np.sqrt(matrix.power(2).sum(axis=1))


def upper_quartile(sizes: Floats) -> float:
    """A typical size that a few outliers do not move, nor many tiny ones; 0 if there is none."""
    return float(np.quantile(sizes[sizes > 0], 0.75, method="lower")) if sizes.any() else 0.0


def balanced(cone: Cone, rows: Floats) -> Floats:
    """Units near these sizes that each cone's rows can be divided by and leave it the same cone.

    For an exponential cone, z may have a unit of its own only if x is moved too.
    """
    rows = _completed(cone, rows, guess=True)
    rows = np.where(rows > 0, rows, 1.0)
    if isinstance(cone, Rotated | Power):
        bases, alpha, norm = _bases(cone, rows)
        # A base is at least as large as x needs it to be.
        lacking = (_log(norm) - (alpha * _log(bases)).sum(axis=1)).clip(0, 200)
        bases = power_of_two(bases * np.exp(lacking / 2)[:, None], step=2)
        rest = np.prod(bases**alpha, axis=1, keepdims=True)
        return np.hstack([bases, np.repeat(rest, rows.shape[1] - bases.shape[1], axis=1)])
    if isinstance(cone, Semidefinite):
        i, j = cone.triangle
        roots = power_of_two(np.sqrt(rows[:, i == j]))
        return roots[:, i] * roots[:, j]
    if isinstance(cone, Exponential):
        y, z = power_of_two(rows[:, 1]), power_of_two(rows[:, 2])
        return np.column_stack([y, y, np.where(np.abs(np.log(z / y)) > 4, z, y)])
    return np.repeat(power_of_two(rows.max(axis=1, keepdims=True)), rows.shape[1], axis=1)


def power_of_two(sizes: Floats | float, step: int = 1) -> Floats:
    """The nearest power of 2^step, by which a number can be divided without rounding."""
    return np.ldexp(1.0, step * np.rint(np.log2(sizes) / step).astype(np.int64))


def unrotated(program: ConeProgram) -> tuple[Shape, sparse.csr_array]:
    """The program with its rotated cones found, and the matrix that rotates their rows again."""
    curved: list[Cone] = []
    pairs: list[Indices] = [np.zeros((0, 2), np.int64)]
    for cone in program.cones.curved:
        if not isinstance(cone, SecondOrder) or cone.index.shape[1] < 3:
            curved.append(cone)
            continue
        first, second = (abs(program.A[cone.index[:, k]]) for k in (0, 1))
        rotated = (row_norms(first - second) == 0) & (row_norms(first) > 0)
        curved += [Rotated(cone.index[rotated]), SecondOrder(cone.index[~rotated])]
        pairs.append(cone.index[rotated, :2])
    (u, v), count = np.vstack(pairs).T, len(program.b)
    diagonal, halves = np.ones(count), np.ones(count)
    diagonal[v], halves[u], halves[v] = -1.0, 0.5, 0.5
    crossed = sparse.csr_array((np.ones(len(u)), (u, v)), (count, count))
    rotation = sparse.csr_array(sparse.diags_array(diagonal) + crossed + crossed.T)
    undone = sparse.diags_array(halves) @ rotation
    A = sparse.csr_array(undone @ program.A)
    A.eliminate_zeros()
    plain = ConeProgram(program.P, program.q, A, undone @ program.b, program.cones, program.offset)
    return Shape(plain, [cone for cone in curved if len(cone.index)]), rotation
