"""Everything that speaks to Dask, which is imported only once a client has been given.

Data reach the workers as tasks, never by `scatter`: the scheduler can run a task again when its
worker dies, whereas scattered data would be lost.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dualgap._support.arrays import Rows
from dualgap._support.threads import outside_python
from dualgap.errors import InputError
from dualgap.partitions.rows import Job, PartitionedRows, unchanged

_LARGEST_PART = 2**27  # bytes


def is_dask_array(X: Any) -> bool:
    return type(X).__module__.startswith("dask.array")


def check_client(client: Any) -> None:
    kinds = [f"{kind.__module__}.{kind.__name__}" for kind in type(client).__mro__]
    if client is not None and "distributed.client.Client" not in kinds:
        raise InputError(f"client must be a dask.distributed.Client, got {client!r}")


def slots(client: Any) -> int:
    """How many tasks the cluster runs at once."""
    return max(sum(client.nthreads().values()), 1)


def _place(client: Any, values: Sequence[Any]) -> list[Any]:
    """A future for each value, dealt out over the workers."""
    import dask

    workers = list(client.nthreads())
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return [
            client.submit(
                partial(unchanged, value),  # as an argument, Dask would search it for tasks
                pure=False,
                workers=workers[number % len(workers)] if workers else None,
                allow_other_workers=bool(workers),
            )
            for number, value in enumerate(values)
        ]


def _part_size(count: int, row_bytes: float, client: Any) -> int:
    """One part for each thread, because every task costs the scheduler time."""
    return int(max(min(-(-count // slots(client)), _LARGEST_PART // row_bytes), 1))


def _resume(job: Callable[[Any, Rows], Any], last: tuple[Any, Any] | None, part: Rows) -> Any:
    return job(last and last[0], part)


class ClusterRows(PartitionedRows):
    def __init__(self, shape: tuple[int, ...], bounds: Any, client: Any, parts: list[Any]) -> None:
        super().__init__(shape, bounds)
        self._client, self._parts = client, parts

    @classmethod
    def of_dask_array(cls, X: Any, client: Any) -> "ClusterRows":
        if np.isnan(X.shape).any():
            with client.as_current():
                X = X.copy().compute_chunk_sizes()
        X = X.rechunk((_part_size(X.shape[0], 8 * X.shape[1], client), -1))
        parts = client.compute(X.to_delayed().ravel().tolist())
        return cls(X.shape, np.cumsum([0, *X.chunks[0]]), client, parts)

    @classmethod
    def of_local(cls, rows: Rows, client: Any) -> "ClusterRows":
        count = rows.shape[0]
        size = _part_size(count, max(8 * rows.size / count, 8), client)
        bounds = [*range(0, count, size), count]
        parts = _place(client, [rows[first:end] for first, end in pairwise(bounds)])
        return cls(rows.shape, bounds, client, parts)

    def _run(self, jobs: dict[int, Job]) -> list[Any]:
        parts = [self._parts[p] for p in jobs]
        futures = self._client.map(operator.call, list(jobs.values()), parts, pure=False)
        with outside_python():
            return self._client.gather(futures)

    def advance(
        self, jobs: Mapping[int, Callable[[Any, Rows], tuple[Any, Any]]], states: dict[int, Any]
    ) -> tuple[dict[int, Any], list[Any]]:
        """States are futures, each made from the last, so a lost one can be made again."""
        client, before = self._client, [states.get(p) for p in jobs]
        parts = [self._parts[p] for p in jobs]
        after = client.map(_resume, list(jobs.values()), before, parts, pure=False)
        results = client.map(operator.itemgetter(1), after, pure=False)
        with outside_python():
            return dict(zip(jobs, after, strict=True)), client.gather(results)


def spread(
    client: Any, jobs: Sequence[Callable[[Any], Any]], shared: Any
) -> Iterator[tuple[int, Any]]:
    """(n, jobs[n](shared)) for each job as it finishes. `shared` is sent once."""
    from distributed import as_completed

    (held,) = _place(client, [shared])
    futures = [client.submit(job, held, pure=False) for job in jobs]
    numbers = {future.key: number for number, future in enumerate(futures)}
    try:
        for future in as_completed(futures, loop=client.loop):
            yield numbers[future.key], future.result()
    finally:
        client.cancel(futures)
