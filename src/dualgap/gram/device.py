"""Long kernel products on a GPU. Working sets' blocks are small, and stay on the CPU."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Precision, Rows
from dualgap._support.lazy import cached_property
from dualgap._support.resources import require_memory
from dualgap.gram.base import SUM_ULP, slices
from dualgap.gram.native import NativeGram
from dualgap.gram.tiles import EXP, POWER, Recipe

# In multiply-adds: less than this is done on the CPU before it could be sent.
_WORTH_SENDING = 2e7
_TILE_VALUES, _TILE_COLUMNS = 1 << 26, 2048


class DeviceGram(NativeGram):
    """`xp` is CuPy, or any module with its interface. A kernel's argument is one matrix product."""

    def __init__(self, recipe: Recipe, rows: Rows, xp: Any) -> None:
        super().__init__(recipe, rows)
        count, width = rows.shape
        require_memory(
            40.0 * count * width, f"{count:,} x {width:,} dense values for the GPU", "use the CPU"
        )
        dense, ones = rows.toarray() if sparse.issparse(rows) else rows, np.ones(count)
        if recipe.shape == EXP:
            dense = dense - dense.mean(axis=0)
        self._xp, self._norms = xp, np.einsum("ij,ij->i", dense, dense)
        if recipe.shape == EXP:
            left = np.column_stack([dense, self._norms, ones])
            right = recipe.gamma * np.column_stack([-2 * dense, ones, self._norms])
        else:
            left = np.column_stack([dense, ones])
            right = np.column_stack([recipe.gamma * dense, recipe.coef0 * ones])
        self._left, self._right = xp.asarray(left), xp.asarray(right)

    @cached_property
    def envelope(self) -> Floats:
        terms = math.sqrt(self._left.shape[1])
        if self._recipe.shape != EXP:
            return super().envelope * math.sqrt(max(terms / math.sqrt(1 + self._layout.cost), 1))
        cancelled = np.sqrt(SUM_ULP + 2 * terms * abs(self._recipe.gamma) * self._norms)
        return np.maximum(super().envelope, cancelled)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        if len(rows) * len(cols) * self.cost < _WORTH_SENDING:
            return super().product(rows, cols, weights, precision)
        xp, recipe = self._xp, self._recipe
        rows, cols, weights = xp.asarray(rows), xp.asarray(cols), xp.asarray(weights)
        sums = xp.zeros(len(rows))
        for top in slices(len(rows), _TILE_VALUES // min(len(cols), _TILE_COLUMNS)):
            left = self._left[rows[top]]
            for run in slices(len(cols), _TILE_COLUMNS):
                tile = left @ self._right[cols[run]].T
                if recipe.shape == POWER:
                    tile **= recipe.degree
                else:
                    (xp.exp if recipe.shape == EXP else xp.tanh)(tile, out=tile)
                sums[top] += tile @ weights[run]
        return xp.asnumpy(sums)
