"""Primals as a user would write them, of every kind that the derived routes must take."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from dualgap.formulations import QuadraticFormulation, linear_model


def hinge(y, f):
    return cp.pos(1 - cp.multiply(y, f))


def logistic(y, f):
    return cp.logistic(-cp.multiply(y, f))


def centred(z):
    return (z - z.mean()) / len(z)


def nu_svm(w, f, y, s, z):
    rho = cp.Variable(nonneg=True)
    return s @ cp.pos(rho - cp.multiply(y, f)) - 0.6 * s.sum() * rho, []


def nu_svr(w, f, y, s, z):
    epsilon = cp.Variable(nonneg=True)
    return s @ cp.pos(cp.abs(y - f) - epsilon) + 0.5 * s.sum() * epsilon, []


def worst_quarter(w, f, y, s, z):
    level = cp.Variable()
    return s @ cp.pos(cp.abs(y - f) - level) + s.sum() * level / 4, []


def two_slacks(w, f, y, s, z):
    above, below = cp.Variable(len(y)), cp.Variable(len(y), nonneg=True)
    return s @ (cp.square(above) + 2 * below), [y - f <= 0.1 + above, f - y <= 0.1 + below]


# Each gives the risk and the constraints. y is ±1 in the first of each pair of tables.
PIECEWISE_CLASSIFIERS = {
    "reject option": lambda w, f, y, s, z: (
        s @ cp.maximum(hinge(y, f), 1 - 3 * cp.multiply(y, f)),
        [],
    ),
    "smoothed hinge": lambda w, f, y, s, z: (s @ cp.huber(hinge(y, f), 0.5), []),
    "nu margin": nu_svm,
    "hinge, three moments": lambda w, f, y, s, z: (
        s @ hinge(y, f),
        [centred(z) @ f == 0, cp.abs(centred(z**2) @ f) <= 0.01, cp.sum(f) / len(y) >= 0.2],
    ),
    "hinge, capped f": lambda w, f, y, s, z: (s @ hinge(y, f), [cp.abs(f) <= 1.5]),
}
PIECEWISE_REGRESSORS = {
    "expectile": lambda w, f, y, s, z: (
        s @ (cp.square(cp.pos(y - f)) + cp.square(cp.pos(f - y)) / 4),
        [],
    ),
    "squared tube": lambda w, f, y, s, z: (s @ cp.square(cp.pos(cp.abs(y - f) - 0.1)), []),
    "absolute plus squared": lambda w, f, y, s, z: (s @ (cp.abs(y - f) + cp.square(y - f)), []),
    "nu tube": nu_svr,
    "worst quarter": worst_quarter,
    "two slacks": two_slacks,
}
OTHER_CLASSIFIERS = {
    "exponential": lambda w, f, y, s, z: (s @ cp.exp(-cp.multiply(y, f)), []),
    "cubed hinge": lambda w, f, y, s, z: (s @ cp.power(hinge(y, f), 3), []),
    "logistic, fair": lambda w, f, y, s, z: (s @ logistic(y, f), [cp.abs(centred(z) @ f) <= 0.01]),
    "logistic plus hinge": lambda w, f, y, s, z: (s @ (logistic(y, f) + hinge(y, f)), []),
    "robust hinge": lambda w, f, y, s, z: (
        s @ cp.pos(1 - cp.multiply(y, f) + 0.03 * cp.norm(w)),
        [],
    ),
    "hinge in a ball": lambda w, f, y, s, z: (s @ hinge(y, f), [cp.norm(w) <= 3]),
    "hinge budget": lambda w, f, y, s, z: (
        (s * (y > 0)) @ hinge(y, f),
        [(s * (y < 0)) @ hinge(y, f) <= 0.1 * s.sum()],
    ),
    "logistic budget": lambda w, f, y, s, z: (0, [s @ logistic(y, f) <= 0.5 * s.sum()]),
    "norm of hinges": lambda w, f, y, s, z: (50 * cp.norm(hinge(y, f)), []),
}
OTHER_REGRESSORS = {
    "norm of residuals": lambda w, f, y, s, z: (50 * cp.norm(y - f), []),
    "power 1.5": lambda w, f, y, s, z: (s @ cp.power(cp.abs(y - f), 1.5), []),
    "soft maximum": lambda w, f, y, s, z: (100 * cp.log_sum_exp(cp.hstack([y - f, f - y])), []),
    "absolute, squared budget": lambda w, f, y, s, z: (
        0.01 * s @ cp.abs(y - f),
        [cp.sum_squares(y - f) <= 0.35 * len(y)],
    ),
}
TERMS = PIECEWISE_CLASSIFIERS | PIECEWISE_REGRESSORS | OTHER_CLASSIFIERS | OTHER_REGRESSORS


@dataclass(frozen=True)
class Primal(QuadraticFormulation):
    """½‖w‖² plus the terms with this name."""

    name: str

    @property
    def task(self):
        return (
            "regression"
            if self.name in PIECEWISE_REGRESSORS | OTHER_REGRESSORS
            else "classification"
        )

    def primal(self, F, y, s, z):
        w, f, model = linear_model(F)
        risk, rules = TERMS[self.name](w, f, y, s, z)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), [model, *rules])


def noisy(task, rows, seed=0):
    """X, y and a column z: eight normal features, a smooth signal in three of them, and noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 8))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 1] / 2 + 0.4 * random.normal(size=rows)
    return (
        X,
        y if task == "regression" else np.where(y > 0, 1.0, -1.0),
        X[:, 1] + random.normal(size=rows),
    )


def alone(formulation):
    """The formulation with nothing but its primal."""
    base = type(formulation)
    kind = type(
        f"{base.__name__}Alone",
        (base,),
        {"primal": lambda self, F, y, s: base.primal(self, F, y, s)},
    )
    return kind(**vars(formulation))
