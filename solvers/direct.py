"""Direct solves: once the active set is known, the optimum is one linear system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from dualgap._support.arrays import EPSILON, Floats
from dualgap._support.resources import require_memory
from dualgap._support.threads import abandoned_after, blas_limit, interruptible, raise_if_cancelled
from dualgap.core.driver import Method, Steps, drive
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation.active_set import ActiveSet
from dualgap.derivation.conditions import conditions_of_box, point_of_box
from dualgap.errors import SolverError
from dualgap.gram.base import Features, slices
from dualgap.gram.woodbury import Woodbury
from dualgap.problems import LinearSystem, TubeLP
from dualgap.solvers.base import BoxSolver, Solver
from dualgap.solvers.generation import Generation
from dualgap.solvers.smo import SMO

_MOST_SOLVES, _MOST_FEATURES, _BLOCK = 4, 2000, 2048


def is_narrow(instance: Instance) -> bool:
    """Whether K has so few explicit features that their normal equations should stand in for it."""
    features = instance.gram.features if instance.size > 1000 else None
    return features is not None and features.width <= min(instance.size / 2, _MOST_FEATURES)


def _through_features(features: Features, ridge: Floats) -> Callable[[Floats], Floats]:
    X, rows = features.packed.matrix, features.rows
    return Woodbury(X if len(rows) == X.shape[0] else X[rows], ridge)


def _through_matrix(instance: Instance, ridge: Floats) -> Callable[[Floats], Floats]:
    what = f"the Cholesky factor for {instance.size:,} rows"
    require_memory(24.0 * instance.size**2, what, 'solver="cg" never stores the matrix')
    matrix = np.ascontiguousarray(instance.gram.matrix())
    matrix.flat[:: len(matrix) + 1] += ridge
    with blas_limit(1 if len(matrix) < 400 else None):
        if not instance.convex:
            return partial(np.matmul, interruptible(lambda: np.linalg.inv(matrix)))
        _factorise_in_place(matrix)
    return partial(linalg.cho_solve, (matrix.T, False), check_finite=False)


def _factorise_in_place(A: Floats) -> None:
    """L with A = LLᵀ, in A's lower triangle. It goes block by block, so that it can be stopped."""
    for own in slices(len(A), _BLOCK):
        done = slice(own.start)
        A[own, own] = corner = np.linalg.cholesky(A[own, own] - A[own, done] @ A[own, done].T)
        for top in range(own.stop, len(A), _BLOCK):
            raise_if_cancelled()
            rows = slice(top, top + _BLOCK)
            rest = A[rows, own] - A[rows, done] @ A[own, done].T
            A[rows, own] = linalg.solve_triangular(corner, rest.T, lower=True, check_finite=False).T


class Factorisation:
    """One Cholesky factor of K + diag(ridge), for any number of targets."""

    def __init__(self, instance: Instance, ridge: Floats) -> None:
        features = instance.gram.features if is_narrow(instance) else None
        try:
            self._solve = (
                _through_features(features, ridge) if features else _through_matrix(instance, ridge)
            )
        except np.linalg.LinAlgError:
            raise SolverError(
                "K + I/C cannot be factorised: C is so large that 1/C is lost in the rounding "
                f"of K. Lower C{instance.data.advice}"
            ) from None
        self._response_to_ones = self._solve(np.ones(instance.size))

    def solve(self, targets: Floats, total: float = 0.0) -> tuple[Floats, float]:
        """β and b with (K + diag(ridge)) β + b = targets and Σβ = total."""
        response = self._solve(targets)
        intercept = (response.sum() - total) / self._response_to_ones.sum()
        return response - intercept * self._response_to_ones, float(intercept)


@dataclass(frozen=True)
class Direct(Solver):
    """The solver "direct", which solves the optimality conditions as a linear system.

    A least-squares SVM is such a system, and is solved by a Cholesky factorisation. For other
    problems, SMO or the simplex method first finds which variables are at their bounds, and the
    system gives the rest.

    See the guide `solvers.md`.

    Args:
        factorisation: A Cholesky factor to reuse, from a problem with the same K and ridge.
    """

    factorisation: Factorisation | None = None
    practical_rows = 5000

    @property
    def name(self) -> str:
        return "direct"

    def refusal(self, instance: Instance) -> str | None:
        if instance.tube_lp or instance.linear_system:
            return None
        return BoxSolver.refusal(SMO(), instance)

    def bytes_needed(self, instance: Instance) -> float:
        stores = instance.linear_system and not (self.factorisation or is_narrow(instance))
        return 24.0 * instance.size**2 if stores else 0.0

    def engines(self, instance: Instance) -> set[str]:
        return {"cholesky" if instance.linear_system else "highs" if instance.tube_lp else "smo"}

    def independent(self, instance: Instance) -> bool:
        return bool(instance.tube_lp or instance.linear_system)

    def thread_safe(self, instance: Instance) -> bool:
        return not instance.tube_lp and self.bytes_needed(instance) < 1e8

    def __call__(self, task: Task) -> Answer:
        if system := task.instance.linear_system:
            return drive(task, [Method(self._refinements(task, system))])
        if lp := task.instance.tube_lp:
            return _solve_vertex(task, lp)
        return _solve_support(task)

    def _refinements(self, task: Task, system: LinearSystem) -> Steps:
        """The solution, and then iterative refinement with the same factor."""
        factorisation = self.factorisation
        with abandoned_after(task.seconds_left):
            factorisation = factorisation or Factorisation(task.instance, system.ridge)
        if factorisation is None:
            yield _as_it_starts(task, system)
            return Stop.TIME
        coef, intercept = factorisation.solve(system.targets)
        for solves in range(1, _MOST_SOLVES + 1):
            yield Answer(coef, intercept, iterations=solves)
            fitted = task.outputs(coef) + system.ridge * coef + intercept
            step, shift = factorisation.solve(system.targets - fitted, -coef.sum())
            coef, intercept = coef + step, intercept + shift
        return Stop.ROUNDING


def _as_it_starts(task: Task, system: LinearSystem) -> Answer:
    """The start, or zero, with its best intercept: the mean of y − Kβ, weighted by 1/ridge."""
    coef = np.zeros(task.gram.size) if task.start is None else task.start
    residuals = system.targets - task.outputs(coef)
    return Answer(coef, np.average(residuals, weights=1 / system.ridge))


def _least_squares(matrix: Floats, wanted: Floats) -> Floats:
    """The shortest solution: a singular K leaves β free in directions that do not change f."""
    return interruptible(lambda: np.linalg.lstsq(matrix, wanted, rcond=8 * EPSILON)[0])


def _solve_support(task: Task) -> Answer:
    """SMO finds the support, and the KKT system on that gives the optimum to rounding."""
    rough = SMO()(task)
    if rough.stop in (Stop.ITERATIONS, Stop.TIME):
        return rough
    exact = replace(task.goal, gap=0.0, max_time=task.seconds_left)
    finishing = Task(task.instance, exact, observer=task.observer)
    finishing.reached(rough)
    found = drive(finishing, _finishes(finishing, rough))
    task.history += finishing.history[1:]
    if task.accepts(found):
        return replace(found, stop=Stop.SOLVED)
    return rough if task.accepts(rough) else found


def _finishes(task: Task, rough: Answer) -> Iterator[Method]:
    yield Method(_on_support(task, rough), patience=3)
    # The set is degenerate or nearly singular. SMO's Newton steps are built to finish such cases.
    task.start = (task.best.answer() or rough).coef
    yield from SMO().methods(task)


def _on_support(task: Task, rough: Answer) -> Steps:
    qp, outputs = task.box_qp, task.outputs(rough.coef)
    point = point_of_box(qp, rough.coef, outputs, rough.intercept)
    for active in ActiveSet(conditions_of_box(qp, task.gram), point, outputs).newton_steps():
        answer = task.answer(qp.feasible(active.u[: len(qp.row)]), iterations=1)
        yield answer
        certificate = task.assess(answer).certificate
        if abs(certificate.gap) <= certificate.rounding / 8:
            break
    return Stop.ROUNDING


def _solve_vertex(task: Task, lp: TubeLP) -> Answer:
    """Rows on the tube's edge fix β, b and ε; the non-zero β fix u on those rows."""
    vertex = Generation()(task)
    u = vertex.dual_point
    if u is None or vertex.stop in (Stop.ITERATIONS, Stop.TIME):
        return vertex
    support = np.flatnonzero(vertex.coef)
    edge = np.flatnonzero((u != 0) & (np.abs(u) < lp.cost * (1 - 1e-12)))
    columns = [task.gram.block(edge, support), np.ones((len(edge), 1))]
    wanted: list[Any] = [np.sign(vertex.coef[support]) - task.outputs(u)[support], [-u.sum()]]
    if np.abs(u).sum() >= lp.tube_price * (1 - 1e-9):
        columns.append(np.sign(u[edge, None]))
        wanted.append([lp.tube_price - np.abs(u).sum()])
    system = np.hstack(columns)
    coef, u = vertex.coef.copy(), u.copy()
    f = task.outputs(coef)[edge] + vertex.intercept
    step = _least_squares(system, np.where(u > 0, lp.lower, lp.upper)[edge] - f)
    coef[support] += step[: len(support)]
    u[edge] += _least_squares(system.T, np.concatenate(wanted))
    solved = replace(
        vertex, coef=coef, intercept=vertex.intercept + step[len(support)], dual_point=u
    )
    return min(solved, vertex, key=lambda answer: abs(task.assess(answer).certificate.gap))
