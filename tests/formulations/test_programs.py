"""The CVXPY problems in the user's hands."""

import cvxpy as cp
import numpy as np
import pytest
from support import LINEAR, QUADRATIC, sample

from dualgap import InputError, constraints, program, solve
from dualgap.formulations import CSVM
from dualgap.kernels import RBF


@pytest.mark.filterwarnings("ignore:.*not DPP")
@pytest.mark.parametrize("side", ["primal", "dual"])
@pytest.mark.parametrize("formulation", QUADRATIC + LINEAR, ids=repr)
def test_parameters_can_change_between_solves(formulation, side):
    X, y, weights = sample(formulation.task, rows=30)
    parameters = {name: cp.Parameter(pos=True, name=name) for name in vars(formulation)}
    symbolic = type(formulation)(**parameters)
    problem = program(symbolic, X, y, side=side, kernel=RBF(0.5), sample_weight=weights)
    assert all(rule.label for rule in problem.constraints)
    for factor in (1.0, 0.5):
        for name, parameter in parameters.items():
            parameter.value = factor * getattr(formulation, name)
        expected = solve(symbolic, X, y, kernel=RBF(0.5), sample_weight=weights, gap=1e-9)
        assert problem.solve("CLARABEL") == pytest.approx(expected.certificate.primal, rel=1e-6)


def test_slacks_and_multipliers_can_be_read():
    X, y, _ = sample()
    solution, signs = solve(CSVM(1.0), X, y, kernel=RBF(0.5), gap=1e-12), 2 * y - 1
    problem = program(CSVM(1.0), X, y, kernel=RBF(0.5))
    problem.solve("CLARABEL")
    slack = np.maximum(1 - signs * solution.decision_function(X), 0)
    np.testing.assert_allclose(problem.var_dict["xi"].value, slack, atol=1e-4)
    np.testing.assert_allclose(
        constraints(problem)["margin"].dual_value, signs * solution.coef, atol=1e-3
    )


def test_a_parameter_is_checked_when_used():
    X, y, _ = sample()
    with pytest.raises(InputError, match="no value"):
        solve(CSVM(cp.Parameter()), X, y)
    with pytest.raises(InputError, match="C must be"):
        solve(CSVM(cp.Parameter(value=-1.0)), X, y)
