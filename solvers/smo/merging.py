"""Duplicate rows become one variable with the sum of their bounds."""

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.compiled.jit import compiled
from dualgap.gram.twins import distinct, first_twins
from dualgap.problems import BoxQP


@compiled
def _fill_in_turn(
    remaining: Floats, owner: Indices, lower: Floats, upper: Floats, z: Floats
) -> None:
    for k in range(z.size):
        share = remaining[owner[k]]
        z[k] = upper[k] if share > upper[k] else lower[k] if share < lower[k] else share
        remaining[owner[k]] -= z[k]


class Merged:
    """`qp` is the smaller problem. Its `row` names only the first of each set of equal rows."""

    def __init__(self, original: BoxQP, twins: Indices | None) -> None:
        self._original = self.qp = original
        self._owner: Indices | None = None
        if twins is None:
            return
        row = twins[original.row]
        side = (original.lower < 0) + 2.0 * (original.upper > 0)
        # A variable with a ridge, or one that cannot be zero, has to stay itself.
        apart = (original.ridge > 0) | (original.lower > 0) | (original.upper < 0)
        kind = np.where(apart, -1.0 - np.arange(len(row)), 4 * original.group + side)
        first, owner = distinct(
            first_twins(len(row), np.column_stack([row, original.linear, kind]))
        )
        self._owner = owner
        self.qp = BoxQP(
            original.linear[first],
            np.bincount(owner, original.lower),
            np.bincount(owner, original.upper),
            ridge=original.ridge[first],
            row=row[first],
            group=original.group[first],
            totals=original.totals,
        )

    def merge(self, z: Floats) -> Floats:
        return z if self._owner is None else np.bincount(self._owner, z)

    def split(self, merged: Floats) -> Floats:
        """Fill the duplicates one after another, which keeps the support small."""
        if self._owner is None:
            return merged
        # A full variable fills all its duplicates exactly, whatever the rounding of their sum.
        full = (merged != 0) & ((merged == self.qp.upper) | (merged == self.qp.lower))
        z = np.empty(len(self._owner))
        remaining = np.where(full, 2 * merged, merged)
        _fill_in_turn(remaining, self._owner, self._original.lower, self._original.upper, z)
        return z
