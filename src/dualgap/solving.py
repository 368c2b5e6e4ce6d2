"""`solve`, `certify` and `program`; and `run`, which hands a solver its task."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Rows
from dualgap._support.lazy import Client, cp
from dualgap._support.resources import require_memory
from dualgap._support.storage import PathLike
from dualgap._support.threads import thread_limit
from dualgap.core.assessment import assess
from dualgap.core.checkpoint import Checkpoint, Slot
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.goal import DEFAULT_MEMORY_MB, Goal
from dualgap.core.instance import Instance
from dualgap.core.outcome import Outcome
from dualgap.core.progress import gap_display
from dualgap.core.solution import Solution
from dualgap.core.start import Start
from dualgap.core.task import Answer, Observer, Task
from dualgap.errors import ConvergenceWarning, InputError, SolverError
from dualgap.inputs.checks import as_intercepts, as_matrix
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.partitions import partitioned
from dualgap.proof.certificate import Certificate
from dualgap.proof.kernel_risk import Witness
from dualgap.solvers import Cvxpy
from dualgap.solvers.base import Solver
from dualgap.solvers.choice import SolverLike, choose, with_rank
from dualgap.solvers.default import in_cones
from dualgap.solvers.statement import statement


def pose(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None,
    kernel: KernelLike,
    sample_weight: ArrayLike | None,
    client: Client | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    given: Given = None,
) -> Instance:
    formulation = checked_formulation(formulation).numeric()
    data = Dataset(partitioned(X, kernel, client, memory_mb), kernel, given).on_cluster(client)
    return Instance.from_user(formulation, data, y, sample_weight)


def solve(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    solver: SolverLike = None,
    side: str | None = None,
    rank: int | None = None,
    gap: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    warm_start: Solution | ArrayLike | None = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    n_jobs: int | None = None,
    progress: bool = False,
    max_time: float | None = None,
    checkpoint: PathLike | None = None,
    client: Client | None = None,
    given: Given = None,
) -> Solution:
    """Solve a formulation on data, and return the model with its certificate.

    An answer that is short of the accuracy asked for comes with a `ConvergenceWarning`.

    See the guide `tutorial.md`.

    Args:
        formulation: The problem to solve, such as `CSVM(C=1.0)` or a primal of your own.
        X: The training rows, as an array, a sparse matrix, a DataFrame, a memory map or a Dask
            array. With the kernel `Precomputed`, X is the Gram matrix.
        y: Each row's label or target. A classifier takes any two labels, of which the one that
            sorts last becomes +1. It takes more than two if its primal has an output for each class
            or ordered levels, as `CrammerSinger` and `Ordinal` have. Regression takes numbers, or a
            matrix of them if the primal has an output for each column. Novelty detection takes no
            y.
        kernel: A kernel object such as `RBF(0.1)`, or a function from two sets of rows to their
            matrix of kernel values. None means `Linear()`.
        sample_weight: A non-negative weight for each row's loss. None gives every row the weight 1.
        solver: None picks the fastest solver that applies. dualgap's own are "smo", "linear",
            "smo-textbook", "chunking", "direct", "cg", "generation", "low-rank", "newton",
            "blocks", "interior" and "subspace". Any solver that CVXPY has installed may be named
            too, such as "clarabel", "osqp", "scs" or "highs", with "-primal" or "-dual" after it to
            choose the side. You may also pass an object from `dualgap.solvers`, or a function from
            a `Task` to an `Answer`.
        side: Which program a CVXPY solver is given, "primal" or "dual". None means the dual. With a
            side and no `solver`, Clarabel is used.
        rank: Solve on an approximation of the kernel with at most this many Nyström features, by
            the solver "low-rank". With `solver="cg"` it is instead the rank of the preconditioner,
            and the kernel stays exact.
        gap: The relative duality gap to reach. None means 1e-6, unless `tol` is given.
        tol: Stop as LIBSVM does, once the optimality (KKT) conditions are violated by at most this
            much. The relative gap must still be within 5%. A gap of 1e-6 × `tol` is accepted
            whatever the violation. A primal whose dual is derived, with no `box_qp` written by
            hand, has no such violation, and any `tol` then means a gap of 1e-6. `tol` is ignored if
            `gap` is given.
        max_iter: The most steps that the solver may take. None leaves the limit to the solver.
        warm_start: An earlier `Solution` on the same rows, or coefficients, to start from.
        memory_mb: The memory, in megabytes, that may be used for blocks of the Gram matrix.
        n_jobs: The most threads to use. None is all that threadpoolctl allows, −1 is all cores, and
            −2 is all but one.
        progress: Whether to show the steps and the gap on standard error.
        max_time: A limit in seconds. When it is up, the best answer so far is returned with its
            certificate.
        checkpoint: A file to save progress in, and to resume from if it exists.
        client: A Dask client, on whose workers the rows are to live.
        given: The side data that the primal takes after `s`, as a dict from each parameter's name
            to an array with a row for each row of X.

    Returns:
        A `Solution`, which has the model and its certificate.

    Raises:
        InputError: The data or a parameter cannot be used, or the solver does not apply.
        InfeasibleError: The primal is infeasible or unbounded on these data.
        TooLargeError: The solver would need more memory than there is.
        SolverError: The solver returned no usable point.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> solution = solve(CSVM(C=10), [[0], [4]], ["no", "yes"])
        >>> solution.predict([[1], [3]]).tolist(), round(float(solution.certificate.primal), 6)
        (['no', 'yes'], 0.125)
    """
    goal, began = Goal(gap, tol, max_iter, memory_mb, max_time, traced=True), time.perf_counter()
    with thread_limit(n_jobs), gap_display(progress) as observer:
        instance = pose(formulation, X, y, kernel, sample_weight, client, memory_mb, given)
        start = None if warm_start is None else _as_start(warm_start, instance)
        chosen = choose(with_rank(solver, rank), instance, side, max_time)
        with Checkpoint(checkpoint, [instance], [chosen.approximation]) as slots:
            start = slots[0].start(start) if slots else start
            goal = goal.after(time.perf_counter() - began)
            outcome = run(instance, chosen, goal, start, observer, slots.get(0))
    if outcome.complaint:
        warnings.warn(f"{outcome.solver}: {outcome.complaint}", ConvergenceWarning, stacklevel=2)
    return outcome.solution()


def _as_coef(name: str, values: Any, instance: Instance) -> Floats:
    """A row for each row of X, and then perhaps for each further functional."""
    rows = instance.data.size
    every = rows + instance.shape[0] - instance.size
    coef = as_matrix(name, values, rows if np.shape(values)[:1] == (rows,) else every)
    if coef.shape[1:] != instance.shape[1:]:
        raise InputError(f"{name} must have shape {(every, *instance.shape[1:])}, got {coef.shape}")
    return coef


def _as_start(warm_start: Solution | ArrayLike, instance: Instance) -> Start:
    start = warm_start._start if isinstance(warm_start, Solution) else Start(warm_start)  # type: ignore[arg-type]
    coef = _as_coef("warm_start", start.coef, instance)
    return start._replace(coef=coef)


def certify(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    coef: Any,
    intercept: Floats | float = 0.0,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    dual_point: ArrayLike | None = None,
    client: Client | None = None,
    given: Given = None,
) -> Certificate:
    """Bound how far a model is from a formulation's optimum, wherever the model came from.

    The model is f(x) = Σᵢ coefᵢ k(xᵢ, x) + intercept, where xᵢ are the rows of X.

    See the guide `certificate.md`.

    Args:
        formulation: The problem that the model is meant to solve, such as `CSVM(C=1.0)`.
        X: The training rows, as an array, a sparse matrix or a DataFrame. With the kernel
            `Precomputed`, X is the Gram matrix.
        y: The labels or targets, as for `solve`.
        coef: The model's coefficients, laid out as `Solution.coef` is. If the primal has further
            models, pass a dict by the names of their weights, such as
            `{"w": solution.coef, **solution.further_coefs}`.
        intercept: The intercept b, or one for each output.
        kernel: A kernel object such as `RBF(0.1)`, or a function from two sets of rows to their
            matrix of kernel values. None means `Linear()`.
        sample_weight: A non-negative weight for each row's loss. None gives every row the weight 1.
        dual_point: The dual variables from which to compute the lower bound. With None, a quadratic
            program uses `coef`, and a linear program is solved to find them. A primal with further
            models, other points, derivatives or constraints on w is always solved to find them.
        client: A Dask client, on whose workers the kernel values are computed.
        given: The side data that the primal takes after `s`, as a dict from each parameter's name
            to an array with a row for each row of X.

    Returns:
        A `Certificate`, whose two bounds enclose the optimum.

    Examples:
        >>> from dualgap import certify
        >>> from dualgap.formulations import CSVM
        >>> found = certify(CSVM(C=10), [[0], [4]], [0, 1], coef=[-0.25, 0.25], intercept=-2)
        >>> float(found.dual), float(found.primal)  # twice the best model; the optimum is 0.125
        (0.0, 0.5)
    """
    instance = pose(formulation, X, y, kernel, sample_weight, client, given=given)
    further = dict(coef) if isinstance(coef, Mapping) else {}
    if further:
        first = instance.reading.models[0].w.name()
        if first not in further:
            raise InputError(f"coef has no entry {first!r}, for the model on F")
        coef = further.pop(first)
    coef = _as_coef("coef", coef, instance)
    point = None if dual_point is None else _as_coef("dual_point", dual_point, instance)
    intercepts = as_intercepts(intercept, coef[0].size)
    return certify_answer(instance, Answer(coef, intercepts, dual_point=point), further=further)


def certify_answer(
    instance: Instance,
    answer: Answer,
    sample: int | None = None,
    notes: Floats | None = None,
    further: Mapping[str, Any] | None = None,
) -> Certificate:
    """The answer has an entry for each row of the data, and not only for those kept.

    `notes` are those of the solve that found it. They are only a hint, and are checked like the
    rest. `further` has the further models' coefficients.
    """
    coef, point = instance.from_all_rows(answer.coef), answer.dual_point
    if np.count_nonzero(answer.coef) > np.count_nonzero(coef):
        raise InputError("a row whose sample weight is zero has a coefficient that is not")
    point = None if point is None else instance.from_all_rows(point)
    witness = _witness(Start(answer.coef, notes), instance)
    is_beyond = instance.prover.takes_witness and instance.reading.goes_beyond_rows
    if witness is None and (further or is_beyond):
        # Here the coefficients say too little of the multipliers.
        task = Task(instance.fresh(), Goal(gap=1e-9))
        solved = task.assess(in_cones(instance)(task))
        assert solved.witness is not None
        every = np.concatenate([coef.ravel(), *_further_coefs(instance, further or {})])
        # Its x is not for this model, so the best x will be found.
        unknown = np.full(len(solved.witness.x), np.nan)
        witness, point = (
            Witness(every / instance.risk.entry_units, unknown, solved.witness.z),
            solved.beta,
        )
    elif point is None and not instance.quadratic:
        point = choose(None, instance)(Task(instance, Goal(gap=1e-12), coef)).dual_point
    own = Answer(coef, answer.intercept, dual_point=point, witness=witness)
    return assess(instance, own, sample).certificate


def _further_coefs(instance: Instance, given: Mapping[str, Any]) -> Iterator[Floats]:
    reading = instance.reading
    names = [model.w.name() for model in reading.models[1:]]
    if set(names) != set(given):
        raise InputError(
            f"coef must be a dict with the coefficients of {reading.models[0].w}, {', '.join(names)}"
        )
    for name, g, extension in zip(names, reading.g[1:], reading.extensions[1:], strict=True):
        coef = as_matrix(f"coef[{name!r}]", given[name], g.shape[0])
        if coef.shape != g.shape:
            raise InputError(f"coef[{name!r}] must have shape {g.shape}, got {coef.shape}")
        yield ((coef.T / extension.scales).T if extension else coef).ravel()


def _witness(start: Start, instance: Instance) -> Witness | None:
    return start.witness(instance) if instance.prover.takes_witness else None


def program(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    side: str = "primal",
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    given: Given = None,
) -> cp.Problem:
    """State a formulation's primal or dual in CVXPY, for you to print, change or solve.

    A `cp.Parameter` in the formulation stays a parameter, except in a derived dual, which takes its
    present value. Rows of weight zero are left out.

    See the guide `duals.md`.

    Args:
        formulation: The problem to state, such as `CSVM(C=1.0)`.
        X: The training rows, as an array, a sparse matrix or a DataFrame. With the kernel
            `Precomputed`, X is the Gram matrix.
        y: The labels or targets, as for `solve`.
        side: Which program to state, "primal" or "dual".
        kernel: A kernel object such as `RBF(0.1)`, or a function from two sets of rows to their
            matrix of kernel values. None means `Linear()`.
        sample_weight: A non-negative weight for each row's loss. None gives every row the weight 1.
        given: The side data that the primal takes after `s`, as a dict from each parameter's name
            to an array with a row for each row of X.

    Returns:
        A `cvxpy.Problem`. Its variables are in `.var_dict`, and its constraints in
            `dualgap.constraints(problem)`.

    Examples:
        >>> from dualgap import program
        >>> from dualgap.formulations import CSVM
        >>> dual = program(CSVM(C=10), [[0], [4]], [0, 1], side="dual")
        >>> round(float(dual.solve("CLARABEL")), 6)
        0.125
    """
    instance = Instance.from_user(formulation, Dataset(X, kernel, given), y, sample_weight)
    if side == "dual" and "dual" not in instance.by_hand:
        instance = instance.under(formulation.numeric())
    what = f"a CVXPY problem on {instance.size:,} rows"
    require_memory(Cvxpy().bytes_needed(instance), what, "solve() needs no such statement")
    return statement(instance, side)[0]


def run(
    instance: Instance,
    solver: Solver,
    goal: Goal,
    start: Start | None = None,
    observer: Observer | None = None,
    slot: Slot | None = None,
) -> Outcome:
    """Solve one problem, and judge the answer."""
    return run_together([instance], solver, goal, [start], observer, [slot])[0]


def run_together(
    instances: Sequence[Instance],
    solver: Solver,
    goal: Goal,
    starts: Sequence[Start | None],
    observer: Observer | None,
    slots: Sequence[Slot | None],
) -> list[Outcome]:
    """`run` for problems that differ only in their targets."""
    first = instances[0]
    if reason := solver.refusal(first):
        raise InputError(f'solver "{solver.name}" cannot solve {first.formulation}: {reason}')
    what = f'solver "{solver.name}" on {first.size:,} rows'
    defaults = "smo", "linear", "cg", "newton", "subspace", "interior", "blocks"
    leaner = first.quadratic and solver.name not in defaults
    advice = "the default solver never stores the Gram matrix" if leaner and first.convex else ""
    require_memory(solver.bytes_needed(first), what, advice)
    tasks = [
        _task(instance, goal, start, observer, slot)
        for instance, start, slot in zip(instances, starts, slots, strict=True)
    ]
    try:
        answers = solver.together(tasks)
    except np.linalg.LinAlgError as error:
        raise SolverError(
            f"{solver.name} met a system that float64 cannot solve ({error}){first.data.advice}"
        ) from None
    return [Outcome(task, solver.name, answer) for task, answer in zip(tasks, answers, strict=True)]


def _task(
    instance: Instance,
    goal: Goal,
    start: Start | None,
    observer: Observer | None,
    slot: Slot | None,
) -> Task:
    if start is None:
        return Task(instance, goal, None, observer, slot)
    coef, witness = instance.from_all_rows(start.coef), _witness(start, instance)
    return Task(instance, goal, coef, observer, slot, witness=witness)
