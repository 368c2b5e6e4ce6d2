"""The "blocks" solver, for a loss that is the greatest of each row's own outputs plus constants.

The dual has shares p for each row, which add up to one. With a = g + constants and the loss's price
π, the best p for one row is the nearest to p + c a/(π k(x, x)), and π (max a − pᵀa) is that row's
part of the duality gap. Rounds of such steps are taken on the rows with the largest parts. With
explicit features, w is kept up to date, and the rows are swept in a random order (Keerthi,
Sundararajan, Chang, Hsieh and Lin, 2008).
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Mask, dot, row_dots
from dualgap._support.threads import outside_python, parallel_map, raise_if_cancelled
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.gram.base import slices
from dualgap.proof.atoms import Max
from dualgap.proof.certificate import Certificate
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.slopes import Simplex
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.block_sweeps import SHRINKING, sweeps_in_w, sweeps_on_block
from dualgap.solvers.derived.newton.features import Stored
from dualgap.solvers.derived.newton.solver import Newton, stored_features
from dualgap.solvers.derived.subspace import Subspace, from_start

_WORKING_SET, _MOST_SWEEPS = 768, 12
# Between two certificates the gap is to fall to this share, in at most so many rounds.
_FALL, _MOST_ROUNDS = 0.03, 400
# A row is set aside while its own output leads by this share of the constants' range.
_LEAD = 0.1
# A round in w aims at the same fall, in at most so many passes over all rows and outputs.
_PASSES_IN_ROUND = 5
# Rounds in w before a certificate is worth its cost.
_FIRST_CHECK = 20
# Newton's method takes about the time of a hundred passes, whatever the conditioning. So where it
# is to take over, each digit of the gap is allowed a few, and some products besides.
_PASSES_FOR_DIGIT, _PRODUCTS_FOR_DIGIT = 3, 3e5


@dataclass(frozen=True)
class Blocks(Subspace):
    """The solver "blocks", which raises the dual in all of one row's multipliers at a time.

    It is for a primal in which each row's loss is a maximum over that row's outputs, as in
    `CrammerSinger`.

    See the guide `solvers.md`.

    Args:
        then: The solver that takes over if this one falls short of the gap. None means
            `Subspace()`. With the linear kernel, `Newton()` takes over as soon as progress is slow.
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
        yield from from_start(task)
        if (risk := task.instance.layered) is not None:
            wanted = DEFAULT_GAP if task.goal.gap is None else task.goal.gap
            if features := stored_features(risk):
                is_impatient = isinstance(self.then, Newton)
                steps = _steps_in_w(task, risk, features, wanted, is_impatient=is_impatient)
                yield Method(steps, patience=3)
            else:
                yield Method(_steps_on_kernel(task, risk, wanted), patience=3)
        yield from (self.then or Subspace()).methods(task)


def _is_rowwise(risk: LayeredRisk | None) -> bool:
    if risk is None or not risk.is_ridge or risk.models > 1 or len(risk.outline.origin):
        return False
    layers, on_g = risk.layers.layers, risk.outline.on_g
    if len(layers) != 1 or not isinstance(layers[0].atom, Max) or on_g.shape != (risk.size,) * 2:
        return False
    own = np.arange(risk.size).reshape(risk.rows, -1)
    is_own = on_g.nnz == risk.size and np.array_equal(layers[0].of(on_g.indices), own)
    is_priced = (risk.layers.prices[layers[0].outputs] > 0).all()
    return bool(is_own and is_priced and (on_g.data == 1).all())


class _Ascent:
    """The shares p = base + shift, with a row for each training row.

    The base is as near as shares come to giving w = 0. At a large C the shift is tiny, and would
    lose its digits if it were added to that.
    """

    def __init__(self, task: Task, risk: LayeredRisk) -> None:
        self._task, self._risk, self.steps = task, risk, 0
        layer, c = risk.layers.layers[0], risk.curvature[0]
        self._constants = np.ascontiguousarray(layer.of(risk.layers.constant))
        self._prices = risk.layers.prices[layer.outputs]
        self._weights, prices = self._prices / c, self._prices[:, None]
        costs = risk.layers.costs[: risk.size].reshape(risk.rows, -1)
        self._base = np.ascontiguousarray(Simplex().nearest(-costs / prices))
        self._coef_at_base = -(prices * self._base + costs) / c
        self._shift = np.zeros(costs.shape)
        if task.start is not None:
            self._shift[:] = Simplex().nearest(-(costs + c * task.start) / prices) - self._base

    @property
    def p(self) -> Floats:
        return self._base + self._shift

    @property
    def _steps_left(self) -> int:
        limit = self._task.goal.max_iter
        return sys.maxsize if limit is None else int(limit) - self.steps

    def answer(self) -> Answer:
        coef = self._coef_at_base - self._weights[:, None] * self._shift
        witness = Witness(coef.ravel(), np.zeros(1), None, self.p.ravel("F"))
        return Answer(coef, np.zeros(coef.shape[1]), iterations=self.steps, witness=witness)

    def _offer(self) -> None:
        self._task.offer(lambda: self.answer().coef, lambda: self.answer().witness)


class _OnKernel(_Ascent):
    def run(self, g: Floats, enough: float) -> None:
        """From the exact outputs g, until the gap on the rows that are not set aside is `enough`."""
        gram, a, p = self._risk.grams[0], g + self._constants, self.p
        lead = dot(p, a) - np.where(p > 0, -np.inf, a).max(axis=1)
        live = np.flatnonzero(_are_mixed(p) | (lead < _LEAD * np.ptp(self._constants)))
        # The levels are taken out, so that float32 keeps the differences.
        a = np.ascontiguousarray((a - a.max(axis=1, keepdims=True))[live].T, np.float32)
        recent = live[:0]
        for _ in range(_MOST_ROUNDS):
            raise_if_cancelled()
            parts = self._prices[live] * (a.max(axis=0) - np.einsum("ik,ki->i", p[live], a))
            if not parts.sum() > enough or self._task.exhausted(self.steps):
                break
            chosen = _working_set(parts, recent)
            rows = live[chosen]
            base, shift, weights = self._base[rows], self._shift[rows], self._weights[rows]
            K = np.ascontiguousarray(gram.square(rows, np.float32))
            own = np.ascontiguousarray(a[:, chosen])
            with outside_python():
                self.steps += sweeps_on_block(
                    K, own, base, shift, weights, _MOST_SWEEPS, self._steps_left
                )
            self._update(a, live, rows, (shift - self._shift[rows]) * weights[:, None])
            self._shift[rows], p[rows] = shift, base + shift
            recent = chosen[_are_mixed(p[rows])]
            self._offer()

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


def _are_mixed(p: Floats) -> Mask:
    """The rows in which several outputs have a share."""
    return np.count_nonzero(p, axis=1) > 1


def _working_set(parts: Floats, recent: Indices) -> Indices:
    """The rows with the largest parts of the gap, and some that were still moving in the last round."""
    kept = recent[np.argsort(-parts[recent])[: _WORKING_SET // 4]]
    others = np.argsort(-parts)[:_WORKING_SET]
    return np.union1d(kept, others[~np.isin(others, kept)][: _WORKING_SET - len(kept)])


def _steps_on_kernel(task: Task, risk: LayeredRisk, wanted: float) -> Steps:
    ascent = _OnKernel(task, risk)
    while True:
        yield (answer := ascent.answer())
        found = task.assess(answer)
        if _is_at_floor(found.certificate):
            return Stop.ROUNDING
        enough = max(_FALL * found.certificate.gap, wanted * abs(found.certificate.dual) / 2)
        ascent.run(found.outputs, enough)


class _InW(_Ascent):
    def __init__(self, task: Task, risk: LayeredRisk, features: Stored) -> None:
        super().__init__(task, risk)
        self._features, in_gram = features, risk.grams[0].features
        assert in_gram is not None
        self._packed, self._rows = in_gram.packed, in_gram.rows
        #: How often a row has been multiplied with an output's w.
        self.products = 0
        given = self._shift
        self._move_to(np.zeros(given.shape))
        if given.any():
            # Many coefficients give the same w, and the shares nearest to these may give another.
            dual_at_base = self.dual
            self._move_to(given)
            if not self.dual > dual_at_base:
                self._move_to(np.zeros(given.shape))

    def _move_to(self, shift: Floats) -> None:
        self._shift = shift
        self._w = np.ascontiguousarray(self._features.transposed(self.answer().coef).T)
        self._measure()

    def _measure(self) -> None:
        """The gap, and the dual Σ π pᵀconstants − c‖w‖²/2 plus the risk's offset."""
        risk, w, p = self._risk, self._w, self.p
        self._a = a = self._features.times(w.T) + self._constants
        self.gap = dot(self._prices, row_dots(p, a.max(axis=1, keepdims=True) - a))
        linear = dot(self._prices, row_dots(p, self._constants)) + risk.layers.offset
        self.dual = linear - risk.curvature[0] * row_dots(w, w).sum() / 2

    def round(self, enough: float) -> None:
        """Sweeps of the outputs that have a share, or are near to having one."""
        a = self._a
        lowest = np.where(self.p > 0, a, np.inf).min(axis=1, keepdims=True)
        is_live = a >= lowest - SHRINKING * (a - lowest).max()
        with outside_python():
            steps, products = sweeps_in_w(
                self._packed.arrays,
                self._rows,
                self._constants,
                self._weights,
                np.flatnonzero(np.count_nonzero(is_live, axis=1) > 1),
                is_live,
                self._base,
                self._shift,
                self._w,
                max(_FALL * self.gap, enough / 4) / self._risk.curvature[0],
                _PASSES_IN_ROUND * self._risk.size,
                self._steps_left,
                self.steps,
            )
        self.steps, self.products = self.steps + steps, self.products + products
        self._measure()
        self._offer()


def _steps_in_w(
    task: Task, risk: LayeredRisk, features: Stored, wanted: float, *, is_impatient: bool
) -> Steps:
    """The gap from w is nearly the certificate's and far cheaper, so it says when to certify.

    A long run is also certified now and then, which shows when it has stalled.
    """
    ascent, strictness, next_check = _InW(task, risk, features), 0.9, _FIRST_CHECK
    for_digit = _PASSES_FOR_DIGIT * risk.size + _PRODUCTS_FOR_DIGIT if is_impatient else np.inf
    first_gap, rounds = ascent.gap, 0
    while True:
        raise_if_cancelled()
        enough = strictness * max(wanted, 1e-13) * abs(ascent.dual)
        has_arrived = ascent.gap <= enough
        is_slow = not has_arrived and ascent.products > for_digit * _digits(first_gap, ascent.gap)
        if has_arrived or is_slow or rounds >= next_check or task.exhausted(ascent.steps):
            yield (answer := ascent.answer())
            if _is_at_floor(task.assess(answer).certificate):
                return Stop.ROUNDING
            if is_slow:
                return Stop.STALLED
            if has_arrived:
                strictness /= 2
            next_check = rounds + max(_FIRST_CHECK, rounds // 2)
        ascent.round(enough)
        rounds += 1


def _digits(first_gap: float, gap: float) -> float:
    """Those that have been gained, and the one in hand."""
    return 1 + math.log10(first_gap / gap) if first_gap > gap > 0 else 1.0


def _is_at_floor(certificate: Certificate) -> bool:
    return not certificate.gap > certificate.rounding
