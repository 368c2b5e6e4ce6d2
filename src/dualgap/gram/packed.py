"""Rows laid out for the compiled loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Mask, Rows
from dualgap.gram.tiles import (
    EXPANDED,
    INNER,
    MANHATTAN,
    SQUARED,
    Recipe,
    centred_norms,
    sparse_norms,
)
from dualgap.gram.twins import first_twins

# Above this share of non-zeros the dense loop is faster, and the dense array little larger.
_DENSE_SHARE = 0.35
_SPARSE_FROM_WIDTH = 32
# When norms cancel, a kernel value loses about gamma ‖x‖² ulp. These are the most allowed of a
# centred dense row, and of one sparse feature.
_EXPANDED_SPREAD = 200.0
_LARGE_EXPONENT, _MOST_EXACT = 1e3, 64


@dataclass(frozen=True)
class Packed:
    """`arrays` is (values, indices, indptr, norms); dense rows have no indices or indptr."""

    matrix: Rows
    arrays: tuple[Any, Any, Any, Any]

    @property
    def count(self) -> int:
        return self.matrix.shape[0]

    def twins(self) -> Indices:
        """Norms count too, because they hold the features that packing dropped."""
        norms, every = self.arrays[3], np.arange(self.count)
        wide = self.arrays[0].size > _SPARSE_FROM_WIDTH * self.count
        if wide and (first_twins(self.count, norms) == every).all():  # told apart sooner so
            return every
        first = first_twins(self.count, *self.arrays[:3])
        return np.where(norms == norms[first], first, every)


def _read_only(values: Any, kind: Any) -> Any:
    """Every array is passed this way, so that read-only input compiles nothing new."""
    view = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def _packed(matrix: Rows, values: Any, indices: Any, indptr: Any, norms: Any) -> Packed:
    structure = _read_only(indices, np.int32), _read_only(indptr, np.int64)
    return Packed(matrix, (_read_only(values, float), *structure, _read_only(norms, float)))


class Layout:
    """How one set of rows, and any rows compared with them, are packed.

    Features such as timestamps need care in a distance. Dense rows are centred, so that float32
    keeps their differences. In sparse rows the `exact` largest features are stored in full.
    """

    def __init__(self, rows: Rows, recipe: Recipe) -> None:
        count, width = rows.shape
        if sparse.issparse(rows):
            nonzeros = rows.nnz
        else:  # a sample is enough to choose a layout
            sample = rows[:: 1 + count // 1000]
            nonzeros = np.count_nonzero(sample) * count / max(len(sample), 1)
        self.sparse = nonzeros < _DENSE_SHARE * count * width and width >= _SPARSE_FROM_WIDTH
        self._recipe = recipe
        self._used: Indices | None = None
        self._large: Indices = np.zeros(0, np.int64)
        self.centre: Floats = np.zeros(0 if self.sparse else width)
        if self.sparse:
            rows = sparse.csr_array(rows)
            self._plan_sparse(rows)
        elif recipe.measure != INNER and count:
            rows = rows.toarray() if sparse.issparse(rows) else rows
            sample = rows[:: 1 + count // 200]
            self.centre = sample.sum(axis=0) / len(sample)
        self.exact = len(self._large)
        self.own = self.pack(rows)
        self.cost = 1.5 * nonzeros / max(count, 1) if self.sparse else float(width)

        #: gamma times the largest of the rows' norms.
        self.spread = abs(recipe.gamma) * float(self.own.arrays[3].max(initial=0.0))
        self.measure = recipe.measure
        if not self.sparse and self.measure == SQUARED and self.spread <= _EXPANDED_SPREAD:
            self.measure = EXPANDED

    def _sizes(self, values: Floats) -> Floats:
        return np.abs(values) if self._recipe.measure == MANHATTAN else values * values

    def _plan_sparse(self, rows: Any) -> None:
        if rows.shape[1] > rows.nnz:  # a panel as wide as hashed features would dwarf the data
            self._used = np.unique(rows.indices)
        self.centre = np.zeros(rows.shape[1] if self._used is None else len(self._used) + 1)
        if self._recipe.measure != INNER:
            exponents = abs(self._recipe.gamma) * self._sizes(rows.data)
            large = np.flatnonzero(exponents > _LARGE_EXPONENT)
            features = rows.indices[large[np.argsort(-exponents[large])]]
            firsts = np.sort(np.unique(features, return_index=True)[1])
            self._large = np.sort(features[firsts[:_MOST_EXACT]])

    def pack(self, rows: Rows) -> Packed:
        if not self.sparse:
            dense = np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows, float)
            values = _read_only(dense.ravel(), np.float64)
            norms: Floats = np.zeros(len(dense))
            centred_norms(values, self.centre, norms)
            return _packed(dense, values, (), (), norms)
        csr = rows if sparse.issparse(rows) else sparse.csr_array(rows)
        count, entries = csr.shape[0], (csr.data, csr.indices, csr.indptr)
        if self.exact:
            is_large, in_full = np.isin(csr.indices, self._large), np.zeros((count, self.exact))
            places = (
                _owners(csr.indptr)[is_large],
                np.searchsorted(self._large, csr.indices[is_large]),
            )
            in_full[places] = csr.data[is_large]
            entries = _only(~is_large, *entries)
        values, indices, indptr = entries
        norms, manhattan = np.zeros(count), self._recipe.measure == MANHATTAN
        sparse_norms(_read_only(values, float), _read_only(indptr, np.int64), manhattan, norms)
        if self.exact:
            starts = np.repeat(indptr[:-1], self.exact)
            values = np.insert(values, starts, in_full.ravel())
            indices = np.insert(indices, starts, np.tile(self._large, count))
            indptr = indptr + self.exact * np.arange(count + 1)
        if self._used is not None:  # an unseen feature meets only zeros, so its norm is enough
            values, indices, indptr = _only(np.isin(indices, self._used), values, indices, indptr)
            indices = np.searchsorted(self._used, indices)
            csr = sparse.csr_array((values, indices, indptr), (count, len(self.centre)))
        return _packed(csr, values, indices, indptr, norms)


def _owners(indptr: Indices) -> Indices:
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def _only(kept: Mask, values: Floats, indices: Indices, indptr: Indices) -> tuple[Any, Any, Any]:
    return values[kept], indices[kept], np.concatenate([[0], np.cumsum(kept)])[indptr]
