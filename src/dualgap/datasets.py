"""Small real data sets that need no download, scaled and ready to solve.

Each loader returns the rows X and their labels or targets y.
"""

from typing import Any

import numpy as np
from sklearn import datasets

from dualgap._support.arrays import Floats
from dualgap.svm import RangeScaler


def breast_cancer() -> tuple[Floats, Any]:
    """569 tumours with 30 features on [−1, 1]; two classes (Wolberg, Street and Mangasarian)."""
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return RangeScaler().fit_transform(X), y


def diabetes() -> tuple[Floats, Floats]:
    """442 patients with 10 features on [−1, 1]; a standardised target (Efron and others)."""
    X, y = datasets.load_diabetes(return_X_y=True)
    return RangeScaler().fit_transform(X), (y - y.mean()) / y.std()


def wine() -> tuple[Floats, Any]:
    """178 wines with 13 features on [−1, 1]; three classes (Forina and others)."""
    X, y = datasets.load_wine(return_X_y=True)
    return RangeScaler().fit_transform(X), y


def digits() -> tuple[Floats, Any]:
    """1,797 digits of 8 × 8 pixels on [0, 1]; ten classes (Alpaydin and Kaynak)."""
    X, y = datasets.load_digits(return_X_y=True)
    return X / 16, y


def for_task(task: str, rows: int | None = None) -> tuple[str, Floats, Any]:
    """Return the name, X and y of a bundled data set that suits a task.

    Args:
        task: "regression" gives `diabetes`. "classification" and "novelty" give `breast_cancer`.
        rows: The size of a random sample, which is the same on every call. None is all the rows.

    Examples:
        >>> from dualgap import datasets
        >>> name, X, y = datasets.for_task("regression", rows=50)
        >>> name, X.shape
        ('diabetes', (50, 10))
    """
    load = diabetes if task == "regression" else breast_cancer
    X, y = load()
    chosen = np.sort(np.random.default_rng(0).permutation(len(y))[:rows])
    return load.__name__.replace("_", " "), X[chosen], y[chosen]
