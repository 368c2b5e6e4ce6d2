"""What does each formulation pay in support vectors for its accuracy?"""

import numpy as np
from common import Experiment, lines, panels
from tqdm import tqdm

from dualgap import formulations as F
from dualgap import solve
from dualgap.kernels import RBF

COSTS = (0.1, 1, 10, 100)


def pruned(X, y, kernel):
    """Suykens' pruning: refit without the rows of smallest |β|, a fifth of each class at a time."""
    kept = np.ones(len(y), bool)
    while kept.sum() >= 10:
        solution = solve(F.LSSVM(10), X, y, kernel=kernel, sample_weight=kept, solver="direct")
        yield "pruned LS-SVM", f"{kept.sum()} rows", solution
        for members in (np.flatnonzero(kept & y), np.flatnonzero(kept & ~y)):
            kept[
                members[
                    np.argsort(np.abs(solution.coef[members]))[
                        : min(1 + len(members) // 5, len(members) - 1)
                    ]
                ]
            ] = False


def models(task, X, y, kernel):
    if task == "classification":
        families = {"C-SVM": map(F.CSVM, COSTS), "LS-SVM": map(F.LSSVM, COSTS)}
        yield from pruned(X, y, kernel)
    else:
        widths = (0.05, 0.3, 0.6, 1.0, 1.4)
        families = {
            "epsilon-SVR": [F.EpsilonSVR(1, width) for width in widths],
            "nu-SVR": [F.NuSVR(1, nu) for nu in (0.05, 0.1, 0.3, 0.6, 0.9)],
            "LP-SVR": [F.LPSVR(1, width) for width in widths],
            "LS-SVR": map(F.LSSVR, COSTS),
        }
    for family, members in families.items():
        for formulation in members:
            yield family, str(formulation), solve(formulation, X, y, kernel=kernel)


experiment = Experiment(__doc__, rows=1500)
sets, rows = experiment.data(), []
figure, axes = panels(len(sets))
for data, ax in zip(sets, axes, strict=True):
    classifying = data.task == "classification"
    X, y, test_X, test_y = data.split(data.two_classes() if classifying else None)
    own = []
    for family, setting, solution in tqdm(models(data.task, X, y, RBF(1 / X.shape[1])), data.name):
        predicted = solution.predict(test_X)
        error = (
            np.mean(predicted != test_y)
            if classifying
            else np.sqrt(np.mean((predicted - test_y) ** 2))
        )
        own.append(
            {
                "data": data.name,
                "model": family,
                "setting": setting,
                "support vectors": len(solution.support),
                "test error": error,
            }
        )
    measure = "test error rate" if classifying else "test RMSE, in standard deviations"
    lines(
        ax,
        own,
        "model",
        "support vectors",
        "test error",
        xscale="log",
        title=data.name,
        ylabel=measure,
    )
    rows += own
experiment.finish(rows, figure)
