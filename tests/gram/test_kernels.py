import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from dualgap import InputError
from dualgap._support.compiled import simd
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial, Precomputed, Sigmoid

KERNELS = [
    (Linear(), pairwise.linear_kernel),
    (Polynomial(3, 0.2, 1.0), lambda A, B: pairwise.polynomial_kernel(A, B, 3, 0.2, 1.0)),
    (RBF(0.1), lambda A, B: pairwise.rbf_kernel(A, B, 0.1)),
    (Laplacian(0.1), lambda A, B: pairwise.laplacian_kernel(A, B, 0.1)),
    (Sigmoid(0.2, -0.5), lambda A, B: pairwise.sigmoid_kernel(A, B, 0.2, -0.5)),
    (
        2 * RBF(0.1) + Linear() * (lambda A, B: A @ B.T),
        lambda A, B: 2 * pairwise.rbf_kernel(A, B, 0.1) + (A @ B.T) ** 2,
    ),
]


@pytest.mark.parametrize(("kernel", "expected"), KERNELS)
@pytest.mark.parametrize(
    ("features", "density"), [(1, 1.0), (7, 0.5), (40, 1.0), (80, 0.1), (9000, 0.001)]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_values_and_products_match_scikit_learn(kernel, expected, features, density, form):
    random = np.random.default_rng(features)
    A, B = (
        random.normal(size=(n, features)) * (random.random((n, features)) < density)
        for n in (37, 131)
    )
    A[5], B[7] = A[4], B[6]
    np.testing.assert_allclose(kernel(form(A), form(B)), expected(A, B), rtol=1e-11, atol=1e-12)

    np.testing.assert_allclose(
        kernel(form(A[:1]), form(B)), expected(A[:1], B), rtol=1e-11, atol=1e-12
    )

    gram, K, weights = kernel.gram(kernel.rows(form(B))), expected(B, B), random.normal(size=131)
    rows, cols = random.permutation(131)[:70], random.permutation(131)
    np.testing.assert_allclose(gram.diagonal, K.diagonal(), rtol=1e-11, atol=1e-12)
    for precision, error in ((np.float64, 1e-12), (np.float32, 1e-5)):
        product = gram.product(rows, cols, weights, precision)
        np.testing.assert_allclose(
            product, K[np.ix_(rows, cols)] @ weights, atol=error * 20 * abs(K).max()
        )
    expanded = kernel.basis(kernel.rows(form(B))).expand(kernel.rows(form(A)), weights)
    np.testing.assert_allclose(expanded, expected(A, B) @ weights, atol=1e-11 * abs(K).max())


@pytest.mark.parametrize(("precision", "limit"), [(np.float64, 600), (np.float32, 50)])
def test_exp_is_good_to_a_few_ulp(precision, limit):
    @numba.njit
    def exponentiate(values):
        for at in range(0, values.size, simd.WIDE_BYTES // values.itemsize):
            simd.store(values, at, simd.exp(simd.load_wide(values, at)))

    x = np.random.default_rng(0).uniform(-limit, 0, 2**16).astype(precision)
    exponentiate(values := x.copy())
    np.testing.assert_allclose(values, np.exp(x.astype(float)), rtol=3 * np.finfo(precision).eps)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("share", [1.0, 0.7, 0.3])
def test_timestamps_do_not_cancel(form, share):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 100)) * (random.random((60, 100)) < 0.05)
    X[:, 3] = (1.7e9 + random.random(60)) * (random.random(60) < share)
    np.testing.assert_allclose(
        RBF(0.5)(form(X)), np.exp(-0.5 * cdist(X, X, "sqeuclidean")), atol=1e-13
    )


def test_hashed_features_need_no_wide_memory():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [5, 2**31 - 3, 5], [0, 2, 3]), (2, 2**31 - 1))
    assert RBF(0.1)(X)[0, 1] == pytest.approx(np.exp(-0.8))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RBF(-1), "gamma"),
        (lambda: Polynomial(2.5), "whole"),
        (lambda: -1 * RBF(), "multiplier"),
        (lambda: RBF() + Precomputed(), "combine the matrices"),
        (lambda: RBF()(np.ones((2, 3)), np.ones((2, 4))), "different shapes"),
    ],
)
def test_bad_kernels_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
