"""`solve`, `certify` and `program`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from dualgap.arrays import Floats
from dualgap.certificate import Certificate
from dualgap.certifier import Certifier
from dualgap.contract import Formulation, LinearFormulation
from dualgap.dataset import Dataset
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.inputs import as_vector, check_number, require_memory
from dualgap.instance import Instance, checked_formulation
from dualgap.lazy import cp
from dualgap.progress import gap_display
from dualgap.running import run
from dualgap.solution import Solution
from dualgap.solvers import Cvxpy, Generation
from dualgap.solvers.choice import choose
from dualgap.task import DEFAULT_MEMORY_MB, Goal, Task
from dualgap.threads import thread_limit


def pose(formulation: Formulation, X: Any, y: Any, kernel: Any, sample_weight: Any) -> Instance:
    return Instance.from_user(
        checked_formulation(formulation).numeric(), Dataset(X, kernel), y, sample_weight
    )


def solve(
    formulation: Formulation,
    X: Any,
    y: Any = None,
    *,
    kernel: Any = None,
    sample_weight: Any = None,
    solver: Any = None,
    side: str | None = None,
    gap: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    warm_start: Any = None,
    memory_mb: float = DEFAULT_MEMORY_MB,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Solution:
    """Solve a formulation on data. An answer that falls short comes with a `ConvergenceWarning`.

    Args:
        formulation: What to solve, such as `CSVM(C=1.0)`.
        X: Dense or sparse rows; the Gram matrix for `Precomputed`.
        y: Any two labels (the larger is +1), or numbers for regression.
        kernel: A kernel object or a callable on two sets of rows. The default is `Linear()`.
        sample_weight: Non-negative weights of the rows' losses.
        solver: A name, a solver object or a function. The default is "smo", or "generation" for LPs.
        side: "primal" or "dual" (the default), for the solvers reached through CVXPY.
        gap: The relative duality gap to reach: 1e-6 unless `tol` is given.
        tol: The KKT violation at which to stop instead, as in LIBSVM.
        max_iter: The most steps that the solver may take.
        warm_start: A `Solution`, or coefficients, to start from.
        memory_mb: The budget for blocks of the Gram matrix.
        n_jobs: The most threads to use; by default all that threadpoolctl allows.
        progress: Show steps and the gap on standard error.
    """
    goal = Goal(gap, tol, max_iter, memory_mb)
    with thread_limit(n_jobs), gap_display(progress) as observer:
        instance = pose(formulation, X, y, kernel, sample_weight)
        start = warm_start.coef if isinstance(warm_start, Solution) else warm_start
        if start is not None:
            start = as_vector("warm_start", start, instance.data.size)
        outcome = run(instance, choose(solver, instance, side), goal, start, observer)
    if outcome.complaint:
        warnings.warn(f"{outcome.solver}: {outcome.complaint}", ConvergenceWarning, stacklevel=2)
    return outcome.solution()


def certify(
    formulation: Formulation,
    X: Any,
    y: Any = None,
    *,
    coef: Any,
    intercept: float = 0.0,
    kernel: Any = None,
    sample_weight: Any = None,
    dual_point: Any = None,
) -> Certificate:
    """The certificate of f(x) = Σᵢ coef[i] k(X[i], x) + intercept, wherever it came from.

    An LP's dual point is not its `coef`. If none is given, one is found by solving the LP.
    """
    instance = pose(formulation, X, y, kernel, sample_weight)
    if np.ndim(intercept) == np.size(intercept) == 1:
        intercept = np.asarray(intercept).item()
    check_number("intercept", intercept, -np.inf)
    return certify_instance(
        instance, as_vector("coef", coef, instance.data.size), float(intercept), dual_point
    )


def certify_instance(
    instance: Instance, coef: Floats, intercept: float, dual_point: Any = None
) -> Certificate:
    """`coef` and `dual_point` have an entry for each row of the data."""
    kept = coef[instance.kept]
    if np.count_nonzero(coef) > np.count_nonzero(kept):
        raise InputError("a row whose sample weight is zero has a coefficient that is not")
    if not isinstance(instance.formulation, LinearFormulation):
        if dual_point is not None:
            raise InputError("dual_point applies only to the linear programs; here it is coef")
    elif dual_point is None:
        dual_point = Generation()(Task(instance, Goal(gap=1e-12), kept)).dual_point
    else:
        dual_point = as_vector("dual_point", dual_point, instance.data.size)[instance.kept]
    return Certifier(instance).assess(kept, intercept, dual_point).certificate


def program(
    formulation: Formulation,
    X: Any,
    y: Any = None,
    *,
    side: str = "primal",
    kernel: Any = None,
    sample_weight: Any = None,
) -> cp.Problem:
    """The "primal" or "dual" as a `cvxpy.Problem` that is yours to print, change and solve.

    Variables are in `problem.var_dict`, and constraints in `dualgap.constraints(problem)`.
    Any `cp.Parameter` in the formulation stays one. Rows of weight zero are left out.
    """
    instance = Instance.from_user(formulation, Dataset(X, kernel), y, sample_weight)
    what = f"a CVXPY problem on {instance.size:,} rows"
    require_memory(Cvxpy().bytes_needed(instance), what, "use solve(), or fewer rows")
    return instance.program(side)
