"""Rounds of decomposition: choose a working set, improve it, update the gradient, shrink."""

import math
import os

import numpy as np

from dualgap.arrays import EPSILON, Floats, Indices, Precision, dot, largest
from dualgap.compiled.simd import WIDE_BYTES
from dualgap.solvers.smo.live import Live
from dualgap.solvers.smo.newton import ActiveSet
from dualgap.solvers.smo.pairs import step_pairs
from dualgap.task import Stop, Task
from dualgap.threads import raise_if_cancelled

P = lambda name, default: float(os.environ.get(name, default))

_WORKING_SET = int(P("WS", 512))
_SINGLE_BLOCK = int(P("SB", 1024))
_INNER_REDUCTION = P("IR", 0.1)
_KEPT_SHARE = P("KS", 0.5)
_SHRINK_EVERY = int(P("SE", 4))
_SHRINK_MARGIN = P("SM", 0.5)
_NEWTON_PATIENCE = P("NP", 1.0)
_STALL_ROUNDS = 200
_PADDING = WIDE_BYTES // 4
_FLOAT32_ROUNDING = 2e-7

# Nominal nanoseconds. Counting work instead of timing it keeps every run identical.
_NS_KERNEL_TERM, _NS_PAIR_SCAN, _NS_PIVOT_TERM, _NS_FACTOR_TERM = 0.04, 0.4, 0.4, 0.03
_NS_ROUND, _NS_NEWTON_ROUND, _NS_BETWEEN_CHECKS = 1e5, 4e5, 1e8


class Descent:
    """Lowers the box QP's objective between two exact checks."""

    def __init__(self, task: Task, *, shrinking: bool) -> None:
        self._task, self._gram, self._shrinking = task, task.gram, shrinking
        self.steps = 0
        self._most_steps = int(max(5e6, 1000 * task.gram.size) if task.goal.max_iter is None else task.goal.max_iter)
        # A Newton round holds three float64 blocks at once.
        self._largest_block = max(int(math.sqrt(task.goal.memory_mb * 2**20 / 24)), 2 * _PADDING)
        self._kernel_size = task.certifier.radius**2 or 1.0
        qp = task.box_qp
        reach = largest(
            np.where(qp.ridge > 0, 1 / np.maximum(qp.ridge, 1e-100), qp.upper - qp.lower)
        )
        in_range = 1e-6 < self._kernel_size < 1e6 and largest(qp.ridge) < 1e6
        self.precision: Precision = (
            np.float32 if in_range and reach * self._kernel_size < 1e5 else np.float64
        )
        self._held: tuple[Indices, Floats] | None = None
        self._slow_work = 0.0  # spent on pairs since they last made real progress
        self._pair_yield = 0.0
        self._newton_allowance = 1.0
        self._newton_next = False

    def run(self, live: Live, objective: float, target: float) -> Stop:
        """Continue until the live violation is at most `target`, or an exact gradient is needed."""
        self._held = None
        drift2, opening = 0.0, live.violation
        milestone = least = live.violation
        recent = np.flatnonzero(live.free())
        idle_rounds, idle_gain = 0, 0.0
        for round_number in range(1, 2**62):
            if self.steps >= self._most_steps:
                return Stop.ITERATIONS
            if (
                self._shrinking
                and live.size > _PADDING
                and round_number % _SHRINK_EVERY == 1 % _SHRINK_EVERY
            ):
                keep = live.shrink(_SHRINK_MARGIN * live.violation * (1 + 1e-9))
                if keep is not None:
                    recent, self._held = (np.cumsum(keep) - 1)[recent[keep[recent]]], None

            newton = self._newton_pays(live)
            if newton:
                members, z, work, settled = self._newton_round(live, target)
            else:
                members, z, work, settled = self._pair_round(live, recent, target)
            if settled:  # the exact check comes next, so the gradient needs no update
                live.z[members] = z
                return Stop.SOLVED
            precision = np.float64 if newton else self.precision
            gain, step = live.move(self._gram, members, z, precision)
            work += self._kernel_work(live.size * len(step), precision) + 5 * live.size
            self._account(newton, gain, work)
            fresh = np.isin(members, recent, assume_unique=True, invert=True, kind="table")
            still_free = live.free(members)
            recent = np.concatenate([members[still_free & fresh], members[still_free & ~fresh]])

            objective -= gain
            estimate = live.gap_estimate() - objective if self._task.observer else math.nan
            self._task.record(self.steps, -objective, estimate, live.violation)
            if live.violation <= target:
                return Stop.SOLVED
            if live.violation < milestone / 4:
                milestone, self._slow_work = live.violation, 0.0

            drift2 += (
                dot(step, step) * (_FLOAT32_ROUNDING if precision is np.float32 else EPSILON) ** 2
            )
            if self._kernel_size * math.sqrt(drift2) > live.violation / 2:
                # Rounding now misleads the search. If float32 got little done first, give it up.
                if live.violation > opening / 30:
                    self.precision = np.float64
                return Stop.SOLVED
            idle_rounds, idle_gain = idle_rounds + 1, idle_gain + gain
            if live.violation < 0.9 * least or idle_gain > 1e-9 * abs(objective):
                least, idle_rounds, idle_gain = min(least, live.violation), 0, 0.0
            if idle_rounds > _STALL_ROUNDS or not (len(step) or newton):
                self.precision = np.float64
                break
        return Stop.STALLED

    def _kernel_work(self, values: float, precision: Precision) -> float:
        return values * self._gram.cost * _NS_KERNEL_TERM * (1 if precision is np.float32 else 2)

    def _block(
        self, live: Live, members: Indices, precision: Precision, padding: int = 0
    ) -> Floats:
        rows = live.row[np.concatenate([members, np.zeros(padding, np.int64)])]
        block = np.ascontiguousarray(self._gram.block(rows, rows, precision))
        block.flat[: len(members) * (len(rows) + 1) : len(rows) + 1] += live.ridge[members]
        return block

    def _pair_round(
        self, live: Live, recent: Indices, target: float
    ) -> tuple[Indices, Floats, float, bool]:
        whole = live.size <= min(_SINGLE_BLOCK, self._largest_block)
        work = _NS_ROUND
        if whole and self._held is not None:
            members, block = self._held
        else:
            size = min(_WORKING_SET, self._largest_block)
            kept = recent[: int(size * _KEPT_SHARE)]
            members = np.arange(live.size) if whole else live.working_set(kept, size)
            block = self._block(live, members, self.precision, -len(members) % _PADDING)
            self._held = (members, block) if whole else None
            work += self._kernel_work(block.size, self.precision)
        count, group = len(members), np.zeros(len(block), np.int64)
        group[:count] = live.group[members]
        z, lower, upper = np.zeros((3, len(block)))  # the padding is fixed at zero
        z[:count], lower[:count], upper[:count] = (
            live.z[members],
            live.lower[members],
            live.upper[members],
        )
        gradient = np.zeros(len(block), self.precision)
        reduced = (live.gradient[members] - live.level[group[:count]]) / live.violation
        gradient[:count] = np.clip(reduced, -1e12, 1e12)
        wanted = 0.9 * target / live.violation
        rounding = 4 * float(np.finfo(self.precision).eps)
        tolerance = max(wanted, 100 * rounding if whole else _INNER_REDUCTION)
        steps, finished = step_pairs(
            block, gradient, live.violation, z, lower, upper, group, live.groups,
            tolerance, min(4 * count + 1000, self._most_steps - self.steps), rounding * self._kernel_size,
        )  # fmt: skip
        self.steps += steps
        work += steps * (len(block) * live.groups * block.itemsize / 4 + 200) * _NS_PAIR_SCAN
        return members, z[:count], work, whole and finished and tolerance == wanted

    def _newton_size(self, live: Live, free: int) -> int:
        return min(live.size, free + max(free // 2, 256), self._largest_block)

    def _newton_cost(self, live: Live, free: int) -> float:
        size = self._newton_size(live, free)
        basis = min(free, size)
        factorising = basis**3 * _NS_FACTOR_TERM + 30 * basis * (size + 2 * basis) * _NS_PIVOT_TERM
        return (
            _NS_NEWTON_ROUND
            + factorising
            + self._kernel_work((size + live.size) * size, np.float64)
        )

    def _newton_pays(self, live: Live) -> bool:
        """Newton gets a turn once pairs have spent its price with little to show."""
        if (
            not self._task.instance.convex
            or self._slow_work < _NS_NEWTON_ROUND
            and not self._newton_next
        ):
            return False
        price = self._newton_cost(live, int(np.count_nonzero(live.free())))
        return self._slow_work > (
            0 if self._newton_next else _NEWTON_PATIENCE * price * self._newton_allowance
        )

    def _account(self, newton: bool, gain: float, work: float) -> None:
        """Whichever method lowers the objective faster gets the larger share of the work."""
        if newton:
            self._newton_next = gain / work > self._pair_yield
            self._newton_allowance = (
                1.0 if self._newton_next else min(2 * self._newton_allowance, 8)
            )
            self._slow_work = 0.0
        else:
            self._pair_yield = gain / work
            self._slow_work += work

    def _newton_round(self, live: Live, target: float) -> tuple[Indices, Floats, float, bool]:
        free = np.flatnonzero(live.free())
        size, work = self._newton_size(live, len(free)), self._newton_cost(live, len(free))
        if len(free) > 0.9 * size < live.size:
            free = np.random.default_rng(self.steps).choice(free, int(0.75 * size), replace=False)
        members = np.arange(size) if size == live.size else live.working_set(free, size)
        self._held = None
        block = self._block(live, members, np.float64)
        active = ActiveSet(
            block, np.flatnonzero(live.free(members)), live.group[members], live.groups
        )
        z, gradient = live.z[members], live.gradient[members]
        bounds = live.lower[members], live.upper[members]
        tolerance = 0.5 * target if size == live.size else max(0.5 * target, 1e-3 * live.violation)
        allowed, spent, finished = max(3 * work, 2e7) / _NS_PIVOT_TERM, 0.0, False
        steps_left = min(10 * size, self._most_steps - self.steps)
        while not finished and spent < allowed and steps_left > 0:
            raise_if_cancelled()
            stint = min(allowed - spent, _NS_BETWEEN_CHECKS / _NS_PIVOT_TERM)
            steps, terms, finished = active.advance(
                gradient, z, *bounds, tolerance, steps_left, stint
            )
            self.steps, steps_left, spent = self.steps + steps, steps_left - steps, spent + terms
        if os.environ.get("TR"):
            print(
                "newton",
                live.size,
                len(free),
                size,
                active.rank,
                10 * size - steps_left,
                finished,
                live.violation,
                self._task.seconds,
            )
        return members, z, work + spent * _NS_PIVOT_TERM, finished and size == live.size
