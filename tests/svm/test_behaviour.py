"""Multi-class schemes, probabilities, and the cases on which SVM software tends to go wrong."""

import warnings

import numpy as np
import pytest
from sklearn import exceptions
from sklearn import svm as peers
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from squared_hinge import SquaredHinge
from support import sample

from dualgap import DataWarning, InfeasibleError, InputError, TooLargeError, audit, solve
from dualgap.gram.cached import CachedGram
from dualgap.kernels import RBF
from dualgap.machines.probability import couple, fit_sigmoids
from dualgap.svm import LPSVR, LSSVC, LSSVR, SVC, SVR, FormulationClassifier, NuSVC, OneClassSVM

X, y, WEIGHTS = sample(rows=160, classes=4)
NEW = sample(rows=500, seed=1)[0]


def test_one_against_rest_matches_scikit_learn():
    peer = OneVsRestClassifier(peers.SVC(gamma=0.3, tol=1e-8)).fit(X, y)
    ours = SVC(gamma=0.3, tol=1e-8, multiclass="ovr").fit(X, y)
    np.testing.assert_allclose(ours.decision_function(NEW), peer.decision_function(NEW), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(NEW), peer.predict(NEW))


@pytest.mark.parametrize(
    "code", ["exhaustive", "random", [[1, 1, 0], [1, -1, 1], [-1, 0, -1], [-1, 1, 1]]]
)
@pytest.mark.parametrize("decoding", ["hamming", "loss"])
def test_output_codes_decode_machines_trained_by_libsvm(code, decoding):
    model = SVC(gamma=0.3, tol=1e-8, multiclass="ecoc", code=code, decoding=decoding).fit(X, y)
    values = [
        peers.SVC(gamma=0.3, tol=1e-8)
        .fit(X[side[y] != 0], side[y][side[y] != 0])
        .decision_function(NEW)
        for side in model.code_.T
    ]
    margins = np.transpose(values)[:, None, :] * model.code_
    losses = (np.maximum(1 - margins, 0) if decoding == "loss" else (1 - np.sign(margins)) / 2).sum(
        axis=2
    )
    np.testing.assert_allclose(
        losses[np.arange(500), model.predict(NEW)], losses.min(axis=1), atol=1e-3
    )
    if code == "exhaustive":
        assert np.unique(model.code_ * model.code_[0], axis=1).shape == (4, 7)


def test_one_factorisation_serves_all_least_squares_machines(monkeypatch):
    calls, cholesky = [], np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda matrix: calls.append(1) or cholesky(matrix))
    values = LSSVC(gamma=0.3, multiclass="ovr").fit(X, y).decision_function(NEW)
    assert len(calls) == 1
    np.testing.assert_allclose(
        values[:, 2], LSSVR(gamma=0.3).fit(X, np.where(y == 2, 1, -1)).predict(NEW), atol=1e-10
    )


def test_a_machine_may_have_its_own_parameters():
    settings = {"tol": 1e-8, "gamma": 0.3, "decision_function_shape": "ovo"}
    mixed = SVC(**settings, machine_params={(2, 0): {"C": 9.0, "gamma": 1.0}}).fit(X, y)
    expected = peers.SVC(**settings).fit(X, y).decision_function(NEW)
    expected[:, 1] = (
        peers.SVC(**settings).set_params(C=9.0, gamma=1.0).fit(X, y).decision_function(NEW)[:, 1]
    )
    np.testing.assert_allclose(mixed.decision_function(NEW), expected, atol=1e-4)


def test_any_formulation_goes_multi_class():
    model = FormulationClassifier(SquaredHinge(2.0), gamma=0.3, multiclass="ovr", gap=1e-10).fit(
        X, y
    )
    alone = solve(SquaredHinge(2.0), X, y == 1, kernel=RBF(0.3), solver="clarabel", gap=1e-9)
    np.testing.assert_allclose(
        model.decision_function(NEW)[:, 1], alone.decision_function(NEW), atol=1e-3
    )


@pytest.mark.parametrize("scheme", ["ovo", "ovr", "ecoc"])
def test_a_class_of_weight_zero_keeps_its_column(scheme):
    model = SVC(gamma=0.3, probability=True, multiclass=scheme, tol=1e-8).fit(
        X, y, sample_weight=y != 1
    )
    chances = model.predict_proba(NEW)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert not chances[:, 1].any()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_array_equal(X[model.support_], model.support_vectors_)
    assert 1 not in y[model.support_]
    assert 1 not in model.predict(NEW)
    if scheme != "ecoc":
        without = SVC(gamma=0.3, multiclass=scheme, tol=1e-8).fit(X[y != 1], y[y != 1])
        np.testing.assert_array_equal(model.predict(NEW), without.predict(NEW))


def test_the_order_of_rows_changes_no_sign():
    order = np.argsort(-y)
    first, second = (
        SVC(tol=1e-8, decision_function_shape="ovo").fit(X[rows], y[rows])
        for rows in (order, order[::-1])
    )
    np.testing.assert_allclose(
        first.decision_function(NEW), second.decision_function(NEW), atol=1e-5
    )


def test_ties_follow_libsvm_or_the_decision_function():
    labels, grid = np.random.default_rng(0).integers(4, size=160), sample(rows=3000, seed=2)[0]
    plain, broken = (SVC(tol=1e-9, break_ties=flag).fit(X, labels) for flag in (False, True))
    np.testing.assert_array_equal(
        plain.predict(grid), peers.SVC(tol=1e-9).fit(X, labels).predict(grid)
    )
    np.testing.assert_array_equal(
        broken.predict(grid), broken.decision_function(grid).argmax(axis=1)
    )
    assert (plain.predict(grid) != broken.predict(grid)).any()


def test_the_sigmoid_is_logistic_regression_on_softened_labels():
    values, signs = X[:, 0], np.where(y > 1, 1.0, -1.0)
    target = np.where(signs > 0, 81 / 82, 1 / 82)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.tile(values, 2)[:, None], np.repeat([1, 0], 160), np.r_[target, 1 - target]
    )
    assert fit_sigmoids(values[None], signs[None], np.ones((1, 160)))[0] == pytest.approx(
        (-peer.coef_.item(), -peer.intercept_.item()), abs=1e-5
    )


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.full(5, 3.0), 20)
    first, second = np.triu_indices(5, 1)
    beats = p[:, first] / (p[:, first] + p[:, second])
    np.testing.assert_allclose(couple(beats, first, second), p, atol=2e-3)


def test_probabilities_are_held_out_and_seeded():
    noise = np.random.default_rng(0).integers(2, size=160)
    fits = [
        SVC(C=1e3, gamma=2.0, probability=True, random_state=seed).fit(X, noise)
        for seed in (0, 0, 1)
    ]
    first, again, other = (model.predict_proba(X) for model in fits)
    assert fits[0].score(X, noise) == 1
    assert first.max() < 0.75  # the training values alone would give near certainty
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not hasattr(SVC(), "predict_proba")


def test_nu_svc_names_the_feasible_nu_and_obeys_class_weights():
    with pytest.raises(InfeasibleError, match=r"largest feasible nu is 0\.2,"):
        NuSVC(nu=0.4).fit(X[:50], np.arange(50) < 5)
    labels, settings = y > 1, {"gamma": 0.3, "tol": 1e-8, "nu": 0.4}
    weighted = NuSVC(**settings, class_weight={True: 2, False: 1}).fit(X, labels)
    repeated = peers.NuSVC(**settings).fit(np.r_[X, X[labels]], np.r_[labels, labels[labels]])
    np.testing.assert_allclose(
        weighted.decision_function(NEW), repeated.decision_function(NEW), atol=1e-3
    )


@pytest.mark.parametrize("nu", [0.5, 0.25, 1e-2, 1e-4, 1e-7])
def test_at_most_a_share_nu_lies_outside(nu):
    close = 1 + 1e-3 * X[:10]
    model = OneClassSVM(nu=nu).fit(close)
    assert (model.decision_function(close) < -1e-14 * model.offset_).mean() <= nu


def test_max_iter_is_obeyed_and_counted():
    with pytest.warns(exceptions.ConvergenceWarning, match="iteration limit"):
        model = SVC(max_iter=3).fit(X, y)
    assert (model.n_iter_.tolist(), model.fit_status_) == ([3] * 6, 1)


@pytest.mark.parametrize("estimator", [SVC(), NuSVC(), SVR(), OneClassSVM()], ids=repr)
def test_a_warm_refit_needs_no_steps(estimator):
    assert np.sum(estimator.set_params(warm_start=True).fit(X, y).n_iter_) > 0
    assert np.sum(estimator.fit(X, y).n_iter_) == 0
    assert np.sum(estimator.fit(X[:100], y[:100]).n_iter_) > 0


@pytest.mark.parametrize(
    "estimator", [LSSVR(gamma=0.3), SVR(gamma=0.3, gap=1e-12), LPSVR(gamma=0.3, gap=1e-9)], ids=repr
)
def test_weights_are_repeats(estimator):
    counts, target = WEIGHTS.astype(int), X[:, 0] + 0.1 * y
    weighted = estimator.fit(X, target, sample_weight=counts).predict(NEW)
    np.testing.assert_allclose(
        estimator.fit(X.repeat(counts, axis=0), target.repeat(counts)).predict(NEW),
        weighted,
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("rows", "gamma", "advice"),
    [
        (X * [1, 1e3, 1, 1], "scale", "unscaled"),
        (X * [1, 1e3, 1, 1], 1.0, "unscaled"),
        (X, 1e3, "identity"),
        (X, 1e-8, "constant"),
        (X, "scale", None),
    ],
)
def test_one_warning_says_what_to_do(rows, gamma, advice):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        SVC(gamma=gamma).fit(rows, y)
    assert [(each.category, advice in str(each.message)) for each in caught] == [
        (DataWarning, True)
    ] * bool(advice)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kernel": "gauss"}, "kernel must be"),
        ({"gamma": "big"}, "gamma must be"),
        ({"tol": 0}, "tol must be"),
        ({"multiclass": "all"}, "multiclass must be"),
        ({"multiclass": "ecoc", "code": np.eye(4)}, "both a 1 and a -1"),
        ({"multiclass": "ecoc", "code": [[1], [1], [-1], [-1]]}, "row of its own"),
        ({"machine_params": [{}]}, "6 entries"),
        ({"machine_params": {(0, 9): {}}}, "names no machine"),
        ({"machine_params": {(0, 1): {"tol": 1}}}, "not 'tol'"),
        ({"class_weight": {0: -1}}, "not negative"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        SVC(**settings).fit(X, y)


def test_too_many_machines_are_refused():
    with pytest.raises(TooLargeError, match="limit is 500 classes"):
        SVC().fit(np.linspace(0, 1, 5000)[:, None], np.arange(5000))
    with pytest.raises(TooLargeError, match="random"):
        SVC(multiclass="ecoc", code="exhaustive").fit(X, np.arange(160) % 40)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
@pytest.mark.parametrize(
    "settings",
    [
        {"C": 1e-3},
        {"C": 3.0},
        {"C": 1e5, "kernel": "linear"},
        {"nu": 0.15},
        {"nu": 0.3, "gamma": 2},
    ],
    ids=str,
)
def test_machines_trained_together_get_the_general_certificate(scheme, settings):
    kind = NuSVC if "nu" in settings else SVC
    model = kind(multiclass=scheme, **settings).fit(X, y, sample_weight=WEIGHTS)
    for ours, general in zip(
        model.certificate_.machines, audit(model, X, y, WEIGHTS).machines, strict=True
    ):
        assert (ours.primal, ours.dual) == pytest.approx((general.primal, general.dual), rel=1e-9)
        assert general.kkt_violation - 1e-8 <= ours.kkt_violation <= 1e-3


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_wide_rows_give_the_same_model_with_and_without_a_cache(scheme):
    y, random = np.arange(2600) % 3, np.random.default_rng(0)
    X = (random.normal(size=(2600, 3)) + 2 * y[:, None]) @ random.normal(size=(3, 800))
    cached, plain = (SVC(multiclass=scheme, gap=1e-9, cache_size=mb) for mb in (200, 20))
    assert isinstance(cached._training_data(X, y)[0].gram, CachedGram)
    assert not isinstance(plain._training_data(X, y)[0].gram, CachedGram)
    cached.fit(X, y)
    assert audit(cached, X, y).relative_gap <= 1e-9
    assert cached.decision_function(X) == pytest.approx(
        plain.fit(X, y).decision_function(X), abs=1e-3
    )
