"""Regression in a tube: ε-SVR and ν-SVR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.core.methods import vouched
from dualgap.core.parameters import is_parameter
from dualgap.formulations.modelling import (
    check_parameter,
    linear_model,
    named,
    positive_part,
    quantiles,
    variables,
)
from dualgap.formulations.typeset import Derived
from dualgap.problems import BoxQP, rebalance


def tube(
    f: cp.Expression, y: Floats, s: Floats, epsilon: Parameter
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The weighted slack outside |y − f| ≤ ε, and the constraints that define it."""
    xi, xi_star = variables(len(y), "xi xi_star")
    return s @ (xi + xi_star), named(
        above=y - f <= epsilon + xi,
        below=f - y <= epsilon + xi_star,
        slack=xi >= 0,
        slack_star=xi_star >= 0,
    )


def tube_multipliers(cap: Parameter) -> tuple[cp.Expression, cp.Expression, list[cp.Constraint]]:
    """α − α* and Σ(α + α*) for the tube's two sides, with 0 ≤ α, α* ≤ cap and Σ(α − α*) = 0."""
    alpha, alpha_star = variables(cap.shape[0], "alpha alpha_star")
    return (
        alpha - alpha_star,
        cp.sum(alpha + alpha_star),
        named(
            balance=cp.sum(alpha - alpha_star) == 0,
            sign=alpha >= 0,
            sign_star=alpha_star >= 0,
            cap=alpha <= cap,
            cap_star=alpha_star <= cap,
        ),
    )


def tube_loss(residual: Floats, s: Floats, epsilon: float) -> float:
    return dot(s, positive_part(np.abs(residual) - epsilon))


def best_tube(residual: Floats, s: Floats, nu: float) -> float:
    """The ε ≥ 0 with the least νSε + loss."""
    return -float(sum(quantiles(-np.abs(residual), s, nu))) / 2 if nu < 1 else 0.0


def best_tube_loss(residual: Floats, s: Floats, nu: float) -> float:
    epsilon = best_tube(residual, s, nu)
    return nu * s.sum() * epsilon + tube_loss(residual, s, epsilon)


def within_budget(point: Floats, budget: float) -> Floats:
    mass = np.abs(point).sum()
    return point if mass <= budget * (1 + 16 * EPSILON) else point * (budget / mass)


def _two_sided_qp(y: Floats, cap: Floats, epsilon: float, **equalities: Any) -> BoxQP:
    """Variables α, then −α*."""
    zero = np.zeros(len(y))
    return BoxQP(
        np.concatenate([epsilon - y, -epsilon - y]),
        np.concatenate([zero, -cap]),
        np.concatenate([cap, zero]),
        row=np.arange(2 * len(y)) % len(y),
        **equalities,
    )


@vouched
@dataclass(frozen=True)
class EpsilonSVR(QuadraticFormulation):
    """Support vector regression, in which an error smaller than ε costs nothing.

        minimise  ½‖w‖² + C Σᵢ sᵢ (|yᵢ − fᵢ| − ε)₊

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely. With `inf`, every row must lie in the tube.
        epsilon: The half-width ε of the tube within which an error costs nothing, in the units of
            y.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import EpsilonSVR
        >>> solution = solve(EpsilonSVR(C=10, epsilon=0.5), [[0], [2]], [0, 3])
        >>> solution.predict([[0], [2]]).round(2).tolist()  # the flattest line within 0.5
        [0.5, 2.5]
    """

    C: Parameter = 1.0
    epsilon: Parameter = 0.1
    task = "regression"
    two_sided = True
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C, closed="]")
        check_parameter("epsilon", self.epsilon, closed="[")

    @property
    def _by_hand(self) -> bool:
        return is_parameter(self.C) or np.inf > self.C

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        if not self._by_hand:
            rules = named(model=model, above=y - f <= self.epsilon, below=f - y <= self.epsilon)
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), rules)
        slack, rules = tube(f, y, s, self.epsilon)
        value = cp.sum_squares(w) / 2 + self.C * slack
        return cp.Problem(cp.Minimize(value), named(model=model) + rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta, mass, rules = tube_multipliers(self.C * s)
        value = y @ beta - self.epsilon * mass - cp.quad_form(beta, K) / 2
        return cp.Problem(cp.Maximize(value), rules)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        return _two_sided_qp(y, self.C * s, self.epsilon)

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + self.C * tube_loss(y - f, s, self.epsilon)

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - self.epsilon * np.abs(beta).sum() - norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, -self.C * s, self.C * s)


@vouched
@dataclass(frozen=True)
class NuSVR(QuadraticFormulation):
    """Support vector regression that chooses the half-width ε of its own tube.

        minimise    ½‖w‖² + C (νSε + Σᵢ sᵢ (|yᵢ − fᵢ| − ε)₊)
        subject to  ε ≥ 0

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. S is
    the sum of the weights.

    See the guide `formulations.md`.

    Args:
        C: The weight of the loss against the penalty. A larger C fits the training rows more
            closely.
        nu: A share in (0, 1]. At most this share of the rows, by weight, lie outside the tube. If ε
            is positive, at least this share are support vectors.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import NuSVR
        >>> solution = solve(NuSVR(C=1, nu=0.5), [[0], [2]], [0, 3])
        >>> round(float(solution.variables["epsilon"]), 2)
        0.5
    """

    C: Parameter = 1.0
    nu: Parameter = 0.5
    task = "regression"
    two_sided = True
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C)
        check_parameter("nu", self.nu, 1.0, closed="]")

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        epsilon = cp.Variable(name="epsilon")
        slack, rules = tube(f, y, s, epsilon)
        value = cp.sum_squares(w) / 2 + self.C * (self.nu * s.sum() * epsilon + slack)
        return cp.Problem(cp.Minimize(value), named(model=model, width=epsilon >= 0) + rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta, mass, rules = tube_multipliers(self.C * s)
        budget = named(mass=mass <= self.C * self.nu * s.sum())
        return cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, K) / 2), rules + budget)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        half, sides = self.C * self.nu * s.sum() / 2, np.repeat([0, 1], len(y))
        return _two_sided_qp(y, self.C * s, 0.0, group=sides, totals=[half, -half])

    def widths(self, f: Floats, y: Floats, s: Floats) -> dict[str, float]:
        return {"epsilon": best_tube(y - f, s, self.nu)}

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + self.C * best_tube_loss(y - f, s, self.nu)

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return within_budget(rebalance(beta, -self.C * s, self.C * s), self.C * self.nu * s.sum())
