"""Foresees how much of K a classifier's machines will read, from fits on a few of its rows."""

import math
from collections.abc import Callable

import numpy as np

from dualgap._support.arrays import Indices
from dualgap.machines.labelling import Labelling
from dualgap.machines.model import Model

# In the larger sample.
_ROWS_FOR_EACH_CLASS = 200


def share_of_gram_read(
    train: Callable[[Indices], Model], labelling: Labelling, row_class: Indices
) -> float:
    """SMO reads a machine's rows against its support vectors. `train` fits on the rows given.

    The support vectors' share falls as a power of the rows, so it is carried on from two
    samples of them, one four times the other. Those fits cost a few hundredths of the real one.
    """
    by_class = [np.flatnonzero(row_class == c) for c in range(len(labelling.classes))]

    def share(stride: int) -> float:
        rows = np.concatenate([each[::stride] for each in by_class])
        sizes = np.bincount(row_class[rows]) @ abs(labelling.code)
        return float(sizes @ (train(rows).weights != 0).sum(axis=1)) / len(rows) ** 2

    stride = max(len(row_class) // (_ROWS_FOR_EACH_CLASS * len(by_class)), 8)
    fewer, more = share(4 * stride), share(stride)
    # Four times the rows multiply the share by more/fewer, and all the rows are `stride` times more.
    return more * (more / fewer) ** math.log(stride, 4) if more < fewer else more
