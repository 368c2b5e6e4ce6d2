"""What the experiments share: options, data, and writing a table and a figure."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator

from dualgap import InputError, compare, datasets
from dualgap.files.data import read_data
from dualgap.kernels import RBF
from dualgap.machines.model import with_width

plt.style.use("tableau-colorblind10")
MARKERS = "os^Dv<>PX"


class Experiment:
    def __init__(
        self, description, rows, repeats=10, files="LIBSVM or CSV files (default: bundled data)"
    ):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.add_argument("--data", type=Path, nargs="+", help=files)
        parser.add_argument("--target", help="a table's label column")
        parser.add_argument(
            "--rows", type=int, default=rows, help="the most rows to use (default: %(default)s)"
        )
        parser.add_argument(
            "--repeats", type=int, default=repeats, help="splits (default: %(default)s)"
        )
        parser.add_argument("--cache", type=Path, help="a folder from which to resume")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--out", type=Path, default=Path("results"))
        self.options = parser.parse_args()
        self._fail = parser.error
        if self.options.rows < 30:
            self._fail("--rows must be at least 30")
        self.random = np.random.default_rng(self.options.seed)

    def data(self, *bundled, task=None):
        """{name: (X, y)} of the files asked for, or else of the bundled sets; each cut to --rows."""
        sources = []
        for path in self.options.data or ():
            try:
                samples = read_data(path, target=self.options.target)
            except (InputError, OSError) as error:
                self._fail(str(error))
            sources.append((path.name.split(".")[0].replace("$", "S"), samples.X, samples.y))
        loaders = bundled or (datasets.breast_cancer, datasets.diabetes)
        sets = {}
        for name, X, y in sources or [(f.__name__.replace("_", " "), *f()) for f in loaders]:
            chosen = np.random.default_rng(self.options.seed).permutation(len(y))[
                : self.options.rows
            ]
            sets[name] = X[chosen], (y[chosen] - y.mean()) / y.std() if is_numeric(y) else y[chosen]
            if task == "classification" and is_numeric(y):
                self._fail(f"this experiment needs classes, and {name} has a numeric target")
        return sets

    def compare(self, methods, sets, **options):
        """By default on scaled features, with an RBF kernel whose gamma is 1 / features."""
        kernels = {name: RBF(1 / np.shape(parts[0][:1])[-1]) for name, parts in sets.items()}
        own = {name: getattr(self.options, name) for name in ("repeats", "seed", "cache")}
        return compare(
            methods, sets, **{"kernel": kernels, "scale": True, "progress": True} | own | options
        )

    def by_task(self, classifiers, regressors, **options):
        """One study, of each data set under the methods for its task. Classes become two: the
        commonest against the rest. An option may be a function of X and the methods.
        """
        studies = []
        for name, (X, y) in self.data().items():
            labels, counts = np.unique(y, return_counts=True)
            methods, y = (
                (regressors, y) if is_numeric(y) else (classifiers, y == labels[counts.argmax()])
            )
            own = {
                key: value(X, methods) if callable(value) else value
                for key, value in options.items()
            }
            studies += [self.compare(methods, {name: (X, y)}, **own)] if methods else []
        return joined(studies) if studies else None

    def named(self, name, features=None):
        """X and y of NAME.xz in the folder given as --data, or None without one."""
        if not self.options.data:
            return None
        try:
            samples = read_data(self.options.data[0] / f"{name}.xz")
        except (InputError, OSError) as error:
            self._fail(str(error))
        return with_width(samples.X, features or samples.X.shape[1]), samples.y

    def finish(self, study, figure):
        """Write the runs as CSV, their summary as LaTeX, and the figure."""
        stem = self.options.out / Path(sys.argv[0]).stem
        stem.parent.mkdir(parents=True, exist_ok=True)
        # A spreadsheet would run a data set's name that begins like a formula.
        table = getattr(study, "frame", study).replace(r"^([=+@-])", r"'\1", regex=True)
        table.to_csv(stem.with_suffix(".csv"), index=False)
        if hasattr(study, "frame"):
            measures = dict.fromkeys(["test_error", *study.measures, "support"])
            tables = "\n\n".join(study.table(each).to_latex() for each in measures)
            stem.with_suffix(".tex").write_text(tables, encoding="utf-8")
        for suffix in (".pdf", ".png"):
            figure.savefig(stem.with_suffix(suffix), dpi=110)
        print(study if hasattr(study, "frame") else table.to_string(index=False))
        print(f"Wrote {stem}.*")


def joined(studies):
    studies = [each for each in studies if each is not None]
    return replace(studies[0], frame=pd.concat([each.frame for each in studies], ignore_index=True))


def is_numeric(y):
    """Many whole values, some of them rare, are a quantity too, and not classes."""
    counts = np.unique(y, return_counts=True)[1]
    return y.dtype.kind == "f" and ((y % 1).any() or (len(counts) > 20 and counts.min() < 5))


def panels(count, width=3.6, height=3.0):
    columns = min(count, 3)
    rows = -(-count // columns)
    figure, axes = plt.subplots(
        rows, columns, figsize=(width * columns, height * rows), squeeze=False, layout="constrained"
    )
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def curves(ax, frame, group, along, x, y, **axis):
    """A line for each value of `group`, through the means at each value of `along`, with error bars."""
    for number, (name, part) in enumerate(frame.groupby(group, sort=False)):
        points = part.groupby(along, sort=False)[[x, y]]
        mean, error = points.mean(), points.sem()
        if axis.get("xscale") == "log":  # which has no place for zero
            mean, error = mean[mean[x] > 0], error[mean[x] > 0]
        ax.errorbar(
            mean[x],
            mean[y],
            error[y],
            marker=MARKERS[number % len(MARKERS)],
            markersize=4,
            label=name,
        )
    ax.set(**{"xlabel": x, "ylabel": y.replace("_", " "), **axis})
    if ax.get_xscale() == "log" and frame[x].max() < 100 * frame[x].min():
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
        )
    ax.legend(fontsize=7)


def dots(study, *measures):
    """A row of panels for each data set: each method's mean and standard error of each measure."""
    sets = study.summary().groupby(level=0, sort=False)
    heights = [0.9 + 0.22 * len(own) for _, own in sets]
    figure, axes = plt.subplots(
        len(sets), len(measures), figsize=(1.8 + 2.3 * len(measures), sum(heights)), sharey="row",
        height_ratios=heights, squeeze=False, layout="constrained",
    )  # fmt: skip
    for (name, own), row in zip(sets, axes, strict=True):
        for measure, ax in zip(measures, row, strict=True):
            ax.errorbar(
                own[measure],
                own.index.get_level_values(1),
                xerr=own[f"{measure}_se"],
                fmt="o",
                markersize=4,
            )
            ax.set(xlabel=measure.replace("_", " "), ylim=(len(own) - 0.5, -0.5))
            ax.locator_params(axis="x", nbins=4)
            ax.grid(axis="y", linewidth=0.3)
        row[0].set_title(name, loc="left")
    return figure
