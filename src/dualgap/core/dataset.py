"""Rows with their kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dualgap._support.arrays import Floats, Rows, largest
from dualgap._support.lazy import Client, cached_property
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.cached import CachedGram
from dualgap.gram.general import StoredGram, definiteness_of
from dualgap.inputs.checks import LARGEST_VALUE
from dualgap.inputs.given import Given, as_given
from dualgap.inputs.preparation import Preparation
from dualgap.inputs.scales import scaling_advice
from dualgap.kernels import Kernel, KernelLike, as_kernel
from dualgap.partitions import PartitionedRows, is_precomputed
from dualgap.partitions.cluster import ClusterRows
from dualgap.partitions.gram import PartitionedGram

# SMO takes fewer rows as one block. A cheaper value takes less time to compute again than to keep.
_CACHED_FROM_ROWS, _CACHED_FROM_COST = 2560, 750


class Dataset:
    """Checked rows with their kernel, shared by every problem posed on them.

    If `checked`, X and the given columns are another dataset's. A `gram` stands in for the kernel's own.
    The `preparation` is what has been done to X, if a search or a study did anything.
    `names` are those of its columns, if X itself has lost them.
    """

    def __init__(
        self,
        X: Rows,
        kernel: KernelLike,
        given: Given = None,
        *,
        checked: bool = False,
        gram: Gram | None = None,
        preparation: Preparation | None = None,
        names: Sequence[Any] | None = None,
    ) -> None:
        self.kernel, self._gram, self.preparation = as_kernel(kernel), gram, preparation
        self.names = getattr(X, "columns", names)
        self.rows: Rows = X if checked or isinstance(X, PartitionedRows) else self.kernel.rows(X)
        self.size: int = self.rows.shape[0]
        if self.size == 0:
            raise InputError("X has no rows")
        self.given = dict(given or {}) if checked else as_given(given, self.size)

    def _like(self, rows: Rows, kernel: Kernel, gram: Gram | None = None) -> Dataset:
        return Dataset(
            rows,
            kernel,
            self.given,
            checked=True,
            gram=gram,
            preparation=self.preparation,
            names=self.names,
        )

    def with_kernel(self, kernel: Kernel) -> Dataset:
        """These rows under another kernel of the same kind of input."""
        return self._like(self.rows, kernel)

    def without_given(self) -> Dataset:
        bare = self._like(self.rows, self.kernel, self.gram)
        bare.given = {}
        return bare

    def storing(self, matrix: Floats) -> Dataset:
        """These rows, with kernel values read from `matrix`."""
        stored = StoredGram(matrix, self.gram.envelope)
        return self._like(self.rows, self.kernel, stored)

    def caching(self, memory_mb: float) -> Dataset:
        """These rows, keeping the lines of K that are read, if that pays and all of K would fit."""
        if self.size < _CACHED_FROM_ROWS or 8 * self.size**2 > memory_mb * 2**20:
            return self
        gram = self.gram
        is_costly = gram.thread_safe and gram.features is None and gram.cost > _CACHED_FROM_COST
        return self._like(self.rows, self.kernel, CachedGram(gram)) if is_costly else self

    def on_cluster(self, client: Client | None) -> Dataset:
        """These rows on a Dask client's workers. A precomputed matrix has nothing to compute there."""
        if client is None or isinstance(self.rows, PartitionedRows) or is_precomputed(self.kernel):
            return self
        remote = ClusterRows.of_local(self.rows, client)
        return self._like(remote, self.kernel)

    @property
    def advice(self) -> str:
        """A clause that ends a failure's message, if the features are unscaled."""
        return "" if is_precomputed(self.kernel) else scaling_advice(self.rows)

    @cached_property
    def gram(self) -> Gram:
        if self._gram is not None:
            return self._gram
        apart = isinstance(self.rows, PartitionedRows)
        gram = PartitionedGram(self.kernel, self.rows) if apart else self.kernel.gram(self.rows)
        if not largest(gram.diagonal) < LARGEST_VALUE:
            raise InputError(f"kernel values exceed 1e100 and would overflow{self.advice}")
        return gram

    @cached_property
    def definiteness(self) -> Definiteness:
        known = self.kernel.definiteness
        return known if known == Definiteness.CONSTRUCTION else definiteness_of(self.gram, known)
