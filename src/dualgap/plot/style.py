"""What the pictures share."""

from colorsys import hsv_to_rgb
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import Axes
from dualgap.core.solution import Solution
from dualgap.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart. Its yellow is too pale for
# small marks on white, so a wine red stands in its place.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#882255", "#555555")
MARKERS = "o^vDs<>pXhd"
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LEGEND_FONT_SIZE = 8
_LARGEST_AREA = 24


def axes(ax: Axes | None) -> Any:
    return plt.subplots(figsize=(5.5, 4.2), layout="constrained")[1] if ax is None else ax


def look(number: int) -> dict[str, str]:
    """A colour and a marker. Past the palette, steps of the golden ratio never repeat a hue."""
    if number < len(COLOURS):
        colour = COLOURS[number]
    else:
        colour = to_hex(hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.85, (0.8, 0.55)[number % 2]))
    return {"color": colour, "marker": MARKERS[number % len(MARKERS)]}


def literal(text: Any) -> str:
    """A user's label as it is: not mathematics, and not hidden for its leading underscore."""
    shown = str(text).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def names_of(data: Any, *defaults: str) -> list[str]:
    """A DataFrame's column names or a Series's name, where they are text."""
    names = getattr(data, "columns", [getattr(data, "name", None)])
    if len(names) == len(defaults) and all(isinstance(name, str) for name in names):
        return [literal(name) for name in names]
    return list(defaults)


def label_axes(ax: Axes, across: str, up: str) -> None:
    """Labels that the user has already set are kept."""
    ax.set(xlabel=ax.get_xlabel() or across, ylabel=ax.get_ylabel() or up)


def _inches(ax: Any) -> float:
    return ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi


def _columns(ax: Any) -> int:
    """As many of a legend's entries as fit under the axes."""
    widths = [0.4 + 0.06 * len(label) for label in ax.get_legend_handles_labels()[1]] or [1.0]
    for count in range(len(widths), 1, -1):
        if sum(column.max() for column in np.array_split(widths, count)) < 1.1 * _inches(ax):
            return count
    return 1


def marker_area(ax: Any, count: int) -> float:
    """Smaller for more rows, and in a narrower picture."""
    return float(np.clip(200 * _inches(ax) ** 2 / count, 9, _LARGEST_AREA))


def legend(ax: Any) -> None:
    """Under the axes, where it hides nothing."""
    if not ax.get_legend_handles_labels()[1]:
        return
    # The room for the ticks and the label goes by the font's size, not by the height of the axes.
    clearance = 3.6 * ax.xaxis.label.get_fontsize()
    box = ax.legend(
        fontsize=_LEGEND_FONT_SIZE,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=clearance / _LEGEND_FONT_SIZE,
        ncols=_columns(ax),
        frameon=False,
        columnspacing=1,
        handletextpad=0.4,
    )
    for handle in box.legend_handles:
        if isinstance(
            handle, PathCollection
        ):  # a crowded picture has small marks; its key need not
            handle.set_sizes(np.maximum(handle.get_sizes(), _LARGEST_AREA))


def check_training_rows(solution: Solution, *arrays: Any) -> None:
    if any(each is not None and np.shape(each)[0] != solution._size for each in arrays):
        raise InputError(f"the solution has {solution._size} rows: pass its training data")


def mark_support(ax: Any, points: Floats, free: Indices, bounded: Indices) -> None:
    """A ring round each free support vector, and a square round each one at its bound."""
    area = marker_area(ax, len(points))
    for rows, marker, scale, colour, name in (
        (free, "o", 4.5, "black", "free"),
        (bounded, "s", 2.6, "#444444", "at the bound"),
    ):
        if len(rows):
            ax.scatter(
                *points[rows].T,
                s=scale * area,
                marker=marker,
                facecolors="none",
                edgecolors=colour,
                linewidths=0.9,
                label=name,
            )
