"""Rounds of decomposition: choose a working set, improve it, update the gradient, shrink."""

import math
from collections.abc import Callable

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Precision, dot, largest
from dualgap.core.task import Task
from dualgap.gram import Gram
from dualgap.gram.outputs import DEVIATIONS, Outputs
from dualgap.problems import BoxQP
from dualgap.solvers.smo.live import Live
from dualgap.solvers.smo.merging import Merged
from dualgap.solvers.smo.rounds import NS_NEWTON_ROUND, Round, Rounds
from dualgap.solvers.smo.scans import step_sizes

_SHRINK_EVERY = 3
_STALL_ROUNDS = 200
# The running gap is worth computing from this multiple of the target.
_NEAR_TARGET = 3.0
_FLOAT32_ROUNDING = 1e-7
# Steps grow without end where rounding has made K indefinite and nothing bounds them.
_DIVERGED = 1e50


class _Schedule:
    """Shares the work between pairs and Newton steps. Work is counted, never timed, so that
    every run takes the same path.
    """

    def __init__(self) -> None:
        self._pair_work = 0.0  # spent since pairs last made real progress
        self._pair_yield = 0.0
        self._patience = 1.0
        self._newton_won = False

    def wants_newton(self, rounds: Rounds, live: Live) -> bool:
        """Newton gets a turn once pairs have spent its price with little to show."""
        if live.free_count > rounds.most_free:
            return False
        if self._newton_won:
            return self._pair_work > 0
        return (
            self._pair_work > NS_NEWTON_ROUND
            and self._pair_work > self._patience * rounds.newton_price(live)
        )

    def progressed(self) -> None:
        self._pair_work = 0.0

    def account(self, newton: bool, gain: float, work: float, struggle: float) -> None:
        """Whichever lowers the objective faster gets the larger share."""
        if newton:
            self._newton_won = gain / work > self._pair_yield
            self._patience = 1.0 if self._newton_won else min(2 * self._patience, 8)
            self._pair_work = 0.0
        else:
            self._pair_yield = gain / work
            self._pair_work += 1 + work * struggle


class Drift:
    """How far rounding has carried the running gradient from the true one."""

    def __init__(self, gram: Gram, rounds: Rounds, live: Live) -> None:
        self._gram, self._unit = gram, rounds.kernel_size * gram.roughness
        self._steepest, self._groups = largest(live.gradient), live.groups
        self._variance, self._bound = 0.0, 32 * EPSILON * self._steepest
        #: A bound on the error of the running objective.
        self.error = 0.0

    def add(
        self, step: Floats, rows: Indices, groups: Indices, level: Floats, precision: Precision
    ) -> None:
        rounding = _FLOAT32_ROUNDING if precision is np.float32 else EPSILON
        length, squares, terms, squared_terms, opened = step_sizes(
            step, rows, groups, self._gram.envelope, np.zeros(self._groups)
        )
        self._variance += squares * (rounding * self._unit) ** 2
        self._bound += rounding * min(terms, DEVIATIONS * math.sqrt(squared_terms))
        # Rounding in a long Newton step can open an equality, whose multiplier prices that.
        priced = 4 * opened * max(self._steepest, *map(abs, level.tolist()))
        self.error += self._bound * (terms + length) + priced

    @property
    def estimate(self) -> float:
        return math.sqrt(self._variance)

    def misleads(self, live: Live) -> bool:
        """The estimate is cautious, so a few exact values decide before a whole pass is paid for."""
        if self.estimate < live.violation / 2:
            return False
        measured = live.sampled_error(self._gram)
        self._unit *= min(1.0, max(2 * measured / self.estimate, 0.05))
        self._variance = 4 * measured * measured
        return measured > live.violation / 6


class Decomposition:
    """The `Descent` of one machine. It works on `qp`, in which duplicate rows are merged."""

    def __init__(
        self, task: Task, whole: BoxQP, outputs: Outputs, z: Floats, shrinking: bool
    ) -> None:
        self._task, self._whole, self._outputs, self._shrinking = task, whole, outputs, shrinking
        self._merged = Merged(whole, outputs.twins)
        self.qp, self.z, self.exhausted = self._merged.qp, self._merged.merge(z), False
        #: A caller may lower this, to learn early that the dual is unbounded.
        self.ceiling = _DIVERGED
        #: A caller may set this: the first descent whose running relative gap is within it ends.
        self.enough_gap = 0.0
        #: Is called after each round, with a function that gives the present `variables`.
        self.on_round: Callable[[Callable[[], Floats]], None] = lambda variables: None
        self.rounds, self._schedule = Rounds(task, outputs.gram), _Schedule()
        qp, size = whole, self.rounds.kernel_size
        reach = np.minimum(1 / np.maximum(qp.ridge, 1e-100), qp.upper - qp.lower)
        reach = largest(reach[outputs.gram.diagonal[qp.row] != 0])
        # float32 only steers: every check, and every Newton step, is in float64.
        steerable = 1e-6 < size < 1e6 and largest(qp.ridge) < 1e6 and reach * size < 1e5
        self._precision: Precision = np.float32 if steerable else np.float64

    @property
    def variables(self) -> Floats:
        """z for the problem as it was given."""
        return self._merged.split(self.z)

    def check(self) -> tuple[Floats, float, float]:
        coef = self._whole.coef(self.variables)
        gradient = self.qp.gradient(self.z, self._outputs(coef))
        self._live, noise = Live(self.qp, self.z, gradient), self._outputs.noise
        self._objective = self.qp.objective(self.z, gradient)
        self._error = dot(np.abs(coef), noise + 32 * EPSILON * largest(gradient))
        self.checked = (
            gradient,
            self._live.violation,
            largest(noise) + 16 * EPSILON * largest(self.qp.linear),
        )
        return self.checked

    def run(self, target: float) -> None:
        self._descend(self._live, self._objective, float(target))
        self._accept(self._live.whole_z())

    def _accept(self, z: Floats) -> None:
        # Where large values have cancelled, rounding leaves traces that are no support vectors.
        traces = np.abs(z) <= 16 * EPSILON * largest(self.z)
        if largest(z) < _DIVERGED:
            self.z = self.qp.feasible(np.where(traces, 0.0, z))

    def _report(
        self,
        z: Callable[[], Floats],
        objective: float,
        gap: float,
        violation: float,
        drift: Drift,
        work: float,
    ) -> None:
        """Tell the task of a round: for its clock, its history and its checkpoint."""
        task, rounds = self._task, self.rounds
        if task.goal.max_time is not None:
            rounds.reserve_check(work, int(np.count_nonzero(z() != self.z)))
        error = self._error + drift.error
        task.record(
            rounds.steps, -objective, violation=violation, error=error, guess=gap - objective
        )
        self.on_round(lambda: self._merged.split(z()))

    def _descend(self, live: Live, objective: float, target: float) -> None:
        task, rounds, schedule, gram = self._task, self.rounds, self._schedule, self._outputs.gram
        drift, opening = Drift(gram, rounds, live), live.violation
        milestone = least = live.violation
        idle_rounds, idle_gain = 0, 0.0
        for number in range(2**62):
            if rounds.exhausted:
                self.exhausted = True
                return
            is_due = rounds.is_costly or number % _SHRINK_EVERY == 0
            if self._shrinking and is_due and live.size > 300:
                live.shrink()
            newton = task.instance.convex and schedule.wants_newton(rounds, live)
            precision = np.float64 if newton else self._precision
            result: Round = (
                rounds.newton(live, target) if newton else rounds.pairs(live, target, precision)
            )
            if not largest(result.z) < self.ceiling:
                self.exhausted = self.ceiling < _DIVERGED
                return
            if result.settled:  # the exact check comes next, so the gradient needs no update
                live.z[result.members] = result.z
                return
            step = result.z - live.z[result.members]
            moved, step = result.members[step != 0], step[step != 0]
            change = gram.product(live.rows, rows := live.row[moved], step, precision)
            gain = live.move(result.members, result.z, change)
            drift.add(step, rows, live.group[moved], live.level, precision)
            work = result.work + rounds.update_work(live.size, len(step), precision)
            schedule.account(newton, gain, work, result.struggle)
            objective -= gain
            is_near = self.enough_gap > 0 and live.violation < _NEAR_TARGET * target
            gap = live.gap(live.best_level()) if is_near or task.observer else math.nan
            self._report(live.whole_z, objective, gap, live.violation, drift, work)
            if live.violation <= target or (rounds.tracing and len(step)):
                return
            if is_near and gap <= self.enough_gap * abs(objective):
                self.enough_gap = 0.0  # if the certificate disagrees, the violation decides
                return
            if live.violation < milestone / 4:
                milestone = live.violation
                schedule.progressed()

            if drift.misleads(live):
                if live.violation > opening / 30:  # float32 got too little done to be worth it
                    self._precision = np.float64
                return
            idle_rounds, idle_gain = idle_rounds + 1, idle_gain + gain
            if live.violation < 0.9 * least or idle_gain > 1e-9 * abs(objective):
                least, idle_rounds, idle_gain = min(least, live.violation), 0, 0.0
            if idle_rounds > _STALL_ROUNDS or not (len(step) or newton):
                self._precision = np.float64
                return
