"""Stored solutions, pipelines of scikit-learn's transformers, and users' formulations."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context, impute, preprocessing
from sklearn import svm as peers
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from support import LINEAR, QUADRATIC, ROOT, sample

from dualgap import InputError, certify, formulations, load, save, solve, svm
from dualgap.formulations import QuadraticFormulation, linear_model, named
from dualgap.kernels import RBF
from dualgap.selection import FormulationCV

X, y, _ = sample(rows=80)
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(
    a=np.where(X[:, 1] > 1, np.nan, X[:, 0]),
    town=np.array(["Oslo", "Åre", None])[np.arange(80) % 3],
)


def again(model, folder, **options):
    save(model, folder / "m", **options)
    return load(folder / "m")


def columns(scaler, encoder):
    return make_column_transformer(
        (
            make_pipeline(impute.SimpleImputer(add_indicator=True), scaler),
            make_column_selector(dtype_include="number"),
        ),
        (encoder, ["town"]),
    )


@pytest.mark.parametrize(
    "step",
    [
        columns(preprocessing.RobustScaler(), preprocessing.OneHotEncoder(min_frequency=2)),
        columns(
            preprocessing.PowerTransformer(), preprocessing.OrdinalEncoder(encoded_missing_value=-1)
        ),
        columns(preprocessing.QuantileTransformer(n_quantiles=9), preprocessing.TargetEncoder()),
        columns(preprocessing.KBinsDiscretizer(3), "drop"),
        columns(PCA(2), preprocessing.OneHotEncoder(sparse_output=False)).set_output(
            transform="pandas"
        ),
        make_column_transformer(
            (impute.KNNImputer(), slice(0, 2)), ("drop", ["town"]), remainder="passthrough"
        ),
    ],
)
def test_a_pipeline_comes_back_and_transforms_alike(step, tmp_path):
    model = make_pipeline(step, svm.SVC()).fit(TABLE, y)
    loaded = again(model, tmp_path)
    np.testing.assert_array_equal(loaded.decision_function(TABLE), model.decision_function(TABLE))
    assert type(loaded[0].transform(TABLE)) is type(model[0].transform(TABLE))


def test_a_stored_pipeline_and_solution_open():
    """The files stay for good. scikit-learn refits what they hold."""
    step = columns(preprocessing.StandardScaler(), preprocessing.OneHotEncoder())
    peer = make_pipeline(step, peers.SVC(gamma=0.5, tol=1e-9)).fit(TABLE, y)
    model = load(ROOT / "tests" / "stored" / "v3-table.dualgap")
    np.testing.assert_allclose(
        model.decision_function(TABLE), peer.decision_function(TABLE), atol=1e-4
    )
    solution = load(ROOT / "tests" / "stored" / "v3-solution.dualgap")
    expected = peers.SVC(gamma=0.5, tol=1e-9).fit(X, y).decision_function(X)
    np.testing.assert_allclose(solution.decision_function(X), expected, atol=1e-4)


def test_a_function_in_a_pipeline_is_code_and_is_refused(tmp_path):
    model = make_pipeline(preprocessing.FunctionTransformer(np.tanh), svm.SVC()).fit(X, y)
    with pytest.raises(InputError, match="holds no code"):
        save(model, tmp_path / "m")


@pytest.mark.parametrize(
    "formulation", [*QUADRATIC, *LINEAR, formulations.SVDD(), formulations.Logistic()], ids=repr
)
def test_a_solution_comes_back_and_is_certified_again(formulation, tmp_path):
    solution = solve(formulation, X, y, kernel=RBF(0.3))
    loaded = again(solution, tmp_path)
    assert repr(loaded) == repr(solution)
    np.testing.assert_array_equal(loaded.history, solution.history)
    np.testing.assert_array_equal(loaded.predict(X), solution.predict(X))
    assert certify(
        loaded.formulation, X, y, coef=loaded.coef, intercept=loaded.intercept, kernel=loaded.kernel
    ).primal == pytest.approx(solution.certificate.primal)


def test_a_formulation_whose_class_is_missing_still_predicts(tmp_path):
    @dataclass(frozen=True)
    class Cubic(QuadraticFormulation):
        C: float = 2.0
        task = "classification"

        def primal(self, F, y, s):
            w, f, model = linear_model(F)
            risk = self.C * s @ cp.pos(1 - cp.multiply(y, f)) ** 3
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk), named(model=model))

    estimator = svm.FormulationClassifier(Cubic()).fit(X, y)
    for model in (solve(Cubic(), X, y), estimator):
        loaded = again(model, tmp_path)
        assert "C=2" in repr(loaded.formulation)
        np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    with pytest.raises(InputError, match="give the formulation again"):
        loaded.fit(X, y)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_linear_model_is_saved_as_w_alone(classes, tmp_path):
    rows, labels, _ = sample(rows=1500, features=30, classes=classes)
    model = svm.SVC(kernel="linear").fit(rows, labels)
    loaded = again(model, tmp_path, support_vectors=False)
    assert (tmp_path / "m").stat().st_size < model.support_vectors_.nbytes / 20
    np.testing.assert_allclose(loaded.coef_, model.coef_)
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_given_columns_are_routed_as_metadata_and_the_request_is_saved(tmp_path):
    fair = svm.FormulationClassifier(formulations.FairSVM(limit=0.01))
    expected = clone(fair).fit(preprocessing.scale(X), y, sensitive=X[:, 0])
    with config_context(enable_metadata_routing=True):
        scaler = preprocessing.StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, fair.set_fit_request(sensitive=True, sample_weight="w"))
        loaded = again(model.fit(X, y, sensitive=X[:, 0]), tmp_path)
        search = GridSearchCV(loaded, {"formulationclassifier__gamma": ["scale"]}, cv=2)
        search.fit(X, y, sensitive=X[:, 0], w=np.ones(len(y)))
        ours = FormulationCV(fair.formulation, {"C": [1]}, cv=2).set_fit_request(sensitive=True)
        cross_validate(ours, X, y, params={"sensitive": X[:, 0]}, cv=2, error_score="raise")
    for each in (model, loaded, search):
        np.testing.assert_allclose(
            each.decision_function(X), expected.decision_function(preprocessing.scale(X)), atol=1e-6
        )
