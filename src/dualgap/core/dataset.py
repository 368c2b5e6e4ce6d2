"""Training rows with their kernel."""

from __future__ import annotations

import copy

import numpy as np

from dualgap._support.arrays import Floats, Rows, largest
from dualgap._support.given import Given, as_given
from dualgap._support.inputs import LARGEST_VALUE
from dualgap._support.lazy import Client, cached_property
from dualgap._support.scales import scaling_advice
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.general import StoredGram, is_semidefinite
from dualgap.kernels import Kernel, KernelLike, as_kernel
from dualgap.partitions import PartitionedRows, is_precomputed
from dualgap.partitions.cluster import ClusterRows
from dualgap.partitions.gram import PartitionedGram

# A Gram matrix of unknown definiteness is factorised up to this size, and sampled above it.
CHECKED_ROWS = 2000
_SAMPLED_ROWS = 300


class Dataset:
    """Checked rows with their kernel, shared by every problem posed on them."""

    def __init__(self, X: Rows, kernel: KernelLike, given: Given = None) -> None:
        self.kernel = as_kernel(kernel)
        self.rows: Rows = X if isinstance(X, PartitionedRows) else self.kernel.rows(X)
        self.size: int = self.rows.shape[0]
        if self.size == 0:
            raise InputError("X has no rows")
        self.given = as_given(given, self.size)

    def with_kernel(self, kernel: Kernel) -> Dataset:
        """These rows under another kernel of the same kind of input, without checking them again."""
        other = object.__new__(Dataset)
        other.kernel, other.rows, other.size, other.given = kernel, self.rows, self.size, self.given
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

    @property
    def advice(self) -> str:
        """A clause that ends a failure's message, if the features are unscaled."""
        return "" if is_precomputed(self.kernel) else scaling_advice(self.rows)

    @cached_property
    def gram(self) -> Gram:
        apart = isinstance(self.rows, PartitionedRows)
        gram = PartitionedGram(self.kernel, self.rows) if apart else self.kernel.gram(self.rows)
        if not largest(gram.diagonal) < LARGEST_VALUE:
            raise InputError(f"kernel values exceed 1e100 and would overflow{self.advice}")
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
