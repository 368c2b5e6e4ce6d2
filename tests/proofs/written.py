"""A formulation from a function, and data for the tests of the proofs."""

import cvxpy as cp
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from dualgap import solve
from dualgap.formulations import QuadraticFormulation, linear_model
from dualgap.kernels import Linear


class Written(QuadraticFormulation):
    """`terms(w, f, y)` gives the objective, or that and the constraints."""

    def __init__(self, terms, task="regression", **model):
        self.task, self._terms, self._model = task, terms, model

    def primal(self, F, y, s):
        w, f, model = linear_model(F, **self._model)
        found = self._terms(w, f, y)
        value, rules = found if isinstance(found, tuple) else (found, [])
        objective = value if isinstance(value, cp.Maximize) else cp.Minimize(value)
        return cp.Problem(objective, [model, *rules])


def half(w):
    return cp.sum_squares(w) / 2


def hinge(y, f):
    return cp.sum(cp.pos(1 - cp.multiply(y, f)))


def rows(count, width=2):
    """X, a side column u, and targets that depend on both."""
    random = np.random.default_rng(0)
    X, u = random.normal(size=(count, width)), random.normal(size=count)
    return X, u, X[:, 0] + 2 * u + 0.3 * random.normal(size=count)


def signs(y):
    return np.where(y > np.median(y), 1.0, -1.0)


def by_clarabel(formulation, X, y, kernel=None):
    """The optimum by plain CVXPY, on explicit features."""
    if kernel not in (None, Linear()):
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=kernel.gamma))
        X = vectors * np.sqrt(np.abs(values))
    return formulation.primal(np.asarray(X), np.asarray(y), np.ones(len(y))).solve("CLARABEL")


def assert_proves(optimum, formulation, X, y, gap=1e-6, **options):
    """The solve converges, and every bound on its way holds."""
    solution = solve(formulation, X, y, gap=gap, **options)
    assert solution.converged
    slack = 2e-7 * abs(optimum)
    for bounds in (solution.certificate, *solution.history):
        assert not bounds.dual > optimum + slack
        assert not bounds.primal < optimum - slack
    return solution
