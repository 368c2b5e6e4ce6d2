import cvxpy as cp
import numpy as np

from dualgap.formulations import SquaredHinge, named
from dualgap.problems import BoxQP


class WithDual(SquaredHinge):
    def dual(self, K, y, s):
        alpha = cp.Variable(len(y), name="alpha")
        penalty = cp.quad_form(cp.multiply(y, alpha), K) / 2 + (1 / s) @ alpha**2 / (4 * self.C)
        rules = named(balance=y @ alpha == 0, sign=alpha >= 0)
        return cp.Problem(cp.Maximize(cp.sum(alpha) - penalty), rules)


class WithBox(SquaredHinge):
    def box_qp(self, y, s):
        lower, upper = np.where(y > 0, 0, -np.inf), np.where(y > 0, np.inf, 0)
        return BoxQP(-y, lower, upper, ridge=1 / (2 * self.C * s))
