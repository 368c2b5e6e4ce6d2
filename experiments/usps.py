"""Handwritten digits, plain and with virtual support vectors.

Blurring, gamma and the multi-class scheme are chosen by cross-validation on the training rows alone. The
published USPS errors, for a cubic kernel, are 4.0% plain and 3.2% with virtual support vectors (Schölkopf and others).
"""

from itertools import product

import numpy as np
from common import Experiment, bars, panels
from scipy.ndimage import gaussian_filter
from sklearn.base import clone

from dualgap import datasets
from dualgap.extensions import image_shifts, virtual_examples
from dualgap.selection import SVCCV

experiment = Experiment(
    __doc__,
    rows=10_000,
    files="a folder with usps.xz and usps.t.xz (default: scikit-learn's digits)",
)
if training := experiment.named("usps"):
    (X, y), (test_X, test_y) = (
        (rows.toarray(), labels) for rows, labels in (training, experiment.named("usps.t", 256))
    )
else:
    X, y = datasets.digits()
    X, y, test_X, test_y = X[:1200], y[:1200], X[1200:], y[1200:]
X, y, side = X[: experiment.options.rows], y[: experiment.options.rows], round(X.shape[1] ** 0.5)


def blurred(images, width):
    return gaussian_filter(images.reshape(-1, side, side), (0, width, width)).reshape(images.shape)


searches = {}
for width, scheme in product((0, 0.75), ("ovo", "ovr")):
    images = blurred(X, width)
    unit = 1 / (images.shape[1] * images.var())
    search = SVCCV(C=10, gamma=[unit / 2, unit, 2 * unit], cv=3, multiclass=scheme, verbose=True)
    searches[width, scheme] = search.fit(images, y)
    print(
        f"blur {width}, {scheme}: {search.best_params_}, cross-validated {search.best_score_:.4f}"
    )
width, scheme = max(searches, key=lambda key: searches[key].best_score_)
X, test_X, plain = (
    blurred(X, width),
    blurred(test_X, width),
    searches[width, scheme].best_estimator_,
)
unit = 1 / (X.shape[1] * X.var())
more = virtual_examples(plain, X, y, image_shifts((side, side), fill=X.min()))
models = {
    "linear SVM": SVCCV(kernel="linear", C=[unit * C for C in (0.3, 1, 3, 10)], cv=3)
    .fit(X, y)
    .best_estimator_,
    "RBF SVM": plain,
    "with virtual support vectors": clone(plain).fit(*more),
}
rows = [
    {
        "model": name,
        "test error": round(1 - model.score(test_X, test_y), 4),
        "support vectors": len(model.support_),
    }
    for name, model in models.items()
]
if training:
    rows += [
        {"model": "published, plain", "test error": 0.04},
        {"model": "published, virtual", "test error": 0.032},
    ]

figure, (left, right) = panels(2)
bars(left, rows, "model", "test error")
wrong = test_X[models["with virtual support vectors"].predict(test_X) != test_y][:40]
sheet = np.vstack([wrong, np.full((40 - len(wrong), side * side), X.min())])
right.imshow(sheet.reshape(5, 8, side, side).swapaxes(1, 2).reshape(5 * side, -1), cmap="gray_r")
right.set(title="digits that are still misread", xticks=[], yticks=[])
experiment.finish(rows, figure)
