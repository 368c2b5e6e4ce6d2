"""A search's trials as scikit-learn's `cv_results_`, and as a heat map."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from dualgap._support.arrays import Floats
from dualgap._support.lazy import Axes
from dualgap.errors import InputError
from dualgap.selection.folds import Trial

_RASTER = 240


def tabulate(settings: list[dict[str, Any]], trials: list[list[Trial]]) -> dict[str, Any]:
    seconds = np.array([[trial.seconds for trial in row] for row in trials])
    results: dict[str, Any] = {
        "mean_fit_time": seconds.mean(axis=1),
        "std_fit_time": seconds.std(axis=1),
    }
    for name in settings[0]:
        column = np.fromiter((setting[name] for setting in settings), object)
        numeric = all(isinstance(value, int | float) for value in column)
        results[f"param_{name}"] = np.ma.array(column.astype(float) if numeric else column)
    results["params"] = settings
    for metric in dict.fromkeys(name for row in trials for trial in row for name in trial.scores):
        scores = np.array([[trial.scores.get(metric, np.nan) for trial in row] for row in trials])
        results |= {f"split{n}_test_{metric}": column for n, column in enumerate(scores.T)}
        means = results[f"mean_test_{metric}"] = scores.mean(axis=1)
        results[f"std_test_{metric}"] = scores.std(axis=1)
        results[f"rank_test_{metric}"] = rankdata(
            np.where(np.isnan(means), np.inf, -means), "min"
        ).astype(np.int32)
    results["max_gap"] = np.array([[trial.gap for trial in row] for row in trials]).max(axis=1)
    results["error"] = [
        next((trial.failure for trial in row if trial.failure), None) for row in trials
    ]
    return results


def _axis(values: Floats) -> tuple[Floats, Floats, str]:
    """Where the values lie from 0 to 1; the edges of a fine raster over them; and the scale."""
    logarithmic = values.min() > 0 and values.max() > 20 * values.min()
    places = np.log(values) if logarithmic else values
    distinct = np.unique(places)
    pad = np.diff(distinct).max() / 2 if len(distinct) > 1 else 0.5
    edges = np.linspace(distinct[0] - pad, distinct[-1] + pad, _RASTER + 1)
    shares = (places - edges[0]) / (edges[-1] - edges[0])
    return (shares, np.exp(edges), "log") if logarithmic else (shares, edges, "linear")


def heat_map(results: dict[str, Any], metric: str, best: int, ax: Axes | None = None) -> Axes:
    """The two numeric parameters with the most values; each dot is its best over any others.

    A place has the colour of the nearest dot, so a fine grid shows as detail within a coarse one.
    """
    import matplotlib.pyplot as plt

    numeric = {
        key[6:]: np.asarray(column)
        for key, column in results.items()
        if key.startswith("param_") and column.dtype.kind == "f"
    }
    names = sorted(
        sorted(numeric, key=lambda name: -len(set(numeric[name])))[:2], key=lambda name: name != "C"
    )
    if not names:
        raise InputError("the search has no numeric parameter to draw")
    ax = ax or plt.subplots(figsize=(6, 4.4), layout="constrained")[1]
    columns = [numeric[name] for name in names] + [np.zeros(len(results["params"]))] * (
        2 - len(names)
    )
    scores = results[f"mean_test_{metric}"]
    # A hard margin is drawn a step beyond the largest finite C.
    columns = [
        np.nan_to_num(each, posinf=10 * each[np.isfinite(each)].max(initial=1)) for each in columns
    ]
    (x, across, xscale), (y, up, yscale) = map(_axis, columns)
    dots, dot = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True)
    cells, middles = np.full(len(dots), np.nan), (np.arange(_RASTER) + 0.5) / _RASTER
    np.fmax.at(cells, dot.ravel(), scores)
    nearest = KDTree(dots).query(np.stack(np.meshgrid(middles, middles), axis=-1))[1]
    # The interesting differences are near the top, so the worst quarter shares one colour.
    lowest = np.nanquantile(scores, 0.25)
    mesh = ax.pcolormesh(across, up, cells[nearest], cmap="cividis", vmin=lowest, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=f"cross-validated {metric}", extend="min")
    # A white rim shows the dots on the dark end of the colour map too.
    ax.plot(*columns, "k.", markersize=5, markeredgecolor="w", markeredgewidth=0.4, label="tried")
    ax.plot(
        *(each[best] for each in columns),
        "*",
        color="white",
        markeredgecolor="black",
        markersize=12,
        label="best",
    )
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.6, ncols=2, frameon=False
    )
    ax.set(xscale=xscale, yscale=yscale, xlabel=names[0])
    if len(names) > 1:
        ax.set_ylabel(names[1])
    else:
        ax.set_yticks([])
    return ax
