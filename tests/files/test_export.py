"""Models that leave, to scikit-learn and to svm-predict."""

import itertools
import pickle
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from support import needs_libsvm, sample

from dualgap import InputError, formulations, load, save, svm
from dualgap.selection import SVCCV
from dualgap.svm.base import as_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:.*prob.*:FutureWarning")
X, TARGET, _ = sample("regression", rows=120)
NEW = sample(rows=200, seed=1)[0].astype(np.float32)
CLASSIFIERS = [
    svm.SVC(),
    svm.SVC(kernel="poly", coef0=1, probability=True),
    svm.NuSVC(nu=0.8, kernel="linear"),
    svm.LSSVC(),
    svm.SVC(rank=20),
    svm.SVC(multiclass="ovr"),
    svm.FormulationClassifier(formulations.CrammerSinger()),
]
SINGLE = [
    svm.SVR(),
    svm.SVR(epsilon=50),
    svm.NuSVR(kernel="poly"),
    svm.LSSVR(rank=15),
    svm.LPSVR(),
    svm.OneClassSVM(),
]
CASES = [(model, sample(rows=120, classes=k)[1]) for model in CLASSIFIERS for k in (2, 4)]
CASES += [(model, TARGET) for model in SINGLE]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("model", "y"), CASES)
def test_scikit_learns_copy_predicts_the_same(model, y, form):
    model = clone(model).fit(form(X), y)
    pickled = pickle.dumps(model.as_sklearn())
    assert b"dualgap" not in pickled
    peer = pickle.loads(pickled)
    for method, tolerance in (
        ("predict", 1e-9),
        ("decision_function", 1e-9),
        ("predict_proba", 5e-3),
    ):
        if hasattr(model, method):
            found, ours = (getattr(each, method)(form(NEW)) for each in (peer, model))
            np.testing.assert_allclose(found, ours, atol=tolerance)


def test_a_search_and_a_precomputed_kernel_leave_with_their_names():
    frame, y = pd.DataFrame(X, columns=list("abcd")), TARGET > 0
    search = SVCCV().fit(frame, y)
    assert (search.as_sklearn().predict(frame) == search.predict(frame)).all()
    model = svm.SVR(kernel="precomputed").fit(X @ X.T, TARGET)
    np.testing.assert_allclose(model.as_sklearn().predict(NEW @ X.T), model.predict(NEW @ X.T))


def by_svm_predict(model, rows, folder, **options):
    save(model, folder / "m", format="libsvm", **options)
    dump_svmlight_file(rows, np.zeros(len(rows)), str(folder / "new"), zero_based=False)
    subprocess.run(["svm-predict", "-q", "new", "m", "out"], cwd=folder, check=True)
    return np.loadtxt(folder / "out")


@needs_libsvm
@pytest.mark.filterwarnings("ignore::dualgap.errors.DualgapWarning")
@pytest.mark.parametrize(
    ("kernel", "offset"),
    [*itertools.product(["linear", "rbf"], [0, 2000, 1e7]), ("poly", 0), ("poly", 2000)],
)
@pytest.mark.parametrize(
    "kind",
    [svm.SVC, svm.NuSVC, svm.LSSVC, svm.SVR, svm.NuSVR, svm.LSSVR, svm.LPSVR, svm.OneClassSVM],
)
def test_svm_predict_and_scikit_learn_agree_on_raw_columns(kind, kernel, offset, tmp_path):
    rows, new = (each * [10, 1, 1, 1] + [offset, 0, 0, 0] for each in (X, NEW.astype(float)))
    y = TARGET if "SVR" in kind.__name__ else sample(rows=120, classes=3)[1]
    shape = {"kernel": kernel, "gamma": 0.01, "degree": 2, "coef0": 1}
    model = kind(**shape, max_iter=20_000).fit(rows, y)
    found = [by_svm_predict(model, new, tmp_path), model.as_sklearn().predict(new)]
    expected = model.predict(new)
    for each in found:
        np.testing.assert_allclose(each, expected, atol=1e-4 * np.ptp(expected) + 1e-9)


@needs_libsvm
@pytest.mark.parametrize("model", [svm.SVC(rank=20), svm.SVC(kernel="linear")])
def test_svm_predict_reads_models_that_svm_train_cannot_make(model, tmp_path):
    model.fit(X, sample(rows=120, classes=3)[1])
    found = by_svm_predict(model, NEW, tmp_path, support_vectors=model.kernel != "linear")
    np.testing.assert_array_equal(found, model.predict(NEW))


@pytest.mark.filterwarnings("ignore::dualgap.errors.DualgapWarning")
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (svm.SVC(kernel="poly", gamma=0.01, max_iter=20_000), "would not predict"),
        (svm.NuSVC(kernel="poly", gamma=0.01, max_iter=20_000), "would not predict"),
        (svm.OneClassSVM(kernel="sigmoid", gamma=1.0), "zero on its rows"),
    ],
)
def test_a_model_that_is_lost_in_rounding_is_refused(model, reason, tmp_path):
    model.fit(X * [10, 1, 1, 1] + [1e7, 0, 0, 0], sample(rows=120, classes=3)[1])
    with pytest.raises(InputError, match=reason):
        save(model, tmp_path / "m", format="libsvm")


NOISE = np.random.default_rng(0).permutation(np.arange(120) % 5)  # so that many votes are tied


@pytest.mark.parametrize("setting", [{"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_ties_and_the_shape_of_the_scores_carry_over(setting, tmp_path):
    model = svm.SVC(C=10, **setting).fit(X, NOISE)
    peer = model.as_sklearn()
    np.testing.assert_array_equal(peer.predict(NEW), model.predict(NEW))
    np.testing.assert_allclose(peer.decision_function(NEW), model.decision_function(NEW))
    if model.break_ties:
        assert (model.predict(NEW) != svm.SVC(C=10).fit(X, NOISE).predict(NEW)).any()
        with pytest.raises(InputError, match="break_ties"):
            save(model, tmp_path / "m", format="libsvm")


@needs_libsvm
def test_a_libsvm_file_whose_labels_are_not_in_order(tmp_path):
    assert NOISE[:5].tolist() != sorted(NOISE[:5])
    dump_svmlight_file(X, NOISE, str(tmp_path / "rows"), zero_based=False)
    subprocess.run(
        ["svm-train", "-q", "-b", "1", "-c", "10", "rows", "m"], cwd=tmp_path, check=True
    )
    model = load(tmp_path / "m")
    peer = pickle.loads(pickle.dumps(model.as_sklearn()))
    assert peer.classes_.tolist() == [0, 1, 2, 3, 4]
    assert (model.predict(NEW) != model.decision_function(NEW).argmax(axis=1)).any()
    np.testing.assert_array_equal(peer.predict(NEW), model.predict(NEW))
    np.testing.assert_allclose(peer.decision_function(NEW), model.decision_function(NEW))
    ours, theirs = (log_loss(NOISE, each.predict_proba(X)) for each in (model, peer))
    assert theirs == pytest.approx(ours, abs=1e-2)


@pytest.mark.parametrize(("least", "span"), [(0, 1e-16), (0.3, 1e-16), (1.7e9, 1), (5, 0), (-2, 7)])
def test_a_range_scaler_leaves_whatever_its_range(least, span):
    rows = pd.DataFrame({"a": least + span * np.array([0, 1, 0.5]), "b": [1.0, 2, 4]})
    step = make_column_transformer((svm.RangeScaler(), ["a"]), remainder=svm.RangeScaler())
    pickled = pickle.dumps(as_sklearn(make_pipeline(step).fit(rows)))
    assert b"dualgap" not in pickled
    np.testing.assert_allclose(
        pickle.loads(pickled).transform(rows), step.transform(rows), atol=1e-7
    )


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (svm.SVC(kernel="laplacian"), "lack the kernel Laplacian"),
        (svm.SVC(multiclass="ecoc"), "code matrix"),
        (svm.SVC(machine_params={(0, 1): {"gamma": 2.0}}), "one kernel for all"),
    ],
)
def test_what_cannot_be_expressed_is_refused_with_the_reason(model, reason):
    with pytest.raises(InputError, match=reason):
        model.fit(X, sample(rows=120, classes=3)[1]).as_sklearn()


@pytest.mark.timeout(120, method="thread")  # a signal does not reach LIBSVM's loop
@pytest.mark.parametrize(("gamma", "degree"), [(1e6, 3), (1e18, 3), (1e6, 9)])
@pytest.mark.parametrize("kind", [svm.OneClassSVM, svm.SVC, svm.SVR])
def test_a_kernel_for_rows_in_tiny_units_leaves_as_it_does_in_plain_ones(kind, gamma, degree):
    y, unit = 1 * (TARGET > 0), (0.1 / gamma) ** 0.5
    model = kind(kernel="poly", gamma=gamma, degree=degree, coef0=1).fit(unit * X, y)
    peer, new = model.as_sklearn(), unit * NEW.astype(float)
    method = "predict" if kind is svm.SVR else "decision_function"
    assert (peer.gamma, peer.degree) == (gamma, degree)
    np.testing.assert_allclose(getattr(peer, method)(new), getattr(model, method)(new), atol=1e-9)


def test_a_range_scaler_that_is_not_fitted_does_not_leave():
    with pytest.raises(NotFittedError):
        svm.RangeScaler().as_sklearn()
