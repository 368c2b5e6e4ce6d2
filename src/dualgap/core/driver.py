"""The one loop of a solve: step, certify, and see whether to go on.

A solver only says how to start and how to step. The limits, stalls and hand-overs are here, and
`Task.reached` sees to the best answer, the history, the progress bar and the checkpoint.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualgap._support.threads import abandoned_after
from dualgap.core.goal import Stop
from dualgap.core.task import Answer, Task

#: What comes before the first `yield` is the start, and each `yield` ends a step. It gives an
#: answer, with the steps that this method has taken; or None, if there is none to show for it. A
#: method that can do no more returns the reason.
Steps = Generator[Answer | None, None, Stop]

# A method stops itself at `max_time`, and gets this much longer to make its point an answer.
_GRACE_SHARE, _LEAST_GRACE_SECONDS = 0.25, 1.0


class Method(NamedTuple):
    """One way to the optimum.

    Attributes:
        steps: Its steps.
        patience: It has stalled after so many answers in a row that made no progress.
        progress: An answer makes progress if it cuts the gap to under this share.
        most_steps: Its limit, if `max_iter` was not given.
        polish: May swap an answer that is good enough for a simpler one that is too.
        fallback: Gives the start as an answer, at little cost, should the time run out before a
            better one is found. Without one, the first step is let finish.
    """

    steps: Steps
    patience: float = math.inf
    progress: float = 0.8
    most_steps: float = math.inf
    polish: Callable[[Answer], Answer] = lambda answer: answer
    fallback: Callable[[], Answer] | None = None


class Stall:
    """Counts the steps since any measure of the error last fell to under a share of its least."""

    def __init__(self, patience: float, share: float) -> None:
        self._patience, self._share = patience, share
        self._least, self._fruitless = defaultdict[int, float](lambda: math.inf), 0

    def __call__(self, *errors: float) -> bool:
        """Whether the patience has run out."""
        self._fruitless += 1
        for number, error in enumerate(errors):
            if error < self._share * self._least[number]:
                self._least[number], self._fruitless = error, 0
        return self._fruitless >= self._patience


def drive(task: Task, methods: Iterable[Method]) -> Answer:
    """The first answer that meets the goal, or else the best. Each method takes over from the last."""
    stop = Stop.STALLED
    for method in methods:
        outcome = _follow(task, method)
        if isinstance(outcome, Answer):
            return method.polish(outcome)
        stop = outcome
        may_be_better = task.start is not None or task.best.latest is None
        if stop is Stop.TIME and method.fallback and may_be_better:
            task.best.consider(task.assess(method.fallback()), is_latest=False)
        # A start that was only certified may be near the rounding, and still be improved.
        if stop in (Stop.ITERATIONS, Stop.TIME) or (task.steps and task.best.is_within_rounding):
            break
    best = task.best.answer() or Answer(np.zeros(task.instance.shape), 0.0)
    return replace(best, stop=stop, iterations=task.steps)


def _follow(task: Task, method: Method) -> Answer | Stop:
    has_stalled, earlier_steps = Stall(method.patience, method.progress), task.steps
    while True:
        if isinstance(answer := _step(task, method), Stop):
            return answer
        if answer is not None:
            if earlier_steps:
                answer = replace(answer, iterations=earlier_steps + answer.iterations)
            if task.reached(answer):
                return answer
            priced_gap = task.assess(answer).priced_gap if method.patience < math.inf else 0.0
            if (paired := task.best.good_pair(task.goal)) and task.reached(paired):
                return paired
        if task.exhausted(task.steps, method.most_steps):
            return Stop.TIME if task.out_of_time else Stop.ITERATIONS
        if answer is not None and has_stalled(task.best.gap, priced_gap):
            return Stop.STALLED


def _step(task: Task, method: Method) -> Answer | Stop | None:
    """It is abandoned when it runs too late, if there is another answer to give."""
    seconds = None
    if (limit := task.goal.max_time) is not None and (method.fallback or task.best.latest):
        seconds = limit + max(_GRACE_SHARE * limit, _LEAST_GRACE_SECONDS) - task.seconds
    with abandoned_after(seconds):
        try:
            return next(method.steps)
        except StopIteration as end:
            return end.value
    if task.last_assessed is not None:
        task.best.consider(task.last_assessed)
    return Stop.TIME
