"""Does nu bound the shares of errors and of support vectors, and how does the support grow with n?

The second question uses two Gaussian classes, whose Bayes error is known. Steinwart's theorem puts
the share of support vectors of a consistent C-SVM at twice the Bayes error in the limit.
"""

import numpy as np
from common import Experiment, curves, joined, panels
from scipy.stats import norm

from dualgap.formulations import CSVM, NuSVM, NuSVR

BAYES_ERROR, NUS = 0.1, (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
# Every margin error is at its bound, so the bounded share is the sharper lower side.
MEASURES = {"bounded": lambda model, X, y: model._model.bounded[0] / model.shape_fit_[0]}

experiment = Experiment(__doc__, rows=10_000, repeats=5)
studies = [
    experiment.by_task(
        *({str(nu): make(nu=nu) for nu in NUS} for make in (NuSVM, NuSVR)), measures=MEASURES
    )
]
studies[0].frame["nu"] = studies[0].frame.formulation.astype(float)
y = np.arange(2 * experiment.options.rows) % 2
X = experiment.random.normal(size=(len(y), 2)) + np.outer(2 * y - 1, [norm.isf(BAYES_ERROR), 0])
for n in np.geomspace(30, experiment.options.rows, 7).astype(int):
    options = {"scale": False, "train_size": n, "measures": MEASURES}
    studies.append(
        experiment.compare({f"{n} rows": CSVM(10.0)}, {"two Gaussians": (X, y)}, **options)
    )
study = joined(studies)
study.frame["share"] = study.frame.support / study.frame.train_rows

figure, axes = panels(study.frame.data.nunique())
for (name, own), ax in zip(study.frame.groupby("data", sort=False), axes, strict=True):
    own = own.sort_values(["nu", "train_rows"])
    x = "nu" if own.nu.notna().all() else "train_rows"
    shares = own.rename(columns={"share": "support vectors"}).melt(
        x, ["support vectors", "bounded"], value_name="share"
    )
    limit = (
        {"y": own.nu, "label": "nu"}
        if x == "nu"
        else {"y": 0 * own[x] + 2 * BAYES_ERROR, "label": "twice the Bayes error"}
    )
    ax.plot(own[x], limit["y"], "k:", label=limit["label"])
    curves(
        ax,
        shares,
        "variable",
        x,
        x,
        "share",
        title=name,
        xlabel=x.replace("_", " "),
        xscale="linear" if x == "nu" else "log",
    )
experiment.finish(study, figure)
