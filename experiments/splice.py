"""Splice junctions in DNA: do string kernels beat a linear SVM on the letters?

scikit-learn bundles no sequences, so without --data they are simulated, with a planted motif.
"""

import numpy as np
from common import Experiment, bars, panels
from tqdm import tqdm

from dualgap.selection import SVCCV
from dualgap.strings import Spectrum, WeightedDegree

LETTERS = np.array(list("TACG"))

experiment = Experiment(
    __doc__, rows=2000, files="a folder with dna.xz and dna.t.xz (default: simulated sequences)"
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
(codes, y), (test_codes, test_y) = sets
codes, y = codes[: experiment.options.rows], y[: experiment.options.rows]


def indicators(codes):
    return np.eye(4)[codes].reshape(len(codes), -1)


def strings(codes):
    return ["".join(row) for row in LETTERS[codes]]


MODELS = {
    "linear SVM on letters": (indicators, {"kernel": "linear", "C": [0.003, 0.01, 0.03, 0.1, 1]}),
    "spectrum": (strings, {"kernel": [Spectrum(k) for k in (3, 5, 7)], "C": [1, 10]}),
    "weighted degree": (strings, {"kernel": [WeightedDegree(d) for d in (2, 4, 8)], "C": [1, 10]}),
}
rows = []
for name, (encode, grid) in tqdm(MODELS.items()):
    search = SVCCV(**grid).fit(encode(codes), y)
    rows.append(
        {
            "model": name,
            "test accuracy": round(search.score(encode(test_codes), test_y), 4),
            "chosen": str(search.best_params_),
        }
    )
figure, (ax,) = panels(1, width=6)
bars(ax, rows, "model", "test accuracy")
ax.set_title("dna" if training else "simulated sequences")
experiment.finish(rows, figure)
