"""The Gram matrix as an operator: solvers ask for blocks and products, never for storage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from dualgap._public.names import stored
from dualgap._support.arrays import Floats, Indices, Precision, Rows, aligned
from dualgap._support.lazy import cached_property
from dualgap._support.threads import parallel_map
from dualgap.gram.packed import Packed

TILE_VALUES = 1 << 20
#: What one term of a product costs in rounding, in ulp, when the kernel value itself is exact.
SUM_ULP = 2.0
# From this many multiply-adds in a row of K, half of it is computed and the other half copied.
WORTH_MIRRORING: dict[Precision, float] = {np.float32: 1e5, np.float64: 5e4}


@stored
class Definiteness(StrEnum):
    """What is known of the Gram matrix being positive semidefinite."""

    CONSTRUCTION = "by construction"
    CHECKED = "checked"
    ASSUMED = "assumed"
    INDEFINITE = "indefinite"


def slices(count: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class Features(NamedTuple):
    """K = FFᵀ for F = `packed.matrix[rows]`, which has `width` columns."""

    packed: Packed
    width: int
    rows: Indices


#: K[rows, cols] @ weights for the rows given, numbered within one part.
Product = Callable[[Indices], Floats]
#: From a part's last state and a `Product`: its next state, a reply, and rows to send with that.
Visit = Callable[[Any, Product], tuple[Any, Any, Indices]]


class Trip(NamedTuple):
    """`states` stay with the parts. `rows` are those that came back, and `gram` is theirs."""

    states: dict[int, Any]
    replies: list[Any]
    rows: Rows
    gram: "Gram"


class Parts(Protocol):
    """Rows held in parts, which can run a solver's code where they are. Part p starts at bounds[p]."""

    bounds: Indices
    #: The kernel, and the `PartitionedRows` that it is on.
    kernel: Any
    rows: Any
    #: The most rows that a trip should bring back.
    most_sent: int

    def visit(
        self,
        jobs: Mapping[int, Visit],
        last: Trip | None = ...,
        cols: Indices = ...,
        weights: Floats = ...,
        precision: Precision = ...,
    ) -> Trip:
        """Run each job on its part. `cols` are among the rows of the `last` trip."""


class Gram(ABC):
    """K[i, j] = k(xᵢ, xⱼ) for `size` rows.

    `precision` is the least that the caller needs. An operator may work in float64 regardless.
    """

    size: int
    #: Rough cost of one kernel value, in multiply-adds; solvers weigh their options with it.
    cost: float = 100.0
    #: The typical rounding error of one kernel value, in ulp.
    roughness: float = 1.0
    #: For an RBF kernel: gamma times the rows' mean squared distance from their centre, if known.
    scatter: float = np.nan
    #: Whether blocks may be computed on several threads at once.
    thread_safe: bool = False
    #: How many variables SMO should take at once. A block of 512 stays in the CPU's cache.
    working_set: int = 512
    #: The most free variables among which SMO should look for neighbours.
    neighbourly: float = float("inf")

    @abstractmethod
    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        """K[rows, cols], as a new array of type `precision`."""

    @cached_property
    def diagonal(self) -> Floats:
        every = np.arange(self.size)
        parts = [self.block(every[part], every[part]).diagonal() for part in slices(self.size, 64)]
        return np.concatenate(parts)

    @cached_property
    def envelope(self) -> Floats:
        """e, such that the term K[i, j] vⱼ of a product is off by at most ε eᵢ eⱼ |vⱼ|."""
        probes = np.arange(
            0, self.size, 1 + self.size // 16
        )  # an indefinite K can top its diagonal
        most = np.abs(self.block(probes, np.arange(self.size))).max(axis=0)
        return np.sqrt(SUM_ULP * np.maximum(np.abs(self.diagonal), most))

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        """K[rows, cols] @ weights, in float64, without holding the whole block."""
        result = np.zeros(len(rows))
        for right in slices(len(cols), 1024):
            for left in slices(len(rows), TILE_VALUES // (right.stop - right.start)):
                result[left] += self.block(rows[left], cols[right]) @ weights[right]
        return result

    def careful_product(self, cols: Indices, weights: Floats) -> tuple[Floats, Floats] | None:
        """K[:, cols] @ weights and a bound on its error, if there is a way in which less cancels."""
        return None

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        """`product` for each row of `weights`, computing each kernel value once."""
        if len(weights) == 1:
            return self.product(rows, cols, weights[0])[None]

        def stripe(left: slice) -> Floats:
            sums = np.zeros((len(weights), left.stop - left.start))
            for right in slices(len(cols), 256):
                sums += weights[:, right] @ self.block(cols[right], rows[left])
            return sums

        return np.hstack(parallel_map(stripe, list(slices(len(rows), 1024)), uses_blas=True))

    @cached_property
    def twins(self) -> Indices | None:
        """For each row the first row equal to it, or None if no duplicates are known."""
        return None

    @cached_property
    def features(self) -> Features | None:
        """Explicit features, if the kernel is their inner product."""
        return None

    @property
    def parts(self) -> tuple[Parts, Indices] | None:
        """If the rows are held in parts: those, and each row's number there."""
        return None

    def square(self, rows: Indices, precision: Precision = np.float64) -> Floats:
        """K[rows, rows]."""
        if len(rows) * self.cost < WORTH_MIRRORING[precision]:
            return self.block(rows, rows, precision)
        K = aligned((len(rows), len(rows)), precision)

        def fill(top: slice) -> None:
            stripe = self.block(rows[top], rows[top.start :], precision)
            K[top, top.start :], K[top.stop :, top] = stripe, stripe[:, top.stop - top.start :].T

        parallel_map(fill, list(slices(len(rows), 128)), threaded=self.thread_safe)
        return K

    def matrix(self) -> Floats:
        return self.square(np.arange(self.size))

    @property
    def stored(self) -> Floats:
        """The whole matrix, not to be changed. It is contiguous, but may have columns of padding."""
        return np.ascontiguousarray(self.matrix())

    def subset(self, rows: Indices) -> "Gram":
        return _Subset(self, rows)


class _Subset(Gram):
    def __init__(self, whole: Gram, rows: Indices) -> None:
        self._whole, self._rows = whole, rows
        self.size, self.cost, self.roughness = len(rows), whole.cost, whole.roughness

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        return self._whole.block(self._rows[rows], self._rows[cols], precision)

    @property
    def parts(self) -> tuple[Parts, Indices] | None:
        whole = self._whole.parts
        return whole and (whole[0], whole[1][self._rows])

    def square(self, rows: Indices, precision: Precision = np.float64) -> Floats:
        return self._whole.square(self._rows[rows], precision)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        return self._whole.product(self._rows[rows], self._rows[cols], weights, precision)

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        return self._whole.products(self._rows[rows], self._rows[cols], weights)

    def careful_product(self, cols: Indices, weights: Floats) -> tuple[Floats, Floats] | None:
        found = self._whole.careful_product(self._rows[cols], weights)
        return found and (found[0][self._rows], found[1][self._rows])

    @cached_property
    def diagonal(self) -> Floats:
        return self._whole.diagonal[self._rows]

    @cached_property
    def envelope(self) -> Floats:
        return self._whole.envelope[self._rows]

    @cached_property
    def features(self) -> Features | None:
        whole = self._whole.features
        return whole and whole._replace(rows=whole.rows[self._rows])

    @cached_property
    def twins(self) -> Indices | None:
        if self._whole.twins is None:
            return None
        originals = self._whole.twins[self._rows]
        first = np.empty(self._whole.size, np.int64)
        first[originals[::-1]] = np.arange(self.size)[::-1]
        return first[originals]
