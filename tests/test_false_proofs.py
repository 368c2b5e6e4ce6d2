"""Inputs that invite a false proof or a false alarm."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics.pairwise import rbf_kernel
from support import sample

from dualgap import ConvergenceWarning, certify, cross_check, solve, svm
from dualgap import formulations as F
from dualgap.kernels import RBF, Linear, Polynomial
from dualgap.problems import BoxQP
from dualgap.selection import learn_kernel

MOONS = datasets.make_moons(200, noise=0.3, random_state=6)


def test_what_was_written_for_one_primal_is_not_trusted_for_another():
    class Shifted(F.CSVM):
        def primal(self, features, y, s):
            problem = super().primal(features, y, s)
            return cp.Problem(
                problem.objective, [*problem.constraints, cp.sum(problem.var_dict["f"]) >= len(y)]
            )

    found = solve(Shifted(), *MOONS, kernel=RBF(1)).certificate
    assert [found.dual, found.primal] == pytest.approx([71.24] * 2, abs=0.005)
    assert svm.FormulationClassifier(Shifted(), gamma=1).fit(*MOONS).certificate_.dual > 71.2


@pytest.mark.parametrize("goal", [{}, {"tol": 1e-3}, {"tol": 1e-8}])
@pytest.mark.parametrize("factor", [0.97, 1.03])
@pytest.mark.parametrize(
    ("kind", "form", "solver"), [(F.CSVM, "box_qp", "smo"), (F.LSSVM, "linear_system", "cg")]
)
def test_a_wrong_form_by_hand_gives_no_false_bound_and_is_not_converged(
    kind, form, solver, factor, goal
):
    planted = type("Planted", (kind,), {form: lambda self, *a: getattr(kind(factor), form)(*a)})
    optimum = solve(kind(1.0), *MOONS, kernel=RBF(1), solver="clarabel").certificate.primal
    with pytest.warns(ConvergenceWarning, match="not converged"):
        found = solve(planted(1.0), *MOONS, kernel=RBF(1), solver=solver, **goal)
    assert not any(step.dual > optimum or step.primal < optimum for step in found.history)


@pytest.mark.parametrize("factor", [1.0, 1.01])
def test_a_box_with_no_upper_bound_is_held_to_its_primal_under_tol(factor, recwarn):
    class Hard(F.CSVM):
        def box_qp(self, y, s):
            box = F.CSVM(np.inf).box_qp(y, s)
            return BoxQP(factor * box.linear, box.lower, box.upper)

    found = solve(Hard(np.inf), *sample()[:2], kernel=RBF(2), tol=1e-3)
    assert found.converged == (factor == 1) == (not recwarn)


def test_a_mixture_of_one_row_has_the_intercept_that_covers_the_targets():
    found = solve(F.SparseMixture(), [[0], [9], [20]], [5, 1, 0], kernel=RBF(1))
    assert [*found.coef, found.intercept] == pytest.approx([1, 0, 0, 4])


def test_a_repair_by_hand_is_not_trusted():
    class Careless(F.CSVM):
        def repair(self, beta, y, s):
            return beta

    other = solve(F.CSVM(3), *MOONS, kernel=RBF(1))
    assert (
        certify(Careless(1), *MOONS, kernel=RBF(1), coef=other.coef, intercept=other.intercept).dual
        < 52.75
    )
    report = cross_check(Careless(1), *MOONS, kernel=RBF(1), routes=["smo", "clarabel"])
    assert "DISAGREEMENT: see repair" in report.verdict


@pytest.mark.parametrize(
    "formulation", [F.CSVM(intercept=False), F.CSVM().subject_to(lambda b: b == 0)], ids=repr
)
def test_a_model_with_an_intercept_is_infeasible_where_there_is_none(formulation):
    other = solve(F.CSVM(), *MOONS, kernel=RBF(1))
    assert (
        certify(
            formulation, *MOONS, kernel=RBF(1), coef=other.coef, intercept=other.intercept
        ).primal
        == np.inf
    )


def test_a_constraint_in_tiny_units_still_counts():
    other, tiny = (
        solve(F.CSVM(), *MOONS, kernel=RBF(1)),
        F.CSVM().subject_to(lambda f: 1e-12 * cp.sum(f) >= 2e-10),
    )
    assert (
        certify(tiny, *MOONS, kernel=RBF(1), coef=other.coef, intercept=other.intercept).primal
        == np.inf
    )
    assert solve(tiny, *MOONS, kernel=RBF(1)).certificate.primal == pytest.approx(71.24, abs=0.005)


def test_values_that_cannot_be_checked_are_no_proof():
    class Opaque(F.CSVM):
        dual, box_qp, repair = F.CSVM.dual, F.CSVM.box_qp, F.CSVM.repair
        primal_value, dual_value = F.CSVM.primal_value, F.CSVM.dual_value

        def primal(self, features, y, s):
            return super().primal(2 * features / 2, y, s)

    with pytest.warns(ConvergenceWarning, match="no proof"):
        assert not solve(Opaque(), *MOONS).certificate.checked


@pytest.mark.parametrize("solver", ["smo", "clarabel"])
def test_a_sphere_has_one_best_kernel_in_any_order(solver):
    X, kernels = MOONS[0][:60], [Linear(), RBF(1), Polynomial(2, 1, 1)]
    found = [
        learn_kernel(F.SVDD(0.3), X, kernels=each, solver=solver)
        for each in (kernels, kernels[::-1])
    ]
    assert found[0].certificate.primal == pytest.approx(found[1].certificate.primal, rel=2e-6)
    direct = solve(F.SVDD(0.3), X, kernel=found[0].kernel).certificate
    assert found[0].certificate.primal == pytest.approx(direct.primal, rel=2e-6)


@pytest.mark.parametrize("routes", [["generation", "direct"], ["clarabel-primal", "clarabel-dual"]])
def test_one_solver_twice_is_no_agreement(routes):
    X, y, _ = sample("regression")
    assert "INCONCLUSIVE" in cross_check(F.LPSVR(), X, y, kernel=RBF(1), routes=routes).verdict


@pytest.mark.filterwarnings("ignore::dualgap.DataWarning")
def test_the_floor_holds_under_tol():
    X = np.random.default_rng(0).normal(size=(100, 20))
    with pytest.warns(ConvergenceWarning, match="not converged"):
        svm.NuSVR(kernel="poly", nu=0.1, C=1e5).fit(X + 1e8, X[:, 0])


def test_the_floor_covers_the_error_in_the_outputs():
    X = np.random.default_rng(15).normal(size=(8, 1))
    with pytest.warns(ConvergenceWarning, match="rounding"):
        assert (
            solve(F.EpsilonSVR(1e12, 0.1), X, X[:, 0], kernel=RBF(1e-4)).certificate.rounding_floor
            > 5.8e-5
        )


@pytest.mark.parametrize("solver", ["smo", "cg", "smo-textbook"])
def test_every_entry_of_the_history_is_a_bound(solver):
    formulation = F.LSSVM(10) if solver == "cg" else F.CSVM(10)
    optimum = solve(formulation, *MOONS, kernel=RBF(2), solver="direct").certificate.primal
    for step in solve(formulation, *MOONS, kernel=RBF(2), solver=solver, progress=True).history:
        assert step.dual <= optimum * (1 + 1e-12)
        assert not step.primal < optimum * (1 - 1e-12)


def test_unscaled_data_are_no_disagreement():
    (cancer, _), (wine, kind) = (
        load(return_X_y=True) for load in (datasets.load_breast_cancer, datasets.load_wine)
    )
    for report in (
        cross_check(F.SVDD(0.5), cancer[:100]),
        cross_check(F.CSVM(1), wine[::3], kind[::3] == 0, kernel=Polynomial(3, 1, 1)),
    ):
        assert "DISAGREES" not in repr(report)


@pytest.mark.parametrize(
    "formulation", [F.EpsilonSVR(), F.NuSVR(), F.LSSVR(), F.LPSVR(), F.Quantile()], ids=repr
)
def test_a_constant_target_agrees(formulation):
    assert cross_check(formulation, MOONS[0][:50], np.full(50, 0.7), kernel=RBF(1)).agree


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_a_solved_lp_is_converged(tol):
    X, y = datasets.make_classification(300, 8, weights=[0.65], flip_y=0.2, random_state=0)
    assert solve(F.OneNormSVM(0.05), X, y, kernel=RBF(0.1), tol=tol).converged


def test_a_wide_gap_is_closed_or_warned_of_whatever_tol_says():
    X, y, _ = sample(rows=300)
    assert svm.SVC(C=1e6, gamma=5, tol=0.1).fit(X, y).certificate_.relative_gap <= 0.05
    with pytest.warns(ConvergenceWarning):
        svm.NuSVC(nu=0.02, gamma=0.01).fit(X, np.arange(300) % 2)


def test_bounded_rows_are_known_without_a_box_qp():
    class Bare(F.CSVM):
        box_qp = F.QuadraticFormulation.box_qp

    from sklearn.svm import SVC

    peer = SVC(kernel="precomputed", tol=1e-9).fit(rbf_kernel(MOONS[0], gamma=1), MOONS[1])
    expected = np.sort(peer.support_[np.abs(peer.dual_coef_[0]) == 1])
    np.testing.assert_array_equal(solve(Bare(), *MOONS, kernel=RBF(1)).bounded, expected)
