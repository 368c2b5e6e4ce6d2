"""One formulation on one set of data."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dualgap.arrays import EPSILON, Floats, Indices, Mask
from dualgap.contract import Formulation, LinearFormulation, QuadraticFormulation
from dualgap.dataset import Dataset
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.outputs import Outputs
from dualgap.inputs import as_signs, as_vector, as_weights
from dualgap.kernels import Linear
from dualgap.lazy import cp
from dualgap.problems import BoxQP


def checked_formulation(formulation: Any, task: str | None = None) -> Formulation:
    if not isinstance(formulation, QuadraticFormulation | LinearFormulation):
        raise InputError(f"expected a formulation such as CSVM(C=1.0), got {formulation!r}")
    if task not in (None, formulation.task):
        raise InputError(f"{formulation} is for {formulation.task}, not {task}")
    return formulation


class Instance:
    """Only the rows in `kept` take part: `y`, `s` and `gram` cover those, and s is positive."""

    def __init__(
        self,
        formulation: Formulation,
        data: Dataset,
        kept: Indices,
        y: Floats,
        s: Floats,
        classes: Any = None,
    ) -> None:
        self.formulation, self.data, self.kept, self.size = formulation, data, kept, len(kept)
        self.y, self.s, self.classes = y, s, classes
        #: An earlier problem's `Outputs` on the same rows and kernel, to carry on from.
        self.outputs: Outputs | None = None
        formulation.check_data(y, s)

    @classmethod
    def from_user(
        cls, formulation: Formulation, data: Dataset, y: Any, sample_weight: Any
    ) -> "Instance":
        checked_formulation(formulation)
        weights, classes = as_weights(sample_weight, data.size), None
        if formulation.task == "novelty":
            factor = formulation.self_similarity(weights)
            targets = factor * data.gram.diagonal if factor else np.zeros(data.size)
        elif y is None:
            raise InputError(f"{type(formulation).__name__} needs targets y")
        elif formulation.task == "classification":
            targets, classes = as_signs(y, data.size)
        else:
            targets = as_vector("y", y, data.size)
        kept = np.flatnonzero(weights)
        if classes is not None and np.ptp(targets[kept]) == 0:
            raise InputError("only one class has a positive sample weight; a classifier needs two")
        return cls(formulation, data, kept, targets[kept], weights[kept], classes)

    def part(self, chosen: Mask | slice) -> "Instance":
        """The same problem on some of the rows."""
        return Instance(
            self.formulation,
            self.data,
            self.kept[chosen],
            self.y[chosen],
            self.s[chosen],
            self.classes,
        )

    def under(self, formulation: Formulation, data: Dataset | None = None) -> "Instance":
        """The same rows and targets under another formulation, and perhaps another kernel."""
        return Instance(formulation, data or self.data, self.kept, self.y, self.s, self.classes)

    def fresh(self) -> "Instance":
        """A copy to solve and discard, so that a long list of instances stays small."""
        return copy.copy(self)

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
            matrix = np.sqrt(scale) * self.features
        else:
            matrix = cp.psd_wrap(scale * self.gram.matrix())  # CVXPY's own test fails if singular
        return state(matrix, self.y, self.s / scale)

    @cached_property
    def features(self) -> Any:
        """F with FFᵀ = K."""
        if isinstance(self.data.kernel, Linear):
            rows = self.data.rows[self.kept]
            return (
                rows[:, np.unique(rows.indices)]
                if sparse.issparse(rows) and rows.shape[1] > max(rows.nnz, 1000)
                else rows
            )
        values, vectors = np.linalg.eigh(self.gram.matrix())
        keep = values >= min(4 * EPSILON * values[-1], values[-1])
        return vectors[:, keep] * np.sqrt(np.abs(values[keep]))
