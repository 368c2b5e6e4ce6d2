"""The method of multipliers: each kink and constraint is smoothed around its last slopes p₀.

    φ(a) = max pᵀa   becomes   max pᵀa − ‖p − p₀‖²/2σ,   whose slope is the p nearest to p₀ + σa.

Moving p₀ to that slope again and again removes the bias, and a larger σ does so sooner.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Layer, Layers
from dualgap.proof.slopes import Box


@dataclass
class Band:
    """One layer's `centre` p₀ and `sigma`. An inequality is tightened to a + `margin` ≤ 0.

    `sizes` has how far each row of a moves when f moves by one.
    """

    centre: Floats
    sigma: Floats
    sizes: Floats
    margin: Floats | float = 0.0


def kinked(layers: Layers) -> list[bool]:
    """Which layers need smoothing. A maximum does not if it is only used under a square."""
    is_sharp, found = layers.prices != 0, []
    for layer in reversed(layers.layers):
        is_needed = bool(is_sharp[layer.outputs].any())
        found.append(layer.slopes is not None and is_needed)
        if is_needed and not (layer.atom is not None and layer.atom.flattens):
            is_sharp[layer.U.indices] = True
    return found[::-1]


def is_convex_when_smoothed(layers: Layers) -> bool:
    """A smoothed maximum can be negative, where a square of it would fall as it rises."""
    is_smoothed = np.zeros(len(layers.prices), bool)
    for layer, is_kinked in zip(layers.layers, kinked(layers), strict=True):
        uses_smoothed = is_smoothed[layer.U.indices].any()
        if uses_smoothed and layer.atom is not None and layer.atom.flattens:
            return False
        is_smoothed[layer.outputs] = is_kinked or uses_smoothed
    return True


def _row_sizes(risk: LayeredRisk, on_g: Floats) -> list[Floats]:
    """Each row's largest argument, where each has the size `on_g` and those of the values that it uses."""
    of_values, found = np.zeros(len(risk.layers.prices)), []
    for layer in risk.layers.layers:
        through = (abs(layer.U) @ of_values).reshape(layer.of(on_g).shape[::-1]).T
        of_values[layer.outputs] = (layer.of(on_g) + through).max(axis=1)
        found.append(of_values[layer.outputs].copy())
    return found


def size_of_f(risk: LayeredRisk, base: Floats) -> float:
    """How far f must move to bring the arguments, which are `base` at the start, to zero."""
    strengths = risk.outline.strengths
    distances = np.abs(base[strengths > 0]) / strengths[strengths > 0]
    distances = distances[:: 1 + len(distances) // 10_000 | 1]
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def first_bands(
    risk: LayeredRisk, scale: float, touch: Floats | None
) -> tuple[list[Band | None], float]:
    """Bands about as wide as f is large, which is `scale`; and the curvature that they give one row.

    `touch` is an earlier answer's plane.
    """
    layers, are_kinked = risk.layers, kinked(risk.layers)
    if not any(are_kinked):
        return [None] * len(are_kinked), 0.0
    on_g = risk.outline.on_g
    sizes = _row_sizes(risk, risk.outline.strengths)
    lengths = _row_sizes(risk, np.sqrt(on_g.power(2) @ np.ones(risk.size)))
    on_rows = _row_sizes(risk, abs(on_g) @ (1.0 * ~risk.coordinates))
    # The curvature that the loss gives one row's f; or with no loss, the penalty.
    losses = sum(
        np.abs(layers.prices[layer.outputs]) @ own
        for layer, own in zip(layers.layers, on_rows, strict=True)
        if layer.atom is not None
    )
    rows = risk.reading.source.rows
    of_penalty = risk.curvature.max() / (risk.grams[0].diagonal[:1000].max() or 1.0)
    stiffness = losses / rows / scale or of_penalty

    bands: list[Band | None] = []
    for number, layer in enumerate(layers.layers):
        if not are_kinked[number] or layer.slopes is None:
            bands.append(None)
            continue
        size = np.where(sizes[number] > 0, sizes[number], _on_further(risk, layer))
        # An entry of w, or a further variable, moves every row, so it must be that much stiffer.
        reach = np.where(on_rows[number] == 0, rows, 1.0)
        length = np.where(lengths[number] > 0, lengths[number], size)
        # Most of a sum over many rows cancels, so it varies over far less than its size.
        reach *= size / length
        sigma = reach / (scale * size)
        if layer.atom is None:
            sigma = reach * stiffness / length**2
        # The band is p = middle + σa. Whatever the box, p reaches its ends at the same |a|.
        middle = 0.0
        if layer.atom is not None and isinstance(box := layer.slopes, Box):
            middle, sigma = (box.low + box.high) / 2, sigma * (box.high - box.low) / 2
        centre = layer.slopes.nearest(
            layer.of(np.full(on_g.shape[0], middle) if touch is None else touch)
        )
        bands.append(Band(centre, layer.convexity * sigma[:, None], size[:, None]))
    return bands, stiffness


def _on_further(risk: LayeredRisk, layer: Layer) -> Floats:
    """The size of the rows that have no model's values in them."""
    sizes = layer.of(np.abs(risk.outline.columns).sum(axis=1)).max(axis=1)
    return np.where(sizes > 0, sizes, 1.0)
