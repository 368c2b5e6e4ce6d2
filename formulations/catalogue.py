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
    """The SVM with a squared hinge loss, or L2-loss SVM (Cortes and Vapnik, 1995).

        minimise  ½‖w‖² + C Σᵢ sᵢ (1 − yᵢfᵢ)₊²

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import SquaredHinge
        >>> solution = solve(SquaredHinge(C=1), [[-1], [1]], ["no", "yes"])
        >>> solution.decision_function([[-1], [1]]).round(2).tolist()
        [-0.8, 0.8]
    """

    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(w, s @ cp.square(cp.pos(1 - cp.multiply(y, f))), model=model)


class Logistic(_Penalised):
    """Kernel logistic regression (Zhu and Hastie, 2005).

        minimise  ½‖w‖² + C Σᵢ sᵢ log(1 + exp(−yᵢfᵢ))

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1. The model's value is the log-odds of the class +1, so its solution has
    `predict_proba`.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import Logistic
        >>> solution = solve(Logistic(C=1), [[-1], [1]], ["no", "yes"])
        >>> solution.predict_proba([[0], [1]]).round(2).tolist()
        [[0.5, 0.5], [0.34, 0.66]]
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

        minimise  ½‖w‖² + C Σᵢ sᵢ max(τ (yᵢ − fᵢ), (τ − 1)(yᵢ − fᵢ))

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        tau: The share τ of the targets that should lie below f, strictly between 0 and 1.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import Quantile
        >>> solution = solve(Quantile(tau=0.7), [[0]] * 5, [1, 2, 3, 4, 90])
        >>> solution.predict([[0]]).round(2).tolist()
        [4.0]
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

        minimise  ½‖w‖² + C Σᵢ sᵢ h(yᵢ − fᵢ)
        where     h(r) = ½r² if |r| ≤ δ, and δ|r| − ½δ² otherwise

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        delta: The size δ of residual at which the loss becomes linear, in the units of y.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import Huber
        >>> solution = solve(Huber(delta=1), [[0]] * 4, [1, 2, 3, 90])
        >>> solution.predict([[0]]).round(1).tolist()  # the mean would be 24
        [2.5]
    """

    delta: Parameter = 1.0
    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(w, s @ cp.huber(y - f, self.delta) / 2, model=model)


@dataclass(frozen=True)
class FairSVM(_Penalised):
    """The C-SVM with a limit on the covariance between f and a sensitive attribute.

        minimise    ½‖w‖² + C Σᵢ sᵢ (1 − yᵢfᵢ)₊
        subject to  |Σᵢ sᵢ (zᵢ − m) fᵢ| / Σᵢ sᵢ ≤ limit

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1. The attribute z is passed as `given={"sensitive": z}`, and m is its weighted
    mean. z may have several columns, each of which is limited. Groups named by text get a column
    of 0 and 1 each. The problem is from Zafar, Valera, Gomez Rodriguez and Gummadi (2017).

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        limit: The largest size that the covariance may have.

    Examples:
        >>> import numpy as np
        >>> from dualgap import solve
        >>> from dualgap.formulations import FairSVM
        >>> X, y, z = [[0], [1], [3], [4]], [0, 0, 1, 1], [0, 1, 0, 1]
        >>> f = solve(FairSVM(limit=0.05), X, y, given={"sensitive": z}).decision_function(X)
        >>> round(float(np.cov(z, f, bias=True)[0, 1]), 3)
        0.05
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
    """SVM+, which learns with features known only in training (Vapnik and Vashist, 2009).

        minimise    ½‖w‖² + ½γ‖v‖² + C Σᵢ sᵢgᵢ
        subject to  yᵢfᵢ ≥ 1 − gᵢ,  gᵢ ≥ 0

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1. The slack gᵢ = vᵀψ(zᵢ) + d is a second model, on the rows z that are passed as
    `given={"privileged": z}`. Predicting does not need z.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        gamma: The weight γ of the second model's squared norm.
        kernel: The second model's kernel, whose feature map is ψ. It is `Linear()` if left out.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import SVMPlus
        >>> X, y, hard = [[0], [1], [3], [4]], [0, 0, 1, 1], [[0], [1], [1], [0]]
        >>> solve(SVMPlus(), X, y, given={"privileged": hard}).predict([[1], [3]]).tolist()
        [0, 1]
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
    """Ordinal regression, with a hinge loss at every threshold (Chu and Keerthi, 2007).

        minimise  ½‖w‖² + C Σᵢ Σⱼ sᵢ (1 − σᵢⱼ (fᵢ − θⱼ))₊

    Here fᵢ = wᵀφ(xᵢ) is the model's value on row i, with no intercept, and sᵢ is that row's sample
    weight. The labels are taken in sorted order, and a threshold θⱼ separates each from the next.
    The sign σᵢⱼ is +1 if the label of row i belongs above threshold j, and −1 if below. It predicts
    one of the labels, and the thresholds are in `solution.variables["thresholds"]`.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import Ordinal
        >>> solution = solve(Ordinal(C=10), [[0], [2], [4]], [1, 2, 3])
        >>> solution.variables["thresholds"].round(2).tolist(), solution.predict([[2.5]]).tolist()
        ([1.0, 3.0], [2])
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
    """The ranking SVM, which learns a score that orders the rows of a query (Joachims, 2002).

        minimise  ½‖w‖² + C Σᵢⱼ sᵢsⱼ (1 − fᵢ + fⱼ)₊

    Here fᵢ = wᵀφ(xᵢ) is the model's value on row i, with no intercept, and sᵢ is that row's sample
    weight. The sum is over the pairs of rows that have the same query and yᵢ > yⱼ. Each row's query
    is passed as `given={"query": ...}`. It predicts the score f.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import Ranking
        >>> X, y, query = [[0], [1], [5], [6]], [3, 4, 0, 1], ["a", "a", "b", "b"]
        >>> solution = solve(Ranking(C=10), X, y, given={"query": query})
        >>> solution.predict([[2], [3]]).round(2).tolist()  # within a query, y rises with x
        [2.0, 3.0]
    """

    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats, query: Labels) -> cp.Problem:
        w, f, model = linear_model(F, intercept=False)
        i, j = ordered_pairs(y, query)
        return self._problem(w, (s[i] * s[j]) @ cp.pos(1 - f[i] + f[j]), model=model)


class CrammerSinger(_Penalised):
    """One SVM for any number of classes, with an output for each (Crammer and Singer, 2001).

        minimise    ½ Σₖ ‖wₖ‖² + C Σᵢ sᵢξᵢ
        subject to  f(xᵢ, yᵢ) − f(xᵢ, k) ≥ 1 − ξᵢ for each class k ≠ yᵢ,  ξᵢ ≥ 0

    Here f(x, k) = wₖᵀφ(x) is the output for class k, with no intercept, and sᵢ is the sample weight
    of row i. It predicts the class with the largest output.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CrammerSinger
        >>> from dualgap.kernels import RBF
        >>> solution = solve(CrammerSinger(), [[0], [2], [4]], ["a", "b", "c"], kernel=RBF(1.0))
        >>> solution.predict([[0.5], [2.2], [3.5]]).tolist()
        ['a', 'b', 'c']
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
    """The C-SVM for rows whose positions are uncertain (Xu, Caramanis and Mannor, 2009).

        minimise  ½‖w‖² + C Σᵢ sᵢ (1 − yᵢfᵢ + radius · ‖w‖)₊

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1. Each row pays the hinge loss of the worst point within `radius` of it.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        radius: How far each row may be from where it was seen, measured in feature space.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import RobustSVM
        >>> solution = solve(RobustSVM(C=10, radius=1), [[-2], [2]], ["no", "yes"])
        >>> solution.decision_function([[-1], [1]]).round(2).tolist()  # the margin is at ±1
        [-1.0, 1.0]
    """

    radius: Parameter = 0.05
    task = "classification"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        return self._problem(
            w, s @ cp.pos(1 - cp.multiply(y, f) + self.radius * cp.norm(w)), model=model
        )
