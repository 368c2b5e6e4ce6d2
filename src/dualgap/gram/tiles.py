"""The compiled loop behind the built-in kernels.

A *panel* is one vector's worth of rows, stored feature by feature, so that each lane follows one
row. Against a short run of columns it is measured (an inner product or a distance), shaped (exp,
power or tanh) and then summed or stored. The kernel values of a product never leave the L1 cache.
"""

from typing import Any, NamedTuple

import numpy as np

from dualgap._support.arrays import CACHE_LINE, Floats, Indices
from dualgap._support.compiled.jit import compiled, compiled_when_repaid, helper
from dualgap._support.compiled.simd import (
    REGISTER_BYTES,
    SQUARE,
    WIDE_BYTES,
    absolute,
    element,
    exp,
    fma,
    full_wide,
    lane_sum,
    load_wide,
    maximum,
    prefetch,
    store,
    transpose_centred,
    where,
)

INNER, SQUARED, MANHATTAN = 0, 1, 2
# SQUARED as ‖x‖² + ‖z‖² − 2xᵀz: twice as fast on dense rows, and used where it cannot cancel.
EXPANDED = 3
POWER, EXP, TANH = 0, 1, 2
#: A product adds up at least this many terms by themselves, before it adds them to its total.
RUN = 64


class Recipe(NamedTuple):
    """k(x, z) = shape(gamma * measure(x, z) + coef0)."""

    measure: int
    shape: int
    gamma: float
    coef0: float = 0.0
    degree: int = 1


@helper
def _first_aligned(space: Floats) -> int:
    """Numba aligns to half a cache line, and a load that spans two lines takes twice as long."""
    address: Any = np.int64(space.ctypes.data)
    return -address % REGISTER_BYTES // space.itemsize


@helper
def _fill_panel(values: Floats, starts: Indices, centre: Floats, panel: Floats) -> None:
    """Value by value, turning wide rows on their side takes as long as a hundred columns do."""
    lanes, width = WIDE_BYTES // panel.itemsize, centre.size
    whole = width - width % SQUARE
    for lane in range(0, lanes, SQUARE):
        own = starts[lane:]
        for k in range(0, whole, SQUARE):
            transpose_centred(values, own, centre, k, panel, k * lanes + lane, lanes)
    for k in range(whole, width):
        for lane in range(lanes):
            centred = element(values, element(starts, lane) + k) - element(centre, k)
            panel[np.uint64(k * lanes + lane)] = centred


@helper
def _inners_by_four(
    panel: Floats,
    norms: Floats,
    columns: Floats,
    column_norms: Floats,
    first: int,
    count: int,
    kind: int,
    out: Floats,
) -> None:
    """A wide panel outgrows the L1 cache, so where there are the registers, four share each load."""
    lanes = WIDE_BYTES // panel.itemsize
    width = panel.size // lanes
    for j in range(0, count, 4):
        at = (first + j) * width
        a = b = c = d = full_wide(panel, 0.0)
        for k in range(width):
            x = load_wide(panel, k * lanes)
            a = fma(x, element(columns, at + k), a)
            b = fma(x, element(columns, at + width + k), b)
            c = fma(x, element(columns, at + 2 * width + k), c)
            d = fma(x, element(columns, at + 3 * width + k), d)
        store(out, j * lanes, a)
        store(out, (j + 1) * lanes, b)
        store(out, (j + 2) * lanes, c)
        store(out, (j + 3) * lanes, d)
    if kind == EXPANDED:
        for j in range(count):
            both = load_wide(norms, 0) + element(column_norms, first + j)
            store(out, j * lanes, maximum(fma(load_wide(out, j * lanes), -2.0, both), 0.0))


@helper
def _measure_dense(
    panel: Floats,
    norms: Floats,
    columns: Floats,
    column_norms: Floats,
    first: int,
    count: int,
    kind: int,
    out: Floats,
) -> None:
    """Two columns at a time share each load."""
    lanes = WIDE_BYTES // panel.itemsize
    width = panel.size // lanes
    for j in range(0, count, 2):
        at = (first + j) * width
        a = b = full_wide(panel, 0.0)
        if kind == INNER or kind == EXPANDED:  # noqa: SIM109
            for k in range(width):
                x = load_wide(panel, k * lanes)
                a = fma(x, element(columns, at + k), a)
                b = fma(x, element(columns, at + width + k), b)
            if kind == EXPANDED:
                x = load_wide(norms, 0)
                a = maximum(fma(a, -2.0, x + element(column_norms, first + j)), 0.0)
                b = maximum(fma(b, -2.0, x + element(column_norms, first + j + 1)), 0.0)
        elif kind == SQUARED:
            for k in range(width):
                x = load_wide(panel, k * lanes)
                u, v = x - element(columns, at + k), x - element(columns, at + width + k)
                a, b = fma(u, u, a), fma(v, v, b)
        else:
            for k in range(width):
                x = load_wide(panel, k * lanes)
                a = a + absolute(x - element(columns, at + k))
                b = b + absolute(x - element(columns, at + width + k))
        store(out, j * lanes, a)
        store(out, (j + 1) * lanes, b)


@helper
def _measure_sparse(
    panel: Floats,
    norms: Floats,
    columns: Floats,
    features: Indices,
    starts: Indices,
    column_norms: Floats,
    first: int,
    count: int,
    kind: int,
    exact: int,
    out: Floats,
) -> None:
    """Visits only the columns' non-zeros; the rest of a distance is in the norms.

    Norms cancel, so each row begins with its `exact` large features, which are differenced.
    """
    lanes = WIDE_BYTES // panel.itemsize
    for j in range(count):
        total = full_wide(panel, 0.0)
        begin, end = element(starts, first + j), element(starts, first + j + 1)
        if kind == MANHATTAN:
            for k in range(begin + exact, end):
                x, z = load_wide(panel, element(features, k)), element(columns, k)
                total = fma(absolute(x) + abs(z) - absolute(x - z), 0.5, total)
        else:
            for k in range(begin + exact, end):
                total = fma(load_wide(panel, element(features, k)), element(columns, k), total)
        if kind != INNER:
            both = load_wide(norms, 0) + element(column_norms, first + j)
            total = maximum(fma(total, -2.0, both), 0.0)
            for k in range(begin, begin + exact):
                u = load_wide(panel, element(features, k)) - element(columns, k)
                total = fma(u, u, total) if kind == SQUARED else total + absolute(u)
        store(out, j * lanes, total)


@helper
def _shape(values: Floats, count: int, shape: int, gamma: float, coef0: float, degree: int) -> None:
    lanes = WIDE_BYTES // values.itemsize
    if shape == EXP:
        for j in range(count):
            store(values, j * lanes, exp(load_wide(values, j * lanes) * gamma))
        return
    for j in range(count):
        x = fma(load_wide(values, j * lanes), gamma, coef0)
        if shape == TANH:
            decay = exp(absolute(x) * -2.0)
            result = where(x < 0.0, decay - 1.0, 1.0 - decay) / (decay + 1.0)
        else:
            result = full_wide(values, 1.0)
            for _ in range(degree):
                result = result * x
        store(values, j * lanes, result)


@helper
def _prefetch_lines(block: Floats, first: int, count: int, at: int) -> None:
    """A run's values go to lines too far apart for the CPU to foresee, and each store would wait."""
    for j in range(first, first + count):
        for byte in range(0, WIDE_BYTES, CACHE_LINE):
            prefetch(block, j * block.shape[1] + at + byte // block.itemsize)


def _sweep_microseconds(rows: Indices, cols: Indices, centre: Floats, **_: Any) -> float:
    panels = 1 + rows.size // (WIDE_BYTES // 8)
    return 10.0 * panels * (cols.size + 4) * (centre.size + 2)


@compiled_when_repaid(_sweep_microseconds)
def sweep(
    recipe: Any,
    centre: Floats,
    left: Any,
    rows: Indices,
    right: Any,
    cols: Indices,
    weights: Floats,
    sums: Floats,
    block: Floats,
    offset: int,
) -> None:
    """Kernel values of `left[rows]` with `right[cols]`, in the precision of `block`.

    With weights, adds K @ weights to `sums`. Without, writes K.T to `block[:, offset:]`, whose
    width must be padded to whole panels. `left` and `right` are `Packed.arrays`, and
    `recipe` is a `Recipe` followed by `Layout.exact`.
    """
    measure, shape, gamma, coef0, degree, exact = recipe
    values, indices, indptr, row_norms = left
    right_values, right_indices, right_indptr, right_norms = right
    lanes, width, sparse = WIDE_BYTES // block.itemsize, centre.size, indptr.size > 0
    # In vectors: the norms, a run, the panel, and one to spare for aligning them.
    space = np.zeros((width + RUN + 2) * lanes, block.dtype)
    space = space[_first_aligned(space) :]
    norms, run = space[:lanes], space[lanes : (1 + RUN) * lanes]
    panel = space[(1 + RUN) * lanes : (1 + RUN + width) * lanes]
    row_starts = np.zeros(lanes, np.int64)

    # Gather the columns once: contiguous, and in the working precision.
    starts = np.zeros(cols.size + 1, np.int64)
    for j in range(cols.size):
        size = right_indptr[cols[j] + 1] - right_indptr[cols[j]] if sparse else width
        starts[j + 1] = starts[j] + size
    columns = np.zeros(starts[cols.size] + (0 if sparse else 3 * width), block.dtype)
    features = np.zeros(columns.size if sparse else 0, np.int64)
    column_norms = np.zeros(cols.size + 1, block.dtype)
    for j in range(cols.size):
        at = starts[j]
        column_norms[j] = right_norms[cols[j]] if right_norms.size else 0.0
        if sparse:
            source = right_indptr[cols[j]]
            for k in range(starts[j + 1] - at):
                columns[at + k] = element(right_values, source + k)
                features[at + k] = element(right_indices, source + k) * lanes
        else:
            source = cols[j] * width
            for k in range(width):
                columns[np.uint64(at + k)] = element(right_values, source + k) - element(centre, k)

    for top in range(0, rows.size, lanes):
        filled = lanes if top + lanes <= rows.size else rows.size - top
        for lane in range(filled):
            row = rows[top + lane]
            norms[lane] = row_norms[row] if row_norms.size else 0.0
            if sparse:
                for k in range(indptr[row], indptr[row + 1]):
                    panel[np.uint64(element(indices, k) * lanes + lane)] = element(values, k)
            else:
                row_starts[lane] = row * width
        if not sparse:
            _fill_panel(values, row_starts, centre, panel)
        for first in range(0, cols.size, RUN):
            count = RUN if first + RUN <= cols.size else cols.size - first
            if not weights.size:
                _prefetch_lines(block, first, count, offset + top)
            if sparse:
                _measure_sparse(
                    panel,
                    norms,
                    columns,
                    features,
                    starts,
                    column_norms,
                    first,
                    count,
                    measure,
                    exact,
                    run,
                )
            elif REGISTER_BYTES == 64 and width > 32 and (measure == INNER or measure == EXPANDED):  # noqa: SIM109
                _inners_by_four(panel, norms, columns, column_norms, first, count, measure, run)
            else:
                _measure_dense(panel, norms, columns, column_norms, first, count, measure, run)
            _shape(run, count, shape, gamma, coef0, degree)
            if weights.size:
                total = full_wide(run, 0.0)
                for j in range(count):
                    total = fma(load_wide(run, j * lanes), element(weights, first + j), total)
                store(run, 0, total)
                for lane in range(filled):
                    sums[np.uint64(top + lane)] += element(run, lane)
            else:
                for j in range(count):
                    store(
                        block,
                        (first + j) * block.shape[1] + offset + top,
                        load_wide(run, j * lanes),
                    )
        if sparse:
            for lane in range(filled):
                for k in range(indptr[rows[top + lane]], indptr[rows[top + lane] + 1]):
                    panel[np.uint64(element(indices, k) * lanes + lane)] = 0.0


@compiled_when_repaid(lambda values, norms, **_: values.size + 10 * norms.size)
def centred_norms(values: Floats, centre: Floats, norms: Floats) -> None:
    """‖x − centre‖² for each dense row, without a centred copy of the data."""
    width, lanes = centre.size, WIDE_BYTES // 8
    whole = width - width % lanes
    for row in range(norms.size):
        squares = full_wide(norms, 0.0)
        for k in range(0, whole, lanes):
            u = load_wide(values, row * width + k) - load_wide(centre, k)
            squares = fma(u, u, squares)
        total = lane_sum(squares)
        for k in range(whole, width):
            difference = element(values, row * width + k) - element(centre, k)
            total += difference * difference
        norms[row] = total


@compiled
def sparse_norms(values: Floats, indptr: Indices, manhattan: bool, norms: Floats) -> None:
    """‖x‖², or ‖x‖₁, for each sparse row."""
    for row in range(norms.size):
        total = 0.0
        for k in range(element(indptr, row), element(indptr, row + 1)):
            value = element(values, k)
            total += abs(value) if manhattan else value * value
        norms[row] = total


@compiled
def decay(distances: Floats, rate: float, values: Floats) -> None:
    """values = exp(−rate · distances), for flat arrays of at least one vector."""
    lanes = WIDE_BYTES // 8
    for k in range(0, distances.size, lanes):
        at = k if k + lanes <= distances.size else distances.size - lanes
        store(values, at, exp(load_wide(distances, at) * -rate))
