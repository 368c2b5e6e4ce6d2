"""Solutions along one parameter, each started from its neighbour."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Indices, Rows
from dualgap._support.lazy import Axes
from dualgap._support.progress import bar
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.core.solution import Solution
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.machines.machine import Machine
from dualgap.machines.warm import WarmPath
from dualgap.solvers.choice import SolverLike, choose
from dualgap.solving import run


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Solutions along one parameter.

    Attributes:
        parameter: Its name.
        values: Its values, in the order given.
        solutions: A certified `Solution` for each.
    """

    parameter: str
    values: Floats
    solutions: tuple[Solution, ...]

    @property
    def objective(self) -> Floats:
        """The optimum at each value."""
        return np.array([solution.certificate.primal for solution in self.solutions])

    @property
    def n_support(self) -> Indices:
        """The number of support vectors at each value."""
        return np.array([len(solution.support) for solution in self.solutions])

    @property
    def coef(self) -> Floats:
        """One row for each value."""
        return np.array([solution.coef for solution in self.solutions])

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each value."""
        import pandas as pd

        columns = {
            "objective": self.objective,
            "gap": [solution.certificate.relative_gap for solution in self.solutions],
            "support": self.n_support,
            "bounded": [len(solution.bounded) for solution in self.solutions],
            "iterations": [solution.iterations for solution in self.solutions],
        }
        return pd.DataFrame(columns, pd.Index(self.values, name=self.parameter))

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Support vectors against the parameter, with the objective on a second axis.

        Args:
            ax: The Matplotlib axes to draw on. None makes a new figure.
        """
        import matplotlib.pyplot as plt

        ax, table = ax or plt.subplots(layout="constrained")[1], self.to_frame().sort_index()
        curves = ax.plot(table.support, "o-", color="#0072B2", label="support vectors")
        curves += ax.plot(table.bounded, "s--", color="#E69F00", label="at the bound")
        ax.set(
            xlabel=self.parameter,
            ylabel="rows",
            xscale="log" if self.parameter == "C" else "linear",
        )
        right = ax.twinx()
        curves += right.plot(table.objective, ":", color="black", label="objective")
        right.set(
            ylabel="objective",
            yscale="log" if self.parameter == "C" and table.objective.min() > 0 else "linear",
        )
        ax.legend(
            handles=curves, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False
        )
        return ax


def path(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    solver: SolverLike = None,
    gap: float | None = None,
    tol: float | None = None,
    progress: bool = False,
    given: Given = None,
    **parameter: Any,
) -> Path:
    """Solve for each value of one parameter, starting each from its neighbour.

    Args:
        formulation: What to solve, such as `CSVM(C=1.0)`.
        X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
            values.
        y: Each row's label or target. Novelty detection takes none.
        kernel: A kernel object, or a callable on two sets of rows. None is `Linear()`.
        sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap to reach: 1e-6 unless `tol` is given.
        tol: The KKT violation at which to stop instead.
        progress: Whether to show progress on standard error.
        given: Side data by name, for a primal that takes them. Each has a row for each row of
            X.
        **parameter: One of the formulation's, with a list of values, such as `C=[0.1, 1, 10]`.

    Returns:
        A `Path`.

    Examples:
        >>> from dualgap.formulations import CSVM
        >>> path(CSVM(), [[-1], [1]], [0, 1], C=[0.25, 1]).objective.round(6).tolist()
        [0.375, 0.5]
    """
    if len(parameter) != 1 or np.ndim(*parameter.values()) != 1 or not len(*parameter.values()):
        raise InputError("give exactly one parameter a list of values, such as C=[0.1, 1, 10]")
    ((name, settings),) = parameter.items()
    base = checked_formulation(
        formulation() if isinstance(formulation, type) else formulation
    ).numeric()
    data, goal = Dataset(X, kernel, given), Goal(gap, tol)
    # Posing them all first refuses an infeasible value before any work is done.
    instances = {
        number: Instance.from_user(base.with_parameters(**{name: value}), data, y, sample_weight)
        for number, value in enumerate(settings)
    }
    values = np.array(settings, float)
    solutions, warm = dict[int, Solution](), WarmPath()
    with bar("path", len(values), show=progress, unit=" points") as display:
        for number in np.argsort(values):
            instance, start = warm.next(instances.pop(number))
            outcome = run(instance, choose(solver, instance), goal, start)
            warm.solved(instance.formulation, [Machine.of(outcome)])
            if outcome.complaint:
                warnings.warn(
                    f"at {name}={values[number]:g}, {outcome.complaint}",
                    ConvergenceWarning,
                    stacklevel=2,
                )
            solutions[number] = outcome.solution()
            display.update()
    return Path(name, values, tuple(solutions[number] for number in range(len(values))))
