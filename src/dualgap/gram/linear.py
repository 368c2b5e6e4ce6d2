"""The linear kernel needs no kernel values: K v = X (Xᵀv)."""

import math
from typing import Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Precision, Rows, largest
from dualgap._support.compiled.jit import compiled, summing_helper
from dualgap._support.compiled.simd import element
from dualgap._support.lazy import cached_property
from dualgap._support.threads import parallel_map
from dualgap.gram.base import Features, slices
from dualgap.gram.native import NativeGram
from dualgap.gram.tiles import INNER, POWER, Recipe

# Values of X in one thread's call.
_SLICE_VALUES = 2e6
# Hashed features are too many to give each a place in w.
_WIDEST_NORMAL = 1 << 22
_NOTHING = np.zeros(0)


@summing_helper
def _inner(arrays: Any, row: int, w: Floats, absolute: bool) -> float:
    values, indices, indptr, _ = arrays
    total = 0.0
    if indptr.size:
        for k in range(indptr[row], indptr[row + 1]):
            x = element(values, k)
            total += (abs(x) if absolute else x) * element(w, element(indices, k))
    else:
        for k in range(w.size):
            x = element(values, row * w.size + k)
            total += (abs(x) if absolute else x) * element(w, k)
    return total


@compiled
def _inners(arrays: Any, rows: Indices, w: Floats, errors: Floats, out: Floats) -> None:
    """out[:, 0] = X[rows] w; and if there are errors in w, out[:, 1] = |X[rows]| errors."""
    for i in range(rows.size):
        out[i, 0] = _inner(arrays, rows[i], w, False)
        if errors.size:
            out[i, 1] = _inner(arrays, rows[i], errors, True)


@compiled
def _add_rows(arrays: Any, rows: Indices, weights: Floats, rounders: Floats, sums: Floats) -> None:
    """Xᵀ weights, as sums[0] + sums[1]. Adding and subtracting a rounder leaves a number's leading
    bits, whose products sum exactly in sums[0].
    """
    values, indices, indptr, _ = arrays
    exact, rest, width, rounder = sums[0], sums[1], sums.shape[1], rounders[0]
    for i in range(rows.size):
        row, weight = rows[i], weights[i]
        leading = (weight + rounders[1]) - rounders[1]
        if indptr.size:
            for k in range(indptr[row], indptr[row + 1]):
                x, at = element(values, k), np.uint64(element(indices, k))
                head = (x + rounder) - rounder
                exact[at] += head * leading
                rest[at] += head * (weight - leading) + (x - head) * weight
        else:
            for k in range(width):
                x = element(values, row * width + k)
                head = (x + rounder) - rounder
                exact[np.uint64(k)] += head * leading
                rest[np.uint64(k)] += head * (weight - leading) + (x - head) * weight


class LinearGram(NativeGram):
    def __init__(self, rows: Rows) -> None:
        super().__init__(Recipe(INNER, POWER, 1.0), rows)
        self._per_call = int(_SLICE_VALUES / self.cost)

    @cached_property
    def features(self) -> Features:
        return Features(self._own, len(self._layout.centre), np.arange(self.size))

    def _normal(self, cols: Indices, weights: Floats) -> tuple[Floats, float]:
        """w = Xᵀ weights, and a bound on the terms that were not summed exactly."""
        bits = (51 - len(cols).bit_length()) // 2
        sizes = math.sqrt(largest(self._own.arrays[3][cols])), largest(weights)
        rounders = np.ldexp(1.5, np.frexp(sizes)[1] - bits + 52)

        def part(some: slice) -> Floats:
            sums = np.zeros((2, self.features.width))
            _add_rows(self._own.arrays, cols[some], weights[some], rounders, sums)
            return sums

        parts = parallel_map(part, list(slices(len(cols), max(self._per_call, len(cols) // 4 + 1))))
        exact, rest = sum(parts, np.zeros((2, self.features.width)))
        return exact + rest, 2.0**-bits * len(cols) * sizes[0] * sizes[1]

    def _outputs(self, arrays: Any, rows: Indices, w: Floats, errors: Floats = _NOTHING) -> Floats:
        out = np.zeros((len(rows), 2))
        parallel_map(
            lambda some: _inners(arrays, rows[some], w, errors, out[some]),
            list(slices(len(rows), self._per_call)),
        )
        return out.T.copy()

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        return self._outputs(self._own.arrays, rows, self._normal(cols, weights)[0])[0]

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        return np.array([self.product(rows, cols, each) for each in weights])

    def careful_product(self, cols: Indices, weights: Floats) -> tuple[Floats, Floats]:
        w, rest = self._normal(cols, weights)
        error = math.sqrt(1 + self._layout.cost) * np.abs(w) + 4 * math.sqrt(len(cols)) * rest
        values, noise = self._outputs(self._own.arrays, self.features.rows, w, EPSILON * error)
        return values, noise

    def normal(self, weights: Floats) -> Floats:
        """w = Xᵀ weights"""
        return self._normal(self.features.rows, weights)[0]

    def normals(self, rows: Rows, weights: Any) -> Any:
        """w = Xᵀ weights[m] for each m, as columns; or None if X, which is `rows`, is empty or too wide."""
        if not rows.shape[0] or rows.shape[1] > _WIDEST_NORMAL:
            return None
        if weights.shape[0] == 1 and self.features.width == rows.shape[1]:  # none was packed away
            return self.normal(weights[0])[:, None]
        return (weights @ rows).T

    def expand(self, new: Rows, weights: Floats) -> Floats:
        packed, w = self._layout.pack(new), self.normal(weights)
        return self._outputs(packed.arrays, np.arange(packed.count), w)[0]
