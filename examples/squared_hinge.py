"""A formulation from outside the package: the squared-hinge SVM.

    minimise ½‖w‖² + C Σ s (1 − y f)₊²

Only `primal` is required. The other methods are checked against what is derived from it.
Run this file to see it cross-checked.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from dualgap import cross_check, datasets
from dualgap.formulations import QuadraticFormulation, linear_model, named
from dualgap.kernels import RBF
from dualgap.problems import BoxQP, rebalance


@dataclass(frozen=True)
class SquaredHinge(QuadraticFormulation):
    C: float = 1.0
    task = "classification"

    def primal(self, F, y, s):
        w, f, model = linear_model(F)
        xi = cp.Variable(len(y), name="xi")
        value = cp.sum_squares(w) / 2 + self.C * (s @ cp.square(xi))
        return cp.Problem(
            cp.Minimize(value), named(model=model, margin=cp.multiply(y, f) >= 1 - xi)
        )

    def dual(self, K, y, s):
        alpha = cp.Variable(len(y), name="alpha")
        ridge = (1 / (4 * self.C * s)) @ cp.square(alpha)
        value = cp.sum(alpha) - cp.quad_form(cp.multiply(y, alpha), K) / 2 - ridge
        return cp.Problem(cp.Maximize(value), named(balance=y @ alpha == 0, sign=alpha >= 0))

    def box_qp(self, y, s):
        return BoxQP(-y, *half_lines(y), ridge=1 / (2 * self.C * s))

    def primal_value(self, norm2, f, y, s):
        return norm2 / 2 + self.C * np.sum(s * np.maximum(1 - y * f, 0) ** 2)

    def dual_value(self, beta, norm2, y, s):
        return np.sum(y * beta) - norm2 / 2 - np.sum(beta**2 / (4 * self.C * s))

    def repair(self, beta, y, s):
        return rebalance(beta, *half_lines(y))


def half_lines(y):
    """yβ ≥ 0, as bounds on β."""
    return np.where(y > 0, 0.0, -np.inf), np.where(y > 0, np.inf, 0.0)


if __name__ == "__main__":
    X, y = datasets.breast_cancer()
    print(cross_check(SquaredHinge(C=1.0), X, y, kernel=RBF(gamma=0.1)))
