"""A trained model's functions, apart from how they were found."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Rows
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import WIDE_BYTES, element, fma, full_wide, load_wide, store
from dualgap._support.lazy import cached_property
from dualgap._support.threads import parallel_map
from dualgap.errors import InputError
from dualgap.gram.base import slices
from dualgap.gram.linear import LinearGram

if TYPE_CHECKING:
    from dualgap.kernels import Basis, Kernel

# Kernel values held at once by each thread; small enough to be read back from the cache.
_SHARED_VALUES = 1 << 19
# Hashed features are too many to give each a place in w.
_WIDEST_NORMAL = 1 << 22
_LANES = WIDE_BYTES // 8

Reduction = Callable[[Floats], Floats]


@compiled
def _combine(
    weights: Floats,
    columns: Indices,
    starts: Indices,
    intercepts: Floats,
    K: Floats,
    values: Floats,
) -> None:
    """values = weights @ K + intercepts, for CSR weights, with a vector's worth of rows at once."""
    width = K.shape[1]
    for left in range(0, width, _LANES):
        for m in range(intercepts.size):
            total = full_wide(K, intercepts[m])
            for k in range(starts[m], starts[m + 1]):
                line = load_wide(K, element(columns, k) * width + left)
                total = fma(line, element(weights, k), total)
            store(values, m * width + left, total)


@dataclass(frozen=True, eq=False)
class Expansion:
    """fₘ(x) = Σⱼ weights[m, j] k(centresⱼ, x) + intercepts[m], for one machine m or several.

    Machines share centres and kernel values. `weights` is dense or CSR. `row_shape` is the shape
    of one row of input.
    """

    kernel: Kernel
    centres: Rows
    weights: Any
    intercepts: Floats
    row_shape: tuple[int, ...]

    @cached_property
    def _basis(self) -> Basis:
        return self.kernel.basis(self.centres)

    @cached_property
    def _normals(self) -> Any:
        """For the linear kernel: each machine's w, as a column."""
        basis, width = self._basis, math.prod(self.row_shape)
        if not (self.weights.shape[1] and isinstance(basis, LinearGram)) or width > _WIDEST_NORMAL:
            return None
        if len(self.intercepts) == 1 and basis.features.width == width:  # no column was packed away
            return basis.normal(self.weights[0])[:, None]
        return (self.weights @ self.centres).T

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __call__(self, X: Rows, then: Reduction = np.ascontiguousarray) -> Floats:
        """Values with shape (rows, machines). `then` reduces them, some rows at a time."""
        rows = self.kernel.rows(X)
        if rows.shape[1:] != self.row_shape:
            raise InputError(
                f"X has shape {rows.shape}, but the model was trained on rows of shape "
                f"{self.row_shape}"
            )
        machines, centres = self.weights.shape
        if machines == 1 and self._normals is None and centres and rows.shape[0]:
            return then(self._basis.expand(rows, self.weights[0])[:, None] + self.intercepts)
        held = max(machines, centres if self._normals is None else 1)
        parts = list(slices(rows.shape[0], max(_SHARED_VALUES // held // _LANES, 1) * _LANES))
        if len(parts) < 2:
            return then(self._values(rows))
        uses_blas = isinstance(self.weights, np.ndarray) or self._normals is not None
        results = parallel_map(lambda at: then(self._values(rows[at])), parts, uses_blas=uses_blas)
        return np.concatenate(results)

    def _values(self, rows: Rows) -> Floats:
        count, weights = rows.shape[0], self.weights
        if not (count and weights.shape[1]):
            return np.zeros((count, 1)) + self.intercepts
        if self._normals is not None:
            values = rows @ self._normals
            return (values.toarray() if sparse.issparse(values) else values) + self.intercepts
        K = self._basis.against(rows)
        if count < 4 or isinstance(weights, np.ndarray):
            return (weights @ K.T).T + self.intercepts
        padded = np.zeros((K.shape[1], -(-count // _LANES) * _LANES))
        padded[:, :count], values = K.T, np.empty((len(self.intercepts), padded.shape[1]))
        _combine(weights.data, weights.indices, weights.indptr, self.intercepts, padded, values)
        return values[:, :count].T
