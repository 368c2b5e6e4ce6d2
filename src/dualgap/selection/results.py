"""A search's trials as scikit-learn's `cv_results_`, and as a heat map."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from dualgap._support.lazy import Axes
from dualgap.errors import InputError
from dualgap.selection.folds import Trial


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


def _tick(value: float) -> str:
    return f"{value:.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def heat_map(results: dict[str, Any], metric: str, best: int, ax: Axes | None = None) -> Axes:
    """The two numeric parameters with the most values; each cell is its best over any others."""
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
    ax = ax or plt.subplots(figsize=(8, 5.5), layout="constrained")[1]
    columns = [numeric[name] for name in names] + [np.zeros(len(results["params"]))] * (
        2 - len(names)
    )
    (xs, x), (ys, y) = (np.unique(column, return_inverse=True) for column in columns)
    cells, scores = np.full((len(ys), len(xs)), np.nan), results[f"mean_test_{metric}"]
    np.fmax.at(cells, (y, x), scores)
    # The interesting differences are near the top, so the worst quarter shares one colour.
    image = ax.imshow(
        cells, origin="lower", cmap="cividis", aspect="auto", vmin=np.nanquantile(scores, 0.25)
    )
    ax.figure.colorbar(image, ax=ax, label=f"cross-validated {metric}", extend="min")
    ax.plot(x[best], y[best], "*", color="white", markeredgecolor="black", markersize=16)
    ax.set_xticks(range(len(xs)), [_tick(value) for value in xs], rotation=60)
    ax.set_yticks(range(len(ys)), [_tick(value) if len(names) > 1 else "" for value in ys])
    ax.set(xlabel=names[0], ylabel=names[1] if len(names) > 1 else "")
    return ax
