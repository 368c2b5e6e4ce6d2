import numpy as np
import pytest
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from support import LINEAR, QUADRATIC, sample

from dualgap import ConvergenceWarning, certify, solve
from dualgap.formulations import CSVM, EpsilonSVR, NuSVM
from dualgap.kernels import RBF, Precomputed, Sigmoid


def test_values_worked_by_hand():
    # w = 0.5 and f = (−0.25, 0.75): hinge losses 0.75 and 0.25.
    certificate = certify(CSVM(2.0), [[-1.0], [1.0]], [0, 1], coef=[-0.25, 0.25], intercept=0.25)
    assert (certificate.primal, certificate.dual) == (0.125 + 2.0, 0.5 - 0.125)
    assert certificate.relative_gap == pytest.approx(1.75 / 2.125)
    assert certificate.kkt_violation == 0.75
    assert certificate.feasible


@pytest.mark.parametrize("formulation", [*QUADRATIC, *LINEAR, CSVM(np.inf)], ids=repr)
def test_any_coefficients_give_bounds_that_contain_the_optimum(formulation):
    X, y, weights = sample(formulation.task, rows=40)
    given = {"kernel": RBF(1.0), "sample_weight": weights}
    best = solve(formulation, X, y, **given, solver="clarabel-primal", gap=1e-7)
    slack, random = 1e-12 * best.certificate.scale, np.random.default_rng(0)
    for noise in (1e-4, 1e-2, 1.0, 100.0) * 3:
        shake = noise * random.normal(size=(2, 40)) * (weights > 0)
        point = best.dual_point + shake[1] if formulation in LINEAR else None
        found = certify(
            formulation,
            X,
            y,
            **given,
            coef=best.coef + shake[0],
            intercept=best.intercept + noise,
            dual_point=point,
        )
        assert found.dual - slack <= best.certificate.primal
        assert found.primal + slack >= best.certificate.dual
        assert found.gap > 0
        assert found.kkt_violation > 0
        assert not found.feasible


def test_libsvm_coefficients_are_certified():
    X, y, _ = sample(rows=200)
    gaps = []
    for tol in (1e-1, 1e-6):
        peer, coef = svm.SVC(gamma=0.3, tol=tol).fit(X, y), np.zeros(200)
        coef[peer.support_] = peer.dual_coef_[0]
        found = certify(CSVM(1.0), X, y, kernel=RBF(0.3), coef=coef, intercept=peer.intercept_)
        assert found.kkt_violation <= tol
        gaps.append(found.relative_gap)
    assert gaps[0] > 1e-4 > 1e-6 > gaps[1] > 0


@pytest.mark.parametrize("formulation", LINEAR, ids=repr)
def test_an_lp_dual_point_is_found(formulation):
    X, y, _ = sample("regression")
    best = solve(formulation, X, y, kernel=RBF(0.5), solver="highs-primal")
    found = certify(formulation, X, y, kernel=RBF(0.5), coef=best.coef, intercept=best.intercept)
    assert abs(found.relative_gap) < 1e-9
    assert found.kkt_violation < 1e-7


def test_definiteness_is_recorded():
    def known(X, y, kernel):
        return certify(CSVM(), X, y, kernel=kernel, coef=np.zeros(len(y))).definiteness

    X, y, _ = sample(rows=2100)
    assert known(X, y, RBF()) == "by construction"
    assert known(rbf_kernel(X[:100]), y[:100], Precomputed()) == "checked"
    assert known(rbf_kernel(X[:100]).astype(np.float32), y[:100], Precomputed()) == "checked"
    assert known(X, y, rbf_kernel) == "assumed"
    assert known(X, y, Sigmoid()) == "indefinite"
    assert known(rbf_kernel(X[:100]) - 0.1 * np.eye(100), y[:100], Precomputed()) == "indefinite"


def test_shortfalls_are_explained():
    X, y, _ = sample(rows=200)
    with pytest.warns(ConvergenceWarning, match="only stationary"):
        assert "stationary" in str(solve(CSVM(), X, y, kernel=Sigmoid()).certificate)
    with pytest.warns(ConvergenceWarning, match="rounding allows no better"):
        assert abs(solve(CSVM(), X, y, kernel=RBF(), gap=1e-20).certificate.relative_gap) < 1e-13
    with pytest.warns(ConvergenceWarning, match="nu is too small"):
        solve(NuSVM(0.01), X, y)


def test_a_tube_that_holds_everything_has_no_support():
    X, y, _ = sample("regression")
    solution = solve(EpsilonSVR(1.0, 100.0), X, y)
    assert (len(solution.support), solution.certificate.relative_gap) == (0, 0)
    assert solution.predict(X[:2]) == pytest.approx([(y.max() + y.min()) / 2] * 2)
