"""The bounds on rounding, on which every proof rests, against long double."""

import numpy as np
import pytest
from rounding import HARD, in_long_double, needs_long_double, normal

from dualgap._support.arrays import EPSILON
from dualgap.gram.cached import CachedGram
from dualgap.gram.general import CallableGram, StoredGram
from dualgap.gram.norms import exact_norm, low_rank_norm
from dualgap.gram.nystrom import Span
from dualgap.gram.outputs import Outputs
from dualgap.kernels import RBF
from dualgap.solvers.smo.stack import StackOutputs

pytestmark = needs_long_double

WEIGHTS = {
    "sorted by sign": lambda count: np.where(np.arange(count) < count // 2, 0.9, -0.9),
    "alternating": lambda count: 0.9 * (-1.0) ** np.arange(count),
    "a rare class": lambda count: np.where(np.arange(count) < 5, 0.9 * (1 - count / 5), 0.9),
    "one sign": lambda count: np.full(count, 0.9),
}


@pytest.mark.parametrize("name", HARD)
def test_each_value_is_within_the_envelope(name):
    kernel, X = HARD[name][0], HARD[name][1]()
    gram, every = kernel.gram(X), np.arange(X.shape[0])
    rows = every[::41]
    error = np.abs(gram.block(rows, every) - in_long_double(kernel, X, rows))
    assert (error <= EPSILON * np.outer(gram.envelope[rows], gram.envelope)).all()


def assert_within_noise(values, noise, kernel, X, coef):
    rows = np.arange(0, len(X), len(X) // 100)
    exact = (in_long_double(kernel, X, rows) * coef).sum(axis=1)
    assert (np.abs(values[rows] - exact) <= noise[rows]).all()
    assert noise.max() < 1000 * EPSILON * np.abs(coef).sum()


OPERATORS = {
    "compiled": (20_000, lambda kernel, X: kernel.gram(X)),
    "stored": (4000, lambda kernel, X: StoredGram(kernel.matrix(X, X), kernel.gram(X).envelope)),
    "cached": (4000, lambda kernel, X: CachedGram(kernel.gram(X))),
    "by blocks": (6000, lambda kernel, X: CallableGram(kernel.matrix, X)),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("operator", OPERATORS)
def test_long_sums(operator, weights):
    count, gram_of = OPERATORS[operator]
    kernel, X, coef = RBF(1e-3), normal(count, 2), WEIGHTS[weights](count)
    outputs = Outputs(gram_of(kernel, X))
    assert_within_noise(outputs(coef), outputs.noise, kernel, X, coef)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_sums_that_share_a_pass(weights):
    kernel, X = RBF(1e-3), normal(6000, 2)
    gram, coefs = kernel.gram(X), np.outer([1, 0.7, -0.3], WEIGHTS[weights](len(X)))
    operators = [Outputs(gram) for _ in coefs]
    Outputs.share_a_pass(operators, coefs)
    for outputs, coef in zip(operators, coefs, strict=True):
        assert_within_noise(outputs(coef), outputs.noise, kernel, X, coef)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_sums_over_many_twins(weights):
    kernel, X = RBF(1e-3), np.repeat(normal(4, 2), 5000, axis=0)
    outputs, coef = Outputs(kernel.gram(X)), WEIGHTS[weights](len(X))
    assert_within_noise(outputs(coef), outputs.noise, kernel, X, coef)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_stacks_sums(weights):
    kernel, X, every = RBF(1e-3), normal(1300, 2), np.arange(1300)
    outputs = StackOutputs(kernel.gram(X), every[None], np.array([len(X)]), every[:0], 1)
    coef = WEIGHTS[weights](len(X))
    values = outputs(coef[None, None])
    assert_within_noise(values[0, 0], outputs.noise[0, 0], kernel, X, coef)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("count", [1000, 4000, 12_000])
def test_terms_that_are_all_equal(count, weights):
    kernel, X, coef = RBF(1e-18), normal(count, 2), WEIGHTS[weights](count) / 7
    outputs = Outputs(kernel.gram(X))
    assert_within_noise(outputs(coef), outputs.noise, kernel, X, coef)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("gamma", [1e-18, 1e-3, 1.0])
def test_the_norm_of_a_dual_point(gamma, weights):
    kernel, X = RBF(gamma), np.repeat(normal(40, 2), 200, axis=0)
    beta, zero = WEIGHTS[weights](len(X)) / 7, np.zeros(len(X))
    sums = beta.astype(np.longdouble).reshape(40, 200).sum(axis=1)
    exact = sums @ in_long_double(kernel, X[::200], np.arange(40)) @ sums
    found = exact_norm(kernel.gram(X), beta, zero, zero)
    assert abs(found.norm2 - exact) <= found.error < 1000 * EPSILON * np.abs(beta).sum() ** 2


def solved_in_long_double(matrix, sides):
    """By refinement, which gains five digits a turn on these matrices."""
    solution = np.zeros_like(sides)
    for _ in range(6):
        solution += np.linalg.solve(matrix.astype(float), (sides - matrix @ solution).astype(float))
    return solution


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("count", [300, 100_000])
@pytest.mark.parametrize("gamma", [1e-18, 1e-3, 1.0])
def test_the_norm_of_a_dual_point_at_low_rank(gamma, count, weights):
    kernel, X, beta = RBF(gamma), normal(count, 2), WEIGHTS[weights](count)
    span = Span(kernel.gram(X), np.arange(40))
    lines = in_long_double(kernel, X, span.rows)
    values = (lines * beta).sum(axis=1)
    exact = values @ solved_in_long_double(lines[:, span.rows], values)
    found = low_rank_norm(span, beta, np.zeros(count))
    assert abs(found.norm2 - exact) <= found.error < 1e-3 * max(exact, 1.0)
