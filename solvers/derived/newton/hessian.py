"""The curvature of a smoothed risk at one point, as a product and as a sparse root.

Newton's model knows only the kinks that a row is at, so a step runs into the next ones and is cut
short. Those within `reach` are given a share of their curvature in advance, as an interior-point
method's barrier would give them. That saves about a quarter of the steps.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, row_dots
from dualgap.proof.layers import Layer
from dualgap.solvers.derived.newton.tangent import Tangent

# A value with more uses, such as a mean, is left out of the root, which it would fill.
_MOST_USES = 16
# The share of a kink's curvature just outside its band, and the least that is worth keeping.
_NEAREST_SHARE, _LEAST_SHARE = 0.5, 0.05


class Hessian:
    """In the arguments Vv + c. It is exact if `reach`, which is in widths of a band, is zero."""

    def __init__(self, here: Tangent, reach: float = 0.0) -> None:
        self._here, self._reach = here, reach
        with np.errstate(all="ignore"):
            self._stiffness = [self._of_layer(number) for number in range(len(here.bands))]

    def _of_layer(self, number: int) -> Floats | None:
        """Its weighted `Atom.stiffness`, or None if it is flat."""
        here = self._here
        layer, band = here.layers.layers[number], here.bands[number]
        a, p, weights = here.arguments[number], here.slopes[number], here.by_u[layer.outputs, None]
        if layer.slopes is None and layer.atom is not None:
            return _finite(np.abs(weights * layer.atom.stiffness(a)))
        if layer.slopes is None or band is None:
            return None
        if layer.atom is None or not self._reach:
            return layer.slopes.free(p) * (band.sigma * weights)
        distances = layer.slopes.distances(band.centre + band.sigma * a, p)
        shares = _NEAREST_SHARE / (1 + (distances / self._reach) ** 2)
        # Most shares are small, and each would cost a row of the root. So each is rounded at
        # random to zero or to the least share, which keeps its mean.
        lots = np.random.default_rng(1).random(shares.shape[::-1], np.float32).T
        shares = np.maximum(shares, _LEAST_SHARE) * (shares > _LEAST_SHARE * lots)
        np.maximum(shares, p > 0 if layer.shifts else layer.slopes.free(p), out=shares)
        return shares * (band.sigma * weights)

    def bend(self, change: Floats) -> Floats:
        """The change in `by_base` that goes with a small one in `base`."""
        layers, du, bends = self._here.layers, np.zeros(len(self._here.by_u)), []
        with np.errstate(all="ignore"):
            for number, layer in enumerate(layers.layers):
                step, stiffness = layer.with_earlier(change, du), self._stiffness[number]
                if layers.are_used[number]:
                    du[layer.outputs] = row_dots(self._here.slopes[number], step)
                if stiffness is None:
                    bends.append(np.zeros((1, 1)))
                elif layer.atom is not None and layer.slopes is None:
                    curvature = layer.atom.curvature(self._here.arguments[number], step)
                    bends.append(self._here.by_u[layer.outputs, None] * curvature)
                elif layer.shifts:
                    mean = row_dots(stiffness, step) / np.maximum(stiffness.sum(axis=1), 1e-300)
                    bends.append(stiffness * (step - mean[:, None]))
                else:
                    bends.append(stiffness * step)
            return _finite(layers.backward(self._here.slopes, 0 * du, bends)[0])

    def root(self, most: float = math.inf) -> sparse.csr_array:
        """R, such that RᵀR is about the Hessian in `base`, with about `most` rows for a layer."""
        layers, blocks = self._here.layers, [sparse.csr_array((0, len(self._here.base)))]
        for layer, stiffness in zip(layers.layers, self._stiffness, strict=True):
            if stiffness is not None and stiffness.any():
                blocks.append(_root_of(layer, stiffness, most, len(self._here.base)))
        outer = whole = sparse.vstack(blocks, format="csr")
        if layers.U.nnz:  # each value u is replaced by its own tangent, layer by layer
            uses = np.bincount(layers.U.indices, minlength=len(self._here.by_u))
            while (on_values := outer @ layers.U).nnz:
                on_values.data *= uses[on_values.indices] <= _MOST_USES
                whole = whole + (outer := self._in_arguments(on_values))
        return whole

    def _in_arguments(self, on_values: sparse.csr_array) -> sparse.csr_array:
        """Rows over u become rows over the arguments of which those are the values."""
        entries, rows, columns, values = on_values.tocoo(), [], [], []
        for layer, slopes in zip(self._here.layers.layers, self._here.slopes, strict=True):
            is_own = (layer.outputs.start <= entries.col) & (entries.col < layer.outputs.stop)
            own = np.flatnonzero(is_own & (entries.data != 0))
            at, (count, width) = entries.col[own] - layer.outputs.start, slopes.shape
            rows.append(np.repeat(entries.row[own], width))
            columns.append((layer.rows.start + at[:, None] + count * np.arange(width)).ravel())
            values.append((entries.data[own, None] * slopes[at]).ravel())
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array(
            (np.concatenate(values), places), (entries.shape[0], len(self._here.base))
        )


def _finite(values: Floats) -> Floats:
    """With zero where a curvature has overflowed, or is not defined."""
    return values if math.isfinite(values.sum()) else np.nan_to_num(values, posinf=0.0, neginf=0.0)


def _root_of(layer: Layer, stiffness: Floats, most: float, size: int) -> sparse.csr_array:
    """A row √d eⱼ for each stiff entry. If the atom shifts, eⱼ less the stiffest entry's takes its place."""
    count, flat = len(stiffness), stiffness.ravel("F")
    entries = np.flatnonzero(flat != 0)
    weights = flat[entries]
    if not layer.shifts:
        entries, weights = _sampled(entries, weights, most)
        parts = np.sqrt(weights), layer.rows.start + entries, np.arange(len(entries) + 1)
        return sparse.csr_array(parts, (len(entries), size))
    rows, stiffest = entries % count, np.zeros(count, np.int64)
    is_stiffest = weights == stiffness.max(axis=1)[rows]
    stiffest[rows[is_stiffest]] = entries[is_stiffest]
    partners = stiffest[rows]
    weights = weights * flat[partners] / (weights + flat[partners])
    entries, weights = _sampled(entries[entries != partners], weights[entries != partners], most)
    pairs = layer.rows.start + np.column_stack([entries, stiffest[entries % count]])
    parts = (
        np.outer(np.sqrt(weights), [1, -1]).ravel(),
        pairs.ravel(),
        2 * np.arange(len(pairs) + 1),
    )
    return sparse.csr_array(parts, (len(pairs), size))


def _sampled(entries: Indices, weights: Floats, most: float) -> tuple[Indices, Floats]:
    """About `most` entries, drawn in proportion to their weights, with weights that keep the mean."""
    if len(entries) <= most:
        return entries, weights
    chances = np.minimum(weights * (most / weights.sum()), 1.0)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(entries)) < chances)
    return entries[kept], weights[kept] / chances[kept]
