"""Explicit features F of one model, whether they are stored or computed when they are needed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Rows, dense, largest
from dualgap._support.lazy import cached_property
from dualgap._support.threads import blas_limit, parallel_map
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.gram.nystrom import Span
from dualgap.solvers.derived.factors import Factor

# Values of F that repay waking a thread.
_SHARED_VALUES = 500_000
#: An argument with more of the model's values in it is a sum over the rows.
LONG_SUM = 64


def with_one_blas_thread_each(work: Callable[[Any], Floats], items: Sequence[Any]) -> list[Floats]:
    """Even for one item: BLAS's own threads would go on spinning against the next step's."""
    if len(items) > 1:
        return parallel_map(work, items, uses_blas=True)
    with blas_limit(1):
        return [work(each) for each in items]


class Explicit(ABC):
    """Each argument and result has a column for each output."""

    width: int

    @abstractmethod
    def times(self, w: Floats) -> Floats:
        """Fw"""

    @abstractmethod
    def transposed(self, slopes: Floats) -> Floats:
        """Fᵀ slopes"""

    @abstractmethod
    def combined(self, weights: sparse.csr_array) -> Floats:
        """weights F, as a dense array."""

    def coef(self, w: Floats) -> Floats | None:
        """The coefficients of Fw on a few centres, if F was made from some."""
        return None


class Stored(Explicit):
    """In a few stripes of rows, for the threads. Results do not depend on how many threads there are."""

    def __init__(self, F: Rows) -> None:
        self.F, self.width = F, F.shape[1]
        stripes = int(np.clip((F.nnz if sparse.issparse(F) else F.size) // _SHARED_VALUES, 1, 4))
        self._rows = list(slices(F.shape[0], -(-F.shape[0] // stripes)))
        self._stripes = [_stripe(F, rows) for rows in self._rows]

    def times(self, w: Floats) -> Floats:
        own = w[:, 0] if w.shape[1] == 1 else w
        parts = with_one_blas_thread_each(lambda stripe: stripe @ own, self._stripes)
        return np.concatenate(parts).reshape(-1, w.shape[1])

    def transposed(self, slopes: Floats) -> Floats:
        own = slopes[:, 0] if slopes.shape[1] == 1 else slopes

        def part(number: int) -> Floats:
            return self._stripes[number].T @ own[self._rows[number]]

        parts = with_one_blas_thread_each(part, range(len(self._rows)))
        return np.sum(parts, axis=0).reshape(self.width, -1)

    def combined(self, weights: sparse.csr_array) -> Floats:
        if weights.nnz == weights.shape[0] and (np.diff(weights.indptr) == 1).all():
            return dense(self.F[weights.indices]) * weights.data[:, None]  # a product is slower
        return dense(weights @ self.F)

    @cached_property
    def squared(self) -> Stored:
        """With every entry squared."""
        if not sparse.issparse(self.F):
            return Stored(self.F * self.F)
        return Stored(
            sparse.csr_array((self.F.data**2, self.F.indices, self.F.indptr), self.F.shape)
        )


class Factored(Stored):
    """A kernel's thin factor."""

    def __init__(self, factor: Factor) -> None:
        super().__init__(factor.F)
        self._factor = factor

    def coef(self, w: Floats) -> Floats:
        coef = np.zeros((len(self.F), w.shape[1]))
        coef[self._factor.centres] = self._factor.to_coef @ w
        return coef


def _stripe(F: Rows, rows: slice) -> Rows:
    """A view, even of sparse rows."""
    if not sparse.issparse(F):
        return F[rows]
    starts = F.indptr[rows.start : rows.stop + 1]
    stripe = sparse.csr_array((rows.stop - rows.start, F.shape[1]))
    own = slice(starts[0], starts[-1])
    stripe.data, stripe.indices = F.data[own], F.indices[own]
    stripe.indptr = (starts - starts[0]).astype(F.indices.dtype)
    return stripe


class Streamed(Explicit):
    """A span's Nyström features. Each product costs a pass of rows × rank kernel values."""

    def __init__(self, span: Span) -> None:
        self.span, self.width, self._every = span, span.rank, np.arange(span.gram.size)
        self._lines = deque[tuple[Floats, Floats]](maxlen=8)
        self._last: tuple[Floats | float, Floats | float] = 0.0, 0.0

    def times(self, w: Floats) -> Floats:
        return np.column_stack([self.span.outputs(each, self._every) for each in w.T])

    def transposed(self, slopes: Floats) -> Floats:
        """Only rows with a slope cost anything. Near a kink few slopes change from step to step."""
        earlier, known = self._last
        change = slopes - earlier
        if np.count_nonzero(change) > np.count_nonzero(slopes) / 2:
            change, known = slopes, 0.0
        found = known + np.column_stack([self.span.project(each) for each in change.T])
        if np.count_nonzero(slopes) >= np.count_nonzero(earlier) / 2:  # worth carrying on from
            self._last = slopes.copy(), found
        return found

    def combined(self, weights: sparse.csr_array) -> Floats:
        is_long = np.diff(weights.indptr) > LONG_SUM
        short = weights[np.flatnonzero(~is_long)] if is_long.any() else weights

        def part(rows: slice) -> Floats:
            own = short[rows]
            used, places = np.unique(own.indices, return_inverse=True)
            on_used = sparse.csr_array((own.data, places, own.indptr), (own.shape[0], len(used)))
            return on_used @ self.span.features(used)

        parts = list(slices(short.shape[0], TILE_VALUES // 4 // self.width))
        lines = np.empty((len(is_long), self.width))
        lines[~is_long] = np.vstack([lines[:0], *with_one_blas_thread_each(part, parts)])
        for row in np.flatnonzero(is_long):
            lines[row] = self._projected(weights[[row]].toarray()[0])
        return lines

    def _projected(self, line: Floats) -> Floats:
        """A constraint on a sum over the rows comes again at each step, in another multiple."""
        unit = line[np.abs(line).argmax()]
        for known, projected in self._lines:
            if largest(known - line / unit) <= 1e-6:
                return unit * projected
        self._lines.append(((line / unit).astype(np.float32), self.span.project(line / unit)))
        return unit * self._lines[-1][1]

    def coef(self, w: Floats) -> Floats:
        return np.column_stack([self.span.coef(each) for each in w.T])
