from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline
from support import board, sample

from dualgap import InputError, audit, load, save, svm
from dualgap.analysis import compress

X, TARGET, _ = sample("regression", rows=300)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "linear"])
@pytest.mark.parametrize("kind", [svm.SVC, svm.SVR])
def test_the_distance_is_exact_and_bounds_the_change(kind, kernel, form):
    model = kind(kernel=kernel, gamma=0.2, coef0=1).fit(
        form(X), TARGET if kind is svm.SVR else TARGET > 0
    )
    small = compress(model, form(X), size=8)
    assert (type(small), small.certificate_) == (kind, None)
    assert small.support_vectors_.shape[0] <= 8
    centres = np.vstack([dense(each.support_vectors_) for each in (model, small)])
    coef = np.append(dense(model.dual_coef_), -dense(small.dual_coef_))
    K = pairwise_kernels(centres, metric=kernel, filter_params=True, gamma=0.2, coef0=1, degree=3)
    assert small.compression_.distance**2 == pytest.approx(coef @ K @ coef, rel=1e-6, abs=1e-9)
    values = [getattr(each, "decision_function", each.predict)(form(X)) for each in (model, small)]
    assert small.compression_.change == pytest.approx(
        np.abs(values[0] - values[1]).max(), abs=1e-12
    )
    assert small.compression_.change <= small.compression_.bound


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_no_nudge_of_the_centres_brings_w_nearer(kernel):
    model = svm.SVR(kernel=kernel, gamma=0.2, coef0=1).fit(X, TARGET)
    k = partial(pairwise_kernels, metric=kernel, gamma=0.2, coef0=1, filter_params=True)

    def captured(Z):
        outputs = k(Z, model.support_vectors_) @ model.dual_coef_[0]
        return outputs @ np.linalg.solve(k(Z), outputs)

    def slope(Z):
        return np.linalg.norm(
            approx_fprime(Z.ravel(), lambda z: captured(z.reshape(Z.shape)), 1e-6)
        )

    moved, chosen = (compress(model, X, size=5, max_iter=n).support_vectors_ for n in (150, 0))
    assert captured(moved) > captured(chosen)
    assert slope(moved) < slope(chosen) / 20


def test_a_tenth_of_the_centres_draws_the_same_board():
    (rows, y), (new, _) = board(2000), board(2000, seed=1)
    model = svm.SVC(gamma=2).fit(rows, y)
    small = compress(model, rows, size=len(model.support_) // 10)
    assert (small.predict(new) == model.predict(new)).mean() > 0.99


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_too_small_for_w_keeps_the_labels_and_the_zeros(kernel, classes):
    rows = sparse.random_array((600, 40), density=0.15, format="csr", rng=0)
    model = svm.SVC(kernel=kernel, gamma=0.3, C=10).fit(
        rows, rows[:, :9].sum(axis=1).argsort().argsort() * classes // 600
    )
    small, chosen = (compress(model, rows, size=20, max_iter=n) for n in (None, 0))
    changed = [np.mean(each.predict(rows) != model.predict(rows)) for each in (small, chosen)]
    assert changed[0] < changed[1]
    assert small.support_vectors_.nnz == chosen.support_vectors_.nnz


@pytest.mark.parametrize("tolerance", [1e-9, 0.05, 1.0])
def test_a_tolerance_holds_far_from_the_data_too(tolerance):
    model, far = svm.SVR(gamma=0.1).fit(X, TARGET), 3 * sample(rows=2000, seed=3)[0]
    small = compress(model, X, tolerance=tolerance)
    assert (
        np.abs(small.predict(far) - model.predict(far)).max()
        <= small.compression_.bound
        <= tolerance
    )
    assert (len(small.support_) < len(model.support_) / 2) == (tolerance > 1e-9)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_many_classes_save_export_and_fit_again(multiclass, tmp_path):
    y = sample(rows=300, classes=4)[1]
    model = make_pipeline(
        svm.RangeScaler(), svm.SVC(multiclass=multiclass, probability=True, warm_start=True)
    ).fit(X, y)
    small = compress(model, X, size=60)
    assert small[-1].support_vectors_.shape == (60, 4)
    assert model[-1].certificate_ is not None
    np.testing.assert_allclose(small.predict_proba(X), model.predict_proba(X), atol=0.05)
    save(small, tmp_path / "m")
    assert repr(load(tmp_path / "m")[-1].compression_) == repr(small[-1].compression_)
    assert (load(tmp_path / "m").predict(X) == small.predict(X)).all()
    assert (small[-1].as_sklearn().predict(small[0].transform(X)) == small.predict(X)).all()
    with pytest.raises(InputError, match="not training rows"):
        audit(small, X, y)
    assert small.fit(X, y)[-1].compression_ is None
    assert (small.predict(X) == clone(model).fit(X, y).predict(X)).all()


@pytest.mark.parametrize(
    "options", [{}, {"size": 3, "tolerance": 1}, {"size": 0}, {"tolerance": -1}]
)
def test_bad_sizes(options):
    with pytest.raises(InputError, match=r"size|tolerance"):
        compress(svm.SVR().fit(X, TARGET), X, **options)
