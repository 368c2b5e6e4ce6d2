"""A primal alone on the linear kernel, against the solver that was written for it.

Neither side has an intercept, so that both solve one problem. Each objective is worked out here,
in NumPy, from the w that was returned.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

import click
import cvxpy as cp
import numpy as np
import workloads
from measure import best_time, isolated
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from dualgap import solve
from dualgap.formulations import CrammerSinger, QuadraticFormulation, linear_model

GAP, ALLOWED_FOR_READING = 1e-5, 0.1


@dataclass(frozen=True)
class Written(QuadraticFormulation):
    """`terms` gives the objective and the constraints, from w, f and y."""

    terms: Callable
    task: str = "classification"

    def primal(self, F, y, s):
        w, f, model = linear_model(F, intercept=False)
        value, *rules = self.terms(w, f, y)
        return cp.Problem(cp.Minimize(value), [model, *rules])


class Race(NamedTuple):
    """`peer` and `objective` take X and y. The first returns w, and the second takes that too."""

    data: Callable
    formulation: QuadraticFormulation
    peer_name: str
    peer: Callable
    objective: Callable


def _ridge(w):
    return cp.sum_squares(w) / 2


def _hinges(f, y):
    return cp.pos(1 - cp.multiply(y, f))


def _log_loss(f, y):
    return cp.sum(cp.logistic(-cp.multiply(y, f)))


def _scikit_learn(kind, **settings):
    return lambda X, y: kind(fit_intercept=False, **settings).fit(X, y).coef_.T.squeeze()


def _rehline(loss, C=1.0, **settings):
    def fitted(X, y):
        import rehline

        kind = rehline.plqERM_ElasticNet if "l1_ratio" in settings else rehline.plqERM_Ridge
        return kind(loss=loss, C=C, max_iter=100_000, **settings).fit(X, y).coef_

    return fitted


def _crammer_singer(X, y, w):
    f, own = X @ w, y[:, None] == np.unique(y)
    return (w * w).sum() / 2 + 0.1 * ((f + ~own).max(axis=1) - f[own]).sum()


def races(folder):
    def standardised(name, rows=None, targets=scale):
        X, y = workloads.read(folder, name)
        return scale(X[:rows].toarray()), targets(y[:rows])

    def adult(layout):
        X, y = workloads.read(folder, "a9a")
        return layout(X), y

    def hinges(X, y, w):
        return np.maximum(1 - y * (X @ w), 0)

    def log_loss(X, y, w):
        return np.logaddexp(0, -y * (X @ w)).sum()

    logistic = Written(lambda w, f, y: [_ridge(w) + _log_loss(f, y)])
    on_real_data = {
        "logistic, a9a": Race(
            lambda: adult(sparse.csr_matrix),
            logistic,
            "newton-cholesky",
            _scikit_learn(LogisticRegression, solver="newton-cholesky", tol=1e-6),
            lambda X, y, w: w @ w / 2 + log_loss(X, y, w),
        ),
        "Crammer–Singer, letter": Race(
            lambda: standardised("letter", 5000, np.asarray),
            CrammerSinger(0.1),
            "LIBLINEAR",
            _scikit_learn(LinearSVC, multi_class="crammer_singer", C=0.1),
            _crammer_singer,
        ),
        "pinball, cadata": Race(
            lambda: standardised("cadata"),
            Written(
                lambda w, f, y: [_ridge(w) + cp.sum(cp.maximum(0.8 * (y - f), 0.2 * (f - y)))],
                "regression",
            ),
            "ReHLine",
            _rehline({"name": "QR", "qt": 0.8}),
            lambda X, y, w: w @ w / 2 + np.maximum(0.8 * (y - X @ w), 0.2 * (X @ w - y)).sum(),
        ),
        "Huber, abalone": Race(
            lambda: standardised("abalone"),
            Written(lambda w, f, y: [_ridge(w) + cp.sum(cp.huber(y - f, 0.5)) / 2], "regression"),
            "ReHLine",
            _rehline({"name": "huber", "tau": 0.5}),
            lambda X, y, w: w @ w / 2 + special.huber(0.5, y - X @ w).sum(),
        ),
        "elastic net, a9a": Race(
            lambda: adult(sparse.csr_matrix.toarray),
            Written(lambda w, f, y: [(_ridge(w) + cp.norm1(w)) / 2 + cp.sum(_hinges(f, y)) / 10]),
            "ReHLine",
            _rehline({"name": "svm"}, C=0.1, l1_ratio=0.5),
            lambda X, y, w: w @ w / 4 + np.abs(w).sum() / 2 + hinges(X, y, w).sum() / 10,
        ),
    }
    simulated = {
        "logistic, text": Race(
            lambda: workloads.text(100_000),
            logistic,
            "LIBLINEAR",
            _scikit_learn(LogisticRegression, solver="liblinear", tol=1e-6),
            lambda X, y, w: w @ w / 2 + log_loss(X, y, w),
        ),
        "squared hinge, dense": Race(
            lambda: workloads.dense(200_000),
            Written(lambda w, f, y: [_ridge(w) + cp.sum_squares(_hinges(f, y))]),
            "LIBLINEAR",
            _scikit_learn(LinearSVC, dual=False),
            lambda X, y, w: w @ w / 2 + (hinges(X, y, w) ** 2).sum(),
        ),
        "hinge with w ≥ 0, dense": Race(
            lambda: workloads.dense(100_000),
            Written(lambda w, f, y: [_ridge(w) + cp.sum(_hinges(f, y)), w >= 0]),
            "ReHLine",
            _rehline({"name": "svm"}, constraint=[{"name": "nonnegative"}]),
            lambda X, y, w: w @ w / 2 + hinges(X, y, w).sum(),
        ),
        "sparse logistic, text": Race(
            lambda: workloads.text(40_000),
            Written(lambda w, f, y: [cp.norm1(w) + _log_loss(f, y)]),
            "LIBLINEAR",
            _scikit_learn(LogisticRegression, solver="liblinear", l1_ratio=1, tol=1e-6),
            lambda X, y, w: np.abs(w).sum() + log_loss(X, y, w),
        ),
    }
    return (on_real_data if folder else {}) | simulated


def _timed(folder, name, ours):
    """Seconds after a small warm-up, the objective, and for us the solver and its gap."""
    race, found = races(folder)[name], []
    X, y = race.data()

    def fit(step=1):
        rows = X if step == 1 else X[::step]
        if ours:
            found.append(solve(race.formulation, rows, y[::step], gap=GAP, max_time=40))
        else:
            found.append(race.peer(rows, y[::step]))

    fit(1 + len(y) // 3000)
    seconds, last = best_time(fit, most=3), found[-1]
    if not ours:
        return seconds, race.objective(X, y, last)
    w = last.variables["w"] if "w" in last.variables else X.T @ last.coef
    return seconds, race.objective(X, y, w), last.solver, last.certificate.proven_gap


def races_part(folder, out):
    table = []
    for name, race in races(folder).items():
        if race.peer_name == "ReHLine" and not importlib.util.find_spec("rehline"):
            continue
        seconds, value, solver, gap = isolated(_timed, folder, name, True)
        peer_seconds, peer_value = isolated(_timed, folder, name, False)
        table.append(
            {
                "race": name,
                "solver": solver,
                "s": seconds,
                "gap": gap,
                "peer": race.peer_name,
                "peer s": peer_seconds,
                "×": peer_seconds / seconds,
                "× with 0.1 s allowed": (peer_seconds + ALLOWED_FOR_READING) / seconds,
                "peer's excess": f"{peer_value / value - 1:.0e}",
            }
        )
        click.echo(f"  {table[-1]}", err=True)
    ratios = "×", "× with 0.1 s allowed"
    means = {key: geometric_mean(row[key] for row in table) for key in ratios}
    return [[*table, {"race": "geometric mean", **means}]]
