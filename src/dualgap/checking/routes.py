"""Solves one problem by every route and compares the answers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from dualgap._support.arrays import Rows
from dualgap._support.docstrings import documented
from dualgap._support.given import Given
from dualgap._support.progress import bar
from dualgap.checking.agreement import Agreement, Entry, report
from dualgap.checking.report import Report, Route, Status
from dualgap.checking.seeding import Seed, Seeded
from dualgap.core.formulation import Formulation, written
from dualgap.core.goal import DEFAULT_GAP, Goal
from dualgap.core.instance import Instance
from dualgap.errors import InputError, NoOptimumError, SolverError, TooLargeError
from dualgap.kernels import KernelLike
from dualgap.solvers import Cvxpy, Solver
from dualgap.solvers.choice import SolverLike, choose
from dualgap.solvers.statement import is_explicit
from dualgap.solving import pose, run

# With the linear kernel and at most this many features, CVXPY takes any number of rows as they are.
_NARROW_FEATURES = 200

QP_ROUTES = (
    "smo",
    "direct",
    "smo-textbook",
    "chunking",
    "clarabel-primal",
    "clarabel-dual",
    "osqp-dual",
)
LP_ROUTES = (
    "generation",
    "direct",
    "highs-primal",
    "highs-dual",
    "clarabel-primal",
    "clarabel-dual",
)


@documented
def cross_check(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    routes: Sequence[Any] | None = None,
    extra: Sequence[Any] = (),
    gap: float = DEFAULT_GAP,
    progress: bool = False,
    given: Given = None,
) -> Report:
    """Solve by independent routes, and report whether they agree.

    A dual, box QP or NumPy value that you wrote is held against the bounds derived from your
    primal. Above 2,000 rows the CVXPY routes are seeded with the best answer before them.

    Args:
        routes: Solvers to run in place of the usual ones, each as `solve` takes it. A usual
            route is skipped if it would be too slow; one that you name, only if it cannot run.
        extra: Solvers to run as well as the usual ones.
        gap: The relative gap to which each route must be certified.

    Returns:
        A `Report`, which prints as a table.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import CSVM
        >>> cross_check(CSVM(), *datasets.for_task("classification", rows=50)[1:]).agree
        True
    """
    goal, instance = Goal(gap), pose(formulation, X, y, kernel, sample_weight, given=given)
    named = [route for each in (routes, extra) for route in _listed(each)]
    plan = [
        (choose(route, instance), True)
        for route in (_usual_routes(instance) if routes is None else ())
    ]
    plan += [(choose(route, instance), False) for route in named]
    if not plan:
        raise InputError("routes is empty: name at least two solvers")

    results: list[Entry | Route] = []
    seed = None
    with bar("cross-check", len(plan), show=progress, unit=" routes") as display:
        for solver, is_usual in plan:
            display.set_postfix_str(solver.name)
            if not _needs_seed(instance, solver, is_usual):
                # A seed is taken a little further, to leave the routes that it seeds some room.
                own = (
                    replace(goal, gap=gap / 3)
                    if instance.size > Cvxpy.practical_rows and not results
                    else goal
                )
                results.append(_attempt(instance, solver, own, is_usual))
            else:
                assert isinstance(solver, Cvxpy)
                seed = seed or _seed(instance, results, goal)
                result = _attempt(
                    seed.instance, Seeded(solver.solver, solver.side, seed=seed), goal, False
                )
                results.append(
                    replace(result, note=f"seeded by {seed.outcome.solver}")
                    if isinstance(result, Entry)
                    else result
                )
            display.update()

    entries = [each for each in results if isinstance(each, Entry)]
    agreement = Agreement(entries, goal) if entries else None
    if agreement and instance.derives and written(formulation, "primal_value"):
        results += agreement.misprints()
    if not (agreement and agreement.decisive):
        results = [
            replace(each, status=Status.FAILED)
            if isinstance(each, Route) and each.status == Status.DISAGREES and each.independent
            else each
            for each in results
        ]
    title = f"{instance.formulation} with {instance.data.kernel} on {instance.size:,} rows"
    return report(title, results, goal)


def _usual_routes(instance: Instance) -> list[SolverLike]:
    if not instance.quadratic:
        return list(LP_ROUTES[0 if instance.tube_lp else 2 :])
    if instance.box_qp is not None or not instance.derives:
        return [*QP_ROUTES, *["cg"] * bool(instance.linear_system)]
    second = "osqp-dual" if instance.risk.polyhedral else "scs-primal"
    return [
        None,
        *["direct", "cg"] * bool(instance.linear_system),
        "clarabel-primal",
        "clarabel-dual",
        second,
    ]


def _needs_seed(instance: Instance, solver: Solver, is_usual: bool) -> bool:
    """Of the usual routes, only those that are quick on a thin F are worth seeding."""
    if (
        type(solver) is not Cvxpy
        or instance.size <= solver.practical_rows
        or solver.refusal(instance)
    ):
        return False
    wanted = not is_usual or solver.solver.lower() in ("clarabel", "scs")
    return wanted and not _narrow(instance)


def _narrow(instance: Instance) -> bool:
    return is_explicit(instance) and instance.data.rows.shape[1] <= _NARROW_FEATURES


def _seed(instance: Instance, results: list[Entry | Route], goal: Goal) -> Seed:
    """The best answer so far, or else the default solver's."""
    outcomes = [each.outcome for each in results if isinstance(each, Entry) and each.outcome]
    outcomes = outcomes or [run(instance.fresh(), choose(None, instance), goal)]
    best = min(outcomes, key=lambda outcome: outcome.certificate.proven_gap)
    return Seed(best, bool(goal.met_by(best.certificate)))


def _listed(routes: Any) -> list[SolverLike]:
    return [routes] if isinstance(routes, str) or callable(routes) else list(routes or ())


def _attempt(instance: Instance, solver: Solver, goal: Goal, is_usual: bool) -> Entry | Route:
    independent = solver.independent(instance)

    def without_answer(status: Status, note: object) -> Route:
        return Route(solver.name, status, independent, note=str(note))

    if solver.approximation:
        return without_answer(Status.SKIPPED, "it solves another problem, with a low-rank kernel")
    if reason := solver.refusal(instance):
        return without_answer(Status.SKIPPED, reason)
    on_rows = _narrow(instance) and solver.name.startswith(("clarabel", "scs"))
    if is_usual and instance.size > solver.practical_rows and not on_rows:
        return without_answer(Status.SKIPPED, f"too slow above {solver.practical_rows:,} rows")
    if is_usual and not independent and solver.practical_rows < math.inf:  # the teaching solvers
        goal = replace(goal, max_time=3 + instance.size / 30)
    try:
        outcome = run(instance.fresh(), solver, goal)
    except TooLargeError as error:
        return without_answer(Status.SKIPPED, error)
    except NoOptimumError as error:
        return without_answer(Status.DISAGREES, error)
    except SolverError as error:
        return without_answer(Status.FAILED, error)
    f, engines = outcome.assessment.outputs + outcome.answer.intercept, solver.engines(instance)
    return Entry(
        solver.name, outcome.certificate, f, outcome.seconds, engines, independent, "", outcome
    )
