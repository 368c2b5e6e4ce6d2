"""Names for the array types that pass between modules, and reductions over the last axis.

The last axis runs over rows. Any axes before it run over the machines of a stack.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

# The names say what is meant; NumPy's stubs get the dtype of too many operations wrong.
Floats: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[Any]
Labels: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Precision: TypeAlias = type[np.float32] | type[np.float64]
Rows: TypeAlias = Any  # a 2-D array, a CSR matrix, or an array of objects for a callable kernel
PerMachine: TypeAlias = Any  # one number or truth value, or an array of them for a stack

EPSILON = float(np.finfo(np.float64).eps)
#: In bytes.
CACHE_LINE = 64


def dot(a: Floats, b: Floats | Mask) -> PerMachine:
    """Inner product by pairwise summation.

    `a @ b` rounds worse, and on long vectors it wakes BLAS threads that then spin against ours.
    """
    return np.add.reduce(a * b, -1)


def row_dots(a: Floats, b: Floats) -> Floats:
    """The inner product of each row of a with the same row of b."""
    return np.einsum("ij,ij->i", a, b)


def peak(values: Floats) -> PerMachine:
    """Each machine's largest magnitude, or 0 for no values."""
    return np.maximum.reduce(np.abs(values), -1, initial=0.0)


def largest(values: Floats) -> float:
    """The largest magnitude of all, or 0 for no values."""
    sizes = np.abs(values)
    return float(sizes.flat[sizes.argmax()]) if sizes.size else 0.0  # `max` is slower to start


def column(values: PerMachine) -> Floats:
    """Each machine's number, ready to combine with its rows."""
    return np.asarray(values)[..., None]


def by_machine(*arrays: Floats) -> list[Floats]:
    """Each with one axis for the machines, as compiled loops take them. Contiguous ones are views."""
    machines = math.prod(arrays[0].shape[:-1])
    return [np.ascontiguousarray(each).reshape(machines, each.shape[-1]) for each in arrays]


def filled(shape: int | tuple[int, ...], values: ArrayLike, kind: type = np.float64) -> Floats:
    """`np.full`, without its overhead, which is most of the time on a hundred values."""
    array: Floats = np.empty(shape, kind)
    array[...] = values
    return array


def aligned(shape: tuple[int, int], precision: Precision) -> Floats:
    """`np.empty`, starting on a cache line. A vector that spans two lines takes twice as long."""
    size = shape[0] * shape[1]
    space = np.empty(size + CACHE_LINE, precision)
    first = -space.__array_interface__["data"][0] % CACHE_LINE // space.itemsize
    return space[first : first + size].reshape(shape)


def same(a: PerMachine, b: PerMachine) -> bool:
    """`np.array_equal` for arrays of one shape, or numbers; likewise quicker to start."""
    return not np.count_nonzero(a != b)


def dense(rows: Rows) -> Floats:
    return rows.toarray() if sparse.issparse(rows) else rows


def balancing(matrix: Floats) -> Floats:
    """Scales for rows and columns that give a unit diagonal, or where that is zero a unit row."""
    diagonal = np.abs(matrix.diagonal())
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    reach = np.abs(matrix[diagonal == 0] * scale).max(axis=1, initial=0.0)
    scale[diagonal == 0] = 1 / np.where(reach > 0, reach, 1.0)
    return scale
