"""A smoothed risk at one point: its value, its slopes and its curvature.

Its slopes come from our own table, by the chain rule, and not from CVXPY's `grad`, which is wrong
where an atom broadcasts.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, dot
from dualgap._support.lazy import cached_property
from dualgap.proof.layers import Layer, Layers, Plane
from dualgap.solvers.derived.newton.smoothing import Band

# A value with more uses, such as a mean, is left out of the Hessian's root, which it would fill.
_MOST_USES = 16


class Tangent:
    """Where Vv + c is `base`. What rounding lost of that is `lost`, which a narrow band magnifies."""

    def __init__(
        self, layers: Layers, bands: list[Band | None], base: Floats, lost: Floats | None = None
    ) -> None:
        self.layers, self.bands, self.base = layers, bands, base
        self.arguments, self.slopes = list[Floats](), list[Floats]()
        u = np.zeros(len(layers.prices))
        with np.errstate(all="ignore"):
            for layer, band, is_used in zip(layers.layers, bands, layers.are_used, strict=True):
                a = layer.with_earlier(base, u)
                if band is not None and layer.slopes is not None:
                    tightened = a + band.margin if layer.atom is None else a
                    if lost is not None:
                        level = a.max(axis=1, keepdims=True) if _shifts(layer) else 0.0
                        tightened = tightened - level + layer.of(lost)
                    p = layer.slopes.nearest(band.centre + band.sigma * tightened)
                    if layer.atom is not None and is_used:
                        u[layer.outputs] = _smoothed_value(band, p, a)
                elif layer.atom is not None:
                    p = layer.atom.gradient(a)
                    if is_used:
                        u[layer.outputs] = layer.atom.value(a)
                self.arguments.append(a)
                self.slopes.append(p)
            self.by_base, self.by_u = layers.backward(self.slopes, layers.prices)

    def at(self, base: Floats) -> Tangent:
        return Tangent(self.layers, self.bands, base)

    def moved(self, change: Floats) -> Tangent:
        """By a change that may be below the rounding of `base`."""
        base = self.base + change
        return Tangent(self.layers, self.bands, base, change - (base - self.base))

    def with_outer_slopes_held(self) -> Tangent:
        """With no band on the last layers that take others' values, but their present slopes."""
        bands = list(self.bands)
        for number, (layer, band) in enumerate(zip(self.layers.layers, self.bands, strict=True)):
            if band is not None and layer.U.nnz and not self.layers.are_used[number]:
                bands[number] = replace(band, centre=self.slopes[number], sigma=0 * band.sigma)
        return Tangent(self.layers, bands, self.base)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.by_base.sum())

    @cached_property
    def exact(self) -> Floats:
        """u without any smoothing. A constraint's entry is its argument."""
        u = np.zeros(len(self.layers.prices))
        with np.errstate(all="ignore"):
            for layer in self.layers.layers:
                a = layer.with_earlier(self.base, u)
                u[layer.outputs] = a[:, 0] if layer.atom is None else layer.atom.value(a)
        return u

    @property
    def exact_value(self) -> float:
        """Without the linear part `costs`ᵀv, and with the constraints left out."""
        atoms = slice(self.layers.values)
        return self.layers.offset + dot(self.layers.prices[atoms], self.exact[atoms])

    def plane(self) -> Plane:
        touch = np.empty(len(self.base))
        for layer, a, p in zip(self.layers.layers, self.arguments, self.slopes, strict=True):
            layer.of(touch)[:] = a if layer.slopes is None else p
        return Plane(self.layers, touch)

    def complementarity(self) -> Floats:
        """For each layer, how far its plane is from it here: its share of the duality gap."""
        shares = np.zeros(len(self.bands))
        for number, (layer, band) in enumerate(zip(self.layers.layers, self.bands, strict=True)):
            if band is not None:
                a, p = self.arguments[number], self.slopes[number]
                exact = 0.0 if layer.atom is None else layer.atom.value(a)
                shares[number] = np.abs(self.by_u[layer.outputs] * (exact - _inner(p, a))).sum()
        return shares

    def travelled(self) -> float:
        """Σ ‖p − p₀‖²/σ: how far the slopes are from their centres."""
        return sum(
            dot(
                self.by_u[layer.outputs] / band.sigma[:, 0],
                _inner(p - band.centre, p - band.centre),
            )
            for layer, band, p in zip(self.layers.layers, self.bands, self.slopes, strict=True)
            if band is not None
        )

    @cached_property
    def _stiffness(self) -> list[Floats | None]:
        """Each layer's weighted `Atom.stiffness`, or None if it is flat."""
        found: list[Floats | None] = []
        for number, (layer, band) in enumerate(zip(self.layers.layers, self.bands, strict=True)):
            weights = self.by_u[layer.outputs, None]
            if band is not None and layer.slopes is not None:
                found.append(layer.slopes.free(self.slopes[number]) * (band.sigma * weights))
            elif layer.atom is not None and layer.slopes is None:
                with np.errstate(all="ignore"):
                    own = weights * layer.atom.stiffness(self.arguments[number])
                found.append(np.nan_to_num(np.abs(own), posinf=0.0))
            else:
                found.append(None)
        return found

    def bend(self, change: Floats) -> Floats:
        """The change in `by_base` that goes with a small one in `base`."""
        layers, du, bends = self.layers, np.zeros(len(self.by_u)), []
        with np.errstate(all="ignore"):
            for number, layer in enumerate(layers.layers):
                step, stiffness = layer.with_earlier(change, du), self._stiffness[number]
                if layers.are_used[number]:
                    du[layer.outputs] = _inner(self.slopes[number], step)
                if stiffness is None:
                    bends.append(np.zeros((1, 1)))
                elif layer.atom is not None and layer.slopes is None:
                    curvature = layer.atom.curvature(self.arguments[number], step)
                    bends.append(self.by_u[layer.outputs, None] * curvature)
                elif _shifts(layer):
                    mean = _inner(stiffness, step) / np.maximum(stiffness.sum(axis=1), 1e-300)
                    bends.append(stiffness * (step - mean[:, None]))
                else:
                    bends.append(stiffness * step)
            return np.nan_to_num(layers.backward(self.slopes, 0 * du, bends)[0], copy=False)

    def root(self, most: float = math.inf) -> sparse.csr_array:
        """R, such that RᵀR is about the Hessian in `base`, with about `most` rows for a layer."""
        layers, blocks = self.layers, [sparse.csr_array((0, len(self.base)))]
        for layer, stiffness in zip(layers.layers, self._stiffness, strict=True):
            if stiffness is not None and stiffness.any():
                blocks.append(_root_of(layer, stiffness, most, len(self.base)))
        outer = whole = sparse.vstack(blocks, format="csr")
        if layers.U.nnz:  # each value u is replaced by its own tangent, layer by layer
            uses = np.bincount(layers.U.indices, minlength=len(self.by_u))
            while (on_values := outer @ layers.U).nnz:
                on_values.data *= uses[on_values.indices] <= _MOST_USES
                whole = whole + (outer := self._in_arguments(on_values))
        return whole

    def _in_arguments(self, on_values: sparse.csr_array) -> sparse.csr_array:
        """Rows over u become rows over the arguments of which those are the values."""
        entries, rows, columns, values = on_values.tocoo(), [], [], []
        for layer, slopes in zip(self.layers.layers, self.slopes, strict=True):
            is_own = (layer.outputs.start <= entries.col) & (entries.col < layer.outputs.stop)
            own = np.flatnonzero(is_own & (entries.data != 0))
            at, (count, width) = entries.col[own] - layer.outputs.start, slopes.shape
            rows.append(np.repeat(entries.row[own], width))
            columns.append((layer.rows.start + at[:, None] + count * np.arange(width)).ravel())
            values.append((entries.data[own, None] * slopes[at]).ravel())
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array(
            (np.concatenate(values), places), (entries.shape[0], len(self.base))
        )


def _inner(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def _shifts(layer: Layer) -> bool:
    return layer.atom is not None and layer.atom.shifts


def _smoothed_value(band: Band, p: Floats, a: Floats) -> Floats:
    return _inner(p, a - (p - 2 * band.centre) / (2 * band.sigma)) - _inner(
        band.centre, band.centre
    ) / (2 * band.sigma[:, 0])


def _root_of(layer: Layer, stiffness: Floats, most: float, size: int) -> sparse.csr_array:
    """A row √d eⱼ for each stiff entry. If the atom shifts, eⱼ less the stiffest entry's takes its place."""
    count, flat = len(stiffness), stiffness.ravel("F")
    entries = np.flatnonzero(flat)
    weights = flat[entries]
    if not _shifts(layer):
        entries, weights = _sampled(entries, weights, most)
        parts = np.sqrt(weights), layer.rows.start + entries, np.arange(len(entries) + 1)
        return sparse.csr_array(parts, (len(entries), size))
    rows = np.flatnonzero(stiffness.any(axis=1))
    stiffest = np.zeros(count, np.int64)
    stiffest[rows] = rows + count * stiffness[rows].argmax(axis=1)
    partners = stiffest[entries % count]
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
