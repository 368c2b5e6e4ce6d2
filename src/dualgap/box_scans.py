"""Scans of a box QP's variables, for `dualgap.problems`. Each row of an array is one machine's."""

import math

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices
from dualgap._support.compiled.jit import compiled_when_repaid, helper

# Within this share of the largest variable, a variable is fading into its bound.
NEAR_BOUND = 1e-3


@helper
def _shortfall(
    z: Floats, lower: Floats, upper: Floats, group: Indices, g: int, total: float
) -> float:
    """Clip group g. Returns what it lacks of its total, or 0 if that is only rounding."""
    missing, lost, size = total, 0.0, 0.0
    for k in range(len(z)):
        clipped, own = min(max(z[k], lower[k]), upper[k]), group[k] == g
        z[k], value = clipped if own else z[k], clipped if own else 0.0
        after = missing - value  # Knuth's exact error of a sum
        taken = missing - after
        lost += (missing - (after + taken)) - (value - taken)
        missing, size = after, size + abs(value)
    return missing + lost if abs(missing + lost) > 16 * EPSILON * size else 0.0


@helper
def _make_up(
    z: Floats, lower: Floats, upper: Floats, group: Indices, g: int, missing: float, stride: int
) -> None:
    """Share it among the free variables, else among the non-zero ones, else fill some in turn."""
    needed, inside, used, count = abs(missing), 0.0, 0.0, len(z)
    for k in range(count):
        room = min(upper[k] - z[k] if missing > 0 else z[k] - lower[k], needed) * (group[k] == g)
        inside += room * ((lower[k] < z[k]) & (z[k] < upper[k]))
        used += room * (z[k] != 0)
    k, stride = 0, stride % count if used < needed > inside else 1
    # From its first member, so that a ν-SVR's α and α* fill the same rows and Kβ starts at 0.
    while k < count - 1 and group[k] != g:
        k += 1
    for _ in range(count):
        if group[k] == g:
            room = min(upper[k] - z[k] if missing > 0 else z[k] - lower[k], needed)
            if inside >= abs(missing):
                room *= (lower[k] < z[k] < upper[k]) * needed / inside
            elif used >= abs(missing):
                room *= (z[k] != 0) * needed / used
            else:
                needed -= room
            z[k] = min(max(z[k] + math.copysign(room, missing), lower[k]), upper[k])
            if needed == 0:
                return
        k += stride - count * (k + stride >= count)


@compiled_when_repaid(lambda z, totals, **_: 10 * z.size * totals.shape[1])
def rebalance_groups(
    z: Floats, lower: Floats, upper: Floats, group: Indices, totals: Floats
) -> None:
    """Clip z, and move it until each group has its total. See `rebalance`."""
    stride = int(0.618 * z.shape[1]) + 1  # an order that does not follow any sorting of the rows
    while math.gcd(stride, z.shape[1]) > 1:
        stride += 1
    for m in range(z.shape[0]):
        for g in range(totals.shape[1]):
            for _ in range(8):  # a move that cancels most of z leaves a rounding error to move
                missing = _shortfall(z[m], lower[m], upper[m], group[m], g, totals[m, g])
                if missing == 0:
                    break
                _make_up(z[m], lower[m], upper[m], group[m], g, missing, stride)


@helper
def _midway(
    z: Floats, gradient: Floats, lower: Floats, upper: Floats, group: Indices, g: int, near: float
) -> float:
    """The middle of the range that group g's variables at their bounds allow its multiplier."""
    low, high = -np.inf, np.inf
    for k in range(len(z)):
        if group[k] == g:
            rise, fall = min(upper[k] - z[k], near), min(z[k] - lower[k], near)
            high = min(high, gradient[k]) if rise > fall else high
            low = max(low, gradient[k]) if fall > rise else low
    low, high = low if low > -np.inf else high, high if high < np.inf else low
    return -(low + high) / 2 if abs(low) < np.inf else 0.0


@compiled_when_repaid(lambda z, **_: 10 * z.size)
def conditions(
    z: Floats,
    gradient: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    intercepts: Floats,
    multipliers: Floats,
    violations: Floats,
) -> None:
    """Each group's multiplier; and, given intercepts, the worst KKT violation once their mean is moved there."""
    count, groups = z.shape[1], multipliers.shape[1]
    inside = np.zeros(count + 1, np.int64)
    for m in range(z.shape[0]):
        near, mean, found = 1e-300, 0.0, 0
        for k in range(count):  # a variable at a bound is overwritten, with no branch
            near, inside[np.uint64(found)] = max(near, NEAR_BOUND * abs(z[m, k])), k
            found += (lower[m, k] < z[m, k]) & (z[m, k] < upper[m, k])
        for g in range(groups):
            total, weight, freest = 0.0, 0.0, 0.0
            for place in range(found):
                k = inside[place]
                free = min(upper[m, k] - z[m, k], z[m, k] - lower[m, k], near) / near
                if group[m, k] == g and free > 0:
                    # A running mean, which a large common offset does not disturb.
                    weight, freest = weight + free, max(freest, free)
                    total += (gradient[m, k] - total) * free / weight
            if freest <= 0.5:
                total = -_midway(z[m], gradient[m], lower[m], upper[m], group[m], g, near)
            multipliers[m, g], mean = -total, mean - total / groups
        if not intercepts.size:
            continue
        worst = 0.0
        for k in range(count):
            reduced = gradient[m, k] + intercepts[m] + (multipliers[m, group[m, k]] - mean)
            above, below = upper[m, k] - z[m, k], z[m, k] - lower[m, k]
            worst = max(worst, abs(reduced) * min(above if reduced < 0 else below, near))
        violations[m] = worst / near
