"""One round on one dense block: by pairs, or by Newton steps."""

import math
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, Precision, largest
from dualgap._support.compiled.simd import WIDE_BYTES
from dualgap._support.threads import outside_python, raise_if_cancelled
from dualgap.core.task import Task
from dualgap.gram import Gram
from dualgap.solvers.smo.live import Live
from dualgap.solvers.smo.pairs import step_pairs
from dualgap.solvers.smo.pivoting import Pivoting

# Up to this many variables are taken all at once.
_SINGLE_BLOCK = 1024
# From this cost of a kernel value, rounds take longer than a larger block does: each would compute
# most of its values again.
_COSTLY_VALUE, _SINGLE_COSTLY_BLOCK = 60, 2560
_TRACED_STEPS = 500
_VIOLATION_LEFT = 0.2
_SCATTERED_ROUNDS = 8
# With a ridge of this share of the kernel's size, no two rows come near to cancelling.
_AMPLE_RIDGE = 1e-2
# Nearly all of those variables stay free. A small block that is solved closely would take on
# the work of all the others, only to hand it back.
_WIDER_WITH_RIDGE, _VIOLATION_LEFT_WITH_RIDGE = 2, 0.3
_PADDING = WIDE_BYTES // 4
_ROUNDING = {kind: 4 * float(np.finfo(kind).eps) for kind in (np.float32, np.float64)}

# Nominal nanoseconds of work.
_NS_KERNEL_TERM, _NS_PAIR_SCAN, _NS_PIVOT_TERM, _NS_FACTOR_TERM = 0.04, 0.5, 0.4, 0.03
_NS_PAIR_ROUND, NS_NEWTON_ROUND, _NS_BETWEEN_CHECKS = 1e5, 4e5, 1e8
_EXPECTED_PIVOTS = 60


class Round(NamedTuple):
    """New values `z` for `members`. If `settled`, every live variable is now within the target."""

    members: Indices
    z: Floats
    work: float
    settled: bool
    #: From 0 to 1: how hard pairs found the block itself.
    struggle: float = 1.0


class Rounds:
    def __init__(self, task: Task, gram: Gram) -> None:
        self._task, self._gram = task, gram
        self.kernel_size = largest(gram.diagonal) or 1.0
        self.steps = self._scatter_for = 0
        self._work = 0.0
        limit = task.goal.max_iter
        self.most_steps = int(max(5e6, 1000 * gram.size) if limit is None else limit)
        # A Newton round holds two float64 blocks at once.
        self._largest_block = max(int(math.sqrt(task.goal.memory_mb * 2**20 / 16)), 2 * _PADDING)
        #: Whether nearly all of a round's time goes on kernel values.
        self.is_costly = gram.cost >= _COSTLY_VALUE and gram.features is None
        single = _SINGLE_COSTLY_BLOCK if self.is_costly else _SINGLE_BLOCK
        self._single_block = min(single, self._largest_block)
        #: With more free variables than this, a Newton step on some of them does not repay its price.
        self.most_free = 2 * max(self._largest_block, 2000)

    @property
    def steps_left(self) -> int:
        return self.most_steps - self.steps

    @property
    def tracing(self) -> bool:
        """Whether to stop for a certificate whenever the steps have doubled: one round would do all."""
        goal, instance = self._task.goal, self._task.instance
        small = self._gram.size <= _SINGLE_BLOCK and self.steps < _TRACED_STEPS
        return goal.traced and goal.gap is not None and small and instance.prover.vouched

    @property
    def exhausted(self) -> bool:
        return self.steps_left <= 0 or self._task.out_of_time

    def _kernel_work(self, values: float, precision: Precision) -> float:
        return values * self._gram.cost * _NS_KERNEL_TERM * (1 if precision is np.float32 else 2)

    def update_work(self, live: int, moved: int, precision: Precision) -> float:
        return self._kernel_work(live * moved, precision) + 30 * live

    def reserve_check(self, work: float, changed: int) -> None:
        """After a round of this `work`, leave time for the exact pass over `changed` variables."""
        self._work += work
        self._task.reserve(self._kernel_work(self._gram.size * changed, np.float64) / self._work)

    def _block(self, live: Live, members: Indices, precision: Precision) -> Floats:
        """The members' curvature, padded to whole vectors."""
        rows = live.row[np.concatenate([members, np.zeros(-len(members) % _PADDING, np.int64)])]
        block = np.ascontiguousarray(self._gram.square(rows, precision))
        if (ridge := live.ridge[members]).any():
            block.flat[: len(members) * (len(rows) + 1) : len(rows) + 1] += ridge
        return block

    def _has_ample_ridge(self, live: Live) -> bool:
        """On all but a few variables, such as those that stand for many duplicate rows."""
        scant = int(np.count_nonzero(live.ridge < _AMPLE_RIDGE * self.kernel_size))
        return scant <= live.size / 20

    def _working_set(self, live: Live, precision: Precision, has_ample_ridge: bool) -> Indices:
        wanted = self._gram.working_set * (_WIDER_WITH_RIDGE if has_ample_ridge else 1)
        size = min(wanted, self._largest_block)
        many_are_free = max(size, live.size / 10) < live.free_count <= self._gram.neighbourly
        if many_are_free and not has_ample_ridge:
            # Slow convergence comes from neighbours that nearly cancel, so move them together.
            return live.working_set(live.around_worst(self._gram, int(0.9 * size), precision), size)
        chosen = live.marked(kept := live.recent[: size // 2])
        if self._scatter_for and live.size > 8 * size:
            # The worst violators crowd together, and a few steps satisfy them all.
            self._scatter_for -= 1
            live.scatter(chosen, (size - len(kept)) * 7 // 8, self.steps)
        return live.working_set(chosen, size)

    def pairs(self, live: Live, target: float, precision: Precision) -> Round:
        whole, work = live.size <= self._single_block, _NS_PAIR_ROUND
        has_ample_ridge = not whole and self._has_ample_ridge(live)
        members = (
            np.arange(live.size) if whole else self._working_set(live, precision, has_ample_ridge)
        )
        if (block := live.whole_block) is None or block.dtype != precision:
            block = self._block(live, members, precision)
            live.whole_block = block if whole else None
            work += self._kernel_work(block.size, precision)
        z, lower, upper, reduced, group = live.padded(members, len(block))
        gradient = np.minimum(np.maximum(reduced / live.violation, -1e12), 1e12).astype(precision)
        # With every variable in the block, extra digits cost next to nothing.
        wanted, rounding = (
            (0.2 if whole else 0.9) * target / live.violation,
            _ROUNDING[precision],
        )
        left = _VIOLATION_LEFT_WITH_RIDGE if has_ample_ridge else _VIOLATION_LEFT
        tolerance = max(wanted, 100 * rounding if whole else left)
        most = min(self.steps + 2 if self.tracing else 4 * len(members) + 1000, self.steps_left)
        with outside_python():
            steps, finished = step_pairs(
                block,
                gradient,
                live.violation,
                z,
                lower,
                upper,
                group,
                live.groups,
                tolerance,
                most,
                rounding * self.kernel_size,
            )
        self.steps += steps
        if 6 * steps < len(members):
            self._scatter_for = _SCATTERED_ROUNDS
        work += steps * (len(block) * live.groups * block.itemsize / 4 + 200) * _NS_PAIR_SCAN
        settled = whole and finished and tolerance == wanted
        return Round(members, z[: len(members)], work, settled, min(steps / len(members), 1.0) ** 2)

    def _newton_size(self, live: Live, free: int) -> int:
        return min(live.size, free + min(max(free // 2, 256), 400), self._largest_block)

    def newton_price(self, live: Live) -> float:
        size = self._newton_size(live, live.free_count)
        basis = min(live.free_count, size)
        algebra = (
            basis**3 * _NS_FACTOR_TERM
            + _EXPECTED_PIVOTS * basis * (size + 2 * basis) * _NS_PIVOT_TERM
        )
        return (
            NS_NEWTON_ROUND
            + algebra
            + self._kernel_work(size * size, np.float64)
            + self.update_work(live.size, basis, np.float64)
        )

    def newton(self, live: Live, target: float) -> Round:
        free, price = live.free(), self.newton_price(live)
        size = self._newton_size(live, live.free_count)
        if live.free_count > size - 64 and size < live.size:  # more than the memory budget holds
            free = live.around_worst(self._gram, int(0.8 * size), np.float64)
        whole = size == live.size
        members = np.arange(size) if whole else live.working_set(free, size)
        block = self._block(live, members, np.float64)
        z, lower, upper, gradient, group = live.padded(members, len(block))
        active = Pivoting(block, (lower < z) & (z < upper), group, live.groups)
        tolerance = 0.5 * target if whole else max(0.5 * target, 1e-4 * live.violation)
        allowed, spent, finished = max(2 * price, 2e7) / _NS_PIVOT_TERM, 0.0, False
        last_step = self.steps + min(10 * size, self.steps_left)
        while not finished and spent < allowed and self.steps < last_step and not self.exhausted:
            raise_if_cancelled()
            stint = min(allowed - spent, _NS_BETWEEN_CHECKS / _NS_PIVOT_TERM)
            with outside_python():
                steps, terms, finished = active.advance(
                    gradient, z, lower, upper, tolerance, last_step - self.steps, stint
                )
            self.steps, spent = self.steps + steps, spent + terms
        return Round(
            members, z[: len(members)], price / 2 + spent * _NS_PIVOT_TERM, finished and whole
        )
