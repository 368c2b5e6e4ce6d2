import json
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from projected_gradient import projected_gradient
from sklearn.svm import LinearSVC
from squared_hinge import SquaredHinge
from support import LINEAR, QUADRATIC, needs_shared, sample, shared, with_own_box

from dualgap import ConvergenceWarning, cross_check, solve
from dualgap.core.formulation import QuadraticFormulation
from dualgap.formulations import CSVM, NuSVM, NuSVR
from dualgap.kernels import RBF, Linear, Polynomial, Sigmoid
from dualgap.solvers import SMO


def blamed(report):
    return {route.route for route in report.routes if route.status == "DISAGREES"}


@pytest.mark.parametrize(
    "formulation", [*QUADRATIC, *LINEAR, CSVM(np.inf), SquaredHinge(2.0)], ids=repr
)
def test_every_route_agrees(formulation):
    X, y, weights = sample(formulation.task)
    report = cross_check(formulation, X, y, kernel=RBF(1.0), sample_weight=weights)
    frame = report.to_frame()
    assert report.agree
    assert set(frame.status) == {"certified"}
    assert np.ptp(frame.objective) <= 1e-6 * frame.objective.abs().max()
    assert frame.distance.max() < 1e-2
    assert np.ptp(frame.support) <= 1
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["agree"]


@needs_shared
@pytest.mark.parametrize("C", [0.01, 1000])
@pytest.mark.parametrize("kernel", [Linear(), Polynomial(3, 1 / 13, 1.0), RBF(1 / 13)], ids=repr)
def test_agreement_on_real_data_across_c(kernel, C):
    routes = ["smo", "direct", "clarabel-primal", "clarabel-dual"]
    report = cross_check(CSVM(C), *shared("heart_scale"), kernel=kernel, routes=routes)
    assert [route.status for route in report.routes] == ["certified"] * 4


@pytest.mark.parametrize("factor", [1.001, 0.5])
@pytest.mark.parametrize(
    ("part", "culprits"),
    [
        ("dual", {"clarabel-dual"}),
        ("box_qp", {"smo", "direct"}),
    ],
)
def test_a_wrong_c_in_one_statement_is_traced_to_it(part, culprits, factor):
    planted = type(
        "Planted", (CSVM,), {part: lambda self, *a: getattr(CSVM(factor * self.C), part)(*a)}
    )
    X, y, _ = sample()
    report = cross_check(
        planted(1.0),
        X,
        y,
        kernel=RBF(0.5),
        routes=["smo", "direct", "clarabel-primal", "clarabel-dual"],
    )
    assert not report.agree
    assert blamed(report) == culprits


@pytest.mark.parametrize("part", ["primal_value", "dual_value"])
@pytest.mark.parametrize("shift", [-0.1, 0.1])
def test_a_wrong_value_in_the_certificate_is_caught(part, shift):
    planted = type(
        "Planted", (CSVM,), {part: lambda self, *a: getattr(CSVM, part)(self, *a) + shift}
    )
    X, y, _ = sample()
    report = cross_check(planted(1.0), X, y, kernel=RBF(0.5), routes=["smo", "clarabel"])
    assert not report.agree
    assert blamed(report)


def test_a_wrong_primal_beside_a_right_dual_is_caught():
    class Planted(CSVM):
        def primal(self, F, y, s):
            return super().primal(F, y, 1.001 * s)

        dual, box_qp = CSVM.dual, CSVM.box_qp

    X, y, _ = sample()
    report = cross_check(
        Planted(), X, y, kernel=RBF(0.5), routes=["smo", "clarabel-primal", "clarabel-dual"]
    )
    assert blamed(report) == {"smo", "clarabel-dual"}


def test_the_misprinted_nu_svr_dual_is_caught():
    class Misprint(NuSVR):
        def dual(self, K, y, s):
            problem = super().dual(K, y, s)
            total = cp.sum(problem.var_dict["alpha"] - problem.var_dict["alpha_star"])
            wrong = (total <= self.C * self.nu * s.sum()).set_label("balance")
            return cp.Problem(problem.objective, [wrong, *problem.constraints[1:]])

    X, y, _ = sample("regression")
    report = cross_check(
        Misprint(1.0, 0.5),
        X,
        y + 3,
        kernel=RBF(0.5),
        routes=["smo", "clarabel-primal", "clarabel-dual"],
    )
    assert blamed(report) == {"clarabel-dual"}


@pytest.mark.parametrize(
    "spoil",
    [lambda a: replace(a, intercept=a.intercept + 0.01), lambda a: replace(a, coef=a.coef * 0.999)],
)
def test_a_spoiled_answer_is_caught(spoil):
    def spoiled(task):
        return spoil(SMO()(task))

    X, y, _ = sample()
    report = cross_check(
        CSVM(1.0), X, y, kernel=RBF(0.5), routes=["smo", "clarabel"], extra=[spoiled]
    )
    assert not report.agree
    assert blamed(report) == {"spoiled"}


def test_what_is_merely_not_unique_is_no_disagreement():
    X, y, _ = sample(rows=40, features=2)
    repeated = cross_check(CSVM(100.0), np.r_[X, X], np.r_[y, y], routes=["smo", "clarabel"])
    assert repeated.agree
    assert "same w" in str(repeated)
    bounded = cross_check(
        CSVM(0.01), [[0.0], [1.0], [5.0], [9.0]], [0, 0, 1, 1], routes=["smo", "highs", "clarabel"]
    )
    assert bounded.agree
    assert "intercept is not unique" in str(bounded)
    zero = cross_check(NuSVM(0.02), X, np.arange(40) % 2, routes=["smo", "clarabel"])
    assert zero.agree
    assert "nu is too small" in zero.verdict


def test_agreement_needs_a_route_that_owes_nothing_to_smo():
    X, y, _ = sample(rows=2100)
    assert (
        "INCONCLUSIVE"
        in cross_check(CSVM(1.0), X, y, kernel=RBF(0.5), routes=["smo", "direct"]).verdict
    )
    assert not cross_check(
        CSVM(1.0), X[:50], y[:50], kernel=Sigmoid(), routes=["smo", "clarabel"]
    ).agree


def test_names_stay_text_in_html():
    def solver(task):
        return SMO()(task)

    solver.__name__ = "<script>"
    X, y, _ = sample()
    report = cross_check(CSVM(), X, y, routes=[solver, "smo"])
    assert "<script>" not in report._repr_html_() + report.solutions["<script>"]._repr_html_()
    for shown in (report, report.solutions["<script>"]):  # nor is a $ in a name typeset
        assert shown._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore">')


@pytest.mark.parametrize("formulation", [CSVM(1.0), NuSVR(1.0, 0.5), SquaredHinge(1.0)], ids=repr)
def test_a_solver_from_outside_joins_in(formulation):
    X, y, _ = sample(formulation.task)
    report = cross_check(
        formulation, X, y, kernel=RBF(0.5), routes=[projected_gradient, "clarabel"]
    )
    assert report.agree


def test_a_formulation_from_outside_matches_liblinear_with_or_without_a_box_qp():
    class CvxpyOnly(SquaredHinge):
        box_qp = QuadraticFormulation.box_qp

    X, y, _ = sample()
    peer = LinearSVC(C=1.0, intercept_scaling=1e3, tol=1e-12, dual=False).fit(X, y)
    for formulation in (SquaredHinge(1.0), CvxpyOnly(1.0)):
        ours = solve(formulation, X, y, gap=1e-10).decision_function(X)
        np.testing.assert_allclose(ours, peer.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("formulation", QUADRATIC, ids=repr)
@pytest.mark.parametrize("weight", [1e-6, 1e-4, 1e4])
@pytest.mark.parametrize("factor", [0.99, 1.0, 1.01])
def test_a_wrong_box_qp_is_caught_at_any_scale(formulation, weight, factor):
    X, y, s = sample(formulation.task, rows=40, features=2)
    planted, routes = with_own_box(formulation, factor), ["smo", "clarabel-primal"]
    report = cross_check(planted, X + 1, y, sample_weight=weight * s, routes=routes)
    assert blamed(report) <= {"smo", "box_qp"}
    assert bool(blamed(report)) == (factor != 1), report


def test_a_solve_does_not_blame_rounding_alone_for_a_wrong_box_qp():
    with pytest.warns(ConvergenceWarning, match="box_qp is not this primal's dual"):
        solve(with_own_box(CSVM(), 0.95), *sample()[:2], kernel=RBF(0.5))
