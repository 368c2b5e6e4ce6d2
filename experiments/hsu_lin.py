"""Hsu and Lin's comparison (2002): one against one, one against the rest, and Crammer-Singer.

Their data are dna, letter, shuttle, vehicle, glass and vowel. C and gamma are tuned inside each split.
"""

from common import Experiment, dots, joined

from dualgap import datasets
from dualgap.formulations import CSVM, CrammerSinger
from dualgap.selection import FormulationCV

METHODS = {
    "one against one": (CSVM(), "ovo"),
    "one against rest": (CSVM(), "ovr"),
    "Crammer-Singer": (CrammerSinger(), "ovo"),  # it is one problem, whatever the scheme
}

experiment, studies = Experiment(__doc__, rows=2000, repeats=3), []
for name, (X, y) in experiment.data(datasets.wine, task="classification").items():
    options = {"gamma": [width / X.shape[1] for width in (1, 8)], "cv": 2, "gap": 1e-2}
    searches = {
        title: FormulationCV(formulation, {"C": [2, 32]}, multiclass=scheme, **options)
        for title, (formulation, scheme) in METHODS.items()
    }
    studies.append(experiment.compare(searches, {name: (X, y)}))
study = joined(studies)
experiment.finish(study, dots(study, "test_error", "support", "seconds"))
