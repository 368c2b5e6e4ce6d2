"""A trained model's functions, apart from how they were found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dualgap._support.arrays import Floats, Rows
from dualgap._support.threads import parallel_map
from dualgap.errors import InputError
from dualgap.gram.base import slices

if TYPE_CHECKING:
    from dualgap.kernels import Basis, Kernel

# Kernel values held at once by each thread; small enough to be read back from the cache.
_SHARED_VALUES = 1 << 19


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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_basis"}

    def __call__(self, X: Rows) -> Floats:
        """Values with shape (rows, machines)."""
        rows = self.kernel.rows(X)
        if rows.shape[1:] != self.row_shape:
            raise InputError(
                f"X has shape {rows.shape}, but the model was trained on rows of shape "
                f"{self.row_shape}"
            )
        machines, centres = self.weights.shape
        values = np.zeros((rows.shape[0], machines))
        if centres and len(values) and machines == 1:
            values[:, 0] = self._basis.expand(rows, self.weights[0])
        elif centres and len(values):
            basis = self._basis

            def evaluate(part: slice) -> None:
                values[part] = (self.weights @ basis.against(rows[part]).T).T

            parallel_map(
                evaluate,
                list(slices(len(values), max(_SHARED_VALUES // centres // 32, 1) * 32)),
                uses_blas=isinstance(self.weights, np.ndarray),
            )
        return values + self.intercepts
