"""The "subspace" solver: the primal itself on a thin F, which gains the directions that it lacks.

The multipliers of each thin problem give a dual point β, and so a bound and a direction. Two more
directions make it fast: Newton's for the curved part of the risk, and SMO's answer to the
piecewise linear part with the other multipliers held.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, largest
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Task
from dualgap.derivation import cone
from dualgap.derivation.derived import Derived
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.lower import lower_bound
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.basis import Basis, answer_of, sparser, starting_point
from dualgap.solvers.derived.directions import Directions, within_norms
from dualgap.solvers.derived.explicit import is_small, is_tiny, last_resort, whole_primal
from dualgap.solvers.derived.rays import check_bounded, check_feasible

_MOST_FUNCTIONS, _KEPT_FUNCTIONS, _FRUITLESS_ROUNDS, _MOST_ROUNDS = 20, 10, 6, 300


@dataclass(frozen=True)
class Subspace(Iterative):
    """The solver "subspace", for any convex primal in w whose dual is derived.

    Clarabel solves the primal with f restricted to a combination of a few functions. The
    multipliers of that small problem give a lower bound, and new functions for the next round.

    See the guide `solvers.md`.
    """

    @property
    def name(self) -> str:
        return "subspace"

    def engines(self, instance: Instance) -> set[str]:
        return {"clarabel"}

    def independent(self, instance: Instance) -> bool:
        return True

    def thread_safe(self, instance: Instance) -> bool:
        return True

    def refusal(self, instance: Instance) -> str | None:
        if not (instance.quadratic and instance.prover.takes_witness):
            return "it is for a primal of your own in ‖w‖"
        if not instance.convex:
            return f"the kernel {instance.data.kernel} is indefinite, so the problem is not convex"
        return None

    def methods(self, task: Task) -> Iterator[Method]:
        yield from from_start(task)
        if tiny := is_tiny(task.instance):
            yield whole_primal(task)
        directions = Directions(task)
        # Where the whole primal can take over, there is less reason to wait.
        patience = _FRUITLESS_ROUNDS * (1 if is_small(task.instance) else 4)
        yield Method(
            _rounds(task, directions, patience),
            patience=patience,
            polish=lambda answer: sparser(task, answer, directions.smo_model),
        )
        yield from last_resort(task, tried=tiny)


def from_start(task: Task) -> Iterator[Method]:
    """A start that is an earlier answer may be good enough as it is."""
    if task.witness is not None and task.best.latest is None:
        yield Method(_as_it_is(task, task.witness))


def _as_it_is(task: Task, start: Witness) -> Steps:
    yield answer_of(task, start, 0)
    return Stop.STALLED


def _rounds(task: Task, directions: Directions, patience: int) -> Steps:
    task.engines.add("clarabel")
    risk, basis, recent = task.instance.risk, Basis(task.instance.risk), list[Floats]()
    seed = starting_point(task, risk)
    if seed is not None and largest(seed):
        basis.add(seed)
    # A feasible subspace may need every function that the basis can hold.
    infeasible_left = patience + (
        0 if is_small(task.instance) and risk.size <= 500 else 2 * _MOST_FUNCTIONS
    )
    for count in range(1, _MOST_ROUNDS):
        thin = basis.program()
        point = thin.solve(task.seconds_left)
        witness, beta = basis.witness(point), risk.beta(point.z)
        if point.status == "unbounded":
            check_bounded(task, thin, point)
            break
        if point.status == "infeasible":
            beta, infeasible_left = beta + risk.h, infeasible_left - 1
            _check_ray(task, point.z, is_first=count == 1)
            yield None
        else:
            candidates = [*within_norms(risk, point.z), *directions.multipliers]
            yield answer_of(task, _with_best_multipliers(risk, witness, candidates), count)
        if not infeasible_left:
            break
        new = directions(witness.coef, point, beta)
        recent += [witness.coef, *new] if point.status == "solved" else new
        if max(map(len, basis.coefs)) > _MOST_FUNCTIONS and point.status == "solved":
            basis.restrict(recent[-len(new) - _KEPT_FUNCTIONS : -len(new)])
        grew = [basis.add(each) for each in new]
        if not any(grew):
            break
    return Stop.STALLED


def _check_ray(task: Task, ray: Floats, *, is_first: bool) -> None:
    """Raises if the ray shows that more than the subspace is infeasible."""
    risk = task.instance.risk
    if is_first:  # it may be so with any f at all, which gives the plainest reason
        loose = cone.along(risk, np.zeros(risk.size), np.zeros(risk.models))
        if loose.status == "infeasible":
            check_feasible(task, loose.z, last_resort=False)
    check_feasible(task, ray, last_resort=not (is_small(task.instance) or task.best.is_feasible))


def _with_best_multipliers(risk: Derived, witness: Witness, candidates: list[Floats]) -> Witness:
    if len(candidates) == 1:
        return witness
    bounds = [lower_bound(risk, replace(witness, z=z)) for z in candidates]
    return replace(witness, z=max(bounds, key=lambda each: each.value - each.rounding).z)
