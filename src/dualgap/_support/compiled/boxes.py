"""Scans of a box QP's variables, for `dualgap.problems`. Each row of an array is one machine's."""

import math

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices
from dualgap._support.compiled.jit import compiled

# Within this share of the largest variable, a variable is fading into its bound.
NEAR_BOUND = 1e-3


@compiled
def rebalance_groups(
    z: Floats, lower: Floats, upper: Floats, group: Indices, totals: Floats
) -> None:
    """Clip z, and move it until each group has its total. See `rebalance`."""
    count = z.shape[1]
    stride = int(0.618 * count) + 1  # an order that does not follow any sorting of the rows
    while math.gcd(stride, count) > 1:
        stride += 1
    for m in range(z.shape[0]):
        for g in range(totals.shape[1]):
            for _ in range(
                8
            ):  # a move that cancels most of z leaves a rounding error to move again
                missing, lost, size = totals[m, g], 0.0, 0.0
                for k in range(count):
                    if group[m, k] == g:
                        z[m, k] = value = min(max(z[m, k], lower[m, k]), upper[m, k])
                        after = missing - value  # Neumaier's summation
                        lost += (
                            (missing - after) - value
                            if abs(missing) > abs(value)
                            else missing - (after + value)
                        )
                        missing, size = after, size + abs(value)
                missing += lost
                if not abs(missing) > 16 * EPSILON * size:
                    break
                needed, inside, used = abs(missing), 0.0, 0.0
                for turn in range(2):
                    for step in range(count):
                        k = step * stride % count if turn and used < abs(missing) > inside else step
                        if group[m, k] != g:
                            continue
                        room = min(
                            upper[m, k] - z[m, k] if missing > 0 else z[m, k] - lower[m, k], needed
                        )
                        free = lower[m, k] < z[m, k] < upper[m, k]
                        if turn == 0:
                            inside, used = inside + room * free, used + room * (z[m, k] != 0)
                            continue
                        if inside >= abs(missing):
                            room *= free * needed / inside
                        elif used >= abs(missing):
                            room *= (z[m, k] != 0) * needed / used
                        else:
                            needed -= room
                        z[m, k] = min(
                            max(z[m, k] + math.copysign(room, missing), lower[m, k]), upper[m, k]
                        )


@compiled
def conditions(
    z: Floats, gradient: Floats, lower: Floats, upper: Floats, group: Indices, intercepts: Floats,
    multipliers: Floats, violations: Floats,
) -> None:  # fmt: skip
    """Each group's multiplier; and, given intercepts, the worst KKT violation once their mean is moved there."""
    count, groups = z.shape[1], multipliers.shape[1]
    for m in range(z.shape[0]):
        near, mean = 1e-300, 0.0
        for k in range(count):
            near = max(near, NEAR_BOUND * abs(z[m, k]))
        for g in range(groups):
            total, weight, freest, low, high = 0.0, 0.0, 0.0, -np.inf, np.inf
            for k in range(count):
                if group[m, k] == g:
                    rise, fall = min(upper[m, k] - z[m, k], near), min(z[m, k] - lower[m, k], near)
                    room, slope = min(rise, fall), gradient[m, k]
                    free = room / near if room > 0 else 0.0
                    if free > 0:  # a running mean, which a large common offset does not disturb
                        weight, freest = weight + free, max(freest, free)
                        total += (slope - total) * free / weight
                    high = min(high, slope) if rise > fall else high
                    low = max(low, slope) if fall > rise else low
            low, high = low if low > -np.inf else high, high if high < np.inf else low
            multipliers[m, g] = (
                -total if freest > 0.5 else -(low + high) / 2 if abs(low) < np.inf else 0.0
            )
            mean += multipliers[m, g] / groups
        if not intercepts.size:
            continue
        worst = 0.0
        for k in range(count):
            reduced = gradient[m, k] + intercepts[m] + (multipliers[m, group[m, k]] - mean)
            above, below = upper[m, k] - z[m, k], z[m, k] - lower[m, k]
            worst = max(worst, abs(reduced) * min(above if reduced < 0 else below, near))
        violations[m] = worst / near
