"""Newton's method with each step found by SMO, for a row-wise loss and a kernel of high rank.

With h = −ℓ′(f) and D = ℓ″(f), the dual of a step's quadratic model is the box QP

    minimise  ½ pᵀKp + Σ (pᵢ − hᵢ)²/2Dᵢ − fᵀp   subject to  Σ p = 0.

SMO solves it only as far as the step needs, and moves only the rows that matter. Conjugate
gradients would pass over all of K about a hundred times.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap._support.threads import raise_if_cancelled
from dualgap.core.driver import Steps
from dualgap.core.goal import DEFAULT_GAP, Goal, Stop
from dualgap.core.task import Answer, Task
from dualgap.problems import BoxQP
from dualgap.solvers.derived.basis import starting_point
from dualgap.solvers.derived.newton.rowwise import RowwiseLoss
from dualgap.solvers.smo.live import Live
from dualgap.solvers.smo.merging import Merged
from dualgap.solvers.smo.rounds import Rounds

# A step's boxes allow for f to move this many times as far as it did in the last step.
_REACH = 4.0
# No row counts as flatter than this share of the mean. Flatter rows would be SMO's worst
# violators, though they have next to nothing to gain.
_FLATTEST = 0.01
# More steps than these show that pairs do not suit the problem.
_MOST_NEWTON_STEPS, _PAIRS_FOR_EACH_ROW = 60, 40


class _Step(NamedTuple):
    """Changes in p, in Kp and in b, and the fall in the objective that the model promises."""

    p: Floats
    g: Floats
    b: float
    gain: float


class _Point:
    """The coefficients p, the intercept b, and g = Kp, which is only exact after `move_to`."""

    def __init__(self, task: Task, loss: RowwiseLoss) -> None:
        self._task, self._loss, self._gram = task, loss, loss.risk.grams[0]
        limits = Goal(memory_mb=task.goal.memory_mb)
        self._rounds = Rounds(Task(task.instance, limits), self._gram)
        self._twins, self._columns = loss.risk.operators[0].twins, 0
        #: How far f is expected to move in one step.
        self._reach = _REACH * loss.size_of_f
        start, earlier = starting_point(task, loss.risk), task.witness
        p = np.zeros(self._gram.size) if start is None else _balanced(start)
        has_intercept = earlier is not None and earlier.plane is not None
        self.move_to(p, float(earlier.x[-1]) if earlier and has_intercept else 0.0)

    def move_to(self, p: Floats, b: float) -> None:
        self._arrive(p, self._loss.risk.outputs(p)[0], b)

    def _arrive(self, p: Floats, g: Floats, b: float) -> None:
        self.p, self.g, self.b, self.f = p, g, b, g + b
        self._here = self._loss.tangent(self.f)
        self.objective = dot(p, g) / 2 + self._loss.value(self._here, self.f)

    def gap(self) -> float:
        """About Σ (h − p)²/2D, but linear in h − p where D would put the row far away."""
        apart = np.abs(self._loss.coef(self._here) - self.p)
        curvatures = np.maximum(self._loss.curvatures(self._here), apart / self._loss.size_of_f)
        return dot(apart, apart / np.maximum(curvatures, 1e-300)) / 2

    def step(self, enough: float) -> bool:
        """Whether there was a step to take. A gap of `enough` needs no more work."""
        step = self._by_smo(self._model(), enough)
        if step is None:
            return False
        p, g, b, before = self.p, self.g, self.b, self.objective
        # Near the optimum a step may narrow the gap from below, at a small cost to the objective.
        ceiling = before + max(-2 * step.gain, enough / 10)
        for length in 0.5 ** np.arange(20):
            self._arrive(p + length * step.p, g + length * step.g, b + length * step.b)
            if self.objective <= ceiling:
                self._reach = _REACH * length * largest(step.g + step.b) or self._reach
                return True
        self._arrive(p, g, b)
        return False

    def _model(self) -> BoxQP:
        """The boxes hold slopes that the loss has within reach, so p stays a dual point."""
        loss, f = self._loss, self.f
        curvatures = loss.curvatures(self._here)
        lower = np.minimum(loss.coef_at(f + self._reach), self.p)
        upper = np.maximum(loss.coef_at(f - self._reach), self.p)
        typical = curvatures.mean() or np.mean(upper - lower) / self._reach or 1.0
        ridge = 1 / np.maximum(curvatures, _FLATTEST * typical)
        return BoxQP(-f - ridge * loss.coef(self._here), lower, upper, ridge=ridge)

    def _by_smo(self, model: BoxQP, enough: float) -> _Step | None:
        """It stops once what is left to gain is less than what it has gained. None if it stalls."""
        gram, rounds, merged = self._gram, self._rounds, Merged(model, self._twins)
        qp, z = merged.qp, merged.merge(self.p)
        live = Live(qp, z, qp.gradient(z, self.g))
        g, level = np.zeros(gram.size), np.array([-self.b])  # the multiplier of Σ p = 0 is −b
        opening, gain, dual_gain = live.gap(level), 0.0, 0.0
        last = rounds.steps + _PAIRS_FOR_EACH_ROW * gram.size
        while live.violation > 0 and not self._task.out_of_time:
            raise_if_cancelled()
            found = rounds.pairs(live, live.violation / 10, np.float32)
            change = found.z - live.z[found.members]
            moved = found.members[change != 0]
            if rounds.steps > last or not len(moved):
                return None
            outputs = gram.product(live.rows, live.row[moved], change[change != 0], np.float32)
            g[live.rows] += outputs
            self._reserve_a_pass(len(moved))
            dual_gain += live.move(found.members, found.z, outputs)
            level = live.best_level()
            gap = live.gap(level)
            gain = opening - gap - dual_gain  # the rest of the gap's fall is the primal's
            if gap <= max(gain, enough / 2):
                break
        g = g if self._twins is None else g[self._twins]
        return _Step(merged.split(live.z) - self.p, g, -level[0] - self.b, gain)

    def _reserve_a_pass(self, moved: int) -> None:
        """The certificate needs a column for each row that has moved, at twice the precision."""
        self._columns += moved
        self._task.reserve(2 * min(self._gram.size / self._columns, 1.0))

    def answer(self, count: int) -> Answer:
        loss, risk = self._loss, self._loss.risk
        plane = loss.level_plane(loss.touching(self.p, self.f))
        coef = -plane.gradient[: risk.size] / risk.curvature[0]
        return loss.answer(coef, self.b, plane, count)


def _balanced(coef: Floats) -> Floats:
    """With the heavier of its two signs scaled down, so that it sums to zero."""
    positive, negative = np.maximum(coef, 0.0), np.minimum(coef, 0.0)
    lighter = min(positive.sum(), -negative.sum())
    return lighter * (positive / (positive.sum() or 1.0) - negative / (negative.sum() or 1.0))


def steps_by_pairs(task: Task, loss: RowwiseLoss) -> Steps:
    """Kernel values are in float32, and each certificate's exact pass removes the error so far."""
    wanted = DEFAULT_GAP if task.goal.gap is None else task.goal.gap
    point, strictness, count = _Point(task, loss), 0.6, 0
    while True:
        is_stuck = False
        while not (is_stuck or task.exhausted(count)):
            enough = strictness * max(wanted, 1e-13) * abs(point.objective)
            if point.gap() <= enough:
                break
            with np.errstate(all="ignore"):
                is_stuck = not point.step(enough) or count >= _MOST_NEWTON_STEPS
            count += 1
            task.offer(lambda: point.p)
        answer = point.answer(count)
        if not np.isfinite(answer.coef).all():
            return Stop.STALLED
        yield answer
        if is_stuck:
            return Stop.STALLED
        point.move_to(answer.coef.ravel(), point.b)
        strictness /= 2
