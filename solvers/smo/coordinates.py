"""Dual coordinate descent on explicit features. It keeps w, and forms no kernel value.

The equalities are met by an augmented Lagrangian. Because they hold at the optimum, the features
may be centred without changing it, which removes the Gram matrix's largest eigenvalue. That is
done by keeping two sums, so sparse rows stay sparse.
"""

import math
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices, largest
from dualgap._support.compiled.jit import compiled, summing_helper
from dualgap._support.compiled.rows import add_row, row_inner, shuffle
from dualgap._support.compiled.simd import element, prefetch
from dualgap._support.threads import outside_python
from dualgap.solvers.smo.descent import Decomposition

# A variable's record fills one cache line. PLACE is its row times _GROUPS, plus its group.
_SLOPE, _Z, _LOWER, _UPPER, _RIDGE, _CURVATURE, _LIKENESS, _PLACE = range(8)
_GROUPS = 16
_AHEAD = 6
# The penalty on an equality, as a share of a typical centred row's squared length.
_PENALTY = 0.1
# Shrink a variable that is pushed into its bound by this share of the worst violation.
_SHRINKING = 0.1
# Between two sweeps of all the variables, the live ones try to cut the violation by _GAIN, in as
# many visits as _SWEEPS such sweeps make.
_GAIN, _SWEEPS = 10, 3
# After so many failures, with so few variables live, Newton's steps are the cheaper way. With so
# few features as few are free in the end, so there a failure counts too, but for less.
_PATIENCE, _FEW = 3, 2000


@summing_helper
def _fetch(arrays: Any, row: int, width: int) -> None:
    values, indices, indptr, _ = arrays
    begin = element(indptr, row) if indptr.size else row * width
    end = element(indptr, row + 1) if indptr.size else begin + width
    for k in range(begin, min(end, begin + 256) + 7, 8):
        prefetch(values, k)
        if indptr.size:
            prefetch(indices, k)


@compiled
def _epochs(
    arrays: Any,
    records: Floats,
    order: Indices,
    live: int,
    w: Floats,
    sums: Floats,
    levels: Floats,
    penalty: float,
    mean2: float,
    limit: float,
    target: float,
    visits: int,
    most_steps: int,
    seed: int,
) -> tuple[int, float, int]:
    """Sweeps of order[:live], each in a new order. Returns (live, violation, steps).

    w is the change in Σ z x since the start, sums[g] that in group g's total, and sums[-1] is wᵀmean.
    """
    steps, violation, state = 0, np.inf, np.uint64(seed + 1)
    while visits > 0 and violation > target and steps < most_steps:
        state = shuffle(order, live, state)
        visits, kept, violation, along, total = visits - live - 1, 0, 0.0, sums[-1], sums[:-1].sum()
        for k in range(live):
            if k + 3 * _AHEAD < live:
                prefetch(records, 8 * order[k + 3 * _AHEAD])
                prefetch(arrays[2], int(records[order[k + 2 * _AHEAD], _PLACE]) // _GROUPS)
                _fetch(arrays, int(records[order[k + _AHEAD], _PLACE]) // _GROUPS, w.size)
            v = np.uint64(order[k])
            place, z, like = np.uint64(records[v, _PLACE]), records[v, _Z], records[v, _LIKENESS]
            row, g = int(np.int64(place // np.uint64(_GROUPS))), place % np.uint64(_GROUPS)
            slope = row_inner(arrays, row, w) - along - total * (like - mean2)
            slope += records[v, _SLOPE] + records[v, _RIDGE] * z + levels[g] + penalty * sums[g]
            end = records[v, _LOWER] if slope > 0 else records[v, _UPPER]
            if z == end and abs(slope) > limit:
                continue
            order[k], order[kept] = order[kept], order[k]
            kept += 1
            if z != end and steps < most_steps:
                violation = max(violation, abs(slope))
                new = z - slope / records[v, _CURVATURE]
                records[v, _Z] = new = max(new, end) if slope > 0 else min(new, end)
                add_row(arrays, row, new - z, w)
                along, total, steps = along + (new - z) * like, total + (new - z), steps + 1
                sums[g] += new - z
        for group in range(levels.size):
            levels[group] += penalty * sums[group]
            violation = max(violation, abs(penalty * sums[group]))
        live, sums[-1], limit = kept, along, _SHRINKING * violation
    return live, violation, steps


class Coordinates(Decomposition):
    """Sweeps while they make headway. Where they are slow, decomposition takes over."""

    _sweeps_too_slow = False
    _likeness: Floats | None = None

    def run(self, target: float) -> None:
        if self._sweeps_too_slow or self.qp.groups > _GROUPS or self._outputs.gram.features is None:
            super().run(target)
        else:
            self._sweep(float(target) / 2)  # a pair's violation is the sum of two

    def _records(self) -> tuple[Floats, float, float]:
        """The variables' records, the penalty, and the squared length of the mean row."""
        qp, gram, count = self.qp, self._outputs.gram, len(self.z)
        sample = qp.row[:: 1 + count // 2000]
        if self._likeness is None:
            share = np.full(len(sample), 1 / len(sample))
            self._likeness = gram.product(np.arange(gram.size), sample, share)
        assert gram.features is not None
        mean2, like = float(self._likeness[sample].mean()), self._likeness[qp.row]
        rows = gram.features.rows[qp.row]
        lengths = gram.features.packed.arrays[3][rows]
        centred = np.maximum(lengths - 2 * like + mean2, 1e-10 * mean2)
        penalty = _PENALTY * float(np.median(centred[:: 1 + count // 2000]) or centred.max() or 1.0)
        place = _GROUPS * rows + qp.group
        slope, curvature = self.checked[0] - qp.ridge * self.z, centred + qp.ridge + penalty
        fields = slope, self.z, qp.lower, qp.upper, qp.ridge, curvature, like, place
        return np.stack(fields, axis=1), penalty, mean2

    def _sweep(self, target: float) -> None:
        task, rounds, features = self._task, self.rounds, self._outputs.gram.features
        assert features is not None
        records, penalty, mean2 = self._records()
        w, sums = np.zeros(features.width), np.zeros(self.qp.groups + 1)
        count, levels, order = len(self.z), -self._live.level, np.arange(len(self.z))

        def epochs(live: int, violation: float, aim: float, visits: int) -> tuple[int, float]:
            with outside_python():
                live, violation, steps = _epochs(
                    features.packed.arrays,
                    records,
                    order,
                    live,
                    w,
                    sums,
                    levels,
                    penalty,
                    mean2,
                    _SHRINKING * violation,
                    aim,
                    visits,
                    rounds.steps_left,
                    rounds.steps,
                )
            rounds.steps += steps
            return live, violation

        violation, slow = self.checked[1], 0.0
        while not rounds.exhausted:
            live, overall = epochs(count, violation, target, 1)
            task.record(rounds.steps, math.nan, violation=overall)
            self.on_round(lambda: self._merged.split(records[:, _Z].copy()))
            if overall <= target:
                break
            aim = max(target / 2, overall / _GAIN)
            live, violation = epochs(live, overall, aim, _SWEEPS * count)
            slow += (violation > aim) * (1 if live <= _FEW else 0.1 * (features.width <= _FEW))
            if slow >= _PATIENCE:
                self._sweeps_too_slow = True
                break
        self.exhausted = rounds.exhausted
        if largest(records[:, _Z]) < self.ceiling:
            self.z = self.qp.feasible(records[:, _Z])
