import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import ROOT, sample

from dualgap import InputError, audit, load, save, svm
from dualgap.formulations import LSSVM
from dualgap.kernels import RBF, Linear
from dualgap.solvers import SMO

X, y, _ = sample(classes=3)
FRAME, WORDS = pd.DataFrame(X, columns=list("abcd")), np.array(["é", "=1+1", "c d"], object)[y]


@pytest.mark.parametrize(
    ("model", "rows", "targets"),
    [
        *((getattr(svm, name)(), X, y) for name in svm.__all__ if name != "RangeScaler"),
        (
            svm.SVC(probability=True, class_weight={"é": 2}, random_state=np.random.RandomState(0)),
            FRAME,
            WORDS,
        ),
        (
            svm.SVC(kernel=2 * RBF(0.3) + Linear(), multiclass="ecoc", solver=SMO(False)),
            sparse.csr_array(X),
            y,
        ),
        (svm.SVC(C=np.inf, machine_params={(0, 1): {"gamma": 2.0}}), X, y),
        (svm.SVC(kernel="precomputed"), X @ X.T, y),
        (svm.SVR(epsilon=100), X, y),
        (svm.FormulationClassifier(LSSVM(3.0)), X, y > 0),
        (
            make_pipeline(StandardScaler(), MinMaxScaler(), svm.RangeScaler(), svm.NuSVC()),
            FRAME,
            WORDS,
        ),
    ],
)
def test_a_model_comes_back_whole(model, rows, targets, tmp_path):
    save(model.fit(rows, targets), tmp_path / "m")
    loaded = load(tmp_path / "m")
    for method in ("predict", "decision_function", "predict_proba"):
        if hasattr(model, method):
            np.testing.assert_array_equal(
                getattr(loaded, method)(rows), getattr(model, method)(rows)
            )
    save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
    if not hasattr(model, "steps"):
        assert loaded.certificate_ == model.certificate_
    np.testing.assert_array_equal(
        clone(loaded).fit(rows, targets).predict(rows), model.predict(rows)
    )


def test_version_3_files_open():
    """The file stays for good. LIBLINEAR solves the same problem."""
    rows = np.random.RandomState(0).rand(40, 3)
    model, labels = load(ROOT / "tests" / "stored" / "v3-joint.dualgap"), rows.argmax(axis=1)
    peer = peers.LinearSVC(C=5, multi_class="crammer_singer", fit_intercept=False, tol=1e-9).fit(
        rows, labels
    )
    np.testing.assert_allclose(
        model.decision_function(rows), peer.decision_function(rows), atol=1e-3
    )
    assert model.certificate_.checked


def test_version_2_files_open():
    """The file stays for good. Its rank is full, so scikit-learn's exact fit is the expected one."""
    rows = np.random.RandomState(0).rand(40, 3)
    model, labels = load(ROOT / "tests" / "stored" / "v2-low-rank.dualgap"), rows.argmax(axis=1)
    peer = peers.SVC(C=5, gamma=0.5, tol=1e-9).fit(rows, labels)
    np.testing.assert_allclose(
        model.decision_function(rows), peer.decision_function(rows), atol=1e-4
    )
    assert (model.rank, model.max_time) == (40, 60)
    assert model.certificate_.rank is not None
    assert abs(audit(model, rows, labels).relative_gap) < 1e-7


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_version_1_files_open(name):
    """These files stay for good. scikit-learn refits what they hold, as the expected values."""
    random = np.random.RandomState(0)
    rows = pd.DataFrame(random.rand(40, 3), columns=["a", "b", "c"])
    model = load(ROOT / "tests" / "stored" / f"v1-{name}.dualgap")
    if name == "classifier":
        peer = make_pipeline(MinMaxScaler((-1, 1)), peers.SVC(C=5, gamma=0.5, tol=1e-9))
        peer.fit(rows, np.array(["p", "q", "r"])[rows.to_numpy().argmax(axis=1)])
        np.testing.assert_allclose(
            model.decision_function(rows), peer.decision_function(rows), atol=1e-5
        )
        np.testing.assert_array_equal(
            model.classes_[model.predict_proba(np.eye(3) * 0.9 + rows[:3] * 0).argmax(axis=1)],
            ["p", "q", "r"],
        )
    else:
        peer = make_pipeline(StandardScaler(), peers.NuSVR(C=5, gamma=0.5, tol=1e-9)).fit(
            rows, rows.a * rows.b
        )
        np.testing.assert_allclose(model.predict(rows), peer.predict(rows), atol=1e-5)
    assert model[-1].C == 5
    assert abs(model[-1].certificate_.relative_gap) < 1e-9


def test_damage_anywhere_is_reported_or_harmless(tmp_path):
    model, path = svm.SVC().fit(X, y), tmp_path / "m"
    save(model, path)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 41):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(content)
            try:
                np.testing.assert_array_equal(
                    load(path).decision_function(X), model.decision_function(X)
                )
            except InputError:
                refused += 1
    assert refused > 1.5 * len(whole) / 41


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "dualgap-model", "version": 99}))
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load(tmp_path / "m")


@pytest.mark.parametrize(
    ("model", "file_format", "cause"),
    [
        (svm.SVC(kernel=lambda A, B: A @ B.T), "dualgap", "holds no code"),
        (svm.SVC(kernel="laplacian"), "libsvm", "cannot hold the kernel"),
        (svm.SVC(multiclass="ovr"), "libsvm", "one against one"),
        (peers.SVC(), "dualgap", "from dualgap.svm"),
    ],
)
def test_a_failed_save_keeps_the_old_file(model, file_format, cause, tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(InputError, match=cause):
        save(model.fit(X, y), tmp_path / "m", format=file_format)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]
