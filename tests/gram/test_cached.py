"""The operator that keeps the lines of K."""

import numpy as np
import pytest
from rounding import HARD, normal
from sklearn.metrics.pairwise import rbf_kernel

from dualgap._support.threads import parallel_map
from dualgap.gram.cached import CachedGram
from dualgap.kernels import RBF


def requests(size):
    random = np.random.default_rng(0)
    return [
        (random.permutation(size)[:rows], random.choice(size, cols), random.normal(size=cols))
        for rows in (size, size - 9, size // 4)
        for cols in (0, 1, 70, size // 2)
    ]


def test_products_are_those_of_the_kernel():
    X = normal(600, 40)
    gram, K = CachedGram(RBF(0.7).gram(X)), rbf_kernel(X, gamma=0.7)
    for rows, cols, weights in requests(len(X)):
        assert gram.product(rows, cols, weights) == pytest.approx(
            K[rows][:, cols] @ weights, abs=1e-12
        )


@pytest.mark.parametrize("name", HARD)
def test_no_bit_depends_on_what_was_read_before(name):
    source = HARD[name][0].gram(HARD[name][1]()[:300])
    shared, asked = CachedGram(source), requests(source.size)
    together = parallel_map(lambda request: shared.product(*request), asked)
    for request, values in zip(asked, together, strict=True):
        assert np.array_equal(values, CachedGram(source).product(*request))
