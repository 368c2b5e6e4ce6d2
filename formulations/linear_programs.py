"""Formulations with ‖β‖₁ in place of ½‖w‖². These are convex for any kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import LinearFormulation
from dualgap.core.methods import vouched
from dualgap.formulations.classification import signed_box
from dualgap.formulations.modelling import check_parameter, linear_model, named, positive_part
from dualgap.formulations.regression import (
    best_tube,
    best_tube_loss,
    tube,
    tube_loss,
    tube_multipliers,
    within_budget,
)
from dualgap.formulations.typeset import Derived
from dualgap.problems import TubeLP, rebalance


def unit_correlations(K: Matrix, u: cp.Expression) -> list[cp.Constraint]:
    """‖Ku‖∞ ≤ 1. The multiplier of "model" is β."""
    g = cp.Variable(K.shape[0], name="g")
    return named(model=K @ u == g, ceiling=g <= 1, floor=g >= -1)


@vouched
@dataclass(frozen=True)
class LPSVR(LinearFormulation):
    """Regression as a linear program. Its penalty on ‖β‖₁ leaves few kernel functions.

        minimise  ‖β‖₁ + C Σᵢ sᵢ (|yᵢ − fᵢ| − ε)₊

    Here fᵢ = Σⱼ βⱼ k(xⱼ, xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        epsilon: The half-width ε of the tube within which an error costs nothing, in the units of
            y.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import LPSVR
        >>> solution = solve(LPSVR(C=10, epsilon=0.5), [[0], [1], [2]], [0, 1.5, 3])
        >>> solution.coef.nonzero()[0].tolist(), solution.predict([[0], [2]]).round(2).tolist()
        ([2], [0.5, 2.5])
    """

    C: Parameter = 1.0
    epsilon: Parameter = 0.1
    task = "regression"
    two_sided = True
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C)
        check_parameter("epsilon", self.epsilon, closed="[")

    def primal(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta, f, model = linear_model(K, "beta")
        slack, rules = tube(f, y, s, self.epsilon)
        return cp.Problem(cp.Minimize(cp.norm1(beta) + self.C * slack), named(model=model) + rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        u, mass, rules = tube_multipliers(self.C * s)
        return cp.Problem(cp.Maximize(y @ u - self.epsilon * mass), rules + unit_correlations(K, u))

    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        return TubeLP(y - self.epsilon, y + self.epsilon, self.C * s)

    def primal_value(self, norm1: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm1 + self.C * tube_loss(y - f, s, self.epsilon)

    def dual_value(self, u: Floats, y: Floats, s: Floats) -> float:
        return dot(y, u) - self.epsilon * np.abs(u).sum()

    def repair(self, u: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(u, -self.C * s, self.C * s)


@vouched
@dataclass(frozen=True)
class NuLPSVR(LinearFormulation):
    """Regression as a linear program that chooses the half-width ε of its own tube.

        minimise    ‖β‖₁ + C (νSε + Σᵢ sᵢ (|yᵢ − fᵢ| − ε)₊)
        subject to  ε ≥ 0

    Here fᵢ = Σⱼ βⱼ k(xⱼ, xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.
    S is the sum of the weights.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        nu: A share in (0, 1]. At most this share of the rows, by weight, lie outside the tube. If ε
            is positive, at least this share lie outside it or on its edge.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import NuLPSVR
        >>> solution = solve(NuLPSVR(C=1, nu=0.25), [[0], [1], [1], [2]], [0, 1, 3, 4])
        >>> round(float(solution.variables["epsilon"]), 2)
        1.0
    """

    C: Parameter = 1.0
    nu: Parameter = 0.5
    task = "regression"
    two_sided = True
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C)
        check_parameter("nu", self.nu, 1.0, closed="]")

    def primal(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta, f, model = linear_model(K, "beta")
        epsilon = cp.Variable(name="epsilon")
        slack, rules = tube(f, y, s, epsilon)
        value = cp.norm1(beta) + self.C * (self.nu * s.sum() * epsilon + slack)
        return cp.Problem(cp.Minimize(value), named(model=model, width=epsilon >= 0) + rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        u, mass, rules = tube_multipliers(self.C * s)
        budget = named(mass=mass <= self.C * self.nu * s.sum())
        return cp.Problem(cp.Maximize(y @ u), rules + budget + unit_correlations(K, u))

    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        return TubeLP(y, y, self.C * s, tube_price=self.C * self.nu * s.sum())

    def widths(self, f: Floats, y: Floats, s: Floats) -> dict[str, float]:
        return {"epsilon": best_tube(y - f, s, self.nu)}

    def primal_value(self, norm1: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm1 + self.C * best_tube_loss(y - f, s, self.nu)

    def dual_value(self, u: Floats, y: Floats, s: Floats) -> float:
        return dot(y, u)

    def repair(self, u: Floats, y: Floats, s: Floats) -> Floats:
        return within_budget(rebalance(u, -self.C * s, self.C * s), self.C * self.nu * s.sum())


@vouched
@dataclass(frozen=True)
class OneNormSVM(LinearFormulation):
    """Classification as a linear program. Its penalty on ‖β‖₁ leaves few kernel functions.

        minimise    ‖β‖₁ + C Σᵢ sᵢξᵢ
        subject to  yᵢfᵢ ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Here fᵢ = Σⱼ βⱼ k(xⱼ, xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.
    The labels yᵢ are ±1.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import OneNormSVM
        >>> solution = solve(OneNormSVM(C=10), [[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
        >>> solution.coef.nonzero()[0].tolist(), solution.predict([[1.5], [2.5]]).tolist()
        ([3], ['no', 'yes'])
    """

    C: Parameter = 1.0
    task = "classification"
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C)

    def primal(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta, f, model = linear_model(K, "beta")
        xi = cp.Variable(len(y), name="xi")
        rules = named(model=model, margin=cp.multiply(y, f) >= 1 - xi, slack=xi >= 0)
        return cp.Problem(cp.Minimize(cp.norm1(beta) + self.C * (s @ xi)), rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        alpha = cp.Variable(len(y), name="alpha")
        rules = named(balance=y @ alpha == 0, sign=alpha >= 0, cap=alpha <= self.C * s)
        return cp.Problem(
            cp.Maximize(cp.sum(alpha)), rules + unit_correlations(K, cp.multiply(y, alpha))
        )

    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        return TubeLP(np.where(y > 0, 1.0, -np.inf), np.where(y > 0, np.inf, -1.0), self.C * s)

    def primal_value(self, norm1: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm1 + self.C * dot(s, positive_part(1 - y * f))

    def dual_value(self, u: Floats, y: Floats, s: Floats) -> float:
        return dot(y, u)

    def repair(self, u: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(u, *signed_box(y, self.C * s))
