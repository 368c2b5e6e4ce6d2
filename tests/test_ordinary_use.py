"""Uses that people expect to work, and advice that must fit the input."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import svm as peers
from sklearn.datasets import load_diabetes
from sklearn.exceptions import NotFittedError
from support import sample

from dualgap import (
    ConvergenceWarning,
    InfeasibleError,
    InputError,
    audit,
    cross_check,
    load,
    save,
    solve,
    svm,
)
from dualgap import formulations as F
from dualgap.extensions import virtual_examples
from dualgap.kernels import RBF, Linear, Polynomial
from dualgap.problems import BoxQP
from dualgap.selection import SVCCV

X, y, WEIGHTS = sample(rows=90)
GRID = {"C": [1, 10], "gamma": [0.1, 1]}


def test_a_tube_that_holds_every_row():
    x = np.arange(10.0)[:, None]
    assert not solve(F.LPSVR(1, 2), x, np.sin(x[:, 0])).coef.any()
    np.testing.assert_allclose(svm.LPSVR().fit(X, np.full(90, 3.0)).predict(X), 3)


def test_an_ill_conditioned_system_answers_or_warns():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.warns(ConvergenceWarning, match="unscaled"):
        solution = solve(F.LSSVM(1), rows + 1e4, rows[:, 0] > 0, kernel=Polynomial(3, 1, 1))
    assert not solution.converged


def test_a_route_that_fails_leaves_the_rest():
    rows, target = load_diabetes(return_X_y=True, scaled=False)
    report = cross_check(F.LPSVR(1), rows[:40], target[:40], kernel=Polynomial(3, 1, 1))
    assert "DISAGREES" not in str(report)
    assert len(report.routes) > 2


def test_one_extra_route_by_name_and_a_box_without_totals():
    assert "scs" in str(cross_check(F.CSVM(), X, y, extra="scs"))

    class Unbiased(F.QuadraticFormulation):
        task = "classification"

        def primal(self, features, y, s):
            w, f, model = F.linear_model(features, intercept=False)
            risk = s @ cp.pos(1 - cp.multiply(y, f))
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), F.named(model=model))

        def box_qp(self, y, s):
            return BoxQP(-y, np.minimum(y * s, 0), np.maximum(y * s, 0), totals=())

    peer = peers.LinearSVC(loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, y)
    for solver in (None, "smo"):
        solution = solve(Unbiased(), X, y, solver=solver, gap=1e-10)
        np.testing.assert_allclose(solution.decision_function(X), X @ peer.coef_[0], atol=1e-4)
    assert cross_check(Unbiased(), X, y).agree
    Unbiased.box_qp = lambda self, y, s: BoxQP(
        -y, np.minimum(2 * y, 0), np.maximum(2 * y, 0), totals=()
    )
    assert "DISAGREES" in str(cross_check(Unbiased(), X, y))


def test_scaling_is_advised_only_for_unscaled_features():
    for factor, advised in ((1, False), (1e4, True)):
        with pytest.warns(ConvergenceWarning) as caught:
            solve(F.CSVM(1e14), factor * X, y, kernel=Linear(), gap=1e-15, max_time=0.3)
        assert ("scale" in str(caught[0].message)) == advised


def test_the_time_limit_covers_every_machine_and_the_separability_test():
    labels = np.arange(90) % 30
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = svm.SVC(max_time=1e-9).fit(X, labels)
    assert (model.fit_status_, model.n_iter_.sum()) == (1, 0)
    rows, noisy, _ = sample(rows=3000)
    with pytest.raises(InfeasibleError):
        solve(F.CSVM(np.inf), rows, noisy, kernel=Linear())
    with pytest.warns(ConvergenceWarning, match="time"):
        solve(F.CSVM(np.inf), rows, noisy, kernel=RBF(0.5), max_time=1e-9)


def test_a_search_under_metadata_routing():
    plain = SVCCV(**GRID).fit(X, y, sample_weight=WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = SVCCV(**GRID).fit(X, y, sample_weight=WEIGHTS)
    assert routed.best_score_ == plain.best_score_


def test_scorers_of_probabilities_and_plain_ones():
    assert (
        -np.log(2)
        < SVCCV(**GRID, probability=True, scoring="neg_log_loss").fit(X, y).best_score_
        < 0
    )
    with warnings.catch_warnings(action="ignore"):
        plain = SVCCV(
            **GRID, scoring=lambda model, rows, labels: np.mean(model.predict(rows) == labels)
        )
        assert (
            plain.fit(X, y, sample_weight=np.ones(90)).best_score_
            == SVCCV(**GRID).fit(X, y).best_score_
        )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_liblinear_is_audited_on_its_own_problem(loss, classes):
    labels = sample(rows=90, classes=classes)[1]
    peer = peers.LinearSVC(
        C=2, loss=loss, class_weight={0: 3}, intercept_scaling=2, tol=1e-10, max_iter=10**6
    )
    found = audit(peer.fit(X, labels), X, labels)
    assert -found.rounding_floor <= found.relative_gap < 2e-6
    peer.intercept_ += 0.3
    assert audit(peer, X, labels).relative_gap > 1e-3


def test_a_low_rank_models_virtual_examples_are_its_support_vectors():
    rows, _ = virtual_examples(svm.SVC(gamma=0.1, rank=10).fit(X, y), X, y, [np.negative])[:2]
    assert len(rows) > 2 * 10 + 20


def test_a_libsvm_model_cut_in_its_last_line_is_refused(tmp_path):
    save(svm.SVC().fit(X, y), tmp_path / "m", format="libsvm")
    whole = (tmp_path / "m").read_text()
    (tmp_path / "m").write_text(whole[: whole.rstrip().rindex(" ") + 1])
    with pytest.raises(InputError, match="cut"):
        load(tmp_path / "m")


@pytest.mark.parametrize(
    ("header", "expected"),
    [("c_svc\nnr_class 1\nrho\nlabel 7\nnr_sv 0", 7), ("one_class\nnr_class 2\nrho inf", -1)],
)
def test_libsvms_degenerate_models_load(header, expected, tmp_path):
    (tmp_path / "m").write_text(f"svm_type {header}\nkernel_type linear\ntotal_sv 0\nSV\n")
    assert set(load(tmp_path / "m").predict(X)) == {expected}


def test_lil_rows_and_a_callable_kernel_on_strings():
    np.testing.assert_allclose(
        svm.SVC().fit(sparse.lil_matrix(X), y).decision_function(sparse.lil_matrix(X)),
        svm.SVC().fit(X, y).decision_function(X),
        atol=1e-2,
    )

    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)

    words = ["aa", "ab", "cd", "dd"]
    assert svm.SVC(kernel=shared_letters).fit(words, [0, 0, 1, 1]).predict(
        ["ba", "dc"]
    ).tolist() == [0, 1]


def test_a_hard_tube_is_the_flattest_line_through_it():
    X, y = np.array([[0.0], [1.0], [4.0]]), np.array([0.0, 1.0, 4.0])
    model = svm.SVR(kernel="linear", C=np.inf, epsilon=0.5, gap=1e-8).fit(X, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], [0.75, 0.5], atol=1e-6)
    with pytest.raises(InfeasibleError):
        svm.SVR(kernel="linear", C=np.inf).fit(X, [0.0, 5.0, 1.0])


def test_probabilities_asked_for_after_the_fit():
    model = svm.SVC().fit([[0], [1]], [0, 1]).set_params(probability=True)
    for kind in (NotFittedError, InputError):
        with pytest.raises(kind, match="probability=False"):
            model.predict_proba([[0]])
