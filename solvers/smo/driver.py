"""SMO's one outer loop, for one machine or a stack: descend, check exactly, tighten, repeat."""

import importlib
from collections.abc import Callable
from typing import Protocol

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, PerMachine, peak
from dualgap.core.goal import WIDEST_GAP, Goal, Stop
from dualgap.problems import BoxQP

# Stopping a little inside `tol` makes the answer at least as accurate as LIBSVM's at the same tol.
_TOL_SHARE = 0.5
_FRUITLESS_CHECKS = 4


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


def __getattr__(name: str) -> object:
    """Released pickles of the solver name this module."""
    if name != "SMO":
        raise AttributeError(name)
    return importlib.import_module("dualgap.solvers.smo").SMO


def minimise(descent: Descent, goal: Goal, open_gap: Callable[[], PerMachine]) -> Stop:
    """`open_gap()` certifies `descent.z`: 0 if it meets the goal, and otherwise its relative gap."""
    spread = (descent.qp.linear.max(-1) - descent.qp.linear.min(-1)) / 2
    tightened: PerMachine = np.inf
    least_violation = least_objective = np.inf
    fruitless = 0
    foresight: PerMachine = np.where(spread > 0, 1, 8)
    while True:
        gradient, violation, noise = descent.check()
        objective, steepest = descent.qp.objective(descent.z, gradient), peak(gradient)
        fell = objective < least_objective - 1e-10 * abs(objective)
        fruitless = (fruitless + 1) * ~(fell | (violation < least_violation / 2))
        least_violation = np.minimum(least_violation, violation)
        least_objective = np.minimum(least_objective, objective)
        floor = noise / 4 + 2 * EPSILON * steepest  # the usual error is well inside its bound
        spent = descent.exhausted | (violation <= floor) | (fruitless >= _FRUITLESS_CHECKS)

        # A tolerance is in units of f, so it shrinks with the targets; the ν forms have none,
        # and go by their gradient, which is much steeper at the start than it will be.
        scale = spread if spread.all() else np.where(spread, spread, np.maximum(steepest, 1e-2))
        if goal.gap is None:
            target = np.minimum(_TOL_SHARE * (goal.tol or 0.0) * np.minimum(scale, 1.0), tightened)
        else:
            target = np.minimum(min(max(10 * goal.gap, 1e-5), 1e-2) * scale, tightened)
        done = spent | (violation <= 1.5 * target)
        if done.all() or (goal.gap is not None and descent.z.any()):
            gap = open_gap()
            done = spent | (gap == 0)
            if done.all():
                if not np.any(gap):
                    return Stop.SOLVED
                blocked = Stop.ROUNDING if np.all(violation <= floor) else Stop.STALLED
                return Stop.ITERATIONS if np.any(descent.exhausted) else blocked
            # The gap falls about in proportion to the violation.
            share = (WIDEST_GAP if goal.gap is None else goal.gap) / np.maximum(2 * gap, 1e-300)
            tightened = np.where(done, tightened, violation * np.clip(share, 1e-6, 0.5))
        target, foresight = target / foresight, 1
        descent.run(np.where(done, np.inf, np.maximum(np.minimum(target, tightened), floor / 2)))
