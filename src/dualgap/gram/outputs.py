"""Kβ in float64 with a bound on its error, for a β that changes a little at a time."""

from collections.abc import Sequence

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, PerMachine, by_machine, largest, same
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap.gram.base import Gram
from dualgap.gram.twins import distinct

_TWINS_FROM_ROWS = 1500
# A pass for many outputs at once takes about as long as this many for one.
_SHARED_PASS = 2
# By Hoeffding's inequality, independent errors add up to more with probability 2 exp(−8²/2).
DEVIATIONS = 8


@compiled_when_repaid(lambda terms, **_: terms.size)
def _sum_errors(terms: Floats, bounds: Floats) -> None:
    for m in range(len(terms)):
        total = squares = 0.0
        for k in range(terms.shape[1]):
            total, squares = total + abs(terms[m, k]), squares + terms[m, k] * terms[m, k]
        bounds[m] = min(total, DEVIATIONS * np.sqrt(squares))


def summed_error(terms: Floats) -> PerMachine:
    """A bound on a sum of errors of at most these sizes: the worst case for up to 64 of them."""
    bounds = np.empty(terms.shape[:-1])
    _sum_errors(by_machine(terms)[0], bounds.reshape(-1))
    return bounds[()]


class Outputs:
    """Equal rows are computed once, and a call costs only the coefficients that have changed."""

    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        self.twins = gram.twins if gram.size >= _TWINS_FROM_ROWS else None
        self._rows = self._position = np.arange(gram.size)
        if self.twins is not None:
            self._rows, self._position = distinct(self.twins)
        self._envelope = gram.envelope[self._rows]
        self._coef: Floats = np.zeros(len(self._rows))
        self._values: Floats = np.zeros(len(self._rows))
        self._error, self._given, self._result = 0.0, np.zeros(gram.size), np.zeros(gram.size)
        #: A bound on the error in each value last returned.
        self.noise: Floats = np.zeros(gram.size)

    def __call__(self, coef: Floats) -> Floats:
        if not same(coef, self._given):
            self._given, envelope = coef.copy(), self.gram.envelope
            merged = self._given if self.twins is None else np.bincount(self._position, coef)
            self._result = self._update(merged)
            # Twins' coefficients can cancel, which leaves the rounding of their sum.
            merging = 0.0 if self.twins is None else summed_error(coef * envelope) / 2
            self.noise = EPSILON * (self._error + merging) * envelope
            if largest(self.noise) > 1e-12 * largest(self._result):
                used = coef.nonzero()[0]
                found = self.gram.careful_product(used, coef[used])
                self._result, self.noise = found or (self._result, self.noise)
        return self._result.copy()

    @staticmethod
    def share_a_pass(operators: Sequence["Outputs"], coefs: Floats) -> None:
        """Readies operators on one kernel for their rows of `coefs`, if one pass for all is quicker."""
        first = operators[0]
        if first.twins is not None:
            coefs = np.array([np.bincount(first._position, each) for each in coefs])
        changed = sum(np.count_nonzero(c != o._coef) for c, o in zip(coefs, operators, strict=True))
        used = np.flatnonzero(coefs.any(axis=0))
        if changed > _SHARED_PASS * len(used) and first.gram.features is None:
            values = first.gram.products(first._rows, first._rows[used], coefs[:, used])
            for own, coef, found in zip(operators, coefs, values, strict=True):
                own._coef, own._values = coef.copy(), found
                own._error = summed_error(coef * own._envelope)

    def _update(self, coef: Floats) -> Floats:
        change = coef - self._coef
        if changed := np.count_nonzero(change):
            if 2 * changed > (used := np.count_nonzero(coef)) and self._error:
                change = self._after_rescaling(coef, change)
            # Errors add up over the changes; start afresh in good time, and sooner where that is cheap.
            afresh = summed_error(coef * self._envelope)
            self._error += summed_error(change * self._envelope) + afresh / 16
            worn = self._error > (3 if len(coef) < 1000 else 8) * afresh
            if worn or np.count_nonzero(change) >= used:
                change, self._error, self._values = coef, afresh, np.zeros(len(coef))
            moved = change.nonzero()[0]
            step = self.gram.product(self._rows, self._rows[moved], change[moved])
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
        self._values, self._error = factor * self._values, 1.25 * abs(factor) * self._error
        return rest
