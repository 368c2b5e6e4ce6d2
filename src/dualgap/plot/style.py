"""What the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import Axes
from dualgap.core.solution import Solution
from dualgap.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
MARKERS = "o^vP<>X*phd"


def axes(ax: Axes | None) -> Any:
    return plt.subplots(figsize=(5.5, 4.2), layout="constrained")[1] if ax is None else ax


def look(number: int) -> dict[str, str]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def literal(text: Any) -> str:
    """A user's label as it is: not mathematics, and not hidden for its leading underscore."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def legend(ax: Axes) -> None:
    ax.legend(
        fontsize=8,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
        ncols=4,
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
    )


def check_training_rows(solution: Solution, *arrays: Any) -> None:
    if any(each is not None and np.shape(each)[0] != len(solution.coef) for each in arrays):
        raise InputError(f"the solution has {len(solution.coef)} rows: pass its training data")


def ring_support(ax: Any, points: Floats, free: Indices, bounded: Indices) -> None:
    for rows, marker, size, label in ((free, "o", 110, "free"), (bounded, "s", 60, "at the bound")):
        if len(rows):
            ax.scatter(
                *points[rows].T,
                s=size,
                marker=marker,
                facecolors="none",
                edgecolors="black",
                linewidths=1.2 if marker == "o" else 0.6,
                label=label,
            )
