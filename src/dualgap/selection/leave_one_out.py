"""Exact leave-one-out predictions."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Rows
from dualgap._support.progress import bar
from dualgap._support.resources import require_memory
from dualgap._support.threads import interruptible, parallel_map
from dualgap.core.formulation import Formulation
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.formulations import CSVM, LSSVM, LSSVR, EpsilonSVR
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.machines.machine import Machine
from dualgap.solvers.choice import choose
from dualgap.solving import pose, run


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The result of `leave_one_out`. Each array has an entry, or a row, for each value of C.

    See the guide `selection.md`.

    Attributes:
        C: The values of C that were tried. It is NaN for a formulation that has no C.
        values: `values[c, i]` is the decision value at row i of the model trained without that row.
            It is NaN for a row of weight zero.
        error: The leave-one-out error rate, or the mean squared error for regression. Rows count by
            their weights.
        support_bound: The share of the rows, by weight, that are support vectors when none is left
            out. For a C-SVM it is an upper bound on `error`.
        refits: How many problems had to be solved with a row left out.
    """

    C: Floats
    values: Floats
    error: Floats
    support_bound: Floats
    refits: int

    @property
    def best_C(self) -> float:
        """The C with the least error."""
        return float(self.C[self.error.argmin()])


def leave_one_out(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None,
    *,
    kernel: KernelLike = None,
    C: Any = None,
    sample_weight: ArrayLike | None = None,
    gap: float = 1e-9,
    progress: bool = False,
    given: Given = None,
) -> LeaveOneOut:
    """Predict each row from a model that is trained on all the other rows.

    The result is exact, but seldom needs a fit for every row. `LSSVM` and `LSSVR` have a closed
    form, in which one eigendecomposition serves every C. `CSVM` and `EpsilonSVR` are refitted only
    without each support vector, as leaving out another row changes nothing. Any other formulation
    is refitted for every row.

    See the guide `selection.md`.

    Args:
        formulation: A formulation for two classes or for regression, such as `CSVM(C=1.0)`.
        X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed kernel,
            their Gram matrix.
        y: Each row's label, of two classes, or its target.
        kernel: A kernel object, or a function that returns the kernel matrix of two sets of rows.
            None is `Linear()`.
        C: A value of the formulation's C to try, or a list of them. None keeps its own.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        gap: The relative duality gap that each fit must reach. The closed form does not use it.
        progress: Whether to show progress on standard error.
        given: A dict of further data that the formulation's primal takes by name. Each has one
            entry for each row of X.

    Returns:
        The held-out values and the error, for each C.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import LSSVR
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import leave_one_out
        >>> X, y = datasets.diabetes()
        >>> found = leave_one_out(LSSVR(), X, y, kernel=RBF(0.2), C=[0.01, 1, 100])
        >>> found.error.round(2).tolist(), found.best_C, found.refits
        ([0.82, 0.5, 0.67], 1.0, 0)
    """
    instance = pose(formulation, X, y, kernel, sample_weight, given=given)
    base = instance.formulation
    if base.task == "novelty" or instance.size < 2 or instance.labels != "signs":
        raise InputError(
            "leave-one-out needs a two-class classifier or a regression, and at least two rows"
        )
    settings = (
        [base]
        if C is None
        else [base.with_parameters(C=cost) for cost in np.atleast_1d(C).tolist()]
    )
    if not settings:
        raise InputError("C is an empty list")
    costs = np.array([getattr(each, "C", np.nan) for each in settings], float)
    if type(base) in (LSSVM, LSSVR):
        values, bounds, refits = _closed_form(instance, costs), np.ones(len(costs)), 0
    else:
        parts = [_by_refitting(instance.under(each), Goal(gap), progress) for each in settings]
        values, bounds = (
            np.array([part[0] for part in parts]),
            np.array([part[1] for part in parts]),
        )
        refits = sum(part[2] for part in parts)
    losses = (
        (values - instance.y) ** 2
        if base.task == "regression"
        else (values >= 0) != (instance.y > 0)
    )
    every = np.full((len(costs), instance.data.size), np.nan)
    every[:, instance.kept] = values
    return LeaveOneOut(costs, every, np.average(losses, axis=1, weights=instance.s), bounds, refits)


def _closed_form(instance: Instance, costs: Floats) -> Floats:
    """With β = Ay, the residual of row i left out is βᵢ / Aᵢᵢ. See docs/selection.md."""
    what = f"an eigendecomposition of {instance.size:,} rows"
    require_memory(40.0 * instance.size**2, what, "use LSSVCCV or LSSVRCV with a few folds")
    root = np.sqrt(instance.s)
    eigenvalues, vectors = interruptible(
        lambda: np.linalg.eigh(root[:, None] * instance.gram.matrix() * root)
    )
    vectors *= root[:, None]
    inverse = 1 / (
        (np.maximum(eigenvalues, 0) if instance.convex else eigenvalues) + 1 / costs[:, None]
    )
    to_ones = (inverse * vectors.sum(axis=0)) @ vectors.T
    to_targets = (inverse * (instance.y @ vectors)) @ vectors.T
    total = to_ones.sum(axis=1, keepdims=True)
    coef = to_targets - to_ones * to_targets.sum(axis=1, keepdims=True) / total
    return instance.y - coef / (inverse @ (vectors**2).T - to_ones**2 / total)


def _by_refitting(instance: Instance, goal: Goal, progress: bool) -> tuple[Floats, float, int]:
    solver = choose(None, instance)
    whole = run(instance, solver, goal)
    machine = Machine.of(whole)
    values, start = (
        machine.on_training_rows(instance.data, instance.kept),
        machine.as_start(instance.data.size),
    )
    # Without a row that is no support vector the optimum stays, provided a free one pins b.
    pinned = (whole.assessment.support & ~whole.assessment.bounded).any()
    spared = pinned and type(instance.formulation) in (CSVM, EpsilonSVR)
    rows = np.flatnonzero(whole.answer.coef) if spared else np.arange(instance.size)
    with bar("leave-one-out", len(rows), show=progress, unit=" refits") as display:

        def refit(row: int) -> str | None:
            rest = np.arange(instance.size) != row
            display.update()
            if instance.classes is not None and not np.ptp(instance.y[rest]):
                values[row] = instance.y[rest][0]
                return None
            without = Machine.of(run(instance.part(rest), solver, goal, start))
            values[row] = without.on_training_rows(instance.data, instance.kept[[row]])[0]
            return without.complaint

        complaints = parallel_map(
            refit, rows.tolist(), threaded=solver.thread_safe(instance), whole_jobs=True
        )
    if complaint := next(filter(None, [machine.complaint, *complaints]), None):
        warnings.warn(
            f"leave-one-out for {instance.formulation}: {complaint}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return values, float(np.average(whole.assessment.support, weights=instance.s)), len(rows)
