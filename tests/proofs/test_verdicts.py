"""AGREE means that every statement was checked, and DISAGREES blames the one that is wrong."""

import cvxpy as cp
import numpy as np
import pytest
from proofs.written import Written, half, rows, signs
from squared_hinge import SquaredHinge

from dualgap import cross_check
from dualgap import formulations as F
from dualgap.formulations import named
from dualgap.kernels import RBF, Linear
from dualgap.solvers import Cvxpy

COSTS = [1e-4, 1e-2, 1.0, 3e4, 1e5]
X, _, TARGETS = rows(60)


def blamed(report):
    return {route.route for route in report.routes if route.status == "DISAGREES"}


def misprinted(C, cap=1.0, gain=1.0, square=1.0):
    class Planted(F.CSVM):
        def dual(self, K, y, s):
            alpha = cp.Variable(len(y), name="alpha")
            value = gain * cp.sum(alpha) - square * cp.quad_form(cp.multiply(y, alpha), K) / 2
            rules = named(balance=y @ alpha == 0, sign=alpha >= 0, cap=alpha <= cap * self.C * s)
            return cp.Problem(cp.Maximize(value), rules)

    return Planted(C)


@pytest.mark.parametrize("C", COSTS)
@pytest.mark.parametrize(
    "misprint", [{"cap": 0.99}, {"cap": 1.01}, {"gain": 1.01}, {"square": 0.99}], ids=str
)
def test_a_dual_that_is_one_percent_off_is_caught_at_any_cost(misprint, C):
    routes = ["smo", "clarabel-primal", "clarabel-dual"]
    report = cross_check(
        misprinted(C, **misprint), X, signs(TARGETS), kernel=RBF(0.5), routes=routes
    )
    assert blamed(report) in ({"clarabel-dual"}, {"dual"}), report


@pytest.mark.parametrize("C", COSTS)
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.5)], ids=repr)
@pytest.mark.parametrize("right", [misprinted, SquaredHinge])
def test_a_right_derivation_agrees_at_any_cost(right, kernel, C):
    routes = ["smo", "clarabel-primal", "clarabel-dual"]
    report = cross_check(right(C), X, signs(TARGETS), kernel=kernel, routes=routes)
    assert report.agree, report


def test_a_dual_is_checked_though_no_route_solves_it():
    routes = ["smo", "clarabel-primal"]
    assert blamed(cross_check(misprinted(1.0, 0.5), X, signs(TARGETS), routes=routes)) == {"dual"}


def test_a_dual_may_be_written_as_a_minimisation():
    class Negated(F.CSVM):
        def dual(self, K, y, s):
            problem = super().dual(K, y, s)
            return cp.Problem(cp.Minimize(-problem.objective.expr), problem.constraints)

    assert cross_check(Negated(), X, signs(TARGETS), kernel=RBF(0.5)).agree


@pytest.mark.parametrize("C", [1e-4, 1e5])
@pytest.mark.parametrize("part", ["linear_system", "primal_value", "dual_value"])
def test_any_other_statement_is_caught_at_any_cost(part, C):
    wrong = {part: lambda self, *data: getattr(F.LSSVR(1.01 * C), part)(*data)}
    report = cross_check(
        type("Planted", (F.LSSVR,), wrong)(C),
        X,
        TARGETS,
        kernel=RBF(0.5),
        routes=["smo", "clarabel"],
    )
    assert blamed(report) == {part}, report


def test_a_statement_that_could_not_be_checked_is_named(monkeypatch):
    monkeypatch.setattr(
        Cvxpy, "refusal", lambda self, _: "not today" if self.side == "dual" else None
    )
    report = cross_check(misprinted(1.0), X, signs(TARGETS), kernel=RBF(0.5))
    assert not report.agree
    assert report.verdict == "INCONCLUSIVE: dual could not be checked."


def test_an_outside_solvers_status_alone_is_no_disagreement(monkeypatch):
    def unbounded(problem, *args, **options):
        problem._status = cp.UNBOUNDED

    monkeypatch.setattr(cp.Problem, "unpack_results", unbounded)
    report = cross_check(
        F.CSVM(), X, signs(TARGETS), routes=["smo", "clarabel-primal", "osqp-dual"]
    )
    assert report.agree
    assert report.to_frame().status["osqp-dual"] == "failed"


def test_a_ball_beside_a_softmax_loss_agrees():
    def terms(w, f, y):
        loss = cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(cp.multiply(np.eye(3)[y.astype(int)], f))
        return half(w) + 17 * loss, [cp.norm(w, "fro") <= 2]

    X, _, y = rows(30)
    classes = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    report = cross_check(Written(terms, "classification", outputs=3), X, classes, kernel=RBF(0.1))
    assert report.agree, report
    assert report.routes[0].objective == pytest.approx(514.179, abs=1e-3)


def test_the_verdict_carries_what_was_assumed_of_the_kernel():
    X, _, y = rows(2100)
    report = cross_check(
        F.LSSVR(), X, y, kernel=lambda A, B: A @ B.T, routes=["cg", "clarabel-primal"]
    )
    assert report.agree
    assert "assumes that the kernel is positive semidefinite" in report.verdict


def with_costs(costs, limits):
    """A C-SVM whose primal has these costs, and whose dual has these limits: functions of y."""

    class Costly(Written):
        def primal(self, F_, y, s):
            w, f, model = F.linear_model(F_)
            value = half(w) + costs(y) @ cp.pos(1 - cp.multiply(y, f))
            return cp.Problem(cp.Minimize(value), [model])

        def dual(self, K, y, s):
            return F.CSVM().dual(K, y, limits(y))

    return Costly(None, "classification")


@pytest.mark.parametrize("factor", [1.0, 1.01, 0.99, 100.0])
def test_the_larger_of_two_limits_is_checked_too(factor):
    formulation = with_costs(
        lambda y: np.where(y > 0, 10.0, 1.0), lambda y: np.where(y > 0, 10 * factor, 1.0)
    )
    X, _, y = rows(40, 3)
    report = cross_check(formulation, X, signs(y), kernel=RBF(0.5))
    assert (report.agree, bool(blamed(report))) == (factor == 1, factor != 1), report


@pytest.mark.parametrize(("count", "verdict"), [(301, "DISAGREEMENT"), (1001, "INCONCLUSIVE")])
def test_a_primal_that_holds_a_cost_for_each_row_is_not_passed_unchecked(count, verdict):
    X, costs = rows(count)[0], np.linspace(500, 2000, count)
    y = np.sign(X[:, 0])
    formulation = with_costs(lambda _: costs, lambda _: 10 * costs)
    report = cross_check(formulation, X + 0.3 * y[:, None], y, routes=[None, "clarabel-primal"])
    assert report.verdict.startswith(verdict), report


@pytest.mark.parametrize("ridge", [1.0, 1.01])
def test_a_misprint_is_caught_beside_targets_in_large_units(ridge):
    class Huber(F.Huber):
        def dual(self, K, y, s):
            beta = cp.Variable(len(y), name="beta")
            value = y @ beta - ridge * (1 / s) @ cp.square(beta) / 2 - cp.quad_form(beta, K) / 2
            rules = named(balance=cp.sum(beta) == 0, box=cp.abs(beta) <= s)
            return cp.Problem(cp.Maximize(value), rules)

    report = cross_check(Huber(), X, 1e4 * TARGETS, kernel=RBF(0.5))
    assert (report.agree, bool(blamed(report))) == (ridge == 1, ridge != 1), report


def test_a_method_from_a_mixin_is_named_as_not_checked():
    class Mixin:
        dual = F.CSVM.dual

    class Mixed(Mixin, F.QuadraticFormulation):
        task, C, primal = "classification", 1.0, F.SquaredHinge().primal

    report = cross_check(Mixed(), X, signs(TARGETS))
    assert report.verdict == "INCONCLUSIVE: dual could not be checked."
