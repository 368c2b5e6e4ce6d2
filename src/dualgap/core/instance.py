"""Training rows with their kernel, and one formulation posed on them."""

from __future__ import annotations

import copy
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, Labels, Mask, Rows, largest
from dualgap._support.inputs import LARGEST_VALUE, as_signs, as_vector, as_weights
from dualgap._support.lazy import Matrix, cp
from dualgap.core.formulation import Formulation, checked_formulation, trusted, written
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.general import StoredGram, is_semidefinite
from dualgap.gram.outputs import Outputs
from dualgap.kernels import Kernel, KernelLike, Linear, as_kernel
from dualgap.partitions import PartitionedRows, is_precomputed
from dualgap.partitions.cluster import ClusterRows
from dualgap.partitions.gram import PartitionedGram
from dualgap.problems import BoxQP, LinearSystem, TubeLP

if TYPE_CHECKING:
    from distributed import Client

# A Gram matrix of unknown definiteness is factorised up to this size, and sampled above it.
CHECKED_ROWS = 2000
_SAMPLED_ROWS = 300


class Dataset:
    """Checked rows with their kernel, shared by every problem posed on them."""

    def __init__(self, X: Rows, kernel: KernelLike) -> None:
        self.kernel = as_kernel(kernel)
        self.rows: Rows = X if isinstance(X, PartitionedRows) else self.kernel.rows(X)
        self.size: int = self.rows.shape[0]
        if self.size == 0:
            raise InputError("X has no rows")

    def with_kernel(self, kernel: Kernel) -> Dataset:
        """These rows under another kernel of the same kind of input, without checking them again."""
        other = object.__new__(Dataset)
        other.kernel, other.rows, other.size = kernel, self.rows, self.size
        return other

    def storing(self, matrix: Floats) -> Dataset:
        """These rows, with kernel values read from `matrix`."""
        stored = copy.copy(self)
        vars(stored)["gram"] = StoredGram(matrix, self.gram.envelope)
        return stored

    def on_cluster(self, client: Client | None) -> Dataset:
        """These rows on a Dask client's workers. A precomputed matrix has nothing to compute there."""
        if client is None or isinstance(self.rows, PartitionedRows) or is_precomputed(self.kernel):
            return self
        remote = self.with_kernel(self.kernel)
        remote.rows = ClusterRows.of_local(self.rows, client)
        return remote

    @cached_property
    def gram(self) -> Gram:
        apart = isinstance(self.rows, PartitionedRows)
        gram = PartitionedGram(self.kernel, self.rows) if apart else self.kernel.gram(self.rows)
        if not largest(gram.diagonal) < LARGEST_VALUE:
            raise InputError("kernel values exceed 1e100 and would overflow: scale the features")
        return gram

    @cached_property
    def definiteness(self) -> Definiteness:
        known = self.kernel.definiteness
        if known == Definiteness.CONSTRUCTION:
            return known
        if self.size > _SAMPLED_ROWS:
            sample = np.linspace(0, self.size - 1, _SAMPLED_ROWS).astype(np.int64)
            if not is_semidefinite(self.gram.block(sample, sample)):
                return Definiteness.INDEFINITE
        if self.size > CHECKED_ROWS:
            return known
        semidefinite = is_semidefinite(self.gram.matrix())
        return Definiteness.CHECKED if semidefinite else Definiteness.INDEFINITE


class Instance:
    """A problem, with the forms that it offers to solvers. Each is None where it has no such form.

    Only the rows in `kept` take part: `y`, `s` and `gram` cover those, and s is positive.
    """

    def __init__(
        self, formulation: Formulation, data: Dataset, kept: Indices, y: Floats, s: Floats,
        classes: Labels | None = None,
    ) -> None:  # fmt: skip
        self.formulation, self.data, self.kept, self.size = formulation, data, kept, kept.shape[-1]
        self.y, self.s, self.classes, self.quadratic = y, s, classes, formulation.quadratic
        formulation.check_data(y, s)

    @classmethod
    def from_user(
        cls,
        formulation: Formulation,
        data: Dataset,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ) -> Instance:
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

    def part(self, chosen: Mask | slice) -> Instance:
        """The same problem on some of the rows."""
        kept, y, s = self.kept[chosen], self.y[chosen], self.s[chosen]
        return Instance(self.formulation, self.data, kept, y, s, self.classes)

    def under(self, formulation: Formulation, data: Dataset | None = None) -> Instance:
        """The same rows and labels under another formulation, and perhaps another kernel."""
        data, factor = data or self.data, formulation.self_similarity(self.s)
        y = factor * data.gram.diagonal[self.kept] if factor else self.y
        return Instance(formulation, data, self.kept, y, self.s, self.classes)

    def fresh(self) -> Instance:
        """A copy that carries on from no earlier solve."""
        other = copy.copy(self)
        vars(other).pop("outputs", None), vars(other).pop("correlations", None)
        return other

    def on_all_rows(self, values: Floats) -> Floats:
        spread = np.zeros((self.data.size, *values.shape[1:]))
        spread[self.kept] = values
        return spread

    @cached_property
    def gram(self) -> Gram:
        return self.data.gram if self.size == self.data.size else self.data.gram.subset(self.kept)

    @cached_property
    def outputs(self) -> Outputs:
        """Kβ. Another problem on the same rows and kernel may be given this to carry on from."""
        return Outputs(self.gram)

    @cached_property
    def correlations(self) -> Outputs:
        """Ku, for an LP's dual point."""
        return Outputs(self.gram)

    @cached_property
    def radius(self) -> float:
        return math.sqrt(largest(self.gram.diagonal))

    @cached_property
    def convex(self) -> bool:
        return not self.quadratic or self.data.definiteness != Definiteness.INDEFINITE

    @cached_property
    def trusted(self) -> bool:
        return trusted(self.formulation)

    def _form(self, method: str) -> Any:
        offered = written(self.formulation, method)
        return getattr(self.formulation, method)(self.y, self.s) if offered else None

    @cached_property
    def box_qp(self) -> BoxQP | None:
        return self._form("box_qp")

    @cached_property
    def linear_system(self) -> LinearSystem | None:
        return self._form("linear_system")

    @cached_property
    def tube_lp(self) -> TubeLP | None:
        return self._form("tube_lp")

    def program(self, side: str, scale: float = 1.0) -> cp.Problem:
        """The CVXPY problem. Multiplying K and dividing s by `scale` divides β and the value by it."""
        if side not in ("primal", "dual"):
            raise InputError(f'side must be "primal" or "dual", got {side!r}')
        if not self.convex:
            raise InputError(
                f"the kernel {self.data.kernel} is indefinite on these data, so the problem is not "
                'convex and CVXPY cannot state it; solver="smo" finds a stationary point'
            )
        state = self.formulation.primal if side == "primal" else self.formulation.dual
        if not self.quadratic:
            matrix = scale * self.gram.matrix()
        elif side == "primal":
            matrix = np.sqrt(scale) * self.features
        else:
            matrix = cp.psd_wrap(scale * self.gram.matrix())  # CVXPY's own test fails if singular
        return state(matrix, self.y, self.s / scale)

    @cached_property
    def features(self) -> Matrix:
        """F with FFᵀ = K."""
        if isinstance(self.data.kernel, Linear):
            rows = self.data.rows[self.kept]
            hashed = sparse.issparse(rows) and rows.shape[1] > max(rows.nnz, 1000)
            return rows[:, np.unique(rows.indices)] if hashed else rows
        values, vectors = np.linalg.eigh(self.gram.matrix())
        keep = values >= min(4 * EPSILON * values[-1], values[-1])
        return vectors[:, keep] * np.sqrt(np.abs(values[keep]))
