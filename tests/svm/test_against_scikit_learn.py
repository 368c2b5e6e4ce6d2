import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import sample

from dualgap import InputError, audit, svm
from dualgap.kernels import RBF

SHARED_NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def expected_failures(estimator):
    """Those that scikit-learn lists for its own SVMs."""
    names = [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ]
    if isinstance(estimator, svm.NuSVC):
        names.append("check_class_weight_classifiers")
    return (
        {}
        if isinstance(estimator, svm.RangeScaler)
        else dict.fromkeys(names, "as scikit-learn's SVMs")
    )


@pytest.mark.filterwarnings("ignore::dualgap.errors.DualgapWarning")
@parametrize_with_checks(
    [getattr(svm, name)() for name in svm.__all__], expected_failed_checks=expected_failures
)
def test_estimator_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_parameters_and_defaults(name):
    ours = getattr(svm, name)().get_params()
    for key, parameter in inspect.signature(getattr(peers, name)).parameters.items():
        assert ours[key] == (False if key == "probability" else parameter.default)


def test_scikit_learns_own_parameters_are_accepted():
    X, y, _ = sample()
    assert not hasattr(svm.SVC(**peers.SVC().get_params()).fit(X, y), "predict_proba")


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", SHARED_NAMES)
def test_decision_values_and_attributes(name, seed):
    task = "regression" if "SVR" in name else "classification"
    X, y, weights = sample(task, rows=90, seed=seed, classes=2 + seed % 3)
    X, new = X + (name == "OneClassSVM") * 2, sample(rows=20, seed=99)[0]
    weights = weights + 0.5 if seed % 2 else None
    params = [
        {"kernel": "rbf"},
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1, "degree": 2},
        {"gamma": "auto"},
    ][seed % 4]
    if "SVC" in name:
        params = {**params, "decision_function_shape": "ovo" if seed % 5 else "ovr"}
    if name == "SVC" and seed > 6:
        params = {**params, "class_weight": {0: 3.0} if seed % 2 else "balanced"}
    if name == "NuSVC":
        params = {
            **params,
            "nu": 0.71,
        }  # νn/2 is not whole, so some support vector is free and b is unique
    if seed >= 6:
        X, new = sparse.csr_matrix(X), sparse.csr_matrix(new)
    ours, peer = (
        getattr(module, name)(tol=1e-8, **params).fit(X, y, sample_weight=weights)
        for module in (svm, peers)
    )
    scale = np.abs(values(peer, new)).max()
    np.testing.assert_allclose(values(ours, new), values(peer, new), atol=2e-4 * scale)
    np.testing.assert_allclose(ours.predict(new), peer.predict(new), atol=2e-4 * scale)
    np.testing.assert_array_equal(ours.support_, peer.support_)
    np.testing.assert_array_equal(ours.n_support_, peer.n_support_)
    assert (ours.shape_fit_, ours.fit_status_, np.shape(ours.n_iter_)) == (
        peer.shape_fit_,
        0,
        np.shape(peer.n_iter_),
    )
    for attribute in (
        "dual_coef_",
        "intercept_",
        "support_vectors_",
        "coef_",
        "offset_",
        "class_weight_",
        "classes_",
    ):
        assert hasattr(ours, attribute) == hasattr(peer, attribute)
        if hasattr(peer, attribute):
            mine, theirs = getattr(ours, attribute), getattr(peer, attribute)
            assert (sparse.issparse(mine), mine.shape) == (sparse.issparse(theirs), theirs.shape)
            np.testing.assert_allclose(
                dense(mine), dense(theirs), atol=2e-3 * abs(dense(theirs)).max()
            )
    assert audit(peer, X, y, weights).relative_gap < 1e-4
    assert (
        audit(ours, X, y, weights).dual == pytest.approx(ours.certificate_.dual, rel=1e-6)
        or len(ours.intercept_) > 1
    )


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_at_least_as_accurate_as_libsvm_at_the_same_tol(name):
    for seed in range(5):
        X, y, _ = sample("regression" if "SVR" in name else "classification", rows=400, seed=seed)
        ours, peer = (getattr(module, name)().fit(X, y) for module in (svm, peers))
        assert ours.certificate_.kkt_violation <= 1e-3
        assert ours.certificate_.relative_gap <= audit(peer, X, y).relative_gap


def test_audit_sees_a_sloppy_fit_and_the_wrong_data():
    X, y, _ = sample(rows=300, classes=3)
    sloppy = make_pipeline(StandardScaler(), peers.SVC(tol=0.5)).fit(X, y)
    certificate = audit(sloppy, X, y)
    assert (
        certificate.relative_gap == max(each.relative_gap for each in certificate.machines) > 1e-3
    )
    assert len(certificate.machines) == 3
    with pytest.raises(InputError, match="training data"):
        audit(sloppy, X[::-1], y)


def test_kernel_forms_agree():
    X, y, _ = sample(classes=3)
    expected = svm.SVC(gamma=0.3, gap=1e-12).fit(X, y).decision_function(X)
    for kernel, rows in [
        (RBF(0.3), X),
        (lambda A, B: rbf_kernel(A, B, gamma=0.3), X),
        ("precomputed", rbf_kernel(X, gamma=0.3)),
    ]:
        np.testing.assert_allclose(
            svm.SVC(kernel=kernel, gap=1e-12).fit(rows, y).decision_function(rows),
            expected,
            atol=1e-5,
        )
    np.testing.assert_allclose(
        svm.SVC(gamma=0.3, solver="clarabel", gap=1e-9).fit(X, y).decision_function(X),
        expected,
        atol=1e-3,
    )


def test_a_callable_kernel_takes_strings():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = svm.SVC(kernel=shared_letters).fit(["aab", "abc", "xyz", "xxy"], [0, 0, 1, 1])
    assert model.predict(["ba", "zy"]).tolist() == [0, 1]


def test_frames_labels_pipelines_searches_and_pickles():
    X, y, _ = sample(rows=120, classes=3)
    frame, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(np.array(["x", "y", "z"])[y])
    ours, peer = (
        GridSearchCV(
            make_pipeline(StandardScaler(), module.SVC(tol=1e-6)), {"svc__C": [0.1, 10]}, n_jobs=2
        ).fit(frame, labels)
        for module in (svm, peers)
    )
    np.testing.assert_array_equal(
        ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"]
    )
    np.testing.assert_array_equal(
        ours.predict(frame), pickle.loads(pickle.dumps(ours)).predict(frame)
    )
    with pytest.raises(ValueError, match="feature names"):
        svm.SVC().fit(frame, labels).predict(frame[list("dcba")])
