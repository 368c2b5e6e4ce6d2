"""Rows laid out for the compiled loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualgap.arrays import Floats, Indices, Rows
from dualgap.gram.tiles import INNER, MANHATTAN
from dualgap.gram.twins import first_twins

# Above this share of non-zeros the dense loop is faster, and the dense array little larger.
_DENSE_SHARE = 0.35
_SPARSE_FROM_WIDTH = 32


@dataclass(frozen=True)
class Packed:
    """`arrays` is (values, indices, indptr, norms); dense rows leave the last three empty."""

    matrix: Rows
    arrays: tuple[Any, Any, Any, Any]

    @property
    def count(self) -> int:
        return self.matrix.shape[0]

    def twins(self) -> Indices:
        return first_twins(self.count, *self.arrays[:3])


def _packed(matrix: Rows, *arrays: Any) -> Packed:
    kinds = (np.float64, np.int32, np.int64, np.float64)
    views = [np.ascontiguousarray(a, kind).view() for a, kind in zip(arrays, kinds, strict=True)]
    for view in views:
        view.flags.writeable = False  # so that read-only input compiles nothing new
    return Packed(matrix, (views[0], views[1], views[2], views[3]))


class Layout:
    """How one set of rows, and any rows compared with them, are packed.

    Distances ignore a shift, so rows are centred: otherwise float32, and the sparse loop's
    ‖x‖² + ‖z‖² − 2xᵀz, would lose features such as timestamps to cancellation.
    """

    def __init__(self, rows: Rows, measure: int) -> None:
        count, width = rows.shape
        given_sparse = sparse.issparse(rows)
        nonzeros = rows.nnz if given_sparse else np.count_nonzero(rows)
        self.sparse = nonzeros < _DENSE_SHARE * count * width and width >= _SPARSE_FROM_WIDTH
        self._measure = measure
        self._used: Indices | None = None
        self._shift: Any = None
        self.centre: Floats = np.zeros(width if not self.sparse else 0)
        if self.sparse:
            self._plan_sparse(sparse.csr_array(rows))
        self.own = self.pack(rows)
        if not self.sparse and measure != INNER and count:
            # A row, not the mean: whole numbers stay exact.
            self.centre = np.array(self.own.matrix[count // 2])
        self.cost = nonzeros / max(count, 1) * 1.5 if self.sparse else float(width)

    def _plan_sparse(self, rows: Any) -> None:
        features = rows.indices
        if rows.shape[1] > rows.nnz:  # a panel as wide as hashed features would dwarf the data
            self._used, features = np.unique(features, return_inverse=True)
        width = rows.shape[1] if self._used is None else len(self._used)
        self.centre = np.zeros(max(width, 1))
        if self._measure != INNER:
            common = np.bincount(features, minlength=width) > 0.5 * rows.shape[0]
            chosen = np.flatnonzero(common) if self._used is None else self._used[common]
            if len(chosen):
                medians = np.median(rows[:, chosen].toarray(), axis=0)
                medians[np.abs(medians) <= 1] = 0  # too small to cancel; shifting only adds work
                shift = sparse.csr_array((medians, chosen, [0, len(chosen)]), (1, rows.shape[1]))
                shift.eliminate_zeros()
                self._shift = shift if shift.nnz else None

    def pack(self, rows: Rows) -> Packed:
        if not self.sparse:
            dense = np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows, float)
            return _packed(dense, dense.ravel(), (), (), ())
        csr = rows if sparse.issparse(rows) else sparse.csr_array(rows)
        if self._shift is not None:
            csr = sparse.csr_array(csr) - self._shift[np.zeros(csr.shape[0], int)]
        values, indices, indptr = csr.data, csr.indices, csr.indptr
        sizes = np.abs(values) if self._measure == MANHATTAN else values * values
        owners = np.repeat(np.arange(csr.shape[0]), np.diff(indptr))
        norms = np.bincount(owners, sizes, csr.shape[0])
        if self._used is not None:
            known = np.isin(indices, self._used)
            values, indices = values[known], np.searchsorted(self._used, indices[known])
            indptr = np.concatenate([[0], np.cumsum(known)])[indptr]
            csr = sparse.csr_array((values, indices, indptr), (csr.shape[0], len(self.centre)))
        return _packed(csr, values, indices, indptr, norms)
