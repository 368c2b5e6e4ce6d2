"""Least-squares SVMs: equalities in place of the margin's inequalities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.core.methods import vouched
from dualgap.formulations.modelling import check_parameter, linear_model, named
from dualgap.formulations.typeset import Derived
from dualgap.problems import BoxQP, LinearSystem, rebalance


@dataclass(frozen=True)
class _LeastSquares(QuadraticFormulation):
    C: Parameter = 1.0
    two_sided = True

    def __post_init__(self) -> None:
        check_parameter("C", self.C)

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        e = cp.Variable(len(y), name="e")
        value = cp.sum_squares(w) / 2 + self.C * (s @ cp.square(e)) / 2
        return cp.Problem(cp.Minimize(value), named(model=model, error=e == y - f))

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta = cp.Variable(len(y), name="beta")
        ridge = (1 / s) @ cp.square(beta) * self.C**-1
        value = y @ beta - (cp.quad_form(beta, K) + ridge) / 2
        return cp.Problem(cp.Maximize(value), named(balance=cp.sum(beta) == 0))

    def linear_system(self, y: Floats, s: Floats) -> LinearSystem:
        return LinearSystem(ridge=1 / (self.C * s), targets=y)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        return BoxQP(-y, ridge=1 / (self.C * s))

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + self.C * dot(s, (y - f) ** 2) / 2

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - (norm2 + dot(beta, beta / s) / self.C) / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, -np.inf, np.inf)


@vouched
class LSSVM(_LeastSquares):
    """The least-squares classifier, whose optimum solves a linear system.

        minimise  ½‖w‖² + ½C Σᵢ sᵢ (yᵢ − fᵢ)²

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import LSSVM
        >>> solution = solve(LSSVM(C=1), [[-1], [1]], ["no", "yes"])
        >>> solution.decision_function([[-1], [1]]).round(2).tolist()
        [-0.67, 0.67]
    """

    task = "classification"
    latex = Derived()


@vouched
class LSSVR(_LeastSquares):
    """Least-squares regression, which is kernel ridge regression with an intercept.

        minimise  ½‖w‖² + ½C Σᵢ sᵢ (yᵢ − fᵢ)²

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import LSSVR
        >>> solve(LSSVR(C=1), [[-1], [1]], [0, 6]).predict([[-1], [1]]).round(2).tolist()
        [1.0, 5.0]
    """

    task = "regression"
    latex = Derived()
