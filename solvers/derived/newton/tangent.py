"""A smoothed risk at one point: its value and its slopes.

Its slopes come from our own table, by the chain rule, and not from CVXPY's `grad`, which is wrong
where an atom broadcasts.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from dualgap._support.arrays import Floats, dot, row_dots
from dualgap._support.lazy import cached_property
from dualgap.proof.layers import Layers, Plane
from dualgap.solvers.derived.newton.smoothing import Band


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
                        level = a.max(axis=1, keepdims=True) if layer.shifts else 0.0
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
                shares[number] = np.abs(self.by_u[layer.outputs] * (exact - row_dots(p, a))).sum()
        return shares

    def travelled(self) -> float:
        """Σ ‖p − p₀‖²/σ: how far the slopes are from their centres."""
        total = 0.0
        for layer, band, p in zip(self.layers.layers, self.bands, self.slopes, strict=True):
            if band is not None:
                apart = p - band.centre
                total += dot(self.by_u[layer.outputs] / band.sigma[:, 0], row_dots(apart, apart))
        return total


def _smoothed_value(band: Band, p: Floats, a: Floats) -> Floats:
    """pᵀa − ‖p − p₀‖²/2σ, with the square multiplied out."""
    with_p = row_dots(p, a - (p - 2 * band.centre) / (2 * band.sigma))
    return with_p - row_dots(band.centre, band.centre) / (2 * band.sigma[:, 0])
