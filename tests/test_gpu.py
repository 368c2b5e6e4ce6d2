"""The GPU operator. Without a GPU, NumPy stands in for CuPy, whose interface it shares."""

import importlib.util
import sys
import types

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel, sigmoid_kernel

from dualgap import solve
from dualgap._support.arrays import EPSILON
from dualgap.errors import InputError
from dualgap.formulations import CSVM
from dualgap.gram.outputs import summed_error
from dualgap.kernels import RBF, Laplacian, OnGPU, Polynomial, Sigmoid

random = np.random.default_rng(0)
X = random.normal(size=(2500, 6))
y = X[:, 0] * X[:, 1] + 0.3 * random.normal(size=2500) > 0


@pytest.fixture
def cupy(monkeypatch):
    if not importlib.util.find_spec("cupy"):
        stand_in = types.SimpleNamespace(**vars(np), asnumpy=np.asarray)
        monkeypatch.setitem(sys.modules, "cupy", stand_in)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "K"),
    [
        (RBF(0.3), lambda: rbf_kernel(X, gamma=0.3)),
        (Polynomial(3, 0.2, 1), lambda: polynomial_kernel(X, degree=3, gamma=0.2, coef0=1)),
        (Sigmoid(0.1, -1), lambda: sigmoid_kernel(X, gamma=0.1, coef0=-1)),
    ],
)
def test_products_are_the_kernels(cupy, kernel, K, form):
    weights, every = np.cos(np.arange(len(X))), np.arange(len(X))
    found = OnGPU(kernel).gram(form(X)).product(every[::-1], every, weights)
    np.testing.assert_allclose(found[::-1], K() @ weights, atol=1e-10)


@pytest.mark.parametrize("gamma", [0.01, 1, 300])
def test_the_rounding_bound_holds_where_norms_cancel(cupy, gamma):
    gram, every = OnGPU(RBF(gamma)).gram(X + 1e3), np.arange(len(X))
    rows = (X + 1e3).astype(np.longdouble)
    signs = np.where(y, 1.0, -1.0)  # as in a model, whose terms cancel
    exact = np.exp(-gamma * ((rows[:200, None] - rows) ** 2).sum(axis=2)) @ signs
    error = np.abs(gram.product(every, every, signs)[:200] - exact)
    assert (error <= EPSILON * gram.envelope[:200] * summed_error(gram.envelope)).all()


def test_the_optimum_is_the_cpus(cupy):
    cpu, gpu = (solve(CSVM(), X, y, kernel=k, gap=1e-8) for k in (RBF(0.3), OnGPU(RBF(0.3))))
    assert gpu.converged
    assert gpu.certificate.primal == pytest.approx(cpu.certificate.primal, rel=2e-8)
    np.testing.assert_allclose(gpu.decision_function(X), cpu.decision_function(X), atol=1e-3)


def test_what_cannot_run_there_is_refused(monkeypatch):
    with pytest.raises(InputError, match="takes RBF"):
        OnGPU(Laplacian())
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r"dualgap\[gpu\]"):
        solve(CSVM(), X, y, kernel=OnGPU(RBF()))
