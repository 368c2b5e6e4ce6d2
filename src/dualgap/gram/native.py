"""Operators for the built-in kernels, on the compiled loop and on threads."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dualgap._support.arrays import Floats, Indices, Precision, Rows, aligned
from dualgap._support.compiled.simd import WIDE_BYTES
from dualgap._support.lazy import cached_property
from dualgap._support.threads import outside_python, parallel_map, thread_count
from dualgap.gram.base import SUM_ULP, WORTH_MIRRORING, Gram, slices
from dualgap.gram.packed import Layout, Packed
from dualgap.gram.tiles import EXP, EXPANDED, MANHATTAN, POWER, Recipe, sweep
from dualgap.gram.twins import distinct

# In multiply-adds: the least work that repays waking a thread, and the most in one share. Short
# shares let Ctrl-C be noticed, and let one thread make up for another that is held up.
_THREAD_WORK, _SLICE_WORK = 6e6, 1.5e8
# What the caller gets done while a thread is waking.
_HEAD_START = 3e6
# What it costs to look for a row's twin, and one row in how many is sampled to see if that pays.
_HASHING_WORK, _THINNING = 500, 16
_SHAPE_COST, _WIDE_COST = 14.0, 50.0
# On so few, float64 takes a distance by differences, which round less and cost hardly more.
_FEW_FEATURES = 6
# The columns of one call stay in the L2 cache.
_GATHERED_VALUES = 1 << 17
_PANEL_ROWS = WIDE_BYTES // 4
_NOTHING = np.zeros(0)
_NO_BLOCK: dict[Precision, Floats] = {
    np.float32: np.zeros((0, 0), np.float32),
    np.float64: np.zeros((0, 0)),
}


def _worth_hashing(rows: Packed, work: float) -> bool:
    """Whether equal rows, of this `work` each, are worth finding. A sample shows too few of them."""
    if work > 100 * _HASHING_WORK or rows.count * work < _THREAD_WORK:
        return work > 100 * _HASHING_WORK
    sample = rows.arrays[3][::_THINNING]
    alike = 1 - len(np.unique(sample)) / len(sample)  # by norm, which for sparse rows says little
    return 2 * alike * work > _HASHING_WORK


class NativeGram(Gram):
    thread_safe = True

    def __init__(self, recipe: Recipe, rows: Rows) -> None:
        self._recipe = recipe
        self._layout = Layout(rows, recipe)
        is_narrow = not self._layout.sparse and self._layout.cost <= _FEW_FEATURES
        self._exact_measure = recipe.measure if is_narrow else self._layout.measure
        # Numba is slow to type a named tuple.
        self._plain_recipes = {
            np.float32: (self._layout.measure, *recipe[1:], self._layout.exact),
            np.float64: (self._exact_measure, *recipe[1:], self._layout.exact),
        }
        self._own = self._layout.own
        self.size = self._own.count
        self.cost = self._layout.cost + _SHAPE_COST
        if self._layout.measure == EXPANDED or (self._layout.sparse and recipe.shape == EXP):
            norms = self._own.arrays[3]
            mean = abs(recipe.gamma) * float(norms.sum()) / max(norms.size, 1)
            self.roughness, self.scatter = 1 + mean / 2, np.nan if self._layout.sparse else mean

    @cached_property
    def diagonal(self) -> Floats:
        _, shape, gamma, coef0, degree = self._recipe
        if shape == EXP:
            return np.ones(self.size)
        with np.errstate(over="ignore"):
            argument = gamma * self._own.arrays[3] + coef0
            return argument**degree if shape == POWER else np.tanh(argument)

    @cached_property
    def envelope(self) -> Floats:
        _, shape, gamma, coef0, degree = self._recipe
        size, terms = abs(gamma) * self._own.arrays[3], math.sqrt(1 + self._layout.cost)
        if shape == POWER:
            return np.sqrt((SUM_ULP + degree * terms) * (size + abs(coef0)) ** degree)
        if shape != EXP:
            return np.sqrt(SUM_ULP + terms * (size + abs(coef0)))
        if self._layout.sparse or self._exact_measure == EXPANDED:
            # For near neighbours, ‖x‖² + ‖z‖² − 2xᵀz keeps the rounding of four sums of this size.
            return np.sqrt(SUM_ULP + 2 * terms * size)
        # Centring rounds each feature, and the kernel's slope passes that on.
        lost = (
            terms * np.sqrt(abs(gamma) * size)
            if self._layout.measure == MANHATTAN
            else np.sqrt(size)
        )
        return np.sqrt(SUM_ULP + terms / 4 + lost)

    @cached_property
    def twins(self) -> Indices | None:
        first = self._own.twins()
        return first if (first != np.arange(self.size)).any() else None

    @cached_property
    def _fits_float32(self) -> bool:
        """Whether rounding the centred rows to float32 leaves the kernel good to about 1e-5."""
        largest_norm = float(self._own.arrays[3].max(initial=0.0))
        in_range = 1e-12 < largest_norm < 1e12 and not self._layout.exact
        if self._recipe.shape != EXP:
            return in_range
        return in_range and self._layout.spread < (200 if self._layout.sparse else 1e4)

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        if precision is np.float32 and not self._fits_float32:
            return self.block(rows, cols).astype(np.float32)
        return self._block(self._own, rows, self._own, cols, precision)[:, : len(cols)]

    @property
    def stored(self) -> Floats:
        if self.size * self.cost >= WORTH_MIRRORING[np.float64]:
            return self.matrix()
        every = np.arange(self.size)
        return self._block(self._own, every, self._own, every, np.float64)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        working = precision if precision is np.float32 and self._fits_float32 else np.float64
        return self._product(self._own, rows, cols, weights, working)

    def against(self, new: Rows) -> Floats:
        """k(newᵢ, xⱼ) for rows from outside."""
        packed = self._layout.pack(new)
        if packed.count == 1 and self._layout.measure == EXPANDED and self.cost > _WIDE_COST:
            return self._against_one_wide_row(packed)
        own, other = np.arange(self.size), np.arange(packed.count)
        return self._block(packed, other, self._own, own, np.float64)[:, : self.size]

    @cached_property
    def _centred(self) -> Floats:
        return self._own.matrix - self._layout.centre

    def _against_one_wide_row(self, new: Packed) -> Floats:
        """Packing panels for a single row would take longer than its inner products do."""
        inner = np.einsum("ij,j->i", self._centred, new.matrix[0] - self._layout.centre)
        distances = np.maximum(self._own.arrays[3] + new.arrays[3] - 2 * inner, 0.0)
        return np.exp(self._recipe.gamma * distances)[None]

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        return distinct(np.arange(self.size) if self.twins is None else self.twins)

    def expand(self, new: Rows, weights: Floats) -> Floats:
        """Σⱼ weightsⱼ k(newᵢ, xⱼ) for rows from outside."""
        if new.shape[0] < 4:  # too few rows to fill a panel: let the stored rows fill it
            return (self.against(new) * weights).sum(axis=1)
        packed = self._layout.pack(new)
        own, position = self._distinct
        weights = weights if len(own) == self.size else np.bincount(position, weights)
        if not _worth_hashing(packed, len(own) * self.cost):
            return self._product(packed, np.arange(packed.count), own, weights, np.float64)
        rows, position = distinct(packed.twins())
        return self._product(packed, rows, own, weights, np.float64)[position]

    def _product(
        self, left: Packed, rows: Indices, cols: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        sums = np.zeros(len(rows))
        for run in slices(len(cols), int(_GATHERED_VALUES / self.cost)):

            def add(part: slice, run: slice = run) -> None:
                sweep(
                    self._plain_recipes[precision],
                    self._layout.centre,
                    left.arrays,
                    rows[part],
                    self._own.arrays,
                    cols[run],
                    weights[run],
                    sums[part],
                    _NO_BLOCK[precision],
                    0,
                )

            self._in_shares(add, len(rows), run)
        return sums

    def _block(
        self, left: Packed, rows: Indices, right: Packed, cols: Indices, precision: Precision
    ) -> Floats:
        """With further columns, up to a whole number of panels."""
        padded = aligned((len(rows), -(-len(cols) // _PANEL_ROWS) * _PANEL_ROWS), precision)
        for run in slices(len(rows), int(_GATHERED_VALUES / self.cost)):

            def fill(part: slice, run: slice = run) -> None:
                sweep(
                    self._plain_recipes[precision],
                    self._layout.centre,
                    right.arrays,
                    cols[part],
                    left.arrays,
                    rows[run],
                    _NOTHING,
                    _NOTHING,
                    padded[run],
                    part.start,
                )

            self._in_shares(fill, len(cols), run)
        return padded

    def _in_shares(self, sweep_rows: Callable[[slice], None], rows: int, run: slice) -> None:
        """Whole panels of rows for each call. No result depends on how they are shared out."""
        work = rows * (run.stop - run.start) * self.cost
        with outside_python(work > _THREAD_WORK / 4):
            if work < _THREAD_WORK:
                sweep_rows(slice(0, rows))
                return
            threads = min(thread_count(), int(2 * work / _THREAD_WORK))
            parts = threads * (1 + int(work / threads / _SLICE_WORK))
            # The caller starts before the others have woken, so its share is longer. It then
            # seldom has to sleep and be woken in turn.
            lead = min(_HEAD_START / work, 0.5) if threads > 1 else 0.0
            panels = -(-rows // _PANEL_ROWS)
            ends = [
                min(round(panels * (lead + (1 - lead) * part / parts)) * _PANEL_ROWS, rows)
                for part in range(1, parts + 1)
            ]
            parallel_map(sweep_rows, [slice(a, b) for a, b in pairwise([0, *ends]) if a < b])
