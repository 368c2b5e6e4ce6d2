"""Splice junctions in DNA: do string kernels beat a linear SVM on the letters?

scikit-learn bundles no sequences, so without --data they are simulated, with a planted motif.
"""

import numpy as np
from common import Experiment, dots
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dualgap.selection import SVCCV
from dualgap.strings import Spectrum, WeightedDegree

LETTERS = np.array(list("TACG"))

experiment = Experiment(
    __doc__,
    rows=1800,
    repeats=5,
    files="a folder with dna.xz and dna.t.xz (default: simulated sequences)",
)
if training := experiment.named("dna", 180):
    # Each letter is three indicators: 100 is A, 010 is C, 001 is G and 000 is T.
    sets = [
        ((X.toarray().reshape(-1, 60, 3) @ [1, 2, 3]).astype(int), y)
        for X, y in (training, experiment.named("dna.t", 180))
    ]
else:
    codes, y = experiment.random.integers(4, size=(900, 60)), np.arange(900) % 2
    codes[y == 1, 30:33] = [3, 0, 1]
    sets = [(codes[:600], y[:600]), (codes[600:], y[600:])]


def indicators(codes):
    return np.eye(4)[codes.astype(int)].reshape(len(codes), -1)


def strings(codes):
    return ["".join(row) for row in LETTERS[codes.astype(int)]]


MODELS = {
    "linear SVM on letters": (indicators, {"kernel": "linear", "C": [0.003, 0.01, 0.03, 0.1, 1]}),
    "spectrum": (strings, {"kernel": [Spectrum(k) for k in (3, 5, 7)], "C": [1, 10]}),
    "weighted degree": (strings, {"kernel": [WeightedDegree(d) for d in (2, 4, 8)], "C": [1, 10]}),
}
methods = {
    name: make_pipeline(FunctionTransformer(encode), SVCCV(**grid, cv=3))
    for name, (encode, grid) in MODELS.items()
}
data = {"dna" if training else "simulated sequences": (*sets[0], *sets[1])}
drawn = min(experiment.options.rows, len(sets[0][1]) * 9 // 10)
study = experiment.compare(methods, data, scale=False, train_size=drawn)
experiment.finish(study, dots(study, "test_error", "support"))
