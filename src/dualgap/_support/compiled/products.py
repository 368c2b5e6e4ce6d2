"""Sparse weights times a dense block, a vector's worth of rows at once."""

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.compiled.simd import WIDE_BYTES, element, fma, full_wide, load_wide, store

LANES = WIDE_BYTES // 8


@compiled_when_repaid(lambda weights, K, **_: 10 * weights.size * K.shape[1] / LANES)
def _combine(
    weights: Floats,
    columns: Indices,
    starts: Indices,
    intercepts: Floats,
    K: Floats,
    values: Floats,
) -> None:
    """values = weights @ K + intercepts, for CSR weights. K's width is a multiple of `LANES`."""
    width = K.shape[1]
    for left in range(0, width, LANES):
        for m in range(intercepts.size):
            total = full_wide(K, intercepts[m])
            for k in range(starts[m], starts[m + 1]):
                line = load_wide(K, element(columns, k) * width + left)
                total = fma(line, element(weights, k), total)
            store(values, m * width + left, total)


def combined(K: Floats, weights: Floats | sparse.csr_array, intercepts: Floats) -> Floats:
    """K @ weights.T + intercepts"""
    count = len(K)
    if count < 4 or isinstance(weights, np.ndarray):
        return (weights @ K.T).T + intercepts
    padded = np.zeros((K.shape[1], -(-count // LANES) * LANES))
    padded[:, :count], values = K.T, np.empty((len(intercepts), padded.shape[1]))
    _combine(weights.data, weights.indices, weights.indptr, intercepts, padded, values)
    return values[:, :count].T
