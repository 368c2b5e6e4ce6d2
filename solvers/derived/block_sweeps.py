"""The compiled loops of the "blocks" solver: on a block of K, or on explicit features.

A row's shares are p = base + shift, and only the shift moves. `weights` has each row's π/c, so
that the row's coefficients are −weight · shift plus a constant.
"""

from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask
from dualgap._support.compiled.jit import compiled, helper
from dualgap._support.compiled.rows import add_row, row_inner, shuffle

#: An output is set aside once it trails by this share of the worst violation.
SHRINKING = 0.3


@helper
def _improve(
    base: Floats, shift: Floats, a: Floats, count: int, top: float, curvature: float
) -> None:
    """The first `count` shares become the nearest to p + a/curvature that keep their sum.

    `top` is the greatest of a. The projection is `Simplex.nearest`, on one row.
    """
    kept_sum, theta = 0.0, -np.inf
    for k in range(count):
        kept_sum += shift[k]
        shift[k] += (a[k] - top) / max(curvature, 1e-100)  # a row of zeros has no curvature
        theta = max(theta, base[k] + shift[k] - 1.001)  # below the true θ, despite rounding
    # θ = (Σ shift where the share stays positive − Σ base elsewhere − kept_sum) / positive
    positive = count + 1
    while True:
        total, before, positive = -kept_sum, positive, 0
        for k in range(count):
            is_positive = shift[k] - theta > -base[k]
            total += shift[k] if is_positive else -base[k]
            positive += is_positive
        if positive >= before:
            break
        theta = total / positive
    for k in range(count):
        shift[k] = max(shift[k] - theta, -base[k])


@compiled
def sweeps_on_block(
    K: Floats, a: Floats, base: Floats, shift: Floats, weights: Floats, sweeps: int, most_steps: int
) -> int:
    """Steps on each row in turn, whose number it returns. a has a row for each output."""
    outputs, steps, least = shift.shape[1], 0, 0.0
    new, own = np.zeros(outputs, np.float64), np.zeros(outputs, np.float64)
    for sweep in range(sweeps):
        total = 0.0
        for i in range(len(shift)):
            top, mean = -np.inf, 0.0
            for k in range(outputs):
                new[k], own[k] = shift[i, k], a[k, i]
                top, mean = max(top, own[k]), mean + (base[i, k] + new[k]) * own[k]
            row_gap = weights[i] * (top - mean)  # π (max a − pᵀa)/c
            total += row_gap
            if not (least < row_gap < np.inf and steps < most_steps):
                continue
            _improve(base[i], new, own, outputs, top, weights[i] * K[i, i])
            steps += 1
            for k in range(outputs):
                if new[k] != shift[i, k]:
                    line, sums, factor = K[i], a[k], np.float32((new[k] - shift[i, k]) * weights[i])
                    shift[i, k] = new[k]
                    for j in range(len(shift)):
                        sums[np.uint64(j)] -= factor * line[np.uint64(j)]
        if sweep == 0:  # a row with a small part of the gap does not repay its step
            least = 0.05 * total / len(shift)
    return steps


@compiled
def sweeps_in_w(
    arrays: Any,
    rows: Indices,
    constants: Floats,
    weights: Floats,
    order: Indices,
    is_live: Mask,
    base: Floats,
    shift: Floats,
    w: Floats,
    enough: float,
    most_products: int,
    most_steps: int,
    seed: int,
) -> tuple[int, int]:
    """Sweeps of the rows in `order`, on their live outputs, until their gap over c is `enough`.

    w has a row for each output. Returns the steps taken, and the products of a row with one of w.
    """
    _, _, _, squared_norms = arrays
    outputs, live, steps, products = shift.shape[1], order.size, 0, 0
    own_base, new = np.zeros(outputs, np.float64), np.zeros(outputs, np.float64)
    a, chosen = np.zeros(outputs, np.float64), np.zeros(outputs, np.int64)
    gap, limit, state = np.inf, np.inf, np.uint64(seed + 1)
    while gap > enough and products < most_products:
        state = shuffle(order, live, state)
        gap, worst, kept = 0.0, 0.0, 0
        for turn in range(live):
            i, count = order[turn], 0
            for k in range(outputs):
                chosen[count] = k
                count += is_live[i, k]
            top, mean, lowest = -np.inf, 0.0, np.inf
            for n in range(count):
                k = chosen[n]
                own_base[n], new[n] = base[i, k], shift[i, k]
                a[n] = constants[i, k] + row_inner(arrays, rows[i], w[k])
                share = own_base[n] + new[n]
                top, mean = max(top, a[n]), mean + share * a[n]
                lowest = min(lowest, a[n] if share > 0 else np.inf)
            products, left = products + count, count
            for n in range(count):
                if a[n] < lowest - limit:
                    is_live[i, chosen[n]], left = False, left - 1
            if left > 1:
                order[kept], kept = i, kept + 1
            if top > lowest and steps < most_steps:
                gap, worst = gap + weights[i] * (top - mean), max(worst, top - lowest)
                _improve(own_base, new, a, count, top, weights[i] * squared_norms[rows[i]])
                steps += 1
                for n in range(count):
                    k = chosen[n]
                    if new[n] != shift[i, k]:
                        add_row(arrays, rows[i], (shift[i, k] - new[n]) * weights[i], w[k])
                        shift[i, k] = new[n]
        live, limit = kept, SHRINKING * worst
    return steps, products
