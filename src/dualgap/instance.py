"""One formulation on one set of data."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dualgap.arrays import EPSILON, Floats, Indices
from dualgap.contract import Formulation, LinearFormulation, QuadraticFormulation
from dualgap.dataset import Dataset
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.inputs import as_signs, as_vector, as_weights
from dualgap.kernels import Linear
from dualgap.lazy import cp
from dualgap.problems import BoxQP


class Instance:
    """Rows of weight zero take no part: `y`, `s` and `gram` cover only the rows in `kept`."""

    def __init__(self, formulation: Formulation, data: Dataset, y: Any, sample_weight: Any) -> None:
        if not isinstance(formulation, QuadraticFormulation | LinearFormulation):
            raise InputError(f"expected a formulation such as CSVM(C=1.0), got {formulation!r}")
        self.formulation, self.data = formulation, data
        weights = as_weights(sample_weight, data.size)
        self.kept: Indices = np.flatnonzero(weights)
        self.classes: Any = None
        if formulation.task == "novelty":
            targets = np.zeros(data.size)
        elif y is None:
            raise InputError(f"{type(formulation).__name__} needs targets y")
        elif formulation.task == "classification":
            targets, self.classes = as_signs(y, data.size)
        else:
            targets = as_vector("y", y, data.size)
        self.y: Floats = targets[self.kept]
        self.s: Floats = weights[self.kept]
        self.size = len(self.kept)
        if self.classes is not None and self.y.min() == self.y.max():
            raise InputError("only one class has a positive sample weight; a classifier needs two")
        formulation.check_data(self.y, self.s)

    @cached_property
    def gram(self) -> Gram:
        return self.data.gram if self.size == self.data.size else self.data.gram.subset(self.kept)

    @cached_property
    def box_qp(self) -> BoxQP | None:
        if isinstance(self.formulation, QuadraticFormulation):
            return self.formulation.box_qp(self.y, self.s)
        return None

    @cached_property
    def convex(self) -> bool:
        linear = isinstance(self.formulation, LinearFormulation)
        return linear or self.data.definiteness != Definiteness.INDEFINITE

    def on_all_rows(self, values: Floats) -> Floats:
        spread = np.zeros(self.data.size)
        spread[self.kept] = values
        return spread

    def program(self, side: str, scale: float = 1.0) -> "cp.Problem":
        """The CVXPY problem. Multiplying K and dividing s by `scale` divides β and the value by it."""
        if side not in ("primal", "dual"):
            raise InputError(f'side must be "primal" or "dual", got {side!r}')
        if not self.convex:
            raise InputError(
                f"the kernel {self.data.kernel} is indefinite on these data, so the problem is not "
                'convex and CVXPY cannot state it; solver="smo" finds a stationary point'
            )
        state = self.formulation.primal if side == "primal" else self.formulation.dual
        if isinstance(self.formulation, LinearFormulation):
            matrix = scale * self.gram.matrix()
        elif side == "primal":
            matrix = np.sqrt(scale) * self._features
        else:
            matrix = cp.psd_wrap(scale * self.gram.matrix())  # CVXPY's own test fails if singular
        return state(matrix, self.y, self.s / scale)

    @cached_property
    def _features(self) -> Any:
        """F with FFᵀ = K."""
        if isinstance(self.data.kernel, Linear):
            rows = self.data.rows[self.kept]
            return rows[:, np.unique(rows.indices)] if sparse.issparse(rows) and rows.shape[1] > max(rows.nnz, 1000) else rows
        values, vectors = np.linalg.eigh(self.gram.matrix())
        keep = values >= min(4 * EPSILON * values[-1], values[-1])
        return vectors[:, keep] * np.sqrt(np.abs(values[keep]))
