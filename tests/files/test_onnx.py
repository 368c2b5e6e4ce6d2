"""ONNX Runtime predicts as the model does, on rows that the export has not seen."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition, feature_selection, impute
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union

from dualgap import InputError, formulations, kernels, load, save, strings, svm
from dualgap.files.onnx import machines
from dualgap.selection import SVCCV

pytestmark = pytest.mark.filterwarnings("ignore")
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(400, 3))
TARGET = ROWS[:, 0] + np.sin(2 * ROWS[:, 1]) + RANDOM.normal(size=400)
TRAINING = slice(100)
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
COLUMNS = {
    "scaled": ROWS,
    "years": ROWS * [10, 1, 1] + [2000, 0, 0],
    "timestamps": ROWS * [3, 1, 1] + [1.7e9, 0, 0],
}


def labels(count):
    levels = np.quantile(TARGET, np.arange(1, count) / count)
    return np.array(["é", "b", "a", "d", "c"])[np.digitize(TARGET, levels)]


@pytest.fixture
def export(tmp_path):
    def session(model, **options):
        save(model, tmp_path / "m.onnx", format="onnx", **options)
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "m.onnx")

    return session


def input_types(session):
    return {each.name: TYPES[each.type] for each in session.get_inputs()}


def run(session, X):
    types = input_types(session)
    if list(types) == ["X"]:
        return session.run(None, {"X": np.asarray(X, types["X"])})
    columns = {
        name: X[[name]].fillna("") if kind is object else X[[name]] for name, kind in types.items()
    }
    return session.run(None, {name: each.to_numpy(types[name]) for name, each in columns.items()})


def assert_same(session, model, X):
    found = run(session, X)
    if len(found) == 1:
        expected = model.predict(X).reshape(len(X), -1)
        return np.testing.assert_allclose(found[0], expected, 0, 2e-5 * np.ptp(expected) + 1e-7)
    np.testing.assert_array_equal(found[0].ravel(), model.predict(X))
    if hasattr(model, "predict_proba"):
        return np.testing.assert_allclose(found[1], model.predict_proba(X), atol=1e-4)
    scores = model.decision_function(X)
    if scores.ndim == 1:
        scores = np.c_[-scores, scores] if is_classifier(model) else scores[:, None]
    return np.testing.assert_allclose(found[1], scores, 0, 1e-4 * np.abs(scores).max())


CLASSIFIERS = [
    svm.SVC(C=10),
    svm.SVC(break_ties=True),
    svm.SVC(decision_function_shape="ovo"),
    svm.SVC(probability=True),
    svm.SVC(probability=True, class_weight={"b": 0}),
    svm.SVC(class_weight={"b": 0}),
    svm.SVC(multiclass="ovr"),
    svm.SVC(multiclass="ovr", probability=True),
    svm.SVC(multiclass="ecoc"),
    svm.SVC(multiclass="ecoc", decoding="hamming", probability=True),
    svm.SVC(rank=15),
    svm.SVC(machine_params={("é", "b"): {"kernel": "laplacian"}}),
    svm.NuSVC(nu=0.7),
    svm.LSSVC(),
    *map(svm.FormulationClassifier, [formulations.CrammerSinger(), formulations.Ordinal()]),
    svm.FormulationClassifier(formulations.Logistic()),
]
OTHERS = [
    svm.SVR(),
    svm.SVR(epsilon=50),
    svm.NuSVR(),
    svm.LSSVR(),
    svm.LSSVR(C=1e6),
    svm.LPSVR(),
    svm.FormulationRegressor(formulations.Quantile()),
    svm.OneClassSVM(),
]
CASES = [(model, labels(4)) for model in CLASSIFIERS] + [(model, TARGET) for model in OTHERS]
CASES += [(model, labels(2)) for model in CLASSIFIERS if model.class_weight is None]


@pytest.mark.parametrize(
    ("kernel", "columns"),
    [("rbf", "scaled"), ("rbf", "years"), ("rbf", "timestamps"), ("linear", "years")],
)
@pytest.mark.parametrize(("model", "y"), CASES)
def test_every_estimator_and_scheme(model, y, kernel, columns, export):
    X = COLUMNS[columns]
    model = clone(model).set_params(kernel=kernel, gamma=0.1).fit(X[TRAINING], y[TRAINING])
    assert_same(export(model), model, X[100:])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", ["scaled", "years"])
@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Linear(),
        kernels.Polynomial(2, 1e-3),
        kernels.Sigmoid(1e-7, 0.1),
        kernels.RBF(50.0),
        kernels.Laplacian(0.3),
        kernels.ARD((10, 1, 2, 1)),
        0.1 * kernels.Linear() + kernels.RBF(0.3) * kernels.Laplacian(0.1),
    ],
    ids=repr,
)
def test_every_kernel(kernel, columns, form, export):
    X = np.c_[COLUMNS[columns], (np.arange(400) >= 100) / 3]  # no centre has the last feature
    model = svm.SVR(kernel=kernel, max_iter=10_000).fit(form(X[TRAINING]), TARGET[TRAINING])
    assert_same(export(model), model, X[100:])


def test_a_precomputed_kernel(export):
    K = kernels.RBF(0.01)(ROWS, ROWS[TRAINING])
    model = svm.LSSVR(C=1e6, kernel="precomputed").fit(K[TRAINING], TARGET[TRAINING])
    assert_same(export(model), model, K[100:])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [("scaled", np.float32), ("years", np.float32), ("timestamps", np.float64)],
)
def test_the_input_is_float32_where_that_is_accurate(columns, expected, export):
    model = make_pipeline(pre.StandardScaler(), svm.LSSVR(C=1e6, gamma=0.01))
    session = export(model.fit(COLUMNS[columns], TARGET))
    assert input_types(session) == {"X": expected}
    assert run(session, COLUMNS[columns])[0].dtype == expected
    assert_same(session, model, COLUMNS[columns])


def test_targets_far_from_zero_come_out_in_float64(export):
    model = svm.SVR().fit(ROWS, TARGET + 1e7)
    assert_same(export(model), model, ROWS)


def test_a_linear_model_is_its_w_even_if_it_kept_nothing_else(export, tmp_path):
    X = np.add(ROWS, [1e5, 0, 0])
    model = svm.SVC(kernel="linear").fit(X, labels(2))
    save(model, tmp_path / "w", support_vectors=False)
    for each in (model, load(tmp_path / "w")):
        assert_same(export(each), model, X)
        assert (tmp_path / "m.onnx").stat().st_size < 2500


def test_a_value_of_exactly_zero_votes_as_in_the_model(export):
    model = svm.SVC(kernel="linear").fit([[-1], [1]], ["no", "yes"])
    assert model.decision_function([[0]]) == 0
    assert run(export(model), [[0]])[0] == model.predict([[0]])


TABLE = pd.DataFrame(
    {
        "Solar.R": np.where(np.arange(400) % 9 == 0, np.nan, ROWS[:, 0]),
        "age (years)": 40 + 10 * ROWS[:, 1],
        "label": np.exp(ROWS[:, 2]),
        "when": 1.7e9 + 100 * TARGET,
        "town": np.array(["Oslo", "Åre", np.nan, "Rome"], object)[np.arange(400) % 4],
        "dose": np.array([0.1, 0.2, 0.7])[np.arange(400) % 3],
        "note": [f"row {n}" for n in range(400)],
    }
)
PAIR = ["age (years)", "label"]
ON_NUMBERS = [
    svm.RangeScaler(0, 2),
    pre.StandardScaler(with_mean=False),
    pre.RobustScaler(),
    pre.MaxAbsScaler(),
    pre.MinMaxScaler(clip=True),
    *map(pre.Normalizer, ["l1", "l2", "max"]),
    pre.Binarizer(threshold=1),
    *map(pre.PowerTransformer, ["yeo-johnson", "box-cox"]),
    *(pre.KBinsDiscretizer(3, encode=each) for each in ("onehot", "ordinal")),
    pre.PolynomialFeatures(3),
    pre.QuantileTransformer(n_quantiles=20),
    pre.FunctionTransformer(np.log1p),
    decomposition.PCA(1, whiten=True),
    decomposition.TruncatedSVD(1),
    feature_selection.SelectKBest(k=1),
    make_union(pre.StandardScaler(), decomposition.PCA(1)),
    "passthrough",
]
BRANCHES = [
    *((step, PAIR) for step in ON_NUMBERS),
    (pre.StandardScaler(), slice("age (years)", "when")),
    (impute.SimpleImputer(add_indicator=True), ["Solar.R", "label"]),
    (make_pipeline(pre.StandardScaler(), impute.SimpleImputer()), ["Solar.R"]),
    (impute.MissingIndicator(), ["Solar.R"]),
    (impute.KNNImputer(add_indicator=True), ["Solar.R", "label"]),
    (impute.KNNImputer(weights="distance"), ["Solar.R", *PAIR]),
    (impute.KNNImputer(), ["Solar.R"]),
    (pre.OneHotEncoder(), ["town", "dose"]),
    (pre.OneHotEncoder(drop="first", handle_unknown="ignore"), ["dose", "town"]),
    (pre.OneHotEncoder(max_categories=3, handle_unknown="infrequent_if_exist"), ["town", "note"]),
    (pre.OrdinalEncoder(encoded_missing_value=-1), ["town"]),
    (pre.TargetEncoder(), ["town", "dose"]),
    (make_pipeline(impute.SimpleImputer(strategy="constant"), pre.OneHotEncoder()), ["town"]),
]


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("branch", BRANCHES, ids=lambda each: str(each[0]))
def test_every_step(branch, output, export):
    columns = ColumnTransformer(
        [("own", *branch), ("time", svm.RangeScaler(), ["when"])], transformer_weights={"time": 2}
    )
    if "OneHot" not in str(branch) and "KBins" not in str(branch):  # those are sparse
        columns.set_output(transform=output)
    model = make_pipeline(clone(columns), svm.SVC()).fit(TABLE[TRAINING], labels(3)[TRAINING])
    assert_same(export(model), model, TABLE[100:])


PRICES = RANDOM.choice([4.99, 9.99, 14.99, 19.99, 0.3, 29.99], (400, 1))
TIMES = TABLE[["when"]].mask(TABLE[["Solar.R"]].isna().to_numpy())
FILLED = make_pipeline(impute.SimpleImputer(), pre.StandardScaler())


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (pre.KBinsDiscretizer(4), PRICES),
        (pre.Binarizer(threshold=0.3), PRICES),
        (pre.QuantileTransformer(n_quantiles=30), PRICES),
        (pre.KBinsDiscretizer(4), TABLE[["when"]].round()),
        (pre.Binarizer(threshold=1.7e9), TABLE[["when"]].round()),
        (make_union(impute.MissingIndicator(), FILLED), TIMES),
        (make_column_transformer((FILLED, [0]), (impute.MissingIndicator(), [0])), TIMES),
    ],
)
def test_float32_moves_no_value_across_an_edge_or_out_of_sight(step, X, export):
    model = make_pipeline(clone(step), svm.SVR()).fit(X, TARGET)
    assert_same(export(model), model, X)


def test_a_search_may_end_the_pipeline(export):
    model = make_pipeline(pre.StandardScaler(), SVCCV(C=[1], gamma=[1])).fit(ROWS, labels(2))
    assert_same(export(model), model, ROWS)


def test_the_names_of_columns_and_the_order_of_classes_carry_over(export):
    columns = make_column_transformer(
        (impute.SimpleImputer(), ["Solar.R", "age (years)", "label"]),
        (pre.StandardScaler(), ["when"]),
        (pre.OneHotEncoder(), ["town", "dose"]),
    )
    session = export(make_pipeline(columns, svm.SVC(gamma=0.1)).fit(TABLE, labels(3)))
    narrow = dict.fromkeys(["Solar.R", "age (years)", "label"], np.float32)
    assert input_types(session) == narrow | {"when": np.float64, "town": object, "dose": np.float64}
    assert [each.name for each in session.get_outputs()] == ["label_", "probabilities"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["a", "b", "é"]
    with pytest.raises(Exception, match="a category is unknown"):
        run(session, TABLE.assign(town="Bern"))
    with pytest.raises(Exception, match="a value is missing or infinite"):
        run(session, TABLE.assign(when=np.nan))


def test_another_step_goes_through_skl2onnx_if_that_works(export):
    pytest.importorskip("skl2onnx", exc_type=ImportError)
    model = make_pipeline(KMeans(3, random_state=0), pre.StandardScaler(), svm.SVR())
    X = np.add(ROWS, [1e4, 0, 0])
    assert_same(export(model.fit(X, TARGET)), model, X)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (svm.SVC(kernel=lambda A, B: A @ B.T), ROWS, "code of its own"),
        (svm.SVC(kernel=strings.Spectrum()), TABLE.note.tolist(), "objects"),
        (make_pipeline(pre.FunctionTransformer(np.cos), svm.SVC()), ROWS, "the function in"),
        (make_pipeline(pre.SplineTransformer(), svm.SVC()), ROWS, "SplineTransformer"),
        (make_pipeline(TfidfVectorizer(), svm.SVC()), TABLE.note, "TfidfVectorizer"),
        (
            make_pipeline(ColumnTransformer([], remainder="passthrough"), svm.SVC()),
            pd.DataFrame({"": TARGET}),
            "needs a name",
        ),
        (
            make_pipeline(pre.OneHotEncoder(), svm.SVC()),
            [["a"], [""], [None], ["b"]] * 100,
            "missing text",
        ),
    ],
)
def test_what_cannot_be_expressed_is_refused_with_the_reason(model, X, reason, export, tmp_path):
    with pytest.raises(InputError, match=reason):
        export(model.fit(X, labels(2)))
    assert not list(tmp_path.iterdir())


def test_a_graph_that_predicts_otherwise_is_not_written(export, monkeypatch):
    right = machines.machine_values
    monkeypatch.setattr(machines, "machine_values", lambda model, x: right(model, x) + 1e-3)
    with pytest.raises(InputError, match="would not predict as this model does"):
        export(svm.SVC().fit(ROWS, labels(2)))


def test_neither_skl2onnx_nor_scikit_learns_svm_is_needed(export, monkeypatch):
    model = make_pipeline(pre.StandardScaler(), svm.SVC(probability=True)).fit(ROWS, labels(3))
    for name in ("skl2onnx", "sklearn.svm"):
        monkeypatch.setitem(sys.modules, name, None)
    assert_same(export(model), model, ROWS)
