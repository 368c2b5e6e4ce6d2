"""Large-margin classifiers: the C-SVM and the ν-SVM."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, PerMachine, column, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.core.methods import vouched
from dualgap.core.parameters import is_parameter
from dualgap.errors import InfeasibleError, InputError
from dualgap.formulations.modelling import (
    check_parameter,
    linear_model,
    named,
    positive_part,
    quantiles,
)
from dualgap.formulations.typeset import Derived
from dualgap.problems import BoxQP, rebalance

# A hard margin thinner than this share of the data's radius is lost in float64 rounding.
THINNEST_MARGIN = 1e-5


def signed_box(y: Floats, cap: Floats) -> tuple[Floats, Floats]:
    """0 ≤ yβ ≤ cap, as bounds on β."""
    end = y * cap
    return np.minimum(end, 0.0), np.maximum(end, 0.0)


@vouched
@dataclass(frozen=True, repr=False)
class CSVM(QuadraticFormulation):
    """The soft-margin classifier, or C-SVM.

        minimise    ½‖w‖² + C Σᵢ sᵢξᵢ
        subject to  yᵢfᵢ ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. The
    labels yᵢ are ±1.

    See the guide `formulations.md`.

    Args:
        C: The price of each unit of slack ξᵢ. A larger C fits the training rows more closely, and
            `inf` gives the hard margin, which allows no slack.
        intercept: Whether there is an intercept. Without one, b = 0.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> solution = solve(CSVM(C=10), [[0], [4]], ["no", "yes"])
        >>> solution.decision_function([[0], [3], [4]]).round(2).tolist()
        [-1.0, 0.5, 1.0]
    """

    C: Parameter = 1.0
    intercept: bool = True
    task = "classification"
    latex = Derived()

    def __post_init__(self) -> None:
        check_parameter("C", self.C, closed="]")
        if self.intercept not in (True, False):
            raise InputError(f"intercept must be True or False, got {self.intercept!r}")
        if self.intercept:  # the class's value serves, and a checkpoint knows the problem as before
            vars(self).pop("intercept", None)

    @property
    def _by_hand(self) -> bool:
        return self.intercept

    @property
    def hard(self) -> bool:
        """Whether this is the hard margin."""
        return not is_parameter(self.C) and math.inf == self.C

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F, intercept=self.intercept)
        if self.hard:
            rules = named(model=model, margin=cp.multiply(y, f) >= 1)
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), rules)
        xi = cp.Variable(len(y), name="xi")
        rules = named(model=model, margin=cp.multiply(y, f) >= 1 - xi, slack=xi >= 0)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.C * (s @ xi)), rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        alpha = cp.Variable(len(y), name="alpha")
        value = cp.sum(alpha) - cp.quad_form(cp.multiply(y, alpha), K) / 2
        cap = [] if self.hard else named(cap=alpha <= self.C * s)
        return cp.Problem(cp.Maximize(value), named(balance=y @ alpha == 0, sign=alpha >= 0) + cap)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        return BoxQP(-y, *signed_box(y, self.C * s))

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        if self.hard:  # scale (w, b) until the worst margin is 1
            worst = (y * f).min()
            return norm2 / (2 * worst**2) if worst > 0 else math.inf
        return norm2 / 2 + self.C * dot(s, positive_part(1 - y * f))

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, *signed_box(y, self.C * s))

    @property
    def may_be_unbounded(self) -> bool:
        return self.hard

    def check_dual_value(self, dual: float, radius: float) -> None:
        if (
            self.hard
            and dual > 0
            and 1 / math.sqrt(2 * dual) <= THINNEST_MARGIN * (radius or math.inf)
        ):
            raise InfeasibleError(
                "the classes are not separable with this kernel by any margin above "
                f"{THINNEST_MARGIN:g} of the data's radius. Use a finite C, or scale the features"
            )


@vouched
@dataclass(frozen=True)
class NuSVM(QuadraticFormulation):
    """The ν-SVM, a classifier that chooses its own margin ρ.

        minimise    ½‖w‖² − νSρ + Σᵢ sᵢξᵢ
        subject to  yᵢfᵢ ≥ ρ − ξᵢ,  ξᵢ ≥ 0,  ρ ≥ 0

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. S is
    the sum of the weights. The labels yᵢ are ±1.

    See the guide `formulations.md`.

    Args:
        nu: A share in (0, 1]. At most this share of the rows, by weight, fall short of the margin,
            and at least this share are support vectors.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import NuSVM
        >>> solution = solve(NuSVM(nu=0.5), [[0], [4]], ["no", "yes"])
        >>> round(float(solution.variables["rho"]), 2)
        4.0
    """

    nu: Parameter = 0.5
    task = "classification"
    latex = Derived()
    zero_optimum = "nu is too small for classes that overlap this much, so w = 0: raise nu"

    def __post_init__(self) -> None:
        check_parameter("nu", self.nu, 1.0, closed="]")

    def check_data(self, y: Floats, s: Floats) -> None:
        most = (2 * np.minimum(dot(s, y > 0), dot(s, y < 0)) / s.sum(-1)).min()
        if not is_parameter(self.nu) and self.nu > most * (1 + 1e-14):
            raise InfeasibleError(
                f"nu={self.nu:g} is infeasible: the largest feasible nu is {most:.6g}, "
                "twice the smaller class's share of the weight"
            )

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        xi, rho = cp.Variable(len(y), name="xi"), cp.Variable(name="rho")
        value = cp.sum_squares(w) / 2 - self.nu * s.sum() * rho + s @ xi
        margin = cp.multiply(y, f) >= rho - xi
        rules = named(model=model, margin=margin, slack=xi >= 0, width=rho >= 0)
        return cp.Problem(cp.Minimize(value), rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        alpha = cp.Variable(len(y), name="alpha")
        mass = cp.sum(alpha) >= self.nu * s.sum()
        rules = named(balance=y @ alpha == 0, sign=alpha >= 0, cap=alpha <= s, mass=mass)
        return cp.Problem(cp.Maximize(-cp.quad_form(cp.multiply(y, alpha), K) / 2), rules)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        half = column(self.nu * s.sum(-1) / 2)
        return BoxQP(0 * y, *signed_box(y, s), group=y > 0, totals=half * [-1, 1])

    def widths(self, f: Floats, y: Floats, s: Floats) -> dict[str, PerMachine]:
        return {"rho": positive_part(sum(quantiles(y * f, s, self.nu)) / 2)}

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        rho = self.widths(f, y, s)["rho"]
        return norm2 / 2 - self.nu * s.sum(-1) * rho + dot(s, positive_part(column(rho) - y * f))

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return -norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        caps = s * np.array([y > 0, y < 0]).reshape(2, *[1] * (s.ndim - y.ndim), *y.shape)
        alpha = np.minimum(positive_part(y * beta), caps)
        half = np.maximum(self.nu * s.sum(-1) / 2, alpha.sum(-1).min(axis=0))
        return y * rebalance(alpha, 0.0, caps, half).sum(axis=0)
