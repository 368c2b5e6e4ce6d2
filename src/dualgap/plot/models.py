"""Models drawn over their data, in one or two dimensions."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike
from scipy import sparse

from dualgap._support.arrays import Floats, Rows
from dualgap._support.lazy import Axes
from dualgap.core.formulation import Formulation
from dualgap.core.goal import Goal
from dualgap.core.solution import Solution
from dualgap.core.task import Task
from dualgap.errors import InputError
from dualgap.inputs.checks import as_rows
from dualgap.inputs.given import Given
from dualgap.kernels import KernelLike
from dualgap.machines.machine import normaliser
from dualgap.plot.style import (
    COLOURS,
    axes,
    check_training_rows,
    label_axes,
    legend,
    literal,
    look,
    mark_support,
    marker_area,
    names_of,
)
from dualgap.solvers import smo_steps
from dualgap.solving import pose

#: Gives the columns that a `prediction` takes, for any rows.
Columns = Callable[[Rows], Given] | None
_FEATURES = ("feature 1", "feature 2")


def _points(X: Rows, features: int) -> Floats:
    rows = as_rows(X)
    if rows.shape[1] != features:
        raise InputError(
            f"this picture needs X with {features} feature{'s' * (features > 1)}, got {rows.shape[1]}"
        )
    return rows.toarray() if sparse.issparse(rows) else rows


def _mesh(points: Floats, steps: int = 200) -> tuple[Floats, Floats, Floats]:
    pad = np.where(np.ptp(points, axis=0) > 0, 0.12 * np.ptp(points, axis=0), 1.0)
    across, up = np.linspace(points.min(axis=0) - pad, points.max(axis=0) + pad, steps).T
    return across, up, np.column_stack([np.tile(across, steps), np.repeat(up, steps)])


def _scatter(ax: Any, points: Floats, area: float, **style: Any) -> None:
    # Snapped to pixels, a small marker with thin arms can lose its whole area.
    ax.scatter(*points.T, s=area, linewidths=0, snap=False, **style)


def _scatter_classes(ax: Any, points: Floats, y: Any) -> None:
    """Above the lines and the rings, and a rare class above a common one, so that none is buried."""
    labels = np.zeros(len(points)) if y is None else np.ravel(y)
    for number, label in enumerate(np.unique(labels)):
        own = labels == label
        _scatter(
            ax,
            points[own],
            marker_area(ax, len(points)),
            zorder=2.4 - 0.3 * own.mean(),
            label="rows" if y is None else literal(label),
            **look(number),
        )


def _key_line(ax: Axes, name: str, width: float, style: str = "-") -> None:
    """A contour has no entry in a legend, so an empty line stands for it."""
    ax.plot([], [], color="black", linewidth=width, linestyle=style, label=name)


def _level_lines(
    ax: Axes, across: Floats, up: Floats, values: Floats, margin: float | None
) -> None:
    values = values.reshape(len(up), len(across))
    ax.contourf(across, up, np.sign(values), [-2, 0, 2], colors=COLOURS[:2], alpha=0.1, zorder=0)
    for name, levels, width, style in (
        ("boundary", [0.0], 1.6, "-"),
        ("margin", [-margin, margin] if margin else [], 0.8, "--"),
    ):
        crossed = [level for level in levels if values.min() < level < values.max()]
        for level in crossed:
            ax.contour(
                across, up, values, [level], colors="black", linestyles=style, linewidths=width
            )
        if crossed:
            _key_line(ax, name, width, style)


def margin_of(solution: Solution, values: Floats, y: Any) -> float:
    """Where y f meets the margin: 1, or ρ for the ν-SVM."""
    signs = np.where(np.asarray(y) == np.asarray(solution.classes)[1], 1.0, -1.0)
    return float(_widths(solution, values, signs).get("rho", 1.0))


def values_of(solution: Solution, rows: Rows, given: Columns) -> Floats:
    return solution.decision_function(rows, given=_columns(given, rows))


def _columns(given: Columns, rows: Rows) -> Given:
    if not (given is None or callable(given)):
        raise InputError(
            "a picture needs the given columns at rows of its own, so given= must be a function "
            'of rows, such as lambda X: {"Z": X}'
        )
    return given and given(rows)


def _widths(solution: Solution, f: Floats, y: Floats) -> Mapping[str, float]:
    """An earlier release's pickle has no `variables`."""
    return solution.variables or solution.formulation.widths(f, y, np.ones(len(f)))


def boundary(
    solution: Solution,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    given: Columns = None,
) -> Axes:
    """Draw a two-class or one-class model over its training rows, which have two features.

    The boundary is a solid line and the margins are dashed. A free support vector has a ring round
    it, and one whose multiplier is at its upper bound has a square.

    See the guide `pictures.md`.

    Args:
        solution: What `solve` returned.
        X: The rows that it was trained on. A DataFrame's column names label the axes.
        y: Their labels. A one-class model takes none.
        ax: The Matplotlib axes to draw on. None makes a new figure.
        given: Needed only if the formulation's `prediction` takes given columns. It is a function
            from rows to the dict of those columns, as the picture predicts at points of its own.

    Returns:
        The axes.

    Examples:
        >>> from dualgap import plot, solve
        >>> from dualgap.formulations import CSVM
        >>> X, y = [[0, 0], [1, 0], [2, 2], [3, 2]], [0, 0, 1, 1]
        >>> ax = plot.boundary(solve(CSVM(), X, y), X, y)
        >>> ax.get_xlabel()
        'feature 1'
    """
    points = _points(X, 2)
    check_training_rows(solution, points, y)
    if solution.formulation.task == "regression" or (y is None and solution.classes is not None):
        raise InputError(
            "boundary draws a classifier with its labels y, or a one-class model; for regression use tube"
        )
    ax, (across, up, grid) = axes(ax), _mesh(points)
    margin = (
        None
        if solution.classes is None
        else margin_of(solution, values_of(solution, points, given), y)
    )
    _scatter_classes(ax, points, y)
    mark_support(ax, points, solution.free, solution.bounded)
    _level_lines(ax, across, up, values_of(solution, grid, given), margin)
    label_axes(ax, *names_of(X, *_FEATURES))
    legend(ax)
    return ax


def regions(model: Any, X: Rows, y: Any, *, ax: Axes | None = None, given: Columns = None) -> Axes:
    """Shade the region in which a classifier predicts each class, for any number of classes.

    A region has the colour of its class's points, and an outline so that it also reads in grey.

    See the guide `pictures.md`.

    Args:
        model: A fitted classifier or a `Solution`, on two features.
        X: The rows to draw, which need not be the training rows. A DataFrame's column names label
            the axes.
        y: Their labels.
        ax: The Matplotlib axes to draw on. None makes a new figure.
        given: Needed only if the formulation's `prediction` takes given columns. It is a function
            from rows to the dict of those columns, as the picture predicts at points of its own.

    Returns:
        The axes.
    """
    points = _points(X, 2)
    if np.size(y) != len(points) or y is None:
        raise InputError(f"regions needs a label in y for each of the {len(points)} rows of X")
    ax, (across, up, grid) = axes(ax), _mesh(points, 300)
    rows = type(X)(grid, columns=X.columns) if hasattr(X, "columns") else grid
    predicted = model.predict(rows, **({"given": _columns(given, rows)} if given else {}))
    predicted = np.reshape(predicted, (len(up), len(across)))
    _scatter_classes(ax, points, y)
    shown = np.unique(y).tolist()
    without_rows = [label for label in np.unique(predicted).tolist() if label not in shown]
    for number, label in enumerate(shown + without_rows):
        inside = (predicted == label).astype(float)
        shade = to_rgba(look(number)["color"], alpha=0.15)
        ax.contourf(across, up, inside, [0.5, 1.5], colors=[shade])
        if np.ptp(inside):
            ax.contour(across, up, inside, [0.5], colors="black", linewidths=0.7)
        if label in without_rows:
            ax.fill([], [], color=shade, label=f"{literal(label)} (no rows)")
    if len(np.unique(predicted)) > 1:
        _key_line(ax, "boundary", 0.7)
    label_axes(ax, *names_of(X, *_FEATURES))
    legend(ax)
    return ax


def half_width(solution: Solution, residual: Floats) -> float:
    """ε: given, found by a ν form, or 0 for least squares."""
    given = getattr(solution.formulation, "epsilon", 0.0)
    return float(_widths(solution, 0 * residual, residual).get("epsilon", given))


def tube(
    solution: Solution, X: Rows, y: Any, *, ax: Axes | None = None, given: Columns = None
) -> Axes:
    """Draw a regression on one feature, with its ε-tube, and each slack as a vertical stick.

    Support vectors are marked as in `boundary`, unless every row is a free one.

    See the guide `pictures.md`.

    Args:
        solution: What `solve` returned for a regression.
        X: The rows that it was trained on. A DataFrame's column name labels the horizontal axis.
        y: Their targets. A Series's name labels the vertical axis.
        ax: The Matplotlib axes to draw on. None makes a new figure.
        given: Needed only if the formulation's `prediction` takes given columns. It is a function
            from rows to the dict of those columns, as the picture predicts at points of its own.

    Returns:
        The axes.
    """
    x, targets = _points(X, 1)[:, 0], np.ravel(y)
    check_training_rows(solution, x, targets)
    if solution.formulation.task != "regression":
        raise InputError("tube draws a regression; for a classifier use boundary")
    ax, grid = axes(ax), np.linspace(x.min(), x.max(), 400)
    curve, fitted = (values_of(solution, each[:, None], given) for each in (grid, x))
    epsilon = half_width(solution, targets - fitted)
    if epsilon:
        ax.fill_between(
            grid,
            curve - epsilon,
            curve + epsilon,
            color=COLOURS[0],
            alpha=0.18,
            linewidth=0,
            label=f"ε = {epsilon:.3g}",
        )
    ax.plot(grid, curve, color="black", label="prediction")
    ax.vlines(
        x,
        np.clip(targets, fitted - epsilon, fitted + epsilon),
        targets,
        color=COLOURS[5],
        linewidth=1,
        label="slack",
    )
    points = np.column_stack([x, targets])
    _scatter(ax, points, marker_area(ax, len(x)), color=COLOURS[0], zorder=2.1, label="rows")
    if len(solution.free) < len(x):
        mark_support(ax, points, solution.free, solution.bounded)
    label_axes(ax, *names_of(X, "x"), *names_of(y, "y"))
    legend(ax)
    return ax


def smo_animation(
    formulation: Formulation,
    X: Rows,
    y: Any,
    *,
    kernel: KernelLike = None,
    rule: Any = "second-order",
    steps: int = 30,
    ax: Axes | None = None,
) -> FuncAnimation:
    """Animate SMO on a two-class problem: a frame for each step, with the moving pair joined.

    See the guide `pictures.md`.

    Args:
        formulation: A classifier whose dual SMO can solve, such as `CSVM(C=1.0)`.
        X: The training rows, with two features.
        y: Their labels.
        kernel: A kernel object, or a function of two sets of rows. None is `Linear()`.
        rule: How the pair is chosen: "second-order", "first-order" or "random".
        steps: The most frames.
        ax: The Matplotlib axes to draw on. None makes a new figure.

    Returns:
        A Matplotlib animation. Keep it in a variable, and show it with `.to_jshtml()` or `.save()`.
    """
    points = _points(X, 2)
    task = Task(pose(formulation, points, y, kernel, None), Goal())
    if formulation.task != "classification":
        raise InputError("smo_animation draws a classifier")
    qp, ax, (across, up, grid) = task.box_qp, axes(ax), _mesh(points, 80)
    frames = list(islice(smo_steps(task.gram.matrix(), qp, rule), steps))
    if not frames:
        raise InputError("SMO takes no step on this problem")
    to_grid = task.instance.data.kernel(grid, points)

    def draw(number: int) -> list[Any]:
        step = frames[number]
        answer = task.answer(step.z)
        found = task.assess(answer)
        ax.clear()
        _level_lines(
            ax,
            across,
            up,
            to_grid @ answer.coef + answer.intercept,
            float(normaliser(formulation, found.variables, found.certificate)),
        )
        _scatter_classes(ax, points, y)
        mark_support(
            ax,
            points,
            np.flatnonzero(found.support & ~found.bounded),
            np.flatnonzero(found.bounded),
        )
        ax.plot(
            *points[qp.row[[step.i, step.j]]].T,
            color=COLOURS[5],
            linewidth=2.5,
            label="moving pair",
        )
        label_axes(ax, *names_of(X, *_FEATURES))
        legend(ax)
        ax.set_title(
            f"step {number + 1}: dual {found.certificate.dual:.4g}, primal {found.certificate.primal:.4g}"
        )
        return []

    draw(0)
    return FuncAnimation(ax.figure, draw, frames=len(frames), interval=500)
