"""Finds the candidates of a search that are a C-SVM, however their primal was written.

A fold's whole path of C can then be solved as one compiled stack.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.core.instance import Instance
from dualgap.core.predicting import rule_of
from dualgap.formulations import CSVM
from dualgap.proof.atoms import Max


def hinge_weights(instance: Instance) -> Floats | None:
    """s, if the primal is a multiple of ½‖w‖² + Σ s (1 − yf)₊ with a free intercept, and nothing else."""
    if (
        not instance.prover.takes_witness
        or rule_of(instance.formulation)
        or instance.labels != "signs"
    ):
        return None
    risk, y = instance.layered, instance.y
    if (
        risk is None
        or not risk.is_ridge
        or risk.size != instance.size
        or len(risk.layers.layers) != 1
    ):
        return None
    layers, layer, own = risk.layers, risk.layers.layers[0], risk.outline.own
    is_hinge = isinstance(layer.atom, Max) and layer.of(layers.constant).shape == (len(y), 2)
    model, *others = risk.reading.models
    if others or model.kernel is not None or any(risk.reading.extensions):
        return None
    has_only_b = model.b is not None and own.stop - own.start == 1
    if not (is_hinge and has_only_b) or layers.costs.any() or layers.offset:
        return None
    # One piece is zero, and the other is a multiple of 1 − yf.
    first = int(not layer.of(layers.constant)[:, 0].any())
    sizes, other = layer.of(layers.constant).T[[first, 1 - first]]
    piece = layers.V[first * len(y) : (first + 1) * len(y)]
    is_plain = layers.V.nnz == piece.nnz == 2 * len(y) and not other.any() and (sizes > 0).all()
    slopes = piece[:, : len(y)].diagonal(), piece[:, own].toarray()[:, 0]
    if not (is_plain and all(np.array_equal(each, -sizes * y) for each in slopes)):
        return None
    weights = layers.prices[layer.outputs] * sizes / risk.curvature[0]
    return weights if (weights > 0).all() else None


def as_path(weights: Iterable[Floats | None]) -> tuple[list[CSVM], Floats] | None:
    """C-SVMs and the weights that they share, if these are rising multiples of one another."""
    first, costs = None, list[float]()
    for own in weights:
        if own is None:
            return None
        first = own if first is None else first
        costs.append(own.sum() / first.sum())
        if not np.allclose(own, costs[-1] * first, 1e-13, 0):
            return None
    assert first is not None
    return ([CSVM(each) for each in costs], first) if costs == sorted(costs) else None
