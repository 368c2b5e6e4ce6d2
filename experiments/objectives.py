"""Does every route find the same objective value for every formulation?"""

import numpy as np
from common import MARKERS, Experiment, joined, panels

from dualgap import formulations as F

CLASSIFIERS = {
    "C-SVM": F.CSVM(10),
    "nu-SVM": F.NuSVM(0.3),
    "LS-SVM": F.LSSVM(10),
    "one class": F.OneClass(0.2),
}
REGRESSORS = {
    "epsilon-SVR": F.EpsilonSVR(10, 0.1),
    "nu-SVR": F.NuSVR(10, 0.3),
    "LS-SVR": F.LSSVR(10),
}
LPS = {"LP-SVR": F.LPSVR(10, 0.1), "nu-LP-SVR": F.NuLPSVR(10, 0.3)}
SHARED = ["direct", "clarabel-primal", "clarabel-dual"]

experiment = Experiment(__doc__, rows=200, repeats=3)
quadratic = experiment.by_task(
    CLASSIFIERS, REGRESSORS, solvers=["smo", "chunking", "osqp-dual", *SHARED]
)
study = joined(
    [quadratic, experiment.by_task({}, LPS, solvers=["generation", "highs-dual", *SHARED])]
)
frame = study.frame
best = frame.groupby(["data", "formulation", "repeat"]).objective.transform("min")
frame["difference"] = (frame.objective - best) / best.abs().replace(0, 1)

figure, (ax,) = panels(1, width=7.5, height=4)
problems = list(dict.fromkeys(frame.formulation + ", " + frame.data))
for number, (name, own) in enumerate(frame.groupby("solver", sort=False)):
    digits = np.log10(own.difference.clip(lower=1e-16)).groupby(own.formulation + ", " + own.data)
    places = [problems.index(each) + (number - 3.5) / 11 for each in digits.mean().index]
    ax.errorbar(
        digits.mean(), places, xerr=digits.sem(), fmt=MARKERS[number], markersize=4, label=name
    )
ax.axvline(-6, color="black", linestyle=":")
ax.set_yticks(range(len(problems)), problems)
ax.set(xlabel="log₁₀ of the relative excess over the best route")
figure.legend(loc="outside right center", fontsize=8)
experiment.finish(study, figure)
