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
    """The result of `path`: a solution for each value of one parameter.

    See the guide `selection.md`.

    Attributes:
        parameter: The parameter's name.
        values: The parameter's values, in the order given.
        solutions: A `Solution` for each value, with its certificate.
    """

    parameter: str
    values: Floats
    solutions: tuple[Solution, ...]

    @property
    def objective(self) -> Floats:
        """The primal objective at each value of the parameter."""
        return np.array([solution.certificate.primal for solution in self.solutions])

    @property
    def n_support(self) -> Indices:
        """The number of support vectors at each value."""
        return np.array([len(solution.support) for solution in self.solutions])

    @property
    def coef(self) -> Floats:
        """The coefficients β, with a row for each value of the parameter."""
        return np.array([solution.coef for solution in self.solutions])

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each value of the parameter.

        Its columns are the `objective`, the relative `gap`, the number of support vectors
        (`support`), how many of those are at their bound (`bounded`), and the solver's
        `iterations`.
        """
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
        """Draw the number of support vectors against the parameter, and the objective beside it.

        Args:
            ax: The Matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes of the support vectors.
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
    """Solve a formulation for each value of one parameter.

    The values are taken in rising order, and each solve starts from the answer before it.

    See the guide `selection.md`.

    Args:
        formulation: The problem to solve, such as `CSVM(C=1.0)`.
        X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed kernel,
            their Gram matrix.
        y: Each row's label or target. Novelty detection takes none.
        kernel: A kernel object, or a function that returns the kernel matrix of two sets of rows.
            None is `Linear()`.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        solver: A solver's name, such as "smo", "newton" or "clarabel", a solver object or a
            function, as `dualgap.solve` takes them. None chooses one to suit the problem.
        gap: The relative duality gap to reach. If neither this nor `tol` is given, it is 1e-6.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, and the
            relative gap is at most 0.05. It is ignored if `gap` is given.
        progress: Whether to show progress on standard error.
        given: A dict of further data that the formulation's primal takes by name. Each has one
            entry for each row of X.
        **parameter: Exactly one of the formulation's parameters, with a list of values, such as
            `C=[0.1, 1, 10]`.

    Returns:
        The solutions, in the order of the values given.

    Examples:
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.selection import path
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
