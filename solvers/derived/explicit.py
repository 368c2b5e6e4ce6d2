"""The last resort for a small problem: Clarabel on the whole primal, with explicit features."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation import cone
from dualgap.derivation.engines import Result, attempts, minimise
from dualgap.errors import SolverError
from dualgap.proof.feasibility import primal_point
from dualgap.proof.risk import Witness
from dualgap.solvers.derived.basis import Basis, answer_of, restored
from dualgap.solvers.derived.rays import check_bounded, check_feasible
from dualgap.solvers.derived.record import Record

# Values in F, over all outputs: 2,000 rows and 100 rows with a kernel.
_SMALL, _TINY = 2000**2, 100**2


def _values(instance: Instance) -> int:
    """How many numbers the explicit program has in place of F."""
    risk, values = instance.risk, 0
    for _, gram, _ in risk.functions:
        features = gram.features if risk.quadratic else None
        values += risk.size * (gram.size if features is None else min(gram.size, features.width))
    return values if risk.quadratic else 4 * values


def is_small(instance: Instance) -> bool:
    return _values(instance) <= _SMALL


def is_tiny(instance: Instance) -> bool:
    """Whether the whole primal is solved sooner than a few functions for it could be found."""
    return _values(instance) <= _TINY


def _results(task: Task, thin: cone.Thin) -> Iterator[Result]:
    """Clarabel's attempts; and then more whose primal point, or dual point, is well inside its cones."""
    program, dense = thin.program, thin.width >= 100
    yield from attempts(program, dense, lambda: task.seconds_left)
    inward = cone.inward(program.cones, len(program.b))
    smaller = replace(program, b=program.b - 1e-9 * inward)
    yield from (
        each
        for each in attempts(smaller, dense, lambda: task.seconds_left)
        if each.status == "solved"
    )
    # Multipliers z + m are feasible if z is feasible for the costs q + Aᵀm.
    for margin in (1e-9, 1e-8, 1e-7):
        inside = margin * (program.cones.dual_maps(len(inward))[0] @ inward)
        tilted = replace(program, q=program.q + program.A.T @ inside)
        if (result := minimise(tilted, task.seconds_left, dense=dense)).status == "solved":
            yield result._replace(z=result.z + inside)


def solve_whole(task: Task, record: Record) -> Answer | None:
    """An answer that is good enough or that the limits call for, or else None."""
    task.engines.add("clarabel")
    basis, rays = Basis(task.instance.risk), []
    basis.complete()
    thin = basis.program()
    for result in _results(task, thin):
        point, record.steps = thin.point(result), record.steps + 1
        if point.status == "infeasible":
            rays.append(point.z)
            check_feasible(task, point.z, last_resort=False)
        elif point.status == "unbounded":
            check_bounded(task, thin, point)
        elif answer := _certified(task, record, basis, thin, result):
            return answer
        if task.exhausted(record.steps):
            return replace(record.best(), stop=Stop.ITERATIONS)
    for ray in rays if not record.feasible else ():
        check_feasible(task, ray, last_resort=True)
    return None


def finish(task: Task, record: Record, tried: bool = False) -> Answer:
    """The record's best answer, once a small problem has been solved whole, unless that was `tried`."""
    if not tried and is_small(task.instance) and (answer := solve_whole(task, record)):
        return answer
    if not record.feasible and not record.witness.x.any():
        raise SolverError(f"no point was found that meets the constraints of {task.formulation}")
    return replace(record.best(), stop=Stop.STALLED)


def _certified(
    task: Task, record: Record, basis: Basis, thin: cone.Thin, result: Result
) -> Answer | None:
    """The record's answer, if this result or a feasible point beside it makes that good enough."""
    point = thin.point(result)
    record.offer(basis.coef(point.own), point.x, point.z)
    if not task.reached(answer := record.answer()):
        if (inside := primal_point(thin.program, result.v)) is None:
            return None
        point = thin.point(result._replace(v=inside))
        record.offer(basis.coef(point.own), point.x)
        if not task.reached(answer := record.answer()):
            return None
    risk = task.instance.risk
    assert record.witness.z is not None
    return sparser(task, answer, risk.beta(record.witness.z)) if risk.quadratic else answer


def sparser(task: Task, answer: Answer, direction: Floats | None) -> Answer:
    """The best model along a direction, if it is good enough. A mixture has the support of all its parts."""
    if direction is None or answer.witness is None:
        return answer
    witness = Witness(direction, np.zeros(len(answer.witness.x)), answer.witness.z)
    other = answer_of(task, restored(task.instance.risk, witness), answer.iterations)
    return other if task.goal.met_by(task.assess(other).certificate) else answer
