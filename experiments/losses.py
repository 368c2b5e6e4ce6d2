"""How many support vectors does each loss need? Each is tuned inside each split.

A starred test error cannot be told from the best, so that loss's support compares fairly.
Ranking is left out, as its score is no prediction of the target.
"""

from common import Experiment, dots
from scipy import sparse

from dualgap import formulations as F

CLASSIFIERS = {
    "C-SVM": F.CSVM(),
    "LS-SVM": F.LSSVM(),
    "no intercept": F.CSVM(intercept=False),
    "squared hinge": F.SquaredHinge(),
    "logistic": F.Logistic(),
    "robust": F.RobustSVM(radius=0.02),
    "fair": F.FairSVM(limit=0.05),
    "SVM+": F.SVMPlus(),
    "ordinal": F.Ordinal(),
    "Crammer-Singer": F.CrammerSinger(),
}
REGRESSORS = {
    "nu-SVR": F.NuSVR(),
    "LP-SVR": F.LPSVR(),
    "LS-SVR": F.LSSVR(),
    "median": F.Quantile(),
    "Huber": F.Huber(),
}


def grids(X, methods):
    own = {"nu-SVR": {"nu": [0.2, 0.5]}, "LP-SVR": {"epsilon": [0.1, 0.5]}}
    shared = {"C": [0.5, 8], "gamma": [width / X.shape[1] for width in (1, 4)]}
    return {name: shared | own.get(name, {}) for name in methods}


def given(X, methods):
    """The first feature is the sensitive one, and the teacher sees the first three."""
    first = sparse.csr_array(X[:, :3]).toarray()
    first = (first - first.mean(axis=0)) / (first.std(axis=0) + 1e-12)
    return {"sensitive": first[:, 0], "privileged": first}


experiment = Experiment(__doc__, rows=300, repeats=5)
study = experiment.by_task(CLASSIFIERS, REGRESSORS, grids=grids, given=given, folds=2, gap=1e-5)
experiment.finish(study, dots(study, "test_error", "support"))
