"""Proximal Newton steps, for a smooth loss and an L1 penalty on very many features.

Most entries of w stay at zero. Each step minimises the loss's quadratic model plus the penalty
itself, by coordinate descent on those that may not (Yuan, Ho and Lin, 2012).
"""

from __future__ import annotations

import copy

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, dot, largest
from dualgap._support.compiled.jit import compiled, summing_helper
from dualgap._support.compiled.rows import shuffle
from dualgap._support.compiled.simd import element
from dualgap.proof.atoms import MaxNorm, OneNorm
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Layer, Layers, Plane
from dualgap.solvers.derived.newton.descent import Descent
from dualgap.solvers.derived.newton.features import Stored
from dualgap.solvers.derived.newton.hessian import Hessian
from dualgap.solvers.derived.newton.smoothing import kinked
from dualgap.solvers.derived.newton.space import Direction
from dualgap.solvers.derived.newton.tangent import Tangent
from dualgap.solvers.derived.newton.weights import Weights

# One step's sweeps cut the worst violation to this share.
_ACCURACY, _MOST_SWEEPS = 0.1, 200


def penalties(risk: LayeredRisk) -> list[Layer]:
    """The layers with kinks, if there are some and all are sizes of single entries of w."""
    layers = risk.layers
    found = [
        each for each, is_kinked in zip(layers.layers, kinked(layers), strict=True) if is_kinked
    ]
    are_plain = (
        isinstance(each.atom, OneNorm | MaxNorm)
        and (risk.lone_coordinates[each.rows] >= 0).all()
        and not (layers.constant[each.rows].any() or layers.U[:, each.outputs].nnz)
        for each in found
    )
    return found if len(risk.functions) == 1 and all(are_plain) else []


@summing_helper
def _inner(values: Floats, rows: Indices, start: int, end: int, change: Floats) -> float:
    total = 0.0
    for k in range(start, end):
        total += element(values, k) * element(change, element(rows, k))
    return total


@compiled
def _sweeps(
    values: Floats,
    rows: Indices,
    starts: Indices,
    slopes: Floats,
    ridge: Floats,
    penalty: Floats,
    w: Floats,
    change: Floats,
    enough: float,
) -> None:
    """Minimises slopesᵀd + ½‖Ad‖² + ½ Σ ridge d² + Σ penalty |w + d|, in w. `change` becomes Ad.

    A has these columns.
    """
    first, curvature = np.zeros(w.size, np.float64), np.zeros(w.size, np.float64)
    for j in range(w.size):
        first[j], curvature[j] = w[j], ridge[j] + 1e-300
        for k in range(starts[j], starts[j + 1]):
            curvature[j] += element(values, k) ** 2
    order, state = np.arange(w.size), np.uint64(1)
    for _ in range(_MOST_SWEEPS):
        # In a fixed order, features that share a mean would take many times the sweeps.
        state = shuffle(order, w.size, state)
        worst = 0.0
        for turn in range(w.size):
            j = order[turn]
            slope = slopes[j] + ridge[j] * (w[j] - first[j])
            slope += _inner(values, rows, starts[j], starts[j + 1], change)
            pull = curvature[j] * w[j] - slope
            size = max(abs(pull) - penalty[j], 0.0) / curvature[j]
            step = (size if pull > 0 else -size) - w[j]
            if step != 0:
                w[j] += step
                worst = max(worst, abs(step) * curvature[j] / (penalty[j] or np.inf))
                for k in range(starts[j], starts[j + 1]):
                    change[np.uint64(element(rows, k))] += step * element(values, k)
        if worst <= enough:
            break


class Thresholding(Descent):
    """`here` is the tangent of the loss alone, and `gradient` has the penalty's best slopes."""

    def __init__(
        self, risk: LayeredRisk, features: Stored, coef: Floats | None, x: Floats | None
    ) -> None:
        self._penalties, self._columns = penalties(risk), sparse.csc_array(features.F)
        on_g = np.zeros(risk.size)
        for layer in self._penalties:
            prices = np.resize(
                risk.layers.prices[layer.outputs], layer.rows.stop - layer.rows.start
            )
            on_g += abs(risk.outline.on_g[layer.rows]).T @ prices
        self._scales = risk.entry_scales[risk.coordinates]
        self._penalty = on_g[risk.coordinates] * self._scales
        super().__init__(risk, Weights(risk, features), coef, x, None)

    def _smoothed(self, touch: Floats | None) -> Layers:
        self.bands, self._one_row = [None] * len(self._risk.layers.layers), 0 * self.x
        loss = copy.copy(self._risk.layers)
        loss.prices = loss.prices.copy()
        for layer in self._penalties:
            loss.prices[layer.outputs] = 0.0
        return loss

    def _arrive(self, here: Tangent) -> None:
        super()._arrive(here)
        self._of_loss, limit = self.gradient, self._penalty
        self._of_penalty = np.where(
            self.p == 0, np.clip(-self._of_loss, -limit, limit), limit * np.sign(self.p)
        )
        self.gradient = self._of_loss + self._of_penalty

    @property
    def primal(self) -> float:
        return super().primal + dot(self._penalty, np.abs(self.p))

    def _direction(self) -> Direction:
        root, count = self._root(Hessian(self.here), np.inf), len(self.x)
        chosen = np.flatnonzero((self.p != 0) | (self.gradient != 0))
        A = sparse.csc_array(root.on_g) @ self._columns[:, chosen]
        A = sparse.hstack([A, sparse.csc_array(root.on_x)], "csc") if count else A
        w, free = np.append(self.p[chosen], self.x), np.zeros(count)
        enough = _ACCURACY * largest(
            self.gradient / np.where(self._penalty > 0, self._penalty, np.inf)
        )
        _sweeps(
            A.data,
            A.indices.astype(np.int32, copy=False),
            A.indptr.astype(np.int64),
            np.append(self._of_loss[chosen], self.slopes_in_x),
            np.append(self.space.ridge[chosen], free),
            np.append(self._penalty[chosen], free),
            w,
            np.zeros(A.shape[0]),
            min(enough, _ACCURACY),
        )
        step = np.zeros(len(self.p))
        step[chosen] = w[: len(chosen)] - self.p[chosen]
        return Direction(step, self._columns[:, chosen] @ step[chosen], w[len(chosen) :] - self.x)

    def _line_search(self, direction: Direction, change: Floats) -> tuple[float, Tangent]:
        """The first of 1, ½, ¼, … at which the objective falls by a fair share of what was promised."""
        here, ridge = self.here, self.space.ridge

        def penalty(length: float) -> float:
            moved = self.p + length * direction.p
            return dot(self._penalty, np.abs(moved) - np.abs(self.p))

        slope = dot(self._of_loss, direction.p) + dot(self.slopes_in_x, direction.x)
        self.gain, of_atoms = -slope - penalty(1.0), dot(here.by_base, change)
        for length in 0.5 ** np.arange(40):
            moved = here.at(here.base + length * change)
            rise = (
                moved.exact_value - here.exact_value + length * (slope - of_atoms) + penalty(length)
            )
            rise += length**2 * dot(ridge * direction.p, direction.p) / 2
            if rise <= -length * self.gain / 10 + 1e-14 * abs(here.exact_value):
                return length, moved
        return 0.0, here

    def level_plane(self) -> Plane:
        risk, touch = self._risk, super().level_plane().touch
        shares = np.zeros(risk.size)
        shares[risk.coordinates] = self._of_penalty / np.where(
            self._penalty > 0, self._penalty, 1.0
        )
        for layer in self._penalties:
            signs = np.sign(risk.outline.on_g[layer.rows].data)
            touch[layer.rows] = signs * shares[risk.lone_coordinates[layer.rows]]
        return Plane(risk.layers, touch)
