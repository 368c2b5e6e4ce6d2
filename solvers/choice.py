"""From what users pass as `solver=` to a solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from dualgap._support.lazy import cp
from dualgap.core.goal import Goal, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.errors import InputError
from dualgap.solvers.base import Solver
from dualgap.solvers.chunking import Chunking
from dualgap.solvers.conjugate import CG
from dualgap.solvers.default import fastest
from dualgap.solvers.derived.blocks import Blocks
from dualgap.solvers.derived.interior.solver import Interior
from dualgap.solvers.derived.newton.solver import Newton
from dualgap.solvers.derived.subspace import Subspace
from dualgap.solvers.direct import Direct
from dualgap.solvers.general import Cvxpy
from dualgap.solvers.generation import Generation
from dualgap.solvers.linear import Coordinate
from dualgap.solvers.low_rank import LowRank
from dualgap.solvers.smo import SMO
from dualgap.solvers.textbook import TextbookSMO

#: What `solver=` takes. None is the fastest that applies.
SolverLike: TypeAlias = str | Solver | Callable[[Task], Answer] | None

_OWN = {
    solver.name: solver
    for solver in (
        SMO(),
        Coordinate(),
        TextbookSMO(),
        Chunking(),
        Direct(),
        Generation(),
        CG(),
        LowRank(),
        Newton(),
        Subspace(),
        Interior(),
        Blocks(),
    )
}


@dataclass(frozen=True)
class _Plain(Solver):
    function: Callable[[Task], Answer]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, task: Task) -> Answer:
        return self.function(task)


def with_rank(solver: Any, rank: int | None) -> Any:
    """`rank=` by itself asks for the low-rank solver."""
    if rank is None:
        return solver
    own = _OWN.get(solver.lower()) if isinstance(solver, str) else solver or LowRank()
    if not isinstance(own, LowRank | CG):
        raise InputError(f'rank= applies only to solver="low-rank" and "cg", not to {solver!r}')
    return replace(own, rank=rank)


def choose(
    solver: SolverLike, instance: Instance, side: str | None = None, max_time: float | None = None
) -> Solver:
    """Raises `InfeasibleError` where a solver other than SMO would creep on for ever.

    Finding that out takes at most a quarter of `max_time`, and is done once for an instance.
    The search for the fastest solver may take all of it.
    """
    chosen = _named(solver, instance, side, max_time)
    doubtful = instance.formulation.may_be_unbounded and not instance.known_bounded
    if doubtful and chosen.name != "smo" and instance.prover.vouched and instance.convex:
        goal = Goal(gap=0.5, max_time=max_time and max_time / 4)
        instance.known_bounded = SMO()(Task(instance.fresh(), goal)).stop == Stop.SOLVED
    return chosen


def _named(
    solver: SolverLike, instance: Instance, side: str | None, max_time: float | None
) -> Solver:
    if side is not None:
        if not isinstance(solver, str | None) or solver in _OWN:
            raise InputError('side= applies only to the CVXPY solvers, such as solver="clarabel"')
        solver = f"{solver or 'clarabel'}-{side}"
    if solver is None:
        return fastest(instance, max_time)
    if isinstance(solver, Solver):
        return solver
    if callable(solver) and not isinstance(solver, type):
        return _Plain(solver)
    if isinstance(solver, str) and solver.lower() in _OWN:
        return _OWN[solver.lower()]
    name, _, side = str(solver).partition("-")
    if name.upper() not in cp.installed_solvers():
        names = ", ".join([*_OWN, *(installed.lower() for installed in cp.installed_solvers())])
        raise InputError(f"unknown solver {solver!r}; choose from {names}")
    return Cvxpy(name, side or "dual")
