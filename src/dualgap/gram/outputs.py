"""Kβ in float64, for a β that changes a little at a time."""

import numpy as np

from dualgap.arrays import EPSILON, Floats, dot
from dualgap.gram.base import Gram
from dualgap.gram.twins import distinct

_TWINS_FROM_ROWS = 1500


class Outputs:
    """Equal rows are computed once, and a call costs only the coefficients that have changed."""

    def __init__(self, gram: Gram) -> None:
        self._gram = gram
        self.twins = gram.twins if gram.size >= _TWINS_FROM_ROWS else None
        every = np.arange(gram.size)
        self._rows, self._position = distinct(every if self.twins is None else self.twins)
        self._coef: Floats = np.zeros(len(self._rows))
        self._values: Floats = np.zeros(len(self._rows))
        self._travelled = 0.0

    def __call__(self, coef: Floats) -> Floats:
        coef = coef.copy() if self.twins is None else np.bincount(self._position, coef)
        change = coef - self._coef
        if change.any():
            if 2 * np.count_nonzero(change) > np.count_nonzero(coef) and self._travelled:
                change = self._after_rescaling(coef, change)
            # Rounding grows with the distance travelled; start afresh before it doubles.
            self._travelled += dot(change, change)
            norm2 = dot(coef, coef)
            if self._travelled > 4 * norm2 or np.count_nonzero(change) >= np.count_nonzero(coef):
                change, self._travelled, self._values = coef, norm2, np.zeros(len(coef))
            moved = np.flatnonzero(change)
            step = self._gram.product(self._rows, self._rows[moved], change[moved])
            self._coef, self._values = coef, self._values + step
        return self._values[self._position]

    def _after_rescaling(self, coef: Floats, change: Floats) -> Floats:
        """Along a path in C most coefficients grow by one factor, and Kβ grows with them."""
        at = np.abs(self._coef).argmax()
        factor = coef[at] / self._coef[at]
        rest = coef - factor * self._coef
        rest[np.abs(rest) <= 2 * EPSILON * np.abs(coef)] = 0.0
        if np.count_nonzero(rest) >= np.count_nonzero(change):
            return change
        self._values, self._travelled = factor * self._values, factor**2 * self._travelled
        return rest
