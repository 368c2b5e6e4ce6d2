"""Finding rows that are exactly equal."""

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.compiled.jit import compiled_when_repaid

_NO_INDICES, _NO_INDPTR = np.zeros(0, np.int32), np.zeros(0, np.int64)


@compiled_when_repaid(lambda bits, first, **_: 2 * (bits.size + first.size))
def _first_equal(
    bits: Indices, indices: Indices, indptr: Indices, table: Indices, first: Indices
) -> None:
    sparse, width, mask = indptr.size > 0, bits.size // first.size, table.size - 1
    for row in range(first.size):
        begin = indptr[row] if sparse else row * width
        size = indptr[row + 1] - begin if sparse else width
        code = 0
        for k in range(begin, begin + size):
            code = (code ^ bits[k] ^ (bits[k] >> 32)) + (indices[k] if sparse else 1)
            code *= 0x2545F4914F6CDD1D
            code ^= code >> 29
        slot = code & mask
        while table[slot] >= 0:
            other = indptr[table[slot]] if sparse else table[slot] * width
            same = not sparse or indptr[table[slot] + 1] - other == size
            k = 0
            while same and k < size:
                same = bits[begin + k] == bits[other + k]
                same = same and (not sparse or indices[begin + k] == indices[other + k])
                k += 1
            if same:
                break
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = row
        first[row] = table[slot]


def first_twins(
    count: int, values: Floats, indices: Indices = _NO_INDICES, indptr: Indices = _NO_INDPTR
) -> Indices:
    """For each of `count` rows, flat or CSR, the first row with the same bits."""
    first = np.empty(count, np.int64)
    table = np.full(1 << (2 * count).bit_length(), -1, np.int32)
    arrays = [array.view() for array in (values.ravel().view(np.int64), indices, indptr)]
    for array in arrays:
        array.flags.writeable = False  # one compiled signature
    _first_equal(arrays[0], arrays[1], arrays[2], table, first)
    return first


def distinct(twins: Indices) -> tuple[Indices, Indices]:
    """The rows that are their own first twin, and each row's position among them."""
    is_first = twins == np.arange(len(twins))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[twins]
