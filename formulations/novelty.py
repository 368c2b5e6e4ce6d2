"""Learning from one class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.core.methods import vouched
from dualgap.formulations.modelling import (
    check_parameter,
    linear_model,
    named,
    positive_part,
    quantiles,
)
from dualgap.formulations.typeset import Derived
from dualgap.problems import BoxQP, rebalance


@vouched
@dataclass(frozen=True)
class OneClass(QuadraticFormulation):
    """The one-class SVM, which separates most rows from the origin of feature space.

        minimise    ½‖w‖² − νSρ + Σᵢ sᵢξᵢ
        subject to  wᵀφ(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    Here sᵢ is the sample weight of row i, and S is the sum of the weights. The intercept is −ρ. It
    takes no y, and predicts +1 for a row like the training rows and −1 for a novel one.

    See the guide `formulations.md`.

    Args:
        nu: A share in (0, 1]. At most this share of the rows, by weight, are left outside, and at
            least this share are support vectors.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import OneClass
        >>> from dualgap.kernels import RBF
        >>> solution = solve(OneClass(nu=0.25), [[0], [1], [2], [3]], kernel=RBF(0.1))
        >>> solution.predict([[1.5], [10]]).tolist()
        [1, -1]
    """

    nu: Parameter = 0.5
    task = "novelty"
    latex = Derived()
    zero_optimum = "the rows surround the origin in feature space, so w = 0: use an RBF kernel"

    def __post_init__(self) -> None:
        check_parameter("nu", self.nu, 1.0, closed="]")

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        xi, rho = cp.Variable(len(s), name="xi"), -f.intercept
        value = cp.sum_squares(w) / 2 - self.nu * s.sum() * rho + s @ xi
        rules = named(model=model, margin=f >= -xi, slack=xi >= 0)
        return cp.Problem(cp.Minimize(value), rules)

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta = cp.Variable(len(s), name="beta")
        rules = named(balance=cp.sum(beta) == self.nu * s.sum(), sign=beta >= 0, cap=beta <= s)
        return cp.Problem(cp.Maximize(-cp.quad_form(beta, K) / 2), rules)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        return BoxQP(np.zeros(len(s)), 0.0, s, totals=[self.nu * s.sum()])

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + dot(s, positive_part(-f))

    def intercept_price(self, s: Floats) -> float:
        return self.nu * s.sum()

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return -norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, 0.0, s, self.nu * s.sum())

    def settle_intercept(self, intercept: float, outputs: Floats, s: Floats) -> float:
        """Return the intercept nearest to the solver's among those that are best for this w.

        At most a share ν of the rows is then outside, however accurate w is.

        Args:
            intercept: The solver's estimate of b, which is −ρ.
            outputs: The model's values on the training rows without b, which are Kβ.
            s: Each row's sample weight, which is positive.
        """
        lowest, highest = quantiles(outputs, s, self.nu)
        return -min(max(-intercept, lowest), highest if self.nu < 1 else np.inf)
