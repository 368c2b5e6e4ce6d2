"""Which multi-class scheme is most accurate, sparsest and fastest? Each is tuned inside each split."""

from common import Experiment, dots, joined

from dualgap import datasets
from dualgap.selection import SVCCV

SCHEMES = {
    "one against one": {"multiclass": "ovo"},
    "one against rest": {"multiclass": "ovr"},
    "codes, Hamming": {"multiclass": "ecoc", "decoding": "hamming"},
    "codes, loss": {"multiclass": "ecoc", "decoding": "loss"},
}

experiment, studies = Experiment(__doc__, rows=900, repeats=5), []
for name, (X, y) in experiment.data(datasets.wine, datasets.digits, task="classification").items():
    grid = {"C": [1, 10, 100], "gamma": [width / X.shape[1] for width in (1, 4, 16)], "cv": 3}
    searches = {title: SVCCV(**grid, **scheme) for title, scheme in SCHEMES.items()}
    studies.append(experiment.compare(searches, {name: (X, y)}))
study = joined(studies)
experiment.finish(study, dots(study, "test_error", "support", "seconds"))
