"""Grid search, leave-one-out or the evidence: what test error, for how many fits?

All choose C and gamma for the LS-SVM. A fit is one factorisation of a Gram matrix; leave-one-out
needs one eigendecomposition for each gamma, however many C are tried.
"""

import time

import numpy as np
from common import Experiment, lines, panels
from sklearn.model_selection import KFold
from tqdm import tqdm

from dualgap import solve
from dualgap.formulations import LSSVM, LSSVR
from dualgap.kernels import RBF
from dualgap.selection import LSSVCCV, LSSVRCV, leave_one_out, maximise_evidence


def choices(kind, X, y):
    """(method, fits, C, kernel) at several levels of effort."""
    for size in (3, 5, 9):
        costs, gammas = np.geomspace(2**-3, 2**13, size), np.geomspace(2**-9, 2**3, size)
        search = (LSSVCCV if kind is LSSVM else LSSVRCV)(
            C=costs, gamma=gammas, cv=KFold(5), refit=False
        )
        best = search.fit(X, y).best_params_
        yield "grid, 5 folds", 5 * size**2, best["C"], RBF(best["gamma"])
        found = {gamma: leave_one_out(kind(), X, y, kernel=RBF(gamma), C=costs) for gamma in gammas}
        gamma = min(found, key=lambda each: found[each].error.min())
        yield "leave-one-out", size, found[gamma].best_C, RBF(gamma)
    best = maximise_evidence(kind(), X, y, kernel=RBF(1 / X.shape[1]))
    yield "evidence", best.evaluations, best.C, best.kernel


experiment = Experiment(__doc__, rows=900)
sets, rows = experiment.data(), []
figure, axes = panels(len(sets))
for data, ax in zip(tqdm(sets), axes, strict=True):
    classifying, own = data.task == "classification", []
    kind, began = LSSVM if classifying else LSSVR, time.perf_counter()
    X, y, test_X, test_y = data.split(data.two_classes() if classifying else None)
    for method, fits, C, kernel in choices(kind, X, y):
        seconds = round(time.perf_counter() - began, 2)
        predicted = solve(kind(C), X, y, kernel=kernel, solver="direct").predict(test_X)
        error = np.mean(predicted != test_y) if classifying else np.mean((predicted - test_y) ** 2)
        own.append(
            {
                "data": data.name,
                "method": method,
                "fits": fits,
                "seconds": seconds,
                "test error": round(error, 4),
            }
        )
        began = time.perf_counter()
    measure = "test error rate" if classifying else "test MSE, as a share of the variance"
    lines(ax, own, "method", "fits", "test error", xscale="log", title=data.name, ylabel=measure)
    rows += own
experiment.finish(rows, figure)
