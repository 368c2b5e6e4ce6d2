"""Solves one problem by every route and compares the answers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from dualgap._support.arrays import Rows
from dualgap._support.progress import bar
from dualgap.checking.agreement import Agreement, Entry, report
from dualgap.checking.differences import derivative_rows
from dualgap.checking.report import Report, Route, Status
from dualgap.checking.seeding import Seed, Seeded
from dualgap.checking.statements import SOLVED_BY, Programs, misprints, orphans, probes, unvouched
from dualgap.core.formulation import Formulation
from dualgap.core.goal import DEFAULT_GAP, Goal
from dualgap.core.instance import Instance
from dualgap.core.methods import VALUES
from dualgap.core.task import Task
from dualgap.errors import InfeasibleError, InputError, SolverError, TooLargeError
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.solvers import Cvxpy, Solver
from dualgap.solvers.choice import SolverLike, choose
from dualgap.solving import pose, run

# With the linear kernel and at most this many features, CVXPY takes any number of rows as they are.
_NARROW_FEATURES = 200
_PROBE_GAP = 1e-6
_PROBED = "under a kernel scaled so that every term matters"
_UNCHECKED = "it could not be solved accurately under other kernels, where every term matters"
_ORPHAN = (
    "it is inherited from a class with no primal, so it is not used; assign it beside the primal"
)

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
    """Solve one problem by several routes, and report whether they agree.

    A route is one solver applied to one statement of the problem, such as Clarabel on the dual. If
    you wrote a dual, a box QP or NumPy values by hand, each is also compared with the bounds that
    are derived from your primal. Above 2,000 rows the CVXPY routes would be too slow, so they are
    seeded: they work on a few features built from the best answer before them.

    See the guide `certificate.md`.

    Args:
        formulation: The problem to solve, such as `CSVM(C=1.0)`.
        X: The training rows, as an array, a sparse matrix or a DataFrame. With the kernel
            `Precomputed`, X is the Gram matrix.
        y: The labels or targets, as for `solve`.
        kernel: A kernel object such as `RBF(0.1)`, or a function from two sets of rows to their
            matrix of kernel values. None means `Linear()`.
        sample_weight: A non-negative weight for each row's loss. None gives every row the weight 1.
        routes: The solvers to run, each as the `solver` of `solve`. None runs the usual ones. For a
            problem with a box QP, those are "smo", "direct", "smo-textbook", "chunking",
            "clarabel-primal", "clarabel-dual" and "osqp-dual". For a linear program they are
            "highs-primal", "highs-dual", "clarabel-primal" and "clarabel-dual", with "generation"
            and "direct" if it has a `tube_lp`. For any other primal they are the default solver,
            "clarabel-primal" and "clarabel-dual", with "osqp-dual" if it is piecewise linear or
            quadratic and "scs-primal" if not. A `linear_system` adds "direct" and "cg". A usual
            route is skipped if it would be too slow. One that you name is skipped only if it cannot
            run.
        extra: Solvers to run as well as those.
        gap: The relative gap to which each route must be certified.
        progress: Whether to show progress on standard error.
        given: The side data that the primal takes after `s`, as a dict from each parameter's name
            to an array with a row for each row of X.

    Returns:
        A `Report`, which prints as a table.

    Examples:
        >>> from dualgap import cross_check, datasets
        >>> from dualgap.formulations import CSVM
        >>> _, X, y = datasets.for_task("classification", rows=50)
        >>> cross_check(CSVM(), X, y).agree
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

    with bar("cross-check", len(plan), show=progress, unit=" routes") as display:
        trial = _Trial(instance, goal)
        for solver, is_usual in plan:
            display.set_postfix_str(solver.name)
            trial.attempt(solver, is_usual)
            display.update()
    title = f"{instance.formulation} with {instance.data.kernel} on {instance.size:,} rows"
    faults, confirmed = trial.judge()
    checks = _statement_rows(trial, faults, confirmed) + derivative_rows(instance)
    return report(title, trial.results + checks, goal)


class _Trial:
    """One problem, with each route's result."""

    def __init__(self, instance: Instance, goal: Goal) -> None:
        self.instance, self._goal, self.results = instance, goal, list[Entry | Route]()
        self._seed: Seed | None = None
        self._outside: dict[int, tuple[Cvxpy, Instance]] = {}
        #: The statements whose own routes have been found at fault.
        self.blamed: set[str] = set()

    def attempt(self, solver: Solver, is_usual: bool) -> None:
        instance, goal, note = self.instance, self._goal, ""
        if _needs_seed(instance, solver, is_usual):
            assert isinstance(solver, Cvxpy)
            self._seed = seed = self._seed or _seed(instance, self.results, goal)
            instance, solver = seed.instance, Seeded(solver.solver, solver.side, seed=seed)
            is_usual, note = False, f"seeded by {seed.outcome.solver}"
        elif instance.gram.size > Cvxpy.practical_rows and not self.results:
            # A seed is taken a little further, to leave the routes that it seeds some room.
            goal = replace(goal, gap=(goal.gap or 0.0) / 3)
        result = _attempt(instance, solver, goal, is_usual)
        ran = isinstance(result, Entry) or result.status == Status.FAILED
        if isinstance(solver, Cvxpy) and ran and _is_whole(solver, instance):
            self._outside[len(self.results)] = solver, instance
        self.results.append(replace(result, note=note) if isinstance(result, Entry) else result)

    def judge(self) -> tuple[dict[str, str], set[str]]:
        """What is wrong with each statement at fault, and the statements that were found right."""
        entries = [each for each in self.results if isinstance(each, Entry)]
        if not entries or not self.instance.convex:
            return {}, set()
        agreement = Agreement(entries, self._goal)
        programs, faults = Programs(agreement), agreement.wrong_forms()
        for place, (solver, instance) in self._outside.items():
            result, task = self.results[place], Task(instance.fresh(), self._goal)
            if fault := programs.fault(solver, task, result if isinstance(result, Entry) else None):
                faults[solver.side] = fault
                self.blamed.add(solver.side)
                if isinstance(result, Entry):
                    self.results[place] = replace(result, fault=fault)
                else:
                    self.results[place] = replace(result, status=Status.DISAGREES, note=fault)
        confirmed = set(programs.confirmed)
        for name, route in SOLVED_BY.items():
            for entry in (each for each in entries if each.name == route and not each.outside):
                row = agreement.row(entry)
                if row.status == Status.CERTIFIED:
                    confirmed.add(name)
                elif row.status == Status.DISAGREES and name in self.instance.by_hand:
                    faults[name] = row.note
                    self.blamed.add(name)
        if self.instance.prover.takes_witness and agreement.certifies(agreement.best):
            faults |= misprints(agreement, unvouched(self.instance))
            confirmed.update(VALUES)
        return faults, confirmed


def _statement_rows(trial: _Trial, faults: dict[str, str], confirmed: set[str]) -> list[Route]:
    """A row for each statement that is wrong though no route is blamed, or that could not be checked."""
    names = unvouched(trial.instance) if trial.instance.convex else []
    if names and not faults:
        routes = [SOLVED_BY[name] for name in names if name in SOLVED_BY]
        on_probes: list[set[str]] = []
        for probe in probes(trial.instance):
            own = _Trial(probe, Goal(_PROBE_GAP))
            try:
                for route in dict.fromkeys([None, "clarabel-primal", *routes]):
                    own.attempt(choose(route, probe), is_usual=False)
            except InfeasibleError:  # as a limit on ‖w‖ can make it
                continue
            found, right = own.judge()
            faults = {name: f"{found[name]}, {_PROBED}" for name in names if name in found} | faults
            on_probes.append(right)
        confirmed = (
            set().union(*on_probes)
            if trial.instance.prover.takes_witness
            else confirmed.union(*on_probes)
        )
    if (
        not trial.instance.prover.takes_witness
    ):  # the certificate is the values', which the stated primal confirms
        confirmed = confirmed | (set(VALUES) if "primal" in confirmed else set())
    rows = [
        Route(name, Status.DISAGREES, False, note=note)
        for name, note in faults.items()
        if name not in trial.blamed
    ]
    unchecked = [] if faults else [name for name in names if name not in confirmed]
    notes = dict.fromkeys(unchecked, _UNCHECKED)
    notes |= dict.fromkeys(orphans(trial.instance.formulation), _ORPHAN)
    return rows + [Route(name, Status.NOT_CHECKED, False, note=notes[name]) for name in notes]


def _usual_routes(instance: Instance) -> list[SolverLike]:
    if not instance.quadratic:
        return list(LP_ROUTES[0 if instance.tube_lp else 2 :])
    if instance.box_qp is not None or not instance.prover.takes_witness:
        return [*QP_ROUTES, *["cg"] * bool(instance.linear_system)]
    second = "osqp-dual" if instance.risk.polyhedral else "scs-primal"
    return [
        None,
        *["direct", "cg"] * bool(instance.linear_system),
        "clarabel-primal",
        "clarabel-dual",
        second,
    ]


def _is_whole(solver: Cvxpy, instance: Instance) -> bool:
    """Whether the route's program must have the problem's optimum. On a thin F it need not, if the
    seed is poor, or if it meets a constraint only to a tolerance.
    """
    if not isinstance(solver, Seeded):
        return True
    return solver.seed.converged and not (instance.prover.takes_witness and solver.side == "primal")


def _needs_seed(instance: Instance, solver: Solver, is_usual: bool) -> bool:
    """Of the usual routes, only those that are quick on a thin F are worth seeding."""
    if (
        not isinstance(solver, Cvxpy)
        or instance.gram.size <= solver.practical_rows
        or solver.refusal(instance)
    ):
        return False
    wanted = not is_usual or solver.solver.lower() in ("clarabel", "scs")
    # The entries of w mean nothing on any other features than the rows.
    uses_entries = instance.prover.takes_witness and instance.reading.has_coordinates
    return wanted and not (_narrow(instance) or uses_entries)


def _narrow(instance: Instance) -> bool:
    return instance.is_explicit and instance.data.rows.shape[1] <= _NARROW_FEATURES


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
    if is_usual and instance.gram.size > solver.practical_rows and not on_rows:
        return without_answer(Status.SKIPPED, f"too slow above {solver.practical_rows:,} rows")
    if is_usual and not independent and solver.practical_rows < math.inf:  # the teaching solvers
        goal = replace(goal, max_time=3 + instance.size / 30)
    try:
        outcome = run(instance.fresh(), solver, goal)
    except TooLargeError as error:
        return without_answer(Status.SKIPPED, error)
    except SolverError as error:
        return without_answer(Status.FAILED, error)
    return Entry(
        name=solver.name,
        certificate=outcome.certificate,
        f=outcome.assessment.outputs + outcome.answer.intercept,
        seconds=outcome.seconds,
        engines=solver.engines(instance) | outcome.task.engines,
        independent=independent,
        outcome=outcome,
        outside=isinstance(solver, Cvxpy),
    )
