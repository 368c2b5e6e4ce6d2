"""With many classes, is one setting for all machines better than a setting for each?"""

from common import Experiment, dots, joined

from dualgap import datasets
from dualgap.formulations import CSVM, NuSVM
from dualgap.selection import FormulationCV

GRIDS = {
    "C-SVM": (CSVM(), {"C": [0.5, 4, 32, 256]}),
    "nu-SVM": (NuSVM(), {"nu": [0.03, 0.1, 0.2, 0.4]}),
}
MEASURES = {"cross-validated": lambda search, X, y: 1 - search.best_score_}

experiment, studies = Experiment(__doc__, rows=600, repeats=5), []
for name, (X, y) in experiment.data(datasets.wine, datasets.digits, task="classification").items():
    gammas = [width / X.shape[1] for width in (1, 4, 16)]
    searches = {
        f"{title}, {'each its own' if each else 'shared'}": FormulationCV(
            *grid, gamma=gammas, per_machine=each, cv=3
        )
        for title, grid in GRIDS.items()
        for each in (False, True)
    }
    studies.append(experiment.compare(searches, {name: (X, y)}, measures=MEASURES))
study = joined(studies)
experiment.finish(study, dots(study, "cross-validated", "test_error"))
