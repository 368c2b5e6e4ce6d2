"""Pictures of the optimisation and of model selection, for data of any dimension."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Rows
from dualgap._support.lazy import Axes
from dualgap.core.solution import Solution
from dualgap.errors import InputError
from dualgap.inputs.given import Given
from dualgap.plot.models import half_width, margin_of
from dualgap.plot.style import COLOURS, axes, check_training_rows, legend, literal, look


def convergence(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the primal and dual values closing on the optimum, step by step.

    See the guide `pictures.md`.

    Args:
        solution: What `solve` returned. Its solver must have recorded a `history`.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        The axes.
    """
    if not solution.history:
        raise InputError(f"the solver {solution.solver} recorded no history")
    ax = axes(ax)
    steps, _, dual, primal, _ = np.array(solution.history).T
    known = np.isfinite(primal)
    ax.plot(
        steps[known],
        primal[known],
        "v--",
        markersize=3,
        color=COLOURS[5],
        label="primal: an upper bound",
    )
    ax.plot(steps, dual, "^-", markersize=3, color=COLOURS[0], label="dual: a lower bound")
    ax.axhline(solution.certificate.dual, color="black", linewidth=0.6, label="final dual value")
    ax.set(
        xlabel="step",
        ylabel="objective",
        xscale="log" if steps.min() > 0 and steps.max() > 50 else "linear",
    )
    legend(ax)
    return ax


def kkt(
    solution: Solution,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    given: Given = None,
) -> Axes:
    """Draw each row's multiplier against its margin, its residual or its decision value.

    These are for a two-class model, a regression and a one-class model. For the hinge loss, the
    KKT conditions put the points of an optimum on a step.

    See the guide `pictures.md`.

    Args:
        solution: What `solve` returned.
        X: The rows that it was trained on, with any number of features.
        y: Their labels or targets. A one-class model takes none.
        ax: The Matplotlib axes to draw on. None makes a new figure.
        given: The columns that the formulation's `prediction` takes, if any, for these rows.

    Returns:
        The axes.
    """
    check_training_rows(solution, X, y)
    if y is None and solution.formulation.task != "novelty":
        raise InputError("kkt needs the targets y")
    ax, values = axes(ax), solution.decision_function(X, given=given)
    multipliers = solution.dual_point[: len(values)]
    if solution.formulation.task == "regression":
        position, labels = np.asarray(y).ravel() - values, ("residual y − f", "multiplier")
        corners = half_width(solution, position) * np.array([-1, 1])
        edge = "edge of the tube" if corners.any() else "no residual"
    elif solution.classes is None:
        position, labels, corners = values, ("decision value", "multiplier"), np.zeros(1)
        edge = "boundary"
    else:
        signs = np.where(np.asarray(y) == solution.classes[1], 1, -1)
        position, multipliers, labels = (
            signs * values,
            signs * multipliers,
            ("margin y f", "multiplier α"),
        )
        corners = np.array([margin_of(solution, values, y)])
        edge = "margin"
    lines = [ax.axvline(each, color="black", linewidth=0.6, linestyle="--") for each in corners]
    lines[0].set_label(edge)
    others = np.setdiff1d(np.arange(len(values)), solution.support)
    for number, (rows, name) in enumerate(
        (
            (others, "not a support vector"),
            (solution.free, "free"),
            (solution.bounded, "at the bound"),
        )
    ):
        if len(rows):
            ax.scatter(position[rows], multipliers[rows], s=22, **look(number), label=name)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    legend(ax)
    return ax


def sparsity(
    solutions: Solution | Sequence[Solution] | Mapping[Any, Solution], *, ax: Axes | None = None
) -> Axes:
    """Draw the sizes of the support vectors' coefficients, largest first, on a log scale.

    The legend gives each model's number of support vectors.

    See the guide `pictures.md`.

    Args:
        solutions: One `Solution`, a list of them, or a dict of them by name.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        The axes.
    """
    several = [solutions] if isinstance(solutions, Solution) else solutions
    named = (
        several.items()
        if isinstance(several, Mapping)
        else [(each.formulation, each) for each in several]
    )
    ax = axes(ax)
    for number, (name, solution) in enumerate(named):
        sizes = np.sort(np.abs(solution.coef[solution.support]))[::-1]
        ax.plot(
            np.arange(1, len(sizes) + 1),
            sizes,
            markersize=4,
            markevery=max(len(sizes) // 12, 1),
            **look(number),
            label=f"{literal(name)} ({len(sizes)})",
        )
    ax.set(xlabel="support vector, by rank", ylabel="size of the coefficient, |β|", yscale="log")
    legend(ax)
    return ax


def influence(
    found: Any, row: int = 0, *, count: int = 10, labels: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the training rows that most move one prediction, as bars.

    See the guide `pictures.md`.

    Args:
        found: What `dualgap.analysis.sensitivity` returned.
        row: Which of the rows in its `at` is the one predicted.
        count: How many training rows to show.
        labels: Something to show beside each training row's number, such as y.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        The axes.
    """
    ax, pulls = axes(ax), found.influence(row).head(count)
    names = [
        f"{n}" if labels is None else f"{n}: {literal(np.asarray(labels)[n])}" for n in pulls.index
    ]
    bars = ax.barh(names, pulls, color=np.where(pulls > 0, COLOURS[1], COLOURS[0]))
    for name, chosen in (("raises f", pulls > 0), ("lowers f", pulls < 0)):
        if chosen.any():
            bars[int(np.argmax(chosen))].set_label(name)
    ax.axvline(0, color="black", linewidth=0.6)
    value = np.ravel(found.values[row])[0]
    ax.set(
        xlabel=f"change in f = {value:.3g} for twice the weight, to first order",
        ylabel="training row",
    )
    ax.set_ylim(len(pulls) - 0.5, -0.5)
    legend(ax)
    return ax


def path(found: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the number of support vectors and the objective along a path of one parameter.

    See the guide `pictures.md`.

    Args:
        found: What `dualgap.selection.path` returned.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        The axes.
    """
    return found.plot(ax)


def search(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a search's scores as a heat map, with a star on the best setting.

    See the guide `pictures.md`.

    Args:
        fitted: A fitted `SVCCV`, or another search from `dualgap.selection`.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        The axes.
    """
    return fitted.plot(ax)
