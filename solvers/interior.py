"""The tube LP on some kernel functions, by a dense interior-point method (Mehrotra's).

Kernel columns are dense, which is the simplex method's worst case. Here an iteration is one
symmetric matrix product over the rows, and there are a few dozen whatever their number.
"""

import numpy as np
from scipy import linalg

from dualgap._support.arrays import Floats, dot, largest
from dualgap._support.threads import raise_if_cancelled
from dualgap.core.task import Answer, Task
from dualgap.problems import TubeLP

_MOST_ITERATIONS, _TO_BOUNDARY = 80, 0.995


class _Dual:
    """minimise costᵀx subject to Mx = wanted and 0 ≤ x ≤ cap.

    x has the rows' lower sides, their upper sides, Ku + 1 for each column, and what is left of the
    budget ‖u‖₁ ≤ tube_price. The equalities are those of the columns, Σu = 0 and that budget.
    """

    def __init__(self, lp: TubeLP, columns: Floats) -> None:
        count, self._size = columns.shape
        self._K = np.vstack([columns, np.ones(self._size)])
        edges = np.concatenate([-lp.lower, lp.upper])
        self._sides = np.flatnonzero(np.isfinite(edges))
        budget = min(lp.tube_price, 4 * lp.cost.sum())
        self.cost = np.concatenate([edges[self._sides], np.zeros(count + 1)])
        self.cap = np.concatenate(
            [np.tile(lp.cost, 2)[self._sides], np.full(count, 2.0), [2 * budget]]
        )
        self.wanted = np.concatenate([-np.ones(count), [0.0, budget]])

    def _parts(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        count = len(self._sides)
        below, above = np.bincount(self._sides, x[:count], 2 * self._size).reshape(2, -1)
        return below, above, x[count:]

    def point(self, x: Floats) -> Floats:
        below, above, _ = self._parts(x)
        return below - above

    def times(self, x: Floats) -> Floats:
        below, above, rest = self._parts(x)
        sums = self._K @ (below - above) - np.append(rest[:-1], 0.0)
        return np.append(sums, (below + above).sum() + rest[-1])

    def transposed(self, y: Floats) -> Floats:
        f = y[:-1] @ self._K
        return np.concatenate([np.append(f, -f)[self._sides] + y[-1], -y[:-2], y[-1:]])

    def normal(self, weights: Floats) -> Floats:
        """M diag(weights) Mᵀ"""
        below, above, rest = self._parts(weights)
        scaled, edge = self._K * np.sqrt(below + above), (self._K @ (below - above))[:, None]
        matrix = np.block([[scaled @ scaled.T, edge], [edge.T, (below + above).sum()]])
        return matrix + np.diag(np.insert(rest, -1, 0.0) + 1e-15 * matrix.diagonal())


def _longest(values: Floats, step: Floats) -> float:
    return 1 / max(float((-step / values).max()) / _TO_BOUNDARY, 1.0)


def solve_on(task: Task, lp: TubeLP, columns: Floats, accuracy: float) -> Answer:
    """The optimum to a relative `accuracy`, with a coefficient for each row of `columns`."""
    dual = _Dual(lp, columns)
    # The distances to the lower and upper bounds, and their multipliers.
    room = np.array([dual.cap, dual.cap]) / 2
    y = np.zeros(len(dual.wanted))
    price = np.maximum([dual.cost, -dual.cost], 0.0) + (np.abs(dual.cost).mean() or 1.0)
    for _ in range(_MOST_ITERATIONS):
        raise_if_cancelled()
        missing, reduced = dual.wanted - dual.times(room[0]), dual.cost - dual.transposed(y)
        gap, value = float((room * price).sum()), abs(dot(dual.cost, room[0]))
        if (gap <= accuracy * value and largest(missing[:-1]) <= accuracy) or task.out_of_time:
            break
        weights = 1 / (price / room).sum(axis=0)
        try:
            factor = linalg.cho_factor(dual.normal(weights), check_finite=False)
        except linalg.LinAlgError:
            break
        aim = np.zeros(room.shape)
        for predicting in (True, False):
            pull = aim[0] / room[0] - aim[1] / room[1] - reduced
            move, shift = weights * pull, np.zeros(len(y))
            for _ in range(1 if predicting else 2):  # the second is iterative refinement
                change = linalg.cho_solve(factor, missing - dual.times(move), check_finite=False)
                move, shift = move + weights * dual.transposed(change), shift + change
            moves = np.array([move, -move])
            repricing = (aim - price * moves) / room - price
            first, second = _longest(room, moves), _longest(price, repricing)
            if predicting:
                left = ((room + first * moves) * (price + second * repricing)).sum() / gap
                aim = left**3 * gap / room.size - moves * repricing
        room, price, y = room + first * moves, price + second * repricing, y + second * shift
    point = dual.point(room[0])
    return Answer(-y[:-2], -float(y[-2]), objective=-dot(dual.cost, room[0]), dual_point=point)
