"""Does nu bound the shares of errors and of support vectors, and how does the support grow with n?

The second question uses two Gaussian classes, whose Bayes error is known. Steinwart's theorem puts
the share of support vectors of a consistent C-SVM at twice the Bayes error in the limit.
"""

import numpy as np
from common import Experiment, lines, panels
from scipy.stats import norm
from tqdm import tqdm

from dualgap import datasets, solve
from dualgap.formulations import CSVM, NuSVM, NuSVR
from dualgap.kernels import RBF

BAYES_ERROR = 0.1

experiment = Experiment(__doc__, rows=20_000)
sets, rows = experiment.data(datasets.breast_cancer), []
figure, axes = panels(len(sets) + 1)
for data, ax in zip(sets, axes, strict=False):
    classifying, own = data.task == "classification", []
    y = data.two_classes() if classifying else data.y
    most = 2 * min(y.mean(), 1 - y.mean()) if classifying else 1.0
    for nu in tqdm(np.linspace(0.1, 0.95, 8) * most, data.name):
        solution = solve(
            (NuSVM(nu) if classifying else NuSVR(1.0, nu)),
            data.X,
            y,
            kernel=RBF(1 / data.X.shape[1]),
        )
        # Every margin error is at its bound, so the bounded share is the sharper lower side.
        for what, members in (
            ("support vectors", solution.support),
            ("at the bound (all errors)", solution.bounded),
        ):
            own.append(
                {
                    "data": data.name,
                    "rows": len(y),
                    "nu": nu,
                    "count": what,
                    "share": len(members) / len(y),
                }
            )
    ax.axline((0, 0), slope=1, color="black", linestyle=":", label="nu")
    lines(ax, own, "count", "nu", "share", title=data.name)
    rows += own

growth = []
for n in tqdm(np.geomspace(30, experiment.options.rows, 8).astype(int), "growth"):
    y = np.arange(n) % 2
    X = experiment.random.normal(size=(n, 2))
    X[:, 0] += (2 * y - 1) * norm.isf(BAYES_ERROR)
    share = len(solve(CSVM(10.0), X, y, kernel=RBF(0.5)).support) / n
    growth.append({"data": "two Gaussians", "rows": n, "count": "support vectors", "share": share})
axes[-1].axhline(2 * BAYES_ERROR, color="black", linestyle=":", label="twice the Bayes error")
lines(
    axes[-1],
    growth,
    "count",
    "rows",
    "share",
    xscale="log",
    title="C-SVM on two Gaussians",
    ylim=(0, None),
)
experiment.finish(rows + growth, figure)
