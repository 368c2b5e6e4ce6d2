"""Describing a distribution: its smallest enclosing sphere, and a sparse density."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import Matrix, Parameter, cp
from dualgap.core.formulation import QuadraticFormulation
from dualgap.core.methods import vouched
from dualgap.formulations.modelling import linear_model, named, positive_part
from dualgap.formulations.typeset import Derived
from dualgap.inputs.checks import check_number
from dualgap.problems import BoxQP, rebalance


@vouched
@dataclass(frozen=True)
class SVDD(QuadraticFormulation):
    """Support vector data description: the smallest sphere in feature space around most rows.

        minimise    ½‖w‖² + νSb + Σᵢ sᵢξᵢ
        subject to  fᵢ ≥ ½νS k(xᵢ, xᵢ) − ξᵢ,  ξᵢ ≥ 0

    Here fᵢ = wᵀφ(xᵢ) + b is the model's value on row i, and sᵢ is that row's sample weight. S is
    the sum of the weights. The constraint is ‖φ(xᵢ) − c‖² ≤ R² multiplied out, for the centre
    c = w/(νS). The decision function is f(x) − ½νS k(x, x), which equals ½νS (R² − ‖φ(x) − c‖²). It
    takes no y, and predicts +1 inside the sphere and −1 outside.

    See the guide `formulations.md`.

    Args:
        nu: A share in (0, 1]. At most this share of the rows, by weight, are left outside, and at
            least this share are support vectors.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import SVDD
        >>> solution = solve(SVDD(nu=0.1), [[0], [1], [2], [4]])  # the interval from 0 to 4
        >>> solution.predict([[-1], [3], [5]]).tolist()
        [-1, 1, -1]
    """

    nu: Parameter = 0.5
    task = "novelty"
    latex = Derived()

    def __post_init__(self) -> None:
        check_number(
            "nu", self.nu, 0.0, 1.0, closed="]"
        )  # no cp.Parameter: the targets depend on it

    def self_similarity(self, s: Floats) -> float:
        return self.nu * s.sum() / 2

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        xi, b = cp.Variable(len(y), name="xi"), f.intercept
        value = cp.sum_squares(w) / 2 + self.nu * s.sum() * b + s @ xi
        return cp.Problem(cp.Minimize(value), named(model=model, inside=f >= y - xi, slack=xi >= 0))

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta = cp.Variable(len(y), name="beta")
        rules = named(balance=cp.sum(beta) == self.nu * s.sum(), sign=beta >= 0, cap=beta <= s)
        return cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, K) / 2), rules)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        return BoxQP(-y, 0.0, s, totals=[self.nu * s.sum()])

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + dot(s, positive_part(y - f))

    def intercept_price(self, s: Floats) -> float:
        return self.nu * s.sum()

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, 0.0, s, self.nu * s.sum())


@vouched
@dataclass(frozen=True)
class SparseMixture(QuadraticFormulation):
    """Mixture weights β that are non-negative and sum to 1, of which most are zero.

        minimise    ½‖w‖² + b
        subject to  wᵀφ(xᵢ) + b ≥ yᵢ

    The dual of this maximises yᵀβ − ½βᵀKβ over those β. `dualgap.extensions.estimate_density`
    supplies K and y so that it minimises the integrated squared error of a density. Sample weights
    enter only through y.

    See the guide `extensions.md`.

    Examples:
        >>> import numpy as np
        >>> from dualgap import solve
        >>> from dualgap.formulations import SparseMixture
        >>> solution = solve(SparseMixture(), np.eye(3), [0.9, 0.5, 0.0])
        >>> solution.coef.round(2).tolist()
        [0.7, 0.3, 0.0]
    """

    task = "regression"
    latex = Derived()

    def primal(self, F: Matrix, y: Floats, s: Floats) -> cp.Problem:
        w, f, model = linear_model(F)
        value = cp.sum_squares(w) / 2 + f.intercept
        return cp.Problem(cp.Minimize(value), named(model=model, cover=f >= y))

    def dual(self, K: Matrix, y: Floats, s: Floats) -> cp.Problem:
        beta = cp.Variable(len(y), name="beta")
        rules = named(balance=cp.sum(beta) == 1, sign=beta >= 0)
        return cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, K) / 2), rules)

    def box_qp(self, y: Floats, s: Floats) -> BoxQP:
        # An upper bound that could be reached would leave b loose when one row has all the weight.
        return BoxQP(-y, 0.0, 2.0, totals=[1.0])

    def primal_value(self, norm2: float, f: Floats, y: Floats, s: Floats) -> float:
        return norm2 / 2 + float((y - f).max())  # raise b until f covers y

    def intercept_price(self, s: Floats) -> float:
        return 1.0

    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats) -> float:
        return dot(y, beta) - norm2 / 2

    def repair(self, beta: Floats, y: Floats, s: Floats) -> Floats:
        return rebalance(beta, 0.0, np.inf, 1.0)
