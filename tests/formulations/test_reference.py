"""Optimal values from other solvers, and closed forms."""

import json

import numpy as np
import pytest
from support import SHARED, needs_shared, shared

from dualgap import formulations, kernels, solve
from dualgap.formulations import CSVM, LPSVR, LSSVR, EpsilonSVR, NuSVM, OneClass

REFERENCE = json.loads((SHARED / "reference.json").read_text()) if SHARED.is_dir() else [None]


@needs_shared
@pytest.mark.parametrize("solver", [None, "direct"])
@pytest.mark.parametrize("case", REFERENCE)
def test_reference_optima(case, solver):
    formulation = getattr(formulations, case["formulation"])(**case["parameters"])
    kernel = getattr(kernels, case["kernel"])(**case["kernel_parameters"])
    certificate = solve(
        formulation, *shared(case["data"]), kernel=kernel, solver=solver, gap=1e-9
    ).certificate
    assert certificate.primal == pytest.approx(case["objective"], rel=1e-7)
    assert certificate.dual == pytest.approx(case["objective"], rel=1e-7)
    if solver == "direct":
        assert abs(certificate.relative_gap) < 1e-11


@pytest.mark.parametrize(
    "solver", ["smo", "smo-textbook", "direct", "chunking", "clarabel-primal", "osqp"]
)
def test_hard_margin_on_two_points(solver):
    # Points 4 apart: w = 1/2, and the boundary is half-way.
    solution = solve(CSVM(np.inf), [[1.0], [5.0], [9.0]], ["no", "yes", "yes"], solver=solver)
    assert solution.certificate.primal == pytest.approx(1 / 8, rel=1e-6)
    assert solution.decision_function([[3.0], [5.0]]) == pytest.approx([0, 1], abs=1e-5)
    assert solution.support.tolist() == [0, 1]
    assert solution.predict([[0.0], [7.0]]).tolist() == ["no", "yes"]


def test_closed_forms():
    # α = ½ each gives w = 1, and the value −½w².
    assert solve(NuSVM(0.5), [[-1.0], [1.0]], [0, 1]).certificate.dual == pytest.approx(-0.5)
    # With K = I the weight νS = 2 is shared evenly: −½ · 4 · ¼.
    one_class = solve(OneClass(0.5), np.eye(4), kernel=kernels.Precomputed(), gap=1e-12)
    assert one_class.certificate.dual == pytest.approx(-0.5)
    # The flattest line within ½ of (−1, −2) and (1, 2) has slope 3/2.
    line = [[-1.0], [1.0]], [-2.0, 2.0]
    assert solve(EpsilonSVR(100, 0.5), *line).certificate.primal == pytest.approx(9 / 8)
    assert solve(LPSVR(100, 0.5), *line).certificate.primal == pytest.approx(3 / 2)


def test_least_squares_is_ridge_regression():
    from sklearn.linear_model import Ridge
    from support import sample

    X, y, weights = sample("regression")
    solution = solve(LSSVR(4.0), X, y, sample_weight=weights, solver="direct")
    expected = Ridge(alpha=1 / 4).fit(X, y, sample_weight=weights).predict(X)
    np.testing.assert_allclose(solution.predict(X), expected, atol=1e-11)
