"""Rows on which kernel values round badly, and those values in long double."""

import numpy as np
import pytest
from scipy import sparse

from dualgap._support.arrays import EPSILON
from dualgap.kernels import RBF, Laplacian, Polynomial, Sigmoid

needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).eps >= EPSILON, reason="long double is no wider than float64"
)


def normal(count, width, seed=0):
    return np.random.default_rng(seed).normal(scale=width**-0.5, size=(count, width))


def thinned(X, share):
    return sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < share) / share**0.5)


def with_timestamps(X):
    stamps = 1.7e9 + np.random.default_rng(2).uniform(0, 3, (X.shape[0], 1))
    return sparse.hstack([X, stamps], "csr") if sparse.issparse(X) else np.hstack([X, stamps])


def in_long_double(kernel, X, rows):
    """K[rows], from the kernel's definition."""
    X = (X.toarray() if sparse.issparse(X) else X).astype(np.longdouble)
    if isinstance(kernel, RBF | Laplacian):
        power = 2 if isinstance(kernel, RBF) else 1
        distances = np.array([(np.abs(X - X[row]) ** power).sum(axis=1) for row in rows])
        return np.exp(-kernel.gamma * distances)
    argument = kernel.gamma * (X[rows] @ X.T) + kernel.coef0
    return np.tanh(argument) if isinstance(kernel, Sigmoid) else argument**kernel.degree


def clustered(count, width):
    """Near neighbours that are far from the centre, so that norms cancel and k is still large."""
    return normal(10, width)[np.arange(count) % 10] + 0.03 * normal(count, width, seed=1)


def among_zeros(X):
    return sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 100))], "csr")


HARD = {
    "RBF": (RBF(0.5), lambda: normal(2000, 6)),
    "RBF, small gamma": (RBF(1e-6), lambda: normal(2000, 6)),
    "RBF, norms cancel": (RBF(50), lambda: clustered(2000, 20)),
    "RBF, norms cancel, narrow": (RBF(30), lambda: clustered(2000, 3)),
    "RBF, large gamma": (RBF(3000), lambda: clustered(2000, 3)),
    "RBF, wide": (RBF(60), lambda: clustered(700, 500)),
    "RBF, offset": (RBF(1), lambda: normal(2000, 6) + 1e6),
    "RBF, timestamps": (RBF(1), lambda: with_timestamps(normal(2000, 6))),
    "RBF, sparse": (RBF(2), lambda: thinned(normal(2000, 100), 0.1)),
    "RBF, sparse, large gamma": (RBF(100), lambda: thinned(normal(2000, 100), 0.02)),
    "RBF, sparse neighbours": (RBF(30), lambda: among_zeros(clustered(2000, 3))),
    "RBF, sparse, some shared": (
        RBF(30),
        lambda: among_zeros(
            np.hstack([thinned(normal(2000, 9), 0.3).toarray() / 99, clustered(2000, 6)])
        ),
    ),
    "RBF, sparse timestamps": (RBF(1), lambda: with_timestamps(thinned(normal(2000, 100), 0.1))),
    "Laplacian": (Laplacian(0.1), lambda: normal(2000, 60)),
    "Laplacian, large gamma": (Laplacian(100), lambda: clustered(2000, 3)),
    "Laplacian, timestamps": (Laplacian(1), lambda: with_timestamps(normal(2000, 6))),
    "Laplacian, sparse timestamps": (
        Laplacian(0.5),
        lambda: with_timestamps(thinned(normal(2000, 100), 0.1)),
    ),
    "polynomial": (Polynomial(3, 1, 1), lambda: normal(2000, 40)),
    "polynomial, neighbours": (Polynomial(5, 1, 0), lambda: clustered(2000, 6)),
    "polynomial, degree 9": (Polynomial(9, 2, -1), lambda: normal(2000, 6)),
    "polynomial, timestamps": (Polynomial(2, 1, 1), lambda: with_timestamps(normal(2000, 6))),
    "polynomial, sparse": (Polynomial(4, 1, 0), lambda: thinned(normal(2000, 100), 0.1)),
    "sigmoid": (Sigmoid(0.5, -1), lambda: normal(2000, 6)),
    "sigmoid, large gamma": (Sigmoid(300, 0), lambda: normal(2000, 40)),
    "sigmoid, sparse": (Sigmoid(1, 0.2), lambda: thinned(normal(2000, 100), 0.1)),
}
