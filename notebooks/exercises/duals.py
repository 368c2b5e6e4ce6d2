"""The checks of notebook 9, which solve a student's dual and compare it with the primal's answer."""

import cvxpy as cp
import numpy as np

from dualgap import constraints, solve
from dualgap.formulations import CSVM, LSSVR, SquaredHinge
from dualgap.problems import BoxQP
from exercises.marking import FORGOTTEN, Case, Unusable, exercise
from exercises.samples import KERNELS, PRICES, labelled

_VALUE, _POINT = "the dual's optimal value", "the optimal α"
_HINT = (
    "The expected value is from the primal. Compare each term and constraint with your derivation."
)


def _solved(problem):
    problem.solve("CLARABEL")
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise Unusable(f"your problem has no optimum: it is {problem.status}.")
    return problem.value


def _dual_optimum(answer, C, K, y, s):
    problem = answer(C).dual(cp.psd_wrap(K), y, s)
    if not isinstance(problem, cp.Problem):
        raise Unusable(FORGOTTEN if problem is None else "a `cp.Problem` was expected.")
    if not problem.is_dcp() or not isinstance(problem.objective, cp.Maximize):
        raise Unusable(
            "CVXPY does not see a concave function that is maximised. A dual maximises, and its "
            "quadratic terms are subtracted."
        )
    if "alpha" not in problem.var_dict or "balance" not in constraints(problem):
        raise Unusable('name the variable "alpha", and write the equality as `named(balance=...)`.')
    balance = constraints(problem)["balance"]
    if not isinstance(balance, cp.constraints.Equality) or balance.size != 1:
        raise Unusable("`balance` must be one equality, as its multiplier is the intercept.")
    return {_VALUE: _solved(problem), _POINT: problem.var_dict["alpha"].value}


def _box_optimum(answer, C, K, y, s):
    qp = answer(C).box_qp(y, s)
    if not isinstance(qp, BoxQP):
        raise Unusable(FORGOTTEN if qp is None else "a `BoxQP` was expected.")
    if (qp.ridge < 0).any():
        raise Unusable("the ridge is negative. A box QP minimises, so that term is added.")
    z, rows = cp.Variable(len(qp.row)), np.eye(len(y))[:, qp.row]
    value = cp.quad_form(rows @ z, cp.psd_wrap(K)) / 2 + qp.ridge @ z**2 / 2 + qp.linear @ z
    rules = [z >= qp.lower.clip(-1e4, 1e4), z <= qp.upper.clip(-1e4, 1e4)]
    rules += [(qp.group == group) @ z == total for group, total in enumerate(qp.totals)]
    optimum = -_solved(cp.Problem(cp.Minimize(value), rules))
    return {_VALUE: optimum, _POINT: y * (rows @ z.value)}


def _optimum(formulation, X, y, kernel, s):
    solution = solve(formulation, X, y, kernel=kernel, sample_weight=s, gap=1e-9)
    return {_VALUE: solution.certificate.primal, _POINT: y * solution.dual_point}


def _squared_hinges():
    for seed, (C, kernel) in enumerate(zip(PRICES, KERNELS, strict=True)):
        X, y = labelled(seed, 0.8)
        s = np.random.default_rng(seed).uniform(0.3, 3, len(y))
        mistaken = {
            "The term in α² is twice too large.": (SquaredHinge(C / 2), kernel, s),
            "The term in α² is half of what it should be.": (SquaredHinge(2 * C), kernel, s),
            "The sample weights s are missing.": (SquaredHinge(C), kernel, None),
            "Divide by the sample weights; do not multiply.": (SquaredHinge(C), kernel, 1 / s),
            "The ½ before βᵀKβ is missing.": (SquaredHinge(C), 2 * kernel, s),
            "That is the plain hinge's dual.": (CSVM(C), kernel, s),
            "That is least squares: the multipliers have lost their sign.": (
                LSSVR(2 * C),
                kernel,
                s,
            ),
        }
        slips = {hint: _optimum(model, X, y, *rest) for hint, (model, *rest) in mistaken.items()}
        right = _optimum(SquaredHinge(C), X, y, kernel, s)
        yield Case(f"{kernel}, C = {C} and unequal weights", (C, kernel(X), y, s), right, slips)


@exercise(_HINT, _dual_optimum, tolerance=1e-3)
def WithDual():
    return _squared_hinges()


@exercise(_HINT, _box_optimum, tolerance=1e-3)
def WithBox():
    return _squared_hinges()
