"""A model is a function. Its value anywhere, its derivatives and a linear model's coefficients are
all inner products ⟨w, ψ⟩, as its values on the training rows are. So each ψ is just one more row
of the Gram matrix, and the model is Σ βᵢψᵢ over them all.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._public.names import stored
from dualgap._support.arrays import Floats, Indices, Precision, Rows, dense
from dualgap._support.lazy import cached_property
from dualgap._support.resources import require_memory
from dualgap._support.threads import parallel_map
from dualgap.gram.base import Gram, slices
from dualgap.kernel_derivatives import Partial, by_rows
from dualgap.kernels import Kernel, Linear

# Kernel values in a tile that stays in the cache through its several NumPy steps.
_TILE_VALUES = 1 << 16
# A product takes square tiles, so that each has a mirror image. Their shares are held a batch at a time.
_TILE_SIDE, _TILES_AT_ONCE = 512, 256
# A derivative is a kernel value times a polynomial, whose terms can be this much larger than it.
_ROUGHNESS = 4.0


@stored
@dataclass(frozen=True, eq=False)
class Functionals:
    """f at some points, or its derivative of this `order` by one feature there."""

    points: Rows
    feature: int = 0
    order: int = 0

    def __len__(self) -> int:
        return self.points.shape[0]

    def __getitem__(self, chosen: Indices) -> Functionals:
        return Functionals(self.points[chosen], self.feature, self.order)

    @property
    def partial(self) -> Partial:
        return Partial(self.feature, self.order) if self.order else Partial()

    def as_linear_rows(self) -> Rows:
        """The rows that they are under the linear kernel: the points, or a unit vector, or zero."""
        if not self.order:
            return self.points
        count, width = self.points.shape
        entries = np.full(count, 1.0 * (self.order == 1)), np.full(count, self.feature)
        return sparse.csr_array((*entries, np.arange(count + 1)), (count, width))

    def combined(self, kernel: Kernel, weights: Floats, new: Rows) -> Floats:
        """Σⱼ weights[j] ψⱼ on new rows, for derivatives. `weights` has a column for each output."""
        points = dense(self.points)

        def part(some: slice) -> Floats:
            return by_rows(kernel, dense(new[some]), Partial(), points, self.partial) @ weights

        parts = list(slices(new.shape[0], max(_TILE_VALUES // len(self), 16)))
        return np.vstack(
            [np.zeros((0, weights.shape[1])), *parallel_map(part, parts, uses_blas=True)]
        )


def _nearest_power_of_two(sizes: Floats) -> Floats:
    return np.exp2(np.rint(np.log2(np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0))))


class Extension:
    """One model's rows, and then its further functionals: the `blocks`, and the `coordinates` of w
    if it has them. Each ψ is multiplied by its entry of `scales`, which gives it the size of a row.
    """

    def __init__(
        self, kernel: Kernel, rows: Rows, blocks: list[Functionals], *, coordinates: bool
    ) -> None:
        self.kernel, self.rows, self.has_coordinates = kernel, rows, coordinates
        self.blocks = list(blocks)
        if coordinates:
            self.blocks.append(Functionals(sparse.eye_array(rows.shape[1], format="csr")))
        ends = np.cumsum([rows.shape[0], *map(len, self.blocks)]).tolist()
        #: Where each block is among all the functionals, and how many those are.
        self.spans, self.size = list(map(slice, ends, ends[1:])), ends[-1]
        own = [self._scales(block) for block in blocks]
        if coordinates:
            own.append(self._column_sizes)
        self.scales = np.concatenate([np.ones(rows.shape[0]), *own])

    @cached_property
    def _column_sizes(self) -> Floats:
        rows = self.rows
        if sparse.issparse(rows):
            squares = np.bincount(rows.indices, rows.data**2, rows.shape[1]) / rows.shape[0]
        else:
            squares = np.einsum("ij,ij->j", rows, rows) / rows.shape[0]
        return _nearest_power_of_two(np.sqrt(squares))

    def _scales(self, block: Functionals) -> Floats:
        if not block.order:
            return np.ones(len(block))
        if isinstance(self.kernel, Linear):
            return np.full(len(block), self._column_sizes[block.feature])
        sample = dense(block.points[:: 1 + len(block) // 16])
        own = by_rows(self.kernel, sample, block.partial, sample, block.partial).trace()
        ratio = self.kernel.matrix(sample, sample).trace() / own if own > 0 else 1.0
        return np.full(len(block), _nearest_power_of_two(np.sqrt(np.abs(ratio))))

    def _joined(self, tables: list[Rows]) -> Rows:
        """In the form that the model's own rows have, unless that would fill a wide identity."""
        is_wide = self.has_coordinates and self.rows.shape[1] > self.rows.shape[0]
        if sparse.issparse(self.rows) or is_wide:
            return sparse.vstack([sparse.csr_array(each) for each in tables], format="csr")
        return np.concatenate([dense(each) for each in tables])

    @cached_property
    def linear_rows(self) -> Rows:
        """For the linear kernel: every ψ, scaled, as a row."""
        rows = self._joined([self.rows, *(each.as_linear_rows() for each in self.blocks)])
        if sparse.issparse(rows):
            rows.data = rows.data * np.repeat(self.scales, np.diff(rows.indptr))
        else:
            rows[self.rows.shape[0] :] *= self.scales[self.rows.shape[0] :, None]
        return self.kernel.rows(rows)

    @property
    def points(self) -> Rows:
        """The rows, and then the point of each further functional."""
        return self._joined([self.rows, *(each.points for each in self.blocks)])

    @cached_property
    def gram(self) -> Gram:
        if isinstance(self.kernel, Linear):
            return self.kernel.gram(self.linear_rows)
        points = self.points
        if not any(each.order for each in self.blocks):
            return self.kernel.gram(points)
        require_memory(8.0 * points.shape[0] * points.shape[1], "dense rows for the derivatives")
        partials = [Partial(), *(each.partial for each in self.blocks)]
        counts = [self.rows.shape[0], *map(len, self.blocks)]
        return DerivativeGram(self.kernel, dense(points), partials, counts, self.scales)


class DerivativeGram(Gram):
    """Of values and derivatives at `points`: `counts[k]` of the kind `partials[k]`, in turn."""

    def __init__(
        self,
        kernel: Kernel,
        points: Floats,
        partials: list[Partial],
        counts: list[int],
        scales: Floats,
    ) -> None:
        self._kernel, self._points, self._scales = kernel, points, scales
        self._values, self._kinds = kernel.gram(points), list(dict.fromkeys(partials))
        self._kind = np.repeat([self._kinds.index(each) for each in partials], counts)
        self.size, self.cost = len(points), 2 * self._values.cost

    @cached_property
    def envelope(self) -> Floats:
        relative = self._values.envelope / np.sqrt(np.abs(self._values.diagonal).clip(1e-300))
        of_derivatives = _ROUGHNESS * relative.clip(1.0, 1e4) * np.sqrt(np.abs(self.diagonal))
        return (
            np.where(self._kind == 0, 1.0, 0.0) * self._values.envelope
            + (self._kind > 0) * of_derivatives
        )

    @cached_property
    def diagonal(self) -> Floats:
        diagonal = self._values.diagonal.copy()
        for kind, own in self._by_kind(np.arange(self.size))[1:]:
            for part in slices(len(own), 128):
                diagonal[own[part]] = self._tile(kind, own[part], kind, own[part]).diagonal()
        return diagonal * self._scales**2

    def _by_kind(self, numbers: Indices) -> list[tuple[Partial, Indices]]:
        """Each kind, with the places among `numbers` that are of it."""
        own = self._kind[numbers]
        return [(kind, np.flatnonzero(own == k)) for k, kind in enumerate(self._kinds)]

    def _tile(self, left: Partial, rows: Indices, right: Partial, cols: Indices) -> Floats:
        if not (left.order or right.order):
            return self._values.block(rows, cols)
        return by_rows(self._kernel, self._points[rows], left, self._points[cols], right)

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        result = np.empty((len(rows), len(cols)))
        for (left, down), (right, across) in itertools.product(
            self._by_kind(rows), self._by_kind(cols)
        ):
            if len(down) and len(across):
                result[np.ix_(down, across)] = self._tile(left, rows[down], right, cols[across])
        result *= np.outer(self._scales[rows], self._scales[cols])
        return result.astype(precision, copy=False)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        result, weights = np.zeros(len(rows)), weights * self._scales[cols]
        down, across = (np.flatnonzero(self._kind[each] == 0) for each in (rows, cols))
        if len(down) and len(across):
            result[down] = self._values.product(rows[down], cols[across], weights[across])

        # Where rows and columns are the same, a tile serves for its mirror image too.
        is_symmetric = np.array_equal(rows, cols)
        pairs = itertools.product(enumerate(self._runs(rows)), enumerate(self._runs(cols)))
        tiles = [
            (left, down, right, across, is_symmetric and i < j)
            for (i, (left, down)), (j, (right, across)) in pairs
            if (left.order or right.order) and (i <= j or not is_symmetric)
        ]

        def shares(
            tile: tuple[Partial, Indices, Partial, Indices, bool],
        ) -> list[tuple[Indices, Floats]]:
            left, down, right, across, is_mirrored = tile
            values = self._tile(left, rows[down], right, cols[across])
            mirror = [(across, weights[down] @ values)] if is_mirrored else []
            return [(down, values @ weights[across]), *mirror]

        for batch in slices(len(tiles), _TILES_AT_ONCE):
            by_tile = parallel_map(shares, tiles[batch], uses_blas=True)
            for places, share in itertools.chain(*by_tile):
                result[places] += share
        return result * self._scales[rows]

    def _runs(self, numbers: Indices) -> list[tuple[Partial, Indices]]:
        """`_by_kind`, cut to the side of a tile."""
        kinds = self._by_kind(numbers)
        return [(kind, own[part]) for kind, own in kinds for part in slices(len(own), _TILE_SIDE)]
