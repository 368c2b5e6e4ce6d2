"""Models that leave: to scikit-learn, to ONNX Runtime and to svm-predict."""

import pickle
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from support import needs_libsvm, sample

from dualgap import InputError, formulations, save, svm
from dualgap.selection import SVCCV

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


def run_onnx(content, **inputs):
    return onnxruntime.InferenceSession(content).run(None, inputs)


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


@pytest.mark.parametrize(("model", "y"), CASES)
def test_onnx_runtime_predicts_the_same(model, y, tmp_path):
    model = clone(model).fit(X, y)
    save(model, tmp_path / "m.onnx", format="onnx")
    direct = skl2onnx.to_onnx(model.as_sklearn(), NEW[:1]).SerializeToString()
    for content in (direct, (tmp_path / "m.onnx").read_bytes()):
        np.testing.assert_allclose(
            run_onnx(content, X=NEW)[0].ravel(), model.predict(NEW), atol=1e-4
        )


def test_onnx_gives_our_probabilities_through_a_scaler(tmp_path):
    labels = np.array(["é", "b", "a"])[sample(rows=120, classes=3)[1]]
    model = make_pipeline(svm.RangeScaler(), svm.SVC(probability=True)).fit(X, labels)
    save(model, tmp_path / "m", format="onnx")
    predicted, chances = run_onnx(tmp_path / "m", X=NEW)
    assert predicted.tolist() == model.predict(NEW).tolist()
    np.testing.assert_allclose(chances, model.predict_proba(NEW), atol=5e-3)


def test_a_search_and_a_precomputed_kernel_leave_with_their_names():
    frame, y = pd.DataFrame(X, columns=list("abcd")), TARGET > 0
    search = SVCCV().fit(frame, y)
    assert (search.as_sklearn().predict(frame) == search.predict(frame)).all()
    model = svm.SVR(kernel="precomputed").fit(X @ X.T, TARGET)
    np.testing.assert_allclose(model.as_sklearn().predict(NEW @ X.T), model.predict(NEW @ X.T))


@needs_libsvm
@pytest.mark.parametrize(
    "model", [svm.LSSVC(), svm.SVC(rank=20), svm.SVC(kernel="linear"), svm.LPSVR()]
)
def test_svm_predict_reads_models_that_svm_train_cannot_make(model, tmp_path):
    model.fit(X, sample(rows=120, classes=3)[1])
    save(model, tmp_path / "m", format="libsvm", support_vectors=model.kernel != "linear")
    dump_svmlight_file(
        NEW.astype(float), np.zeros(len(NEW)), str(tmp_path / "new"), zero_based=False
    )
    subprocess.run(["svm-predict", "-q", "new", "m", "out"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out"), model.predict(NEW), atol=1e-5)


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
