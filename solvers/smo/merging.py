"""Duplicate rows become one variable with the sum of their bounds.

Copies with a ridge r are equal at the optimum, so m of them with the sum z cost ½(r/m)z².
"""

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
        # Copies that are filled in turn must be able to stay at zero. The others share equally.
        self._splits_equally = (original.ridge > 0) | (original.lower > 0) | (original.upper < 0)
        box = np.where(self._splits_equally, [original.lower, original.upper], side)
        keys = [
            row,
            original.linear,
            original.ridge,
            2 * original.group + self._splits_equally,
            *box,
        ]
        first, owner = distinct(first_twins(len(row), np.column_stack(keys)))
        self._owner, self._copies = owner, np.bincount(owner)
        self.qp = BoxQP(
            original.linear[first],
            np.bincount(owner, original.lower),
            np.bincount(owner, original.upper),
            ridge=original.ridge[first] / self._copies,
            row=row[first],
            group=original.group[first],
            totals=original.totals,
        )

    def merge(self, z: Floats) -> Floats:
        return z if self._owner is None else np.bincount(self._owner, z)

    def split(self, merged: Floats) -> Floats:
        """Where it costs nothing, fill the copies one after another: that keeps the support small."""
        if self._owner is None:
            return merged
        # A variable at a bound is moved past it, so that every copy is clipped to its own exactly.
        totals = np.where(merged == self.qp.upper, merged + np.abs(merged), merged)
        totals = np.where(merged == self.qp.lower, merged - np.abs(merged), totals)
        lower, upper = self._original.lower, self._original.upper
        in_turn = np.empty(len(self._owner))
        _fill_in_turn(totals.copy(), self._owner, lower, upper, in_turn)
        equal = (totals / self._copies)[self._owner].clip(lower, upper)
        return np.where(self._splits_equally, equal, in_turn)
