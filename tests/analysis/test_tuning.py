import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import sample

from dualgap import load, save, svm
from dualgap.analysis import GradientSVC, GradientSVR
from dualgap.analysis.tuning import _Objective


@pytest.mark.parametrize(("kind", "classes"), [(svm.SVR, 0), (svm.SVC, 2), (svm.SVC, 3)])
def test_the_gradient_is_the_losss(kind, classes, monkeypatch):
    monkeypatch.setattr("dualgap.analysis.tuning._GAP", 1e-12)
    X, y, weights = sample("classification" if classes else "regression", rows=90, classes=classes)
    objective = _Objective(kind(), X, y, weights, list(KFold(3).split(X)))
    theta = np.log([3, 0.3, 0.2, 1, 0.5, 0.7, 2])
    expected = [
        (objective(theta + h)[0] - objective(theta - h)[0]) / 2e-5 for h in 1e-5 * np.eye(7)
    ]
    np.testing.assert_allclose(objective(theta)[1], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "task"), [(GradientSVC, "classification"), (GradientSVR, "regression")]
)
def test_noise_features_are_turned_down_whatever_their_units(kind, task, tmp_path):
    (X, y, _), units = sample(task, rows=1250, features=12), np.geomspace(1e-2, 1e3, 12)
    plain = kind(per_feature=False).fit(X[:250], y[:250])
    tuned = kind().fit(X[:250] * units, y[:250])
    assert set(np.argsort(tuned.relevance_)[-2:]) == {0, 11}
    assert tuned.score(X[250:] * units, y[250:]) > plain.score(X[250:], y[250:])
    assert plain.n_fits_ <= 5 * plain.max_evaluations
    save(tuned, tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").predict(X), tuned.predict(X))


@parametrize_with_checks(
    [kind(cv=2, max_evaluations=2) for kind in (GradientSVC, GradientSVR)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "as the SVMs"
        for form in ("dense", "sparse")
    },
)
def test_estimator_protocol(estimator, check):
    check(estimator)


def test_the_best_estimator_keeps_the_columns_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    model = GradientSVC(max_evaluations=1).fit(table, table.a > 0)
    assert model.best_estimator_.feature_names_in_.tolist() == ["a", "b"]
    with warnings.catch_warnings(action="error"):
        assert model.score(table, table.a > 0) > 0.9


def test_scales_that_gain_no_more_than_chance_stay_near_one_gamma():
    """Every feature matters equally, so any spread of the scales is overfitting."""
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 40))
    y = X.sum(axis=1) + 3 * random.normal(size=100) > 0
    held, free = (GradientSVC(penalty=penalty).fit(X, y) for penalty in (1.5, 0))
    assert np.log(held.relevance_).std() < 0.6 * np.log(free.relevance_).std()  # half-way
    new = random.normal(size=(4000, 40))
    assert held.score(new, new.sum(axis=1) > 0) > free.score(new, new.sum(axis=1) > 0)
