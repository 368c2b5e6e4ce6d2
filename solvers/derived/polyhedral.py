"""SMO for a piecewise linear or quadratic primal that has no box QP written by hand."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.task import Answer, Task
from dualgap.problems import BoxQP
from dualgap.proof.kernel_risk import Witness
from dualgap.solvers.derived.basis import answer_of, fallback_for, restored, starting_point
from dualgap.solvers.derived.lagrangian import Lagrangian
from dualgap.solvers.derived.subspace import Subspace
from dualgap.solvers.derived.variables import VariableOutputs
from dualgap.solvers.smo.descent import Decomposition
from dualgap.solvers.smo.shards import Sharded
from dualgap.solvers.smo.tolerances import smo_descents

_FRUITLESS_ADVANCES = 8


def methods(task: Task, descent: type[Decomposition]) -> Iterator[Method]:
    if task.instance.risk.reduction.qp.size:
        yield Method(
            _advances(task, descent),
            patience=_FRUITLESS_ADVANCES + 1,
            fallback=fallback_for(task),
        )
    yield from Subspace().methods(task)


def _start(task: Task) -> Floats | None:
    reduction = task.instance.risk.reduction
    if task.witness is not None and task.witness.z is not None:
        return reduction.from_multipliers(task.witness.z)
    coef = starting_point(task, task.instance.risk)
    return None if coef is None else reduction.from_coef(coef)


def _advances(task: Task, descent: type[Decomposition]) -> Steps:
    risk, goal = task.instance.risk, DEFAULT_GAP if task.goal.gap is None else task.goal.gap
    lagrangian = Lagrangian(task, risk.reduction, _start(task), descent)
    tolerance = min(max(10 * goal, 1e-5), 1e-2) if lagrangian.plain else 1e-2
    restore_below, last_gap = 4 * goal, np.inf
    while True:
        if (stop := lagrangian.advance(tolerance)) == Stop.STALLED:
            return stop
        y = lagrangian.feasible()
        answer, gap, is_feasible = _better_answer(task, lagrangian, y, goal)
        is_last = stop == Stop.ITERATIONS or (stop == Stop.ROUNDING and not lagrangian.unrest)
        if not is_feasible and (gap <= restore_below or is_last or last_gap <= gap < 1e3 * goal):
            # A constraint is not quite met. The primal itself, on a few functions, meets it exactly.
            assert answer.witness is not None
            answer = answer_of(task, restored(risk, answer.witness, y), lagrangian.steps)
            restore_below = gap / 4
        yield answer
        if is_last:
            return stop
        # The gap falls about in proportion to the violation, once the multipliers have settled.
        needed, last_gap = tolerance * np.clip(goal / 2 / max(gap, 1e-300), 1e-3, 0.5), gap
        tightened = min(tolerance, max(needed, lagrangian.unrest / 10))
        tolerance = 1e-3 if lagrangian.unrest == np.inf else tightened


def _better_answer(
    task: Task, lagrangian: Lagrangian, y: Floats, goal: float
) -> tuple[Answer, float, bool]:
    """The answer with the dual point y, its priced gap, and whether it meets the constraints."""
    risk = task.instance.risk

    def scaled(factor: float) -> Answer:
        coef = factor * risk.reduction.coef(y)
        x = risk.reduction.primal(y, risk.outputs(coef)[0], factor * lagrangian.prices)
        return answer_of(task, Witness(coef, x, risk.reduction.multipliers(y)), lagrangian.steps)

    found = task.assess(answer := scaled(1.0))
    if not lagrangian.plain and found.priced_gap > 3 * goal:
        # Rows that fall just short of a margin each cost C, which a slightly larger w saves.
        other = task.assess(larger := scaled(1 + lagrangian.violation))
        if other.priced_gap < found.priced_gap / 2:
            answer, found = larger, other
    return answer, found.priced_gap, found.certificate.primal < np.inf


def unbalanced_steps(task: Task) -> Steps:
    """A hand-written box QP with no totals. Pairs need one, so a variable of no effect takes up the sum."""
    qp, size = task.box_qp, task.instance.size
    count = len(qp.row)
    M = sparse.csc_array((np.ones(count), (qp.row, np.arange(count))), (size, count + 1))
    outputs = VariableOutputs(
        task.instance.risk,
        weights=np.ones(size),
        M=M,
        base=np.zeros(size),
        B=M[:0],
        diagonal=np.append(task.gram.diagonal[qp.row], 0),
    )
    box = BoxQP(
        np.append(qp.linear, 0),
        np.append(qp.lower, -np.inf),
        np.append(qp.upper, np.inf),
        ridge=np.append(qp.ridge, 0),
    )
    z = qp.variables(np.zeros(size) if task.start is None else task.start)
    descent = Sharded(task.inner(), box, outputs, np.append(z, -z.sum()), shrinking=True)  # type: ignore[arg-type]
    descent.on_round = lambda variables: task.offer(lambda: qp.coef(variables()[:-1]))

    def answer() -> Answer:
        z = descent.variables[:-1]
        gradient = qp.gradient(z, task.outputs(coef := qp.coef(z)))
        objective = -qp.objective(z, gradient)
        return Answer(coef, 0.0, iterations=descent.rounds.steps, objective=objective)

    return smo_descents(task, descent, answer)
