"""How far SMO descends between two certificates, for one machine or a stack."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, PerMachine, by_machine
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap.core.driver import Steps
from dualgap.core.goal import DEFAULT_GAP, WIDEST_GAP, Goal, Stop
from dualgap.core.task import Answer, Task
from dualgap.problems import BoxQP
from dualgap.solvers.smo.descent import Decomposition

# Stopping a little inside `tol` makes the answer at least as accurate as LIBSVM's at the same tol.
_TOL_SHARE = 0.5
# The running gap leaves out rounding, and the variables that were set aside.
_GAP_SHARE = 0.8
_FRUITLESS_CHECKS = 4
# What is known of one machine: from its last check, from earlier ones, and for its next descent.
_PROGRESS = np.dtype(
    [(name, float) for name in ("violation", "noise", "floor")]
    + [(name, float) for name in ("least_violation", "least_objective", "fruitless")]
    + [("tightened", float), ("target", float), ("next", float), ("spent", bool)],
    align=True,
)


class Descent(Protocol):
    """Lowers the objective of `qp` from `z` between two exact checks."""

    qp: BoxQP
    z: Floats
    #: Whether it can take no more steps.
    exhausted: PerMachine

    def check(self) -> tuple[Floats, PerMachine, PerMachine]:
        """The exact gradient at z, the KKT violation, and the gradient's rounding error."""

    def run(self, target: PerMachine) -> None:
        """Go on until the violation seems to be at most `target`, or a check is needed."""


@compiled_when_repaid(lambda z, **_: 3 * z.size)
def _review(
    z: Floats,
    gradient: Floats,
    linear: Floats,
    tolerance: float,
    largest_unit: float,
    first: bool,
    machines: Floats,
) -> int:
    """After a check: set each machine's target, and count those that have further to go."""
    going = 0
    for m in range(len(machines)):
        own, objective, steepest, low, high = machines[m], 0.0, 0.0, np.inf, -np.inf
        for k in range(z.shape[1]):
            objective += z[m, k] * (gradient[m, k] + linear[m, k]) / 2
            steepest = max(steepest, abs(gradient[m, k]))
            low, high = min(low, linear[m, k]), max(high, linear[m, k])
        if first:
            own.tightened = own.least_violation = own.least_objective = np.inf
        fell = objective < own.least_objective - 1e-10 * abs(objective)
        own.fruitless = 0 if fell or own.violation < own.least_violation / 2 else own.fruitless + 1
        own.least_violation = min(own.least_violation, own.violation)
        own.least_objective = min(own.least_objective, objective)
        own.floor = own.noise / 4 + 2 * EPSILON * steepest  # the usual error is inside its bound
        own.spent |= own.violation <= own.floor or own.fruitless >= _FRUITLESS_CHECKS

        # A tolerance is in units of f, so it shrinks with the targets; the ν forms have none,
        # and go by their gradient, which is much steeper at the start than it will be.
        unit = (high - low) / 2 if high > low else max(steepest, 1e-2)
        target = min(tolerance * min(unit, largest_unit), own.tightened)
        done = own.spent or own.violation <= 1.5 * target
        foreseen = tolerance * unit / 8 if first and high == low else np.inf
        own.target = max(min(target, foreseen), own.floor / 2)
        own.next = np.inf if done else own.target
        going += not done
    return going


class Tolerances:
    """Each machine's target for its KKT violation. `descend` and `tighten` are called in turn.

    The gap falls about in proportion to the violation; or to its square, if every variable has
    a ridge, as under a smooth loss.
    """

    def __init__(self, descent: Descent, goal: Goal) -> None:
        self._descent, self._goal, self._is_first = descent, goal, True
        self.is_smooth = descent.qp.ridge.all()
        self._power = 0.5 if self.is_smooth else 1.0
        if goal.gap is None:
            self._aim = _TOL_SHARE * (goal.tol or 0.0), 1.0
        else:
            first = 2 * goal.gap**0.5 if self.is_smooth else 10 * goal.gap
            self._aim = float(min(max(first, 1e-5), 1e-2)), np.inf
        self._state = np.zeros(descent.z.shape[:-1], _PROGRESS)

    def descend(self) -> None:
        """Go on to an exact check that is worth a certificate. If a gap is wanted, any is."""
        descent, state = self._descent, self._state
        while True:
            if not self._is_first:
                descent.run(state["next"].copy())
            gradient, state["violation"], state["noise"] = descent.check()
            state["spent"] = descent.exhausted
            z, gradient, linear = by_machine(descent.z, gradient, descent.qp.linear)
            going = _review(z, gradient, linear, *self._aim, self._is_first, state.reshape(-1))
            self._is_first = False
            if not going or (self._goal.gap is not None and descent.z.any()):
                return

    def tighten(self, gap: PerMachine) -> Stop | None:
        """After a certificate with this relative gap, which is 0 for a machine that is done.

        Returns why no machine can go further, if none can.
        """
        state, wanted = self._state, WIDEST_GAP if self._goal.gap is None else self._goal.gap
        done, violation = state["spent"] | (gap == 0), state["violation"]
        if done.all():
            blocked = Stop.ROUNDING if np.all(violation <= state["floor"]) else Stop.STALLED
            return Stop.ITERATIONS if np.any(self._descent.exhausted) else blocked
        share = (wanted / np.maximum(2 * gap, 1e-300)) ** self._power
        np.copyto(state["tightened"], violation * np.clip(share, 1e-6, 0.5), where=~done)
        tightened = np.maximum(state["tightened"], state["floor"] / 2)
        state["next"] = np.where(done, np.inf, np.minimum(state["target"], tightened))
        return None


def smo_descents(task: Task, descent: Decomposition, answer: Callable[[], Answer]) -> Steps:
    """One machine's steps. `answer` reads the descent's present point."""
    goal = task.goal
    if goal.gap is None and task.instance.box_qp is None:  # there is no violation to judge by
        goal = replace(goal, gap=DEFAULT_GAP)
    tolerances = Tolerances(descent, goal)
    if goal.gap is not None and tolerances.is_smooth:
        descent.enough_gap = _GAP_SHARE * goal.gap
    while True:
        tolerances.descend()
        yield (found := answer())
        if stop := tolerances.tighten(task.assess(found).certificate.proven_gap):
            return stop
