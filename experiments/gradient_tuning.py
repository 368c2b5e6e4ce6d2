"""Tuning by gradient, beside the grid and the evidence; as given, and with 20 features of noise.

The noise is real columns, shuffled.
The evidence is the LS-SVM's. A fit is one model on one fold, or for the evidence one factorisation.
The optimism of a choice is its test error less its cross-validated error on the folds that made it.
"""

import numpy as np
from common import Experiment, dots, is_numeric, joined
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import cross_val_predict

from dualgap import solve
from dualgap.analysis import GradientSVC, GradientSVR
from dualgap.formulations import LSSVM, LSSVR
from dualgap.kernels import RBF
from dualgap.selection import SVCCV, SVRCV, maximise_evidence


class Evidence(BaseEstimator):
    def fit(self, X, y):
        best = maximise_evidence(self.kind(), X, y, kernel=RBF(1 / X.shape[1]), per_feature=True)
        self.predict = solve(self.kind(best.C), X, y, kernel=best.kernel, solver="direct").predict
        self.n_fits_ = best.evaluations
        return self


class EvidenceClassifier(ClassifierMixin, Evidence):
    kind = LSSVM


class EvidenceRegressor(RegressorMixin, Evidence):
    kind = LSSVR


class Audited(BaseEstimator):
    """A search that also records its own choice's error on its own folds."""

    def __init__(self, search):
        self.search = search

    def fit(self, X, y):
        found = self.search.fit(X, y)
        self.predict, self.relevance_ = found.predict, getattr(found, "relevance_", None)
        self.n_fits_ = getattr(found, "n_fits_", None) or 5 * len(found.cv_results_["params"])
        self.seen_ = error(cross_val_predict(found.best_estimator_, X, y), y)
        return self

    def __sklearn_tags__(self):
        return self.search.__sklearn_tags__()


def error(predicted, y):
    return np.mean((predicted - y) ** 2 if is_numeric(y) else predicted != y)


def noise_share(model, X, y):
    """The noise features' share of the squared distances between rows."""
    squares = (
        np.ones(X.shape[1]) if getattr(model, "relevance_", None) is None else model.relevance_**2
    )
    return squares[-NOISE:].sum() / squares.sum() if hasattr(model, "seen_") else np.nan


NOISE, studies = 20, []
experiment = Experiment(__doc__, rows=600, repeats=5)
measures = {
    "fits": lambda model, X, y: model.n_fits_,
    "optimism": lambda model, X, y: error(model.predict(X), y) - getattr(model, "seen_", np.nan),
}
for name, (X, y) in experiment.data().items():
    X, numeric = X.toarray() if sparse.issparse(X) else X, is_numeric(y)
    grid, descent = (SVRCV, GradientSVR) if numeric else (SVCCV, GradientSVC)
    methods = {
        "grid": Audited(grid(scale=False)),
        "gradient, one gamma": Audited(descent(per_feature=False)),
        "gradient, each feature": Audited(descent()),
        "evidence, each feature": EvidenceRegressor() if numeric else EvidenceClassifier(),
    }
    y = y if numeric else y == np.unique(y)[0]
    noisy = np.hstack([X, experiment.random.permuted(X[:, np.arange(NOISE) % X.shape[1]], axis=0)])
    studies += [
        experiment.compare(methods, {name: (X, y)}, measures=measures),
        experiment.compare(
            methods,
            {f"{name} + noise": (noisy, y)},
            measures=measures | {"noise_share": noise_share},
        ),
    ]
study = joined(studies)
experiment.finish(study, dots(study, "test_error", "fits", "optimism"))
