"""The inner loop: SMO with second-order pair selection on one dense block."""

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.compiled.simd import (
    NARROW_BYTES,
    element,
    fma,
    full_narrow,
    lane_max,
    lane_numbers,
    load_narrow,
    maximum,
    store,
    where,
)

# The least that steps in float32 can be asked for at one go.
_STACK_TOLERANCE = 6e-7


@compiled_when_repaid(lambda z, groups, **_: 10 * groups * z.size**2)
def step_pairs(
    block: Floats,
    gradient: Floats,
    unit: float,
    z: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    groups: int,
    tolerance: float,
    most_steps: int,
    flattest: float,
) -> tuple[int, bool]:
    """Move pairs of z until no pair's gradients differ by `tolerance`. Returns (steps, finished).

    `gradient` and `tolerance` are in multiples of `unit`, so float32 serves at any stage.
    The size is a whole number of vectors. Curvature is taken to be at least `flattest`.
    """
    size, lanes = z.size, NARROW_BYTES // block.itemsize
    # Adding 0 or −inf to a score leaves out a variable with no branch in the scan.
    can_rise = np.zeros(groups * size, block.dtype)
    can_fall = np.zeros(groups * size, block.dtype)
    diagonal = np.zeros(size, block.dtype)
    for k in range(size):
        diagonal[k] = block[k, k]
        for g in range(groups):
            can_rise[g * size + k] = 0.0 if group[k] == g and z[k] < upper[k] else -np.inf
            can_fall[g * size + k] = 0.0 if group[k] == g and z[k] > lower[k] else -np.inf
    nothing, zero = full_narrow(block, -np.inf), full_narrow(block, 0.0)
    i = j = steps = 0
    pending = 0.0
    while True:
        violation, best_gain, next_i, next_j = 0.0, -1.0, 0, 0
        for g in range(groups):
            # Apply the last step to the gradient while looking for the steepest way up.
            best, best_at, at = nothing, zero, lane_numbers(zero)
            for k in range(0, size, lanes):
                change = load_narrow(block, i * size + k) - load_narrow(block, j * size + k)
                slope = fma(change, pending, load_narrow(gradient, k))
                store(gradient, k, slope)
                score = load_narrow(can_rise, g * size + k) - slope
                best_at = where(score > best, at, best_at)
                best = maximum(score, best)
                at = at + lanes
            pending = 0.0
            steepest = lane_max(best)
            if steepest == -np.inf:
                continue
            riser = int(lane_max(where(best < steepest, -1.0, best_at)))

            best, best_at, at, widest = nothing, zero, lane_numbers(zero), zero
            own = diagonal[riser]
            for k in range(0, size, lanes):
                spread = load_narrow(gradient, k) + load_narrow(can_fall, g * size + k) + steepest
                spread = maximum(spread, 0.0)
                both = load_narrow(diagonal, k) + own
                curvature = fma(load_narrow(block, riser * size + k), -2.0, both)
                score = spread * spread / maximum(curvature, flattest)
                best_at = where(score > best, at, best_at)
                best = maximum(score, best)
                widest = maximum(spread, widest)
                at = at + lanes
            gain, width = lane_max(best), lane_max(widest)
            violation = width if width > violation else violation
            if gain > best_gain:
                best_gain, next_i = gain, riser
                next_j = int(lane_max(where(best < gain, -1.0, best_at)))
        finished = violation <= tolerance or best_gain <= 0
        if finished or steps == most_steps:
            return steps, finished

        i, j = next_i, next_j
        bend = np.float64(diagonal[i]) + diagonal[j] - 2.0 * block[i, j]
        move = (
            unit * (np.float64(gradient[j]) - gradient[i]) / (bend if bend > flattest else flattest)
        )
        room_i, room_j = upper[i] - z[i], z[j] - lower[j]
        move = room_i if room_i < move else move
        move = room_j if room_j < move else move
        # Land exactly on a bound that only rounding would leave open.
        z[i] = upper[i] if room_i <= move * (1 + 1e-15) else z[i] + move
        z[j] = lower[j] if room_j <= move * (1 + 1e-15) else z[j] - move
        for k in (i, j):
            can_rise[group[k] * size + k] = 0.0 if z[k] < upper[k] else -np.inf
            can_fall[group[k] * size + k] = 0.0 if z[k] > lower[k] else -np.inf
        pending = move / unit
        steps += 1


@compiled_when_repaid(lambda z, first, end, **_: 3 * (end - first) * len(z) * z.shape[2] ** 2)
def step_stack(
    K: Floats,
    rows: Indices,
    counts: Indices,
    first: int,
    end: int,
    linear: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    groups: int,
    gradient: Floats,
    target: Floats,
    most_steps: Indices,
    chained: bool,
    z: Floats,
    steps: Indices,
    crawled: Mask,
) -> None:
    """`step_pairs` on the machines first:end, where their target is finite. See `stack.py`.

    If `chained`, the boxes along the path are multiples of each other, and each machine starts
    from the best multiple of its last answer.
    """
    lanes = NARROW_BYTES // 4
    for m in range(first, end):
        wanted = False  # NumPy's reductions would make Numba import more at every start
        for c in range(len(target)):
            wanted |= target[c, m] < np.inf
        if not wanted:
            continue
        count, own = counts[m], rows[m]
        size = (count + lanes - 1) // lanes * lanes
        block, rough = np.zeros((size, size), np.float32), np.zeros(size, np.float32)
        point, before = np.zeros(size, np.float64), np.zeros(size, np.float64)
        low, high = np.zeros(size, np.float64), np.zeros(size, np.float64)
        outputs, member = np.zeros(size, np.float64), np.zeros(size, np.int64)
        flattest = 0.0
        for i in range(count):
            line = own[i] * K.shape[1]
            for j in range(count):
                block[np.uint64(i), np.uint64(j)] = element(K, line + element(own, j))
            flattest = max(flattest, 5e-7 * np.float64(block[i, i]))

        for c in range(z.shape[0]):
            follows = chained and c > 0
            if not (chained or target[c, m] < np.inf):
                continue
            if follows and crawled[c - 1, m]:
                crawled[c, m] = True
                continue
            growth = factor = 1.0
            tolerance = target[c, m] / 5
            if follows:
                gain = norm2 = support = 0.0
                for i in range(count):
                    if point[i] != before[i]:
                        line, move = own[i] * K.shape[1], point[i] - before[i]
                        for j in range(count):
                            outputs[np.uint64(j)] += move * element(K, line + element(own, j))
                for i in range(count):
                    gain, norm2 = gain - linear[c, m, i] * point[i], norm2 + point[i] * outputs[i]
                    support += point[i] != 0
                cap = upper[c, m, 0] - lower[c, m, 0]
                # Where C dwarfs the multipliers, small violations already make a wide gap. Any
                # tightening moves every free variable, so it is done seldom and by much.
                enough = 0.04 * gain / support / cap
                while 0 < enough < tolerance and tolerance > _STACK_TOLERANCE:
                    tolerance = max(tolerance / 16, _STACK_TOLERANCE)
                growth = cap / (high[0] - low[0])
                factor = growth if gain >= growth * norm2 else gain / norm2 if gain > norm2 else 1.0
            for i in range(count):
                full = factor == growth and point[i] != 0 and point[i] == low[i] + high[i]
                low[i], high[i], member[i] = lower[c, m, i], upper[c, m, i], group[c, m, i]
                point[i] = (
                    (low[i] + high[i] if full else factor * point[i]) if follows else z[c, m, i]
                )
                outputs[i] = factor * outputs[i] if follows else gradient[c, m, i] - linear[c, m, i]
                rough[i], before[i] = outputs[i] + linear[c, m, i], point[i]
            taken, finished = step_pairs(
                block,
                rough,
                1.0,
                point,
                low,
                high,
                member,
                groups,
                tolerance,
                most_steps[m] - steps[c, m],
                flattest,
            )
            steps[c, m], crawled[c, m] = steps[c, m] + taken, not finished
            for i in range(count):
                z[c, m, i] = point[i]
