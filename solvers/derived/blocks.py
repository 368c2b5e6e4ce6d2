"""The "blocks" solver, for a loss that is the greatest of each row's own outputs plus constants.

The dual has shares p for each row, which add up to one. With a = g + constants and the loss's price
π, the best p for one row is the nearest to p + c a/(π k(x, x)), and π (max a − pᵀa) is that row's
part of the duality gap. Rounds of such steps are taken on the rows with the largest parts.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, dot
from dualgap._support.compiled.jit import compiled, helper
from dualgap._support.threads import outside_python, parallel_map, raise_if_cancelled
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.gram.base import slices
from dualgap.proof.atoms import Max
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.layered import LayeredRisk
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.subspace import Subspace

_WORKING_SET, _MOST_SWEEPS = 768, 12
# Between two certificates the gap is to fall to this share, in at most so many rounds.
_FALL, _MOST_ROUNDS = 0.03, 400
# A row is set aside while its own output leads by this share of the constants' range.
_LEAD = 0.1


@dataclass(frozen=True)
class Blocks(Subspace):
    """The solver "blocks", which raises the dual in all of one row's multipliers at a time.

    It is for a primal in which each row's loss is a maximum over that row's outputs, as in
    `CrammerSinger`.

    See the guide `solvers.md`.

    Args:
        then: The solver that takes over if this one falls short of the gap. None means
            `Subspace()`.
    """

    then: Iterative | None = None

    @property
    def name(self) -> str:
        return "blocks"

    def engines(self, instance: Instance) -> set[str]:
        return {"blocks"}

    def refusal(self, instance: Instance) -> str | None:
        reason = "it needs ½‖w‖² plus the greatest of each row's outputs, with no further variable"
        return super().refusal(instance) or (None if _is_rowwise(instance.layered) else reason)

    def methods(self, task: Task) -> Iterator[Method]:
        if (risk := task.instance.layered) is not None:
            yield Method(_steps(task, risk), patience=3)
        yield from (self.then or Subspace()).methods(task)


def _is_rowwise(risk: LayeredRisk | None) -> bool:
    if risk is None or not risk.is_ridge or risk.models > 1 or len(risk.outline.origin):
        return False
    layers, on_g = risk.layers.layers, risk.outline.on_g
    if len(layers) != 1 or not isinstance(layers[0].atom, Max) or on_g.shape != (risk.size,) * 2:
        return False
    own = np.arange(risk.size).reshape(risk.rows, -1)
    is_own = on_g.nnz == risk.size and np.array_equal(layers[0].of(on_g.indices), own)
    is_curved = (risk.layers.prices[layers[0].outputs] > 0).all() and risk.grams[0].diagonal.all()
    return bool(is_own and is_curved and (on_g.data == 1).all())


@helper
def _level(values: Floats, count: int) -> float:
    """θ, at which Σ (values − θ)₊ = 1. The largest value is zero.

    It is `Simplex.nearest`'s iteration on one row, as compiled code cannot call that.
    """
    theta = -1.0
    while True:
        total, above = -1.0, 0
        for k in range(count):
            total += values[k] * (values[k] > theta)
            above += values[k] > theta
        if total / above <= theta:
            return theta
        theta = total / above


@compiled
def _sweeps(K: Floats, a: Floats, p: Floats, weights: Floats, sweeps: int) -> int:
    """Steps on each row of p in turn. a has a row for each output, and `weights` has π/c."""
    outputs, steps, least = p.shape[1], 0, 0.0
    moved = np.zeros(outputs, np.float64)
    for sweep in range(sweeps):
        total = 0.0
        for i in range(len(p)):
            top, mean, highest = -np.inf, 0.0, -np.inf
            for k in range(outputs):
                moved[k] = p[i, k] + a[k, i] / (weights[i] * K[i, i])
                highest = max(highest, moved[k])
                top = max(top, a[k, i])
                mean += p[i, k] * a[k, i]
            row_gap = weights[i] * (top - mean)  # π (max a − pᵀa)/c
            total += row_gap
            if row_gap <= least:
                continue
            for k in range(outputs):
                moved[k] -= highest
            theta, steps = _level(moved, outputs), steps + 1
            for k in range(outputs):
                change = max(moved[k] - theta, 0.0) - p[i, k]
                if change != 0:
                    p[i, k] = max(moved[k] - theta, 0.0)
                    line, sums, factor = K[i], a[k], np.float32(change * weights[i])
                    for j in range(len(p)):
                        sums[np.uint64(j)] -= factor * line[np.uint64(j)]
        if sweep == 0:  # a row with a small part of the gap does not repay its step
            least = 0.05 * total / len(p)
    return steps


class _Ascent:
    def __init__(self, task: Task, risk: LayeredRisk) -> None:
        self._task, self._risk, self.steps = task, risk, 0
        layer = risk.layers.layers[0]
        self._constants = layer.of(risk.layers.constant)
        self._prices = risk.layers.prices[layer.outputs]
        self._costs = risk.layers.costs[: risk.size].reshape(risk.rows, -1)
        wanted = (
            -self._costs if task.start is None else -self._costs - risk.curvature[0] * task.start
        )
        assert layer.slopes is not None
        self.p = np.ascontiguousarray(layer.slopes.nearest(wanted / self._prices[:, None]))

    def answer(self) -> Answer:
        coef = -(self._prices[:, None] * self.p + self._costs) / self._risk.curvature[0]
        witness = Witness(coef.ravel(), np.zeros(1), None, self.p.ravel("F"))
        return Answer(coef, np.zeros(coef.shape[1]), iterations=self.steps, witness=witness)

    def run(self, g: Floats, enough: float) -> None:
        """From the exact outputs g, until the gap on the rows that are not set aside is `enough`."""
        gram, a = self._risk.grams[0], g + self._constants
        others = np.where(self.p == 1, -np.inf, a).max(axis=1)
        lead = dot(self.p, a) - others
        live = np.flatnonzero((self.p.max(axis=1) < 1) | (lead < _LEAD * np.ptp(self._constants)))
        # The levels are taken out, so that float32 keeps the differences.
        a = np.ascontiguousarray((a - a.max(axis=1, keepdims=True))[live].T, np.float32)
        weights, recent = self._prices[live] / self._risk.curvature[0], live[:0]
        for _ in range(_MOST_ROUNDS):
            raise_if_cancelled()
            parts = self._prices[live] * (a.max(axis=0) - np.einsum("ik,ki->i", self.p[live], a))
            if parts.sum() <= enough or self._task.exhausted(self.steps):
                break
            chosen = _working_set(parts, recent)
            rows, before = live[chosen], self.p[live[chosen]]
            K, p = np.ascontiguousarray(gram.square(rows, np.float32)), before.copy()
            with outside_python():
                self.steps += _sweeps(
                    K, np.ascontiguousarray(a[:, chosen]), p, weights[chosen], _MOST_SWEEPS
                )
            self.p[rows], change = p, (p - before) * weights[chosen, None]
            recent = chosen[p.max(axis=1) < 1]
            self._update(a, live, rows, change)
            self._task.offer(lambda: self.answer().coef, lambda: self.answer().witness)

    def _update(self, a: Floats, live: Indices, rows: Indices, change: Floats) -> None:
        """Few of a row's outputs change at once."""
        moved = np.flatnonzero(change.any(axis=1))
        changes = sparse.csr_array(change[moved].T.astype(np.float32))

        def update(part: slice) -> None:
            a[:, part] -= changes @ self._risk.grams[0].block(rows[moved], live[part], np.float32)

        if len(moved):
            parallel_map(
                update, list(slices(len(live), 512)), threaded=self._risk.grams[0].thread_safe
            )


def _working_set(parts: Floats, recent: Indices) -> Indices:
    """The rows with the largest parts of the gap, and some that were still moving in the last round."""
    kept = recent[np.argsort(-parts[recent])[: _WORKING_SET // 4]]
    others = np.argsort(-parts)[:_WORKING_SET]
    return np.union1d(kept, others[~np.isin(others, kept)][: _WORKING_SET - len(kept)])


def _steps(task: Task, risk: LayeredRisk) -> Steps:
    ascent, wanted = _Ascent(task, risk), DEFAULT_GAP if task.goal.gap is None else task.goal.gap
    while True:
        yield (answer := ascent.answer())
        found = task.assess(answer)
        if not found.certificate.gap > found.certificate.rounding:
            return Stop.ROUNDING
        enough = max(_FALL * found.certificate.gap, wanted * abs(found.certificate.dual) / 2)
        ascent.run(found.outputs, enough)
