"""Rows that stay on disk or on a cluster, and are worked on one part at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Rows
from dualgap._support.lazy import Client
from dualgap.kernels import Precomputed
from dualgap.partitions.cluster import ClusterRows, check_client, is_dask_array
from dualgap.partitions.rows import MappedRows, PartitionedRows

__all__ = ["PartitionedRows", "evaluate", "is_precomputed", "partitioned"]


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, Precomputed) or (isinstance(kernel, str) and kernel == "precomputed")


def partitioned(X: Rows, kernel: Any, client: Client | None, memory_mb: float) -> Any:
    """X as `PartitionedRows` if it is a Dask array with a client, or a memory map beyond the budget.

    Anything else is returned as it is, to be checked and held in memory.
    """
    check_client(client)
    if getattr(client, "status", None) == "closed":  # a model outlives the `with` block of its fit
        client = None
    mapped = client is None and isinstance(X, np.memmap) and 8 * X.size > memory_mb * 2**20
    if not (mapped or (client is not None and is_dask_array(X))):
        return X
    if is_precomputed(kernel) or X.ndim != 2 or X.size == 0:
        return X
    return (MappedRows(X, memory_mb) if mapped else ClusterRows.of_dask_array(X, client)).checked()


def evaluate(function: Callable[[Any], Floats], X: Rows) -> Floats:
    """A function that gives a result for each row, applied where the rows are."""
    return np.concatenate(X.map(function)) if isinstance(X, PartitionedRows) else function(X)
