"""Grid search, leave-one-out or the evidence: what test error, for how many fits?

All choose C and gamma for the LS-SVM. A fit is one factorisation of a Gram matrix; leave-one-out
needs one eigendecomposition for each gamma, however many C are tried.
"""

import numpy as np
from common import Experiment, dots
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dualgap import solve
from dualgap.formulations import LSSVM, LSSVR
from dualgap.kernels import RBF
from dualgap.selection import FormulationCV, leave_one_out, maximise_evidence

COSTS, GAMMAS = np.geomspace(2**-3, 2**13, 5), np.geomspace(2**-9, 2**3, 5)


def by_grid(kind, X, y):
    best = FormulationCV(kind(), {"C": COSTS}, gamma=GAMMAS, refit=False).fit(X, y).best_params_
    return 5 * len(COSTS) * len(GAMMAS), best["C"], RBF(best["gamma"])


def by_leaving_out(kind, X, y):
    found = {gamma: leave_one_out(kind(), X, y, kernel=RBF(gamma), C=COSTS) for gamma in GAMMAS}
    gamma = min(found, key=lambda each: found[each].error.min())
    return len(GAMMAS), found[gamma].best_C, RBF(gamma)


def by_evidence(kind, X, y):
    best = maximise_evidence(kind(), X, y, kernel=RBF(1 / X.shape[1]))
    return best.evaluations, best.C, best.kernel


class Chosen(BaseEstimator):
    def __init__(self, choose):
        self.choose = choose

    def fit(self, X, y):
        self.fits_, C, kernel = self.choose(self.kind, X, y)
        self.predict = solve(self.kind(C), X, y, kernel=kernel, solver="direct").predict
        return self


class Classifier(ClassifierMixin, Chosen):
    kind = LSSVM


class Regressor(RegressorMixin, Chosen):
    kind = LSSVR


WAYS = {"grid, 5 folds": by_grid, "leave-one-out": by_leaving_out, "evidence": by_evidence}
experiment = Experiment(__doc__, rows=600, repeats=5)
methods = ({name: kind(way) for name, way in WAYS.items()} for kind in (Classifier, Regressor))
study = experiment.by_task(*methods, measures={"fits": lambda model, X, y: model.fits_})
experiment.finish(study, dots(study, "test_error", "fits", "seconds"))
