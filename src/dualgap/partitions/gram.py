"""The Gram operator of rows in parts: the shorter side is fetched, and sent to the longer."""

from functools import partial

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Precision, Rows
from dualgap._support.lazy import cached_property
from dualgap.gram.base import Gram, slices
from dualgap.gram.expansion import Expansion
from dualgap.gram.native import NativeGram
from dualgap.kernels import Kernel
from dualgap.partitions.rows import PartitionedRows, in_order

# A block of a working set's size is computed here, from fetched rows.
_LOCAL_ROWS, _SAMPLED_ROWS = 2048, 256
_FETCHED_VALUES = 1 << 19


def _diagonal(kernel: Kernel, rows: Rows) -> Floats:
    return kernel.gram(rows).diagonal


def _envelope(kernel: Kernel, rows: Rows) -> Floats:
    return kernel.gram(rows).envelope


def _against(kernel: Kernel, centres: Rows, precision: Precision, rows: Rows) -> Floats:
    return kernel.matrix(centres, rows).astype(precision, copy=False)


def _expand_onto(kernel: Kernel, targets: Rows, rows: Rows, weights: Floats) -> Floats:
    return kernel.basis(rows).expand(targets, weights)


def _rough_product(kernel: Kernel, centres: Rows, weights: Floats, rows: Rows) -> Floats:
    """One operator for both, because it has to see all the rows to know whether float32 will do."""
    count, join = len(weights), sparse.vstack if sparse.issparse(rows) else np.concatenate
    gram = kernel.gram(join([centres, rows]))
    return gram.product(np.arange(count, gram.size), np.arange(count), weights, np.float32)


class PartitionedGram(Gram):
    # A round pays for two trips to the rows, so rounds are few and large.
    working_set = 3584

    def __init__(self, kernel: Kernel, rows: PartitionedRows) -> None:
        self._kernel, self._rows, self.size = kernel, rows, rows.shape[0]
        sampled = np.arange(0, self.size, 1 + self.size // _SAMPLED_ROWS)
        sample = rows[sampled]
        typical = kernel.gram(sample)
        self.cost, self.roughness = typical.cost, typical.roughness
        self._compiled = isinstance(typical, NativeGram)
        self._most_fetched = max(
            _FETCHED_VALUES * len(sampled) // max(sample.size, len(sampled)), 1
        )
        self._fetched = sampled, sample

    def _fetch(self, wanted: Indices) -> Rows:
        """The last rows are kept, because a round's moves are among its working set."""
        kept, rows = self._fetched
        places = np.minimum(np.searchsorted(kept, wanted), len(kept) - 1)
        if not np.array_equal(kept[places], wanted):
            kept, places = np.unique(wanted, return_inverse=True)
            rows = self._rows[kept]
            self._fetched = kept, rows
        return rows[places]

    @cached_property
    def diagonal(self) -> Floats:
        return np.concatenate(self._rows.map(partial(_diagonal, self._kernel)))

    @cached_property
    def envelope(self) -> Floats:
        # Each product centres the rows in its own way, which can double their distance from it.
        return 2 * np.concatenate(self._rows.map(partial(_envelope, self._kernel)))

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        if len(rows) > len(cols):
            return np.ascontiguousarray(self.block(cols, rows, precision).T)
        if not len(rows):
            return np.zeros((0, len(cols)), precision)
        against = partial(_against, self._kernel, self._fetch(rows), precision)
        if len(cols) <= min(_LOCAL_ROWS, self._most_fetched):
            return against(self._fetch(cols))
        distinct, order = in_order(cols)
        return np.hstack(self._rows.map(against, distinct))[:, order]

    def square(self, rows: Indices, precision: Precision = np.float64) -> Floats:
        if not 0 < len(rows) <= self._most_fetched:
            return self.block(rows, rows, precision)
        return self._kernel.gram(self._fetch(rows)).square(np.arange(len(rows)), precision)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        if (
            precision is np.float32
            and self._compiled
            and 0 < len(cols) <= min(len(rows), self._most_fetched)
        ):
            distinct, order = in_order(rows)
            rough = partial(_rough_product, self._kernel, self._fetch(cols), weights)
            return np.concatenate(self._rows.map(rough, distinct))[order]
        if not 0 < len(rows) < min(len(cols), self._most_fetched):
            return self.products(rows, cols, weights[None])[0]
        distinct, order = in_order(cols)
        summed = weights if isinstance(order, slice) else np.bincount(order, weights)
        expand = partial(_expand_onto, self._kernel, self._fetch(rows))
        return np.sum(self._rows.map(expand, distinct, summed), axis=0)

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        distinct, order = in_order(rows)
        sums, zeros = np.zeros((len(distinct), len(weights))), np.zeros(len(weights))
        for run in slices(len(cols) if len(rows) else 0, self._most_fetched):
            centres = self._fetch(cols[run])
            expansion = Expansion(self._kernel, centres, weights[:, run], zeros, centres.shape[1:])
            sums += np.concatenate(self._rows.map(expansion, distinct))
        return sums[order].T
