"""One packed row at a time, for compiled coordinate descent. `arrays` is `Packed.arrays`."""

from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.compiled.jit import helper, summing_helper
from dualgap._support.compiled.simd import element


@summing_helper
def row_inner(arrays: Any, row: int, w: Floats) -> float:
    values, indices, indptr, _ = arrays
    total = 0.0
    if indptr.size:
        for k in range(element(indptr, row), element(indptr, row + 1)):
            total += element(values, k) * element(w, element(indices, k))
    else:
        for k in range(w.size):
            total += element(values, row * w.size + k) * element(w, k)
    return total


@summing_helper
def add_row(arrays: Any, row: int, step: float, w: Floats) -> None:
    values, indices, indptr, _ = arrays
    if indptr.size:
        for k in range(element(indptr, row), element(indptr, row + 1)):
            w[np.uint64(element(indices, k))] += step * element(values, k)
    else:
        for k in range(w.size):
            w[np.uint64(k)] += step * element(values, row * w.size + k)


@helper
def shuffle(order: Indices, count: int, state: Any) -> Any:
    """Permutes order[:count] by a linear congruential generator, and returns its next state."""
    for k in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return state
