"""Test error against centres: a compressed C-SVM, retraining at that rank, and the LP-SVM.

C and gamma are tuned for the whole C-SVM inside each split, and the others take that kernel. The
LP-SVM's size follows from its own C, so its points are at its mean size.
"""

from functools import cache

import numpy as np
from common import Experiment, curves, panels
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from dualgap import datasets, svm
from dualgap.analysis import compress
from dualgap.formulations import OneNormSVM
from dualgap.selection import SVCCV

tuned = cache(lambda key: SVCCV(C=[1, 10, 100], gamma=4.0 ** np.arange(-3, 2), cv=3))


class Small(ClassifierMixin, BaseEstimator):
    def __init__(self, way, setting):
        self.way, self.setting = way, setting

    def fit(self, X, y):
        search = tuned((X.shape, float(X.sum())))
        whole = (search if hasattr(search, "cv_results_") else search.fit(X, y)).best_estimator_
        if self.way == "compressed":
            model = compress(whole, X, size=self.setting)
        elif self.way == "low rank":
            model = clone(whole).set_params(rank=self.setting).fit(X, y)
        elif self.way == "LP-SVM":
            model = svm.FormulationClassifier(OneNormSVM(self.setting), gamma=whole.gamma).fit(X, y)
        else:
            model = whole
        self.predict, self.centres_ = model.predict, len(model.support_)
        return self


experiment = Experiment(__doc__, rows=1000, repeats=5)
sets = experiment.data(datasets.breast_cancer, datasets.digits, task="classification")
sets = {name: (X, np.unique(y, return_inverse=True)[1] % 2) for name, (X, y) in sets.items()}
SIZES = (2, 4, 8, 16, 32, 64)
settings = {"compressed": SIZES, "low rank": SIZES, "LP-SVM": (0.05, 0.15, 0.5, 2), "whole": (0,)}
methods = {f"{way}: {each}": Small(way, each) for way, own in settings.items() for each in own}
study = experiment.compare(methods, sets, measures={"centres": lambda model, X, y: model.centres_})
frame = study.frame.assign(way=study.frame.formulation.str.partition(":")[0])
figure, axes = panels(len(sets))
for (name, part), ax in zip(frame.groupby("data", sort=False), axes, strict=True):
    curves(ax, part, "way", "formulation", "centres", "test_error", xscale="log", title=name)
experiment.finish(study, figure)
