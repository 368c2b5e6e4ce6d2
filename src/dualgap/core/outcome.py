"""Runs one solver on one instance, and judges what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats
from dualgap._support.resources import require_memory
from dualgap.core.bounds import Assessment
from dualgap.core.certificate import Certificate
from dualgap.core.checkpoint import Slot
from dualgap.core.formulation import written
from dualgap.core.goal import Goal, Stop
from dualgap.core.instance import Instance
from dualgap.core.solution import Solution
from dualgap.core.task import Answer, Observer, Solver, Task
from dualgap.errors import InputError, SolverError
from dualgap.gram.expansion import Expansion


@dataclass(frozen=True, eq=False)
class Outcome:
    """A judged answer, on the rows that `task.instance` kept."""

    task: Task
    solver: str
    answer: Answer
    assessment: Assessment
    seconds: float

    @property
    def certificate(self) -> Certificate:
        return self.assessment.certificate

    @property
    def converged(self) -> bool:
        return bool(self.task.goal.met_by(self.certificate))

    @property
    def complaint(self) -> str | None:
        """What the user should be warned of."""
        if self.task.formulation.zero_optimum and self.certificate.vanishes:
            return f"the optimum is zero to rounding: {self.task.formulation.zero_optimum}"
        data = self.task.instance.data
        return self.task.goal.complaint(self.certificate, self.answer.stop, lambda: data.advice)

    def solution(self) -> Solution:
        instance, answer, found = self.task.instance, self.answer, self.assessment
        data, coef = instance.data, instance.on_all_rows(answer.coef)
        weights = coef.reshape(len(coef), -1).T
        used, intercepts = (
            np.flatnonzero(weights.any(axis=0)),
            np.zeros(len(weights)) + answer.intercept,
        )
        centres = data.kernel.centres(data.rows, used)
        expansion = Expansion(
            data.kernel, centres, weights[:, used], intercepts, data.rows.shape[1:]
        )
        intercept = intercepts if coef.ndim > 1 else float(answer.intercept)
        return Solution(
            instance.formulation, data.kernel, coef, intercept, self.certificate,
            instance.kept[found.support], instance.kept[found.bounded],
            coef if np.array_equal(found.beta, answer.coef) else instance.on_all_rows(found.beta),
            self.converged, self.complaint or "converged", self.solver, answer.iterations,
            self.seconds, tuple(self.task.history), instance.classes, found.variables,
            found.derived.multipliers if found.derived else {},
            _expansion=expansion,
            _self_similarity=instance.formulation.self_similarity(instance.s),
        )  # fmt: skip


def run(
    instance: Instance, solver: Solver, goal: Goal, start: Floats | None = None,
    observer: Observer | None = None, slot: Slot | None = None,
) -> Outcome:  # fmt: skip
    """`start` has one coefficient for each row of the data."""
    return run_together([instance], solver, goal, [start], observer, [slot])[0]


def run_together(
    instances: Sequence[Instance], solver: Solver, goal: Goal, starts: Sequence[Floats | None],
    observer: Observer | None, slots: Sequence[Slot | None],
) -> list[Outcome]:  # fmt: skip
    """`run` for problems that differ only in their targets."""
    first = instances[0]
    if reason := solver.refusal(first):
        raise InputError(f'solver "{solver.name}" cannot solve {first.formulation}: {reason}')
    what = f'solver "{solver.name}" on {first.size:,} rows'
    leaner = first.quadratic and solver.name not in ("smo", "linear", "cg", "newton", "subspace")
    advice = "the default solver never stores the Gram matrix" if leaner and first.convex else ""
    require_memory(solver.bytes_needed(first), what, advice)
    tasks = [
        Task(instance, goal, None if start is None else start[instance.kept], observer, slot)
        for instance, start, slot in zip(instances, starts, slots, strict=True)
    ]
    try:
        answers = solver.together(tasks)
    except np.linalg.LinAlgError as error:
        raise SolverError(
            f"{solver.name} met a system that float64 cannot solve ({error}){first.data.advice}"
        ) from None
    return [_judged(task, solver, answer) for task, answer in zip(tasks, answers, strict=True)]


def _judged(task: Task, solver: Solver, answer: Answer) -> Outcome:
    if not isinstance(answer, Answer) or np.shape(answer.coef)[:1] != (task.instance.size,):
        raise SolverError(
            f"{solver.name} must return an Answer with {task.instance.size} coefficients"
        )
    if not (np.isfinite(answer.coef).all() and np.isfinite(answer.intercept).all()):
        raise SolverError(f"{solver.name} returned NaN or infinity{task.instance.data.advice}")
    if task.out_of_time and answer.stop in (Stop.ITERATIONS, Stop.INACCURATE):
        answer = replace(answer, stop=Stop.TIME)
    return Outcome(task, solver.name, *_sparsest(task, answer), task.seconds)


def _sparsest(task: Task, answer: Answer) -> tuple[Answer, Assessment]:
    """Zero the coefficients outside the support, if the answer then still meets the goal."""
    before, instance = task.assess(answer), task.instance
    tidy = np.count_nonzero(answer.coef) == np.count_nonzero(before.support)
    by_hand = (
        answer.witness is None and answer.landmarks is None and written(task.formulation, "repair")
    )
    if tidy or not by_hand or not task.goal.met_by(before.certificate):
        return answer, before
    coef = answer.coef * before.support
    if instance.quadratic:
        coef = task.formulation.repair(coef, task.y, task.s)
    after = task.assess(sparse := replace(answer, coef=coef))
    allowed = 10 * max(abs(before.certificate.gap), before.certificate.rounding)
    harmless = abs(after.certificate.gap) <= allowed and task.goal.met_by(after.certificate)
    return (sparse, after) if harmless else (answer, before)
