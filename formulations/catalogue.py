"""Formulations that are a primal and nothing else. Their duals, solvers and proofs are derived."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from dualgap._support.arrays import Floats, Labels, Rows
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.formulations.modelling import (
    as_numbers,
    check_parameter,
    linear_model,
    named,
    ordered_pairs,
)
from dualgap.formulations.typeset import Derived
from dualgap.kernels import Kernel, Linear


@dataclass(frozen=True)
class _Penalised(QuadraticFormulation):
    C: Parameter = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "kernel":
                high = 1.0 if name == "tau" else np.inf
                check_parameter(
                    name, value, high, closed="[" if name in ("limit", "radius") else ""
                )

    def _problem(self, w: cp.Variable, risk: cp.Expression, **rules: cp.Constraint) -> cp.Problem:
        """minimise ½‖w‖² + C · risk"""
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * risk), named(**rules))


class SquaredHinge(_Penalised):
    """The L2-loss SVM (Cortes and Vapnik, 1995).

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
    """

    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(w, s @ cp.square(cp.pos(1 - cp.multiply(y, f))), model=model)


class Logistic(_Penalised):
    """Kernel logistic regression (Zhu and Hastie, 2005): f is the log-odds.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
    """

    task = "classification"
    latex = Derived()
    log_odds = True

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(w, s @ cp.logistic(-cp.multiply(y, f)), model=model)


@dataclass(frozen=True)
class Quantile(_Penalised):
    """Quantile regression, by the pinball loss (Takeuchi, Le, Sears and Smola, 2006).

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        tau: The share of the targets that should lie below f, between 0 and 1.
    """

    tau: Parameter = 0.5
    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        pinball = cp.maximum(self.tau * (y - f), (self.tau - 1) * (y - f))
        return self._problem(w, s @ pinball, model=model)


@dataclass(frozen=True)
class Huber(_Penalised):
    """Regression with a loss that is squared near zero and linear beyond (Huber, 1964).

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        delta: The size of residual at which it becomes linear.
    """

    delta: Parameter = 1.0
    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(w, s @ cp.huber(y - f, self.delta) / 2, model=model)


@dataclass(frozen=True)
class FairSVM(_Penalised):
    """The C-SVM, with little covariance between f and the given column `sensitive` (Zafar, Valera,
    Gomez Rodriguez and Gummadi, 2017).

    `sensitive` may have several columns, each of which is limited. Groups named by text get a
    column of 0 and 1 each.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        limit: The largest size that the covariance may have.
    """

    limit: Parameter = 0.05
    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats, sensitive: Rows) -> cp.Problem:
        w, f, model = linear_model(F)
        columns = as_numbers(sensitive)
        centred = columns - np.average(columns, axis=0, weights=s)
        fair = cp.abs((s * centred.T / s.sum()) @ f) <= self.limit
        return self._problem(w, s @ cp.pos(1 - cp.multiply(y, f)), model=model, fair=fair)


@dataclass(frozen=True)
class SVMPlus(_Penalised):
    """Learning with privileged information (Vapnik and Vashist, 2009). The slack is a second model,
    on the given rows `privileged`.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        gamma: The weight of the second model's squared norm.
        kernel: The second model's kernel; by default linear.
    """

    gamma: Parameter = 1.0
    kernel: Kernel = field(default_factory=Linear)
    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats, privileged: Rows) -> cp.Problem:
        w, f, model = linear_model(F)
        v, g, teacher = linear_model(privileged, "v", kernel=self.kernel)
        value = cp.sum_squares(w) / 2 + self.gamma * cp.sum_squares(v) / 2 + self.C * (s @ g)
        rules = named(model=model, teacher=teacher, margin=cp.multiply(y, f) >= 1 - g, slack=g >= 0)
        return cp.Problem(cp.Minimize(value), rules)


class Ordinal(_Penalised):
    """Ordinal regression with a hinge at every threshold (Chu and Keerthi, 2007). It predicts one of
    the labels, in their sorted order.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
    """

    task = "classification"
    latex = Derived()
    labels = "levels"

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F, intercept=False)
        theta = cp.Variable(int(y.max()), name="thresholds")
        sides = [np.where(y > j, 1.0, -1.0) for j in range(theta.size)]
        risk = sum(s @ cp.pos(1 - cp.multiply(side, f - theta[j])) for j, side in enumerate(sides))
        return self._problem(w, risk, model=model)

    def _without_loops(self) -> Ordinal:
        return _IndexedOrdinal(self.C) if type(self) is Ordinal else self


class _IndexedOrdinal(Ordinal):
    """`Ordinal` keeps its loop, by which its checkpoints and saved multipliers know it."""

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F, intercept=False)
        theta = cp.Variable(int(y.max()), name="theta")
        sides = np.where(y[:, None] > np.arange(theta.size), 1.0, -1.0)
        margins = cp.multiply(sides, f[:, None] - theta[None, :])
        return self._problem(w, cp.sum(s @ cp.pos(1 - margins)), model=model)


class Ranking(_Penalised):
    """The ranking SVM (Joachims, 2002), on pairs with the same value in the given column `query`.
    It predicts a score.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
    """

    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats, query: Labels) -> cp.Problem:
        w, f, model = linear_model(F, intercept=False)
        i, j = ordered_pairs(y, query)
        return self._problem(w, (s[i] * s[j]) @ cp.pos(1 - f[i] + f[j]), model=model)


class CrammerSinger(_Penalised):
    """One machine for all classes (Crammer and Singer, 2001).

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
    """

    task = "classification"
    latex = Derived()
    labels = "classes"

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        own = np.eye(int(y.max()) + 1)[y.astype(int)]
        w, f, model = linear_model(F, intercept=False, outputs=own.shape[1])
        loss = cp.max(f + 1 - own, axis=1) - cp.sum(cp.multiply(own, f), axis=1)
        return self._problem(w, s @ loss, model=model)


@dataclass(frozen=True)
class RobustSVM(_Penalised):
    """The C-SVM for rows that may each be a little off (Xu, Caramanis and Mannor, 2009).

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        radius: How far off, in feature space.
    """

    radius: Parameter = 0.05
    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(
            w, s @ cp.pos(1 - cp.multiply(y, f) + self.radius * cp.norm(w)), model=model
        )
