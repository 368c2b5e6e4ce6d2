"""A built-in formulation's primal and dual in LaTeX, derived from its primal when they are asked for."""

from __future__ import annotations

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance
from dualgap.inputs.given import missing
from dualgap.kernels import RBF


def on_example(formulation: Formulation) -> Instance:
    """The formulation on a few rows with nothing special about them, so that only symbols show."""
    random, count = np.random.default_rng(0), 23
    X = random.normal(size=(count, 2))
    y: Floats = random.normal(size=count)
    if formulation.task == "classification":
        y = np.arange(count) % (2 if formulation.labels == "signs" else 4)
    given = {
        name: random.integers(0, 3, count) * 1.0 for name in missing(formulation.primal, {}, 3)
    }
    # Equal weights for the two classes leave every ν feasible.
    weights = 1 / np.bincount(y)[y] if formulation.task == "classification" else None
    return Instance.from_user(formulation, Dataset(X, RBF(1.0), given), y, weights)


class Derived:
    """The value of `latex`. On a class it is that for the default parameters."""

    def __get__(self, formulation: Formulation | None, kind: type[Formulation]) -> str:
        from dualgap.symbolic.layout import Derivation, as_latex  # SymPy is slow to import

        pages = Derivation(on_example((formulation or kind()).numeric())).latex
        dual = pages.dual()
        return as_latex([*pages.primal(), *dual], apart=len(pages.primal()))
