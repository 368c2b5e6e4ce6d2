"""An operator that keeps the lines of K that it has read, for kernel values that are costly.

A line is a whole column of K, or by symmetry a row. "Row" alone means a row of the data.
"""

import threading

import numpy as np

from dualgap._support.arrays import Floats, Indices, Precision
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import element
from dualgap._support.lazy import cached_property
from dualgap.gram.base import TILE_VALUES, Gram, slices
from dualgap.gram.general import in_shares, sum_of_lines

# A product on a smaller share of the rows would waste too much of each line.
_LEAST_SHARE = 0.75


@compiled
def _fill(
    lines: Floats, slots: Indices, new: Indices, known: Indices, rest: Indices, fresh: Floats
) -> None:
    """The `new` rows' lines: `fresh` has their values at the `rest`, and K's symmetry the others."""
    for i in range(new.size):
        line = lines[slots[new[i]]]
        for k in range(rest.size):
            line[np.uint64(element(rest, k))] = fresh[np.uint64(i), np.uint64(k)]
    for j in known:
        line = lines[slots[j]]
        for i in new:
            lines[np.uint64(element(slots, i)), np.uint64(j)] = element(line, i)


class CachedGram(Gram):
    """SMO reads a support vector's line several times, and the certificate reads it once more.

    A line is computed when it is first read, so the cost follows the support vectors and never
    exceeds that of half of K. No result depends on which lines are there already.
    """

    thread_safe = True

    def __init__(self, source: Gram) -> None:
        self._source, self.size, self.cost = source, source.size, source.cost
        self.roughness, self.diagonal = source.roughness, source.diagonal
        self.envelope = source.envelope
        # Lines are filled from the top, so that memory which is not needed is never touched.
        self._lines = np.empty((self.size, self.size))
        self._slots, self._is_known = np.full(self.size, -1), np.zeros(self.size, bool)
        self._lock = threading.Lock()

    @cached_property
    def twins(self) -> Indices | None:
        return self._source.twins

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        return self._source.block(rows, cols, precision)

    def square(self, rows: Indices, precision: Precision = np.float64) -> Floats:
        return self._source.square(rows, precision)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        if len(rows) < _LEAST_SHARE * self.size:
            return self._source.product(rows, cols, weights, precision)
        missing = np.unique(cols[~self._is_known[cols]])
        for part in slices(len(missing), 2 * TILE_VALUES // self.size):
            self._add(missing[part])
        return sum_of_lines(self._lines, self._slots[cols], weights, rows)

    def _add(self, new: Indices) -> None:
        """Two threads may add the same line at once. They write the same values to the same slot."""
        with self._lock:
            unplaced = new[self._slots[new] < 0]
            self._slots[unplaced] = self._slots.max() + 1 + np.arange(len(unplaced))
            is_known = self._is_known.copy()
        known, rest = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        fresh = np.ascontiguousarray(self._source.block(new, rest))

        def fill(share: slice) -> None:
            _fill(self._lines, self._slots, new[share], known, rest, fresh[share])

        in_shares(fill, len(new), self.size)
        self._is_known[new] = True
