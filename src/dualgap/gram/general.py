"""Operators for stored matrices, Python callables and combinations of kernels."""

from collections.abc import Callable

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Precision, Rows
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import element
from dualgap._support.lazy import cached_property
from dualgap._support.threads import outside_python, parallel_map, thread_count
from dualgap.gram.base import SUM_ULP, TILE_VALUES, Definiteness, Gram, slices
from dualgap.gram.tiles import RUN

_WORTH_THREADS = 1e5
# A Gram matrix of unknown definiteness is factorised up to this size, and sampled above it.
CHECKED_ROWS = 2000
_SAMPLED_ROWS = 300


@compiled
def _gather(matrix: Floats, rows: Indices, cols: Indices, block: Floats) -> None:
    for i in range(rows.size):
        line = rows[i] * matrix.shape[1]
        for j in range(cols.size):
            block[np.uint64(i), np.uint64(j)] = element(matrix, line + element(cols, j))


@compiled
def _add_lines(matrix: Floats, lines: Indices, weights: Floats, at: Indices, sums: Floats) -> None:
    run = np.zeros(at.size, np.float64)
    for j in range(lines.size):
        line, weight = lines[j] * matrix.shape[1], weights[j]
        for i in range(at.size):
            run[np.uint64(i)] += weight * element(matrix, line + element(at, i))
        if (j + 1) % RUN == 0 or j + 1 == lines.size:
            for i in range(at.size):
                sums[i] += run[i]
                run[i] = 0.0


def in_shares(read: Callable[[slice], None], rows: int, cols: int) -> None:
    """One core cannot draw all of the memory's bandwidth."""
    if rows * cols < _WORTH_THREADS:
        return read(slice(None))
    with outside_python():
        parallel_map(read, list(slices(rows, -(-rows // thread_count()))))


def sum_of_lines(matrix: Floats, lines: Indices, weights: Floats, at: Indices) -> Floats:
    """weights @ matrix[lines][:, at]"""
    sums = np.zeros(len(at))
    for part in slices(len(lines), 50 * TILE_VALUES // len(matrix)):

        def add(share: slice, part: slice = part) -> None:
            _add_lines(matrix, lines[part], weights[part], at[share], sums[share])

        in_shares(add, len(at), len(lines))
    return sums


class StoredGram(Gram):
    """A symmetric matrix that is already in memory."""

    cost = 20.0
    stored: Floats = np.zeros((0, 0))

    def __init__(self, matrix: Floats, envelope: Floats | None = None) -> None:
        """Without the `envelope` of the operator that it came from, the matrix counts as exact."""
        self.stored, self.size = np.ascontiguousarray(matrix), len(matrix)
        if envelope is None:
            envelope = np.sqrt(SUM_ULP * np.maximum(matrix.max(axis=1), -matrix.min(axis=1)))
        self.envelope = envelope

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        result = np.empty((len(rows), len(cols)), precision)
        in_shares(lambda at: _gather(self.stored, rows[at], cols, result[at]), *result.shape)
        return result

    @cached_property
    def diagonal(self) -> Floats:
        return self.stored.diagonal().copy()

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        return sum_of_lines(self.stored, cols, weights, rows)  # by symmetry


class CallableGram(Gram):
    """Blocks computed on demand by `function(A, B)`."""

    cost = 400.0

    def __init__(self, function: Callable[[Rows, Rows], Floats], rows: Rows) -> None:
        self._function, self._rows, self.size = function, rows, rows.shape[0]

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        return np.array(self._function(self._rows[rows], self._rows[cols]), precision, order="C")


class SumGram(Gram):
    """Σ factor · K over the terms."""

    def __init__(self, *terms: tuple[float, Gram]) -> None:
        self._terms, self.size = terms, terms[0][1].size
        self.cost = sum(gram.cost for _, gram in terms)

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        result = np.zeros((len(rows), len(cols)), precision)
        for factor, gram in self._terms:
            result += factor * gram.block(rows, cols, precision)
        return result

    @cached_property
    def diagonal(self) -> Floats:
        return np.sum([factor * gram.diagonal for factor, gram in self._terms], axis=0)

    @cached_property
    def envelope(self) -> Floats:
        return np.sqrt(sum(factor * gram.envelope**2 for factor, gram in self._terms))

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        parts = [gram.product(rows, cols, by * weights, precision) for by, gram in self._terms]
        return np.sum(parts, axis=0)


class ProductGram(Gram):
    """The elementwise product of two Gram matrices."""

    def __init__(self, left: Gram, right: Gram) -> None:
        self._left, self._right, self.size = left, right, left.size
        self.cost = 2 * (left.cost + right.cost)

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        product = self._left.block(rows, cols) * self._right.block(rows, cols)
        return product.astype(precision, copy=False)

    @cached_property
    def diagonal(self) -> Floats:
        return self._left.diagonal * self._right.diagonal

    @cached_property
    def envelope(self) -> Floats:
        return self._left.envelope * self._right.envelope * np.sqrt(2 / SUM_ULP)


def is_semidefinite(matrix: Floats) -> bool:
    """Whether the matrix is positive semidefinite, up to the rounding of its entries."""
    in_float32 = np.array_equal(matrix, matrix.astype(np.float32)) and (matrix % 1).any()
    rounding = float(np.finfo(np.float32).eps) if in_float32 else 100 * EPSILON
    allowance = rounding * len(matrix) * max(float(np.abs(matrix).max()), 1e-300)
    try:
        np.linalg.cholesky(matrix + allowance * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def definiteness_of(gram: Gram, known: Definiteness) -> Definiteness:
    """What the matrix shows; or what is `known` of its kernel, if only a sample was seen to pass."""
    if gram.size > _SAMPLED_ROWS:
        sample = np.linspace(0, gram.size - 1, _SAMPLED_ROWS).astype(np.int64)
        if not is_semidefinite(gram.block(sample, sample)):
            return Definiteness.INDEFINITE
    if gram.size > CHECKED_ROWS:
        return known
    return Definiteness.CHECKED if is_semidefinite(gram.matrix()) else Definiteness.INDEFINITE
