"""What does each formulation pay in support vectors for its accuracy?"""

import numpy as np
from common import Experiment, curves, panels

from dualgap import formulations as F
from dualgap.svm import LSSVC

COSTS, WIDTHS = (0.1, 1, 10, 100), (0.05, 0.3, 0.6, 1.0, 1.4)


class Pruned(LSSVC):
    """Suykens' pruning: refit without the rows of smallest |β|, a fifth of each class at a time."""

    def __init__(self, rounds=0):
        super().__init__(C=10, gamma="auto")
        self.rounds = rounds

    def fit(self, X, y):
        kept = np.ones(len(y), bool)
        for _ in range(self.rounds):
            size = np.bincount(
                super().fit(X, y, kept).support_, abs(self._model.weights).toarray()[0], len(y)
            )
            for members in (np.flatnonzero(kept & y), np.flatnonzero(kept & ~y)):
                kept[members[np.argsort(size[members])[: len(members) // 5]]] = False
        return super().fit(X, y, kept)


def named(families):
    return {
        f"{name}: {value}": make(value)
        for name, (make, values) in families.items()
        for value in values
    }


CLASSIFIERS = {
    "C-SVM": (F.CSVM, COSTS),
    "LS-SVM": (F.LSSVM, COSTS),
    "pruned LS-SVM": (Pruned, (2, 5, 8, 11)),
}
REGRESSORS = {
    "epsilon-SVR": (lambda width: F.EpsilonSVR(1, width), WIDTHS),
    "nu-SVR": (lambda nu: F.NuSVR(1, nu), (0.05, 0.1, 0.3, 0.6, 0.9)),
    "LP-SVR": (lambda width: F.LPSVR(1, width), WIDTHS),
    "LS-SVR": (F.LSSVR, COSTS),
}

experiment = Experiment(__doc__, rows=1500)
study = experiment.by_task(named(CLASSIFIERS), named(REGRESSORS))
study.frame["model"] = study.frame.formulation.str.partition(":")[0]
figure, axes = panels(study.frame.data.nunique())
for (name, own), ax in zip(study.frame.groupby("data", sort=False), axes, strict=True):
    curves(ax, own, "model", "formulation", "support", "test_error", xscale="log", title=name)
experiment.finish(study, figure)
