"""The compiled loops of the "blocks" solver: on a block of K, or on explicit features.

In both, `weights` has each row's π/c, so that the row's coefficients are −weight · p plus a constant.
"""

from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask
from dualgap._support.compiled.jit import compiled, helper
from dualgap._support.compiled.rows import add_row, row_inner, shuffle

# An output is set aside once it trails by this share of the last sweep's worst violation.
SHRINKING = 0.3


@helper
def _improve(shares: Floats, a: Floats, count: int, top: float, curvature: float) -> None:
    """The first `count` shares become the nearest to shares + a/curvature that add up to one.

    `top` is the greatest of a. The projection is `Simplex.nearest`, on one row.
    """
    highest = -np.inf
    for k in range(count):
        shares[k] += (a[k] - top) / max(curvature, 1e-100)  # a row of zeros has no curvature
        highest = max(highest, shares[k])
    theta = highest - 1
    while True:
        total, above = -1.0, 0
        for k in range(count):
            total += shares[k] * (shares[k] > theta)
            above += shares[k] > theta
        if total / above <= theta:
            break
        theta = total / above
    for k in range(count):
        shares[k] = max(shares[k] - theta, 0.0)


@compiled
def sweeps_on_block(K: Floats, a: Floats, p: Floats, weights: Floats, sweeps: int) -> int:
    """Steps on each row of p in turn. a has a row for each output. Returns their number."""
    outputs, steps, least = p.shape[1], 0, 0.0
    shares, own = np.zeros(outputs, np.float64), np.zeros(outputs, np.float64)
    for sweep in range(sweeps):
        total = 0.0
        for i in range(len(p)):
            top, mean = -np.inf, 0.0
            for k in range(outputs):
                shares[k], own[k] = p[i, k], a[k, i]
                top, mean = max(top, own[k]), mean + shares[k] * own[k]
            row_gap = weights[i] * (top - mean)  # π (max a − pᵀa)/c
            total += row_gap
            if row_gap <= least:
                continue
            _improve(shares, own, outputs, top, weights[i] * K[i, i])
            steps += 1
            for k in range(outputs):
                if shares[k] != p[i, k]:
                    line, sums, factor = K[i], a[k], np.float32((shares[k] - p[i, k]) * weights[i])
                    p[i, k] = shares[k]
                    for j in range(len(p)):
                        sums[np.uint64(j)] -= factor * line[np.uint64(j)]
        if sweep == 0:  # a row with a small part of the gap does not repay its step
            least = 0.05 * total / len(p)
    return steps


@compiled
def sweeps_in_w(
    arrays: Any,
    rows: Indices,
    constants: Floats,
    weights: Floats,
    order: Indices,
    is_live: Mask,
    p: Floats,
    w: Floats,
    enough: float,
    most_products: int,
    seed: int,
) -> tuple[int, int]:
    """Sweeps of the rows in `order`, on their live outputs, until their gap over c is `enough`.

    w has a row for each output. Returns the steps taken, and the products of a row with one of w.
    """
    outputs, live, steps, products = p.shape[1], order.size, 0, 0
    shares, a = np.zeros(outputs, np.float64), np.zeros(outputs, np.float64)
    chosen = np.zeros(outputs, np.int64)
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
                shares[n], a[n] = p[i, k], constants[i, k] + row_inner(arrays, rows[i], w[k])
                top, mean = max(top, a[n]), mean + shares[n] * a[n]
                lowest = min(lowest, a[n] if shares[n] > 0 else np.inf)
            products, left = products + count, count
            for n in range(count):
                if a[n] < lowest - limit:
                    is_live[i, chosen[n]], left = False, left - 1
            if left > 1:
                order[kept], kept = i, kept + 1
            if top > lowest:
                gap, worst = gap + weights[i] * (top - mean), max(worst, top - lowest)
                _improve(shares, a, count, top, weights[i] * arrays[3][rows[i]])
                steps += 1
                for n in range(count):
                    k = chosen[n]
                    if shares[n] != p[i, k]:
                        add_row(arrays, rows[i], (p[i, k] - shares[n]) * weights[i], w[k])
                        p[i, k] = shares[n]
        live, limit = kept, SHRINKING * worst
    return steps, products
