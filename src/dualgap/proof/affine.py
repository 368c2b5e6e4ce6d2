"""Tables of affine functions of a program's variables, with NumPy's arithmetic and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices


def widened(matrix: sparse.csr_array, columns: int) -> sparse.csr_array:
    """With zeros for the variables that were made after it."""
    parts = matrix.data, matrix.indices, matrix.indptr
    return sparse.csr_array(parts, (matrix.shape[0], columns))


@dataclass(frozen=True, eq=False)
class Affine:
    """`matrix` @ v + `constant`. The constant is 2-D, and the matrix has its entries in C order."""

    matrix: sparse.csr_array
    constant: Floats

    # So that `array * affine` is ours, and not an array of objects.
    __array_ufunc__ = None

    @classmethod
    def of(cls, value: Affine | Floats | float) -> Affine:
        if isinstance(value, Affine):
            return value
        constant = np.atleast_2d(np.asarray(value, float))
        return cls(sparse.csr_array((constant.size, 0)), constant)

    @classmethod
    def variables(cls, columns: Indices) -> Affine:
        """The variables with these numbers, in this shape."""
        count = columns.size
        # SciPy keeps the type of the indices through all that follows, and this one halves their memory.
        parts = (
            np.ones(count),
            columns.ravel().astype(np.int32),
            np.arange(count + 1, dtype=np.int32),
        )
        matrix = sparse.csr_array(parts, (count, columns.max(initial=-1) + 1))
        return cls(matrix, np.zeros(columns.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.constant.shape

    @property
    def _places(self) -> Indices:
        return np.arange(self.constant.size).reshape(self.shape)

    def at(self, places: Indices) -> Affine:
        """The entries with these numbers, in the shape of `places` if that is a table."""
        flat, shape = places.ravel(), places.shape if places.ndim == 2 else (places.size, 1)
        if len(flat) == self.constant.size and (np.diff(flat) == 1).all():
            return Affine(self.matrix, self.constant.reshape(shape))
        if not self.matrix.nnz:
            return Affine.of(self.constant.ravel()[flat].reshape(shape))
        return Affine(self.matrix[flat], self.constant.ravel()[flat].reshape(shape))

    def combined(self, weights: sparse.csr_array) -> Affine:
        """`weights` times its entries, as one column."""
        return Affine(weights @ self.matrix, (weights @ self.constant.ravel())[:, None])

    def broadcast(self, shape: tuple[int, ...]) -> Affine:
        if shape == self.shape:
            return self
        return self.at(np.broadcast_to(self._places, shape))

    def as_column(self) -> Affine:
        """Its entries in one column, row after row."""
        return Affine(self.matrix, self.constant.reshape(-1, 1))

    @property
    def T(self) -> Affine:
        return self.at(self._places.T)

    def sum(self) -> Affine:
        """Along each row."""
        count, width = self.shape
        adding = sparse.kron(sparse.eye_array(count), np.ones((1, width)), format="csr")
        total = sparse.csr_array(adding @ self.matrix)
        return Affine(total, self.constant.sum(axis=1, keepdims=True))

    def __add__(self, other: Affine | Floats | float) -> Affine:
        left, right = broadcast_together([self, other])
        columns = max(left.matrix.shape[1], right.matrix.shape[1])
        if left.matrix.nnz and right.matrix.nnz:
            matrix = widened(left.matrix, columns) + widened(right.matrix, columns)
        else:
            matrix = left.matrix if left.matrix.nnz else right.matrix
        return Affine(matrix, left.constant + right.constant)

    def __mul__(self, factor: Floats | float) -> Affine:
        if np.ndim(factor) == 0:
            return Affine(self.matrix * factor, self.constant * factor)
        whole = self.broadcast(np.broadcast_shapes(self.shape, np.shape(factor)))
        factors = np.broadcast_to(factor, whole.shape)
        matrix = whole.matrix.copy()
        matrix.data *= np.repeat(factors.ravel(), np.diff(matrix.indptr))
        matrix.eliminate_zeros()
        return Affine(matrix, factors * whole.constant)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Affine:
        return self * -1.0

    def __sub__(self, other: Affine | Floats | float) -> Affine:
        return self + -other

    def __rsub__(self, other: Floats | float) -> Affine:
        return -self + other


def broadcast_together(values: Sequence[Affine | Floats | float]) -> list[Affine]:
    tables = [Affine.of(each) for each in values]
    shape = np.broadcast_shapes(*(each.shape for each in tables))
    return [each.broadcast(shape) for each in tables]


def in_one_column(tables: Sequence[Affine], columns: int) -> Affine:
    """All their entries, table after table, as functions of this many variables."""
    matrices = [sparse.csr_array((0, columns)), *(widened(each.matrix, columns) for each in tables)]
    constants = [np.zeros(0), *(each.constant.ravel() for each in tables)]
    return Affine(sparse.vstack(matrices, format="csr"), np.concatenate(constants)[:, None])


def side_by_side(tables: Sequence[Affine]) -> Affine:
    """As `np.hstack` would join them."""
    joined = in_one_column(tables, max(each.matrix.shape[1] for each in tables))
    starts = np.cumsum([0, *(each.constant.size for each in tables)])
    places = [start + each._places for start, each in zip(starts, tables, strict=False)]
    return joined.at(np.hstack(places))
