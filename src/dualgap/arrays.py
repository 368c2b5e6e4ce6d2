"""Names for the array types that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The names say what is meant; NumPy's stubs get the dtype of too many operations wrong.
Floats: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
Precision: TypeAlias = type[np.float32] | type[np.float64]
Rows: TypeAlias = Any  # a 2-D array, a CSR matrix, or an array of objects for a callable kernel

EPSILON = float(np.finfo(np.float64).eps)


def dot(a: Floats, b: Floats) -> float:
    """Inner product by pairwise summation.

    `a @ b` rounds worse, and on long vectors it wakes BLAS threads that then spin against ours.
    """
    return float((a * b).sum())


def largest(values: Floats) -> float:
    """The largest magnitude, or 0 for no values."""
    return float(np.abs(values).max(initial=0.0))
