"""Kβ in float64 with a bound on its error, for a β that changes a little at a time."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dualgap._support.arrays import (
    EPSILON,
    Floats,
    Indices,
    PerMachine,
    by_machine,
    dot,
    largest,
    peak,
    same,
)
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.threads import never_abandoned
from dualgap.gram.base import Gram
from dualgap.gram.tiles import RUN
from dualgap.gram.twins import distinct

_TWINS_FROM_ROWS = 1500
# A pass for many outputs at once takes about as long as this many for one.
_SHARED_PASS = 2
# By Hoeffding's inequality, independent errors add up to more with probability 2 exp(−8²/2).
DEVIATIONS = 8
# A term of up to this many times the root mean square is just a step of the random walk.
_ORDINARY = 5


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


@lru_cache(maxsize=8)
def shuffled(count: int) -> Indices:
    """The order in which to add terms up.

    Data often come sorted by label. In that order the partial sums grow far beyond the total, and
    so does their rounding.
    """
    order = np.random.default_rng(0).permutation(count)
    order.flags.writeable = False
    return order


def product_error(sizes: Floats, count: int, run: int = RUN) -> tuple[PerMachine, float]:
    """(a, b), such that a value fᵢ of Kβ is off by at most ε (a eᵢ + b |fᵢ|), for the envelope e.

    `sizes` is βe, and its `count` terms are shuffled and added up in runs of this length. Each
    addition rounds a partial sum: a random walk, plus a share of fᵢ and of any outsize term. Equal
    terms all round the same way, so for those shares the worst case is taken.
    """
    additions = count / run
    # Rounding the walk adds about √additions/10 of the terms' own error, and is independent of it.
    of_terms = math.sqrt(1 + additions / 100) * summed_error(sizes)
    typical = np.sqrt(dot(sizes, sizes) / max(count, 1))
    outsize = np.maximum(peak(sizes) - _ORDINARY * typical, 0.0)
    longest = min(count, run) + additions
    return np.hypot(of_terms, longest * outsize), 1 + longest / 4


def bounded_product(gram: Gram, rows: Indices, coef: Floats) -> tuple[Floats, Floats]:
    """K[rows] @ coef, and a bound on the error of each value."""
    used = np.flatnonzero(coef)
    used = used[shuffled(len(used))]
    values = gram.product(rows, used, coef[used])
    return values, product_noise(coef * gram.envelope, gram.envelope[rows], values)


def product_noise(sizes: Floats, envelope: Floats, values: Floats) -> Floats:
    """`product_error` for `values` that were summed afresh, on rows with this `envelope`."""
    of_terms, of_total = product_error(sizes, int(np.count_nonzero(sizes)))
    return EPSILON * (of_terms * envelope + of_total * np.abs(values))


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
        # The error in `_values` is at most ε (`_error` times the envelope, plus `_own_error`).
        self._own_error: Floats = np.zeros(len(self._rows))
        self._error, self._given, self._result = 0.0, np.zeros(gram.size), np.zeros(gram.size)
        #: A bound on the error in each value last returned.
        self.noise: Floats = np.zeros(gram.size)

    @never_abandoned()  # a point's values are wanted for its certificate, however late
    def __call__(self, coef: Floats) -> Floats:
        if not same(coef, self._given):
            given, envelope = coef.copy(), self.gram.envelope
            merged = given if self.twins is None else self._merged(coef)
            self._result = self._update(merged)
            # Each sum of twins' coefficients is rounded once.
            merging = 0.0 if self.twins is None else summed_error(merged * self._envelope) / 2
            own = self._own_error[self._position]
            self.noise = EPSILON * ((self._error + merging) * envelope + own)
            if largest(self.noise) > 1e-12 * largest(self._result):
                used = coef.nonzero()[0]
                found = self.gram.careful_product(used, coef[used])
                self._result, self.noise = found or (self._result, self.noise)
            self._given = given
        return self._result.copy()

    @staticmethod
    def share_a_pass(operators: Sequence["Outputs"], coefs: Floats) -> None:
        """Readies operators on one kernel for their rows of `coefs`, if one pass for all is quicker."""
        first = operators[0]
        if first.twins is not None:
            coefs = np.array([first._merged(each) for each in coefs])
        changed = sum(np.count_nonzero(c != o._coef) for c, o in zip(coefs, operators, strict=True))
        used = first._in_turn(np.abs(coefs).sum(axis=0))
        if changed > _SHARED_PASS * len(used) and first.gram.features is None:
            values = first.gram.products(first._rows, first._rows[used], coefs[:, used])
            for own, coef, found in zip(operators, coefs, values, strict=True):
                own._restart()
                own._add(coef.copy(), coef, found)

    def _merged(self, coef: Floats) -> Floats:
        """The sums over twins. Adding and subtracting a rounder leaves leading bits that sum exactly."""
        rounder = 3 * np.abs(coef).sum()
        leading = (coef + rounder) - rounder
        return np.bincount(self._position, leading) + np.bincount(self._position, coef - leading)

    def _in_turn(self, change: Floats) -> Indices:
        """Its non-zero entries, in the order in which to add them. Features are summed exactly."""
        if self.gram.features is not None:
            return change.nonzero()[0]
        order = shuffled(len(change))
        return order[change[order] != 0]

    def _restart(self) -> None:
        self._error = 0.0
        self._coef, self._values, self._own_error = np.zeros((3, len(self._rows)))

    def _add(self, coef: Floats, change: Floats, step: Floats) -> None:
        """Arrive at `coef`, where `step` is K times this `change`."""
        error, of_total = product_error(change * self._envelope, int(np.count_nonzero(change)))
        self._coef, self._values = coef, self._values + step
        self._error += error
        self._own_error = self._own_error + of_total * np.abs(step) + np.abs(self._values) / 2

    def _update(self, coef: Floats) -> Floats:
        change = coef - self._coef
        if changed := np.count_nonzero(change):
            if 2 * changed > (used := np.count_nonzero(coef)) and self._error:
                change = self._after_rescaling(coef, change)
            # Errors add up over the changes; start afresh in good time, and sooner where that is cheap.
            afresh = product_error(coef * self._envelope, int(used))[0]
            self._error += afresh / 16
            foreseen = self._error + summed_error(change * self._envelope)
            worn = foreseen > (3 if len(coef) < 1000 else 8) * afresh
            if worn or np.count_nonzero(change) >= 0.9 * used:
                change = coef
                self._restart()
            moved = self._in_turn(change)
            self._add(coef, change, self.gram.product(self._rows, self._rows[moved], change[moved]))
        return self._values[self._position]

    def _after_rescaling(self, coef: Floats, change: Floats) -> Floats:
        """Along a path in C most coefficients grow by one factor, and Kβ grows with them."""
        at = np.abs(self._coef).argmax()
        factor = coef[at] / self._coef[at]
        rest = coef - factor * self._coef
        rest[np.abs(rest) <= 2 * EPSILON * np.abs(coef)] = 0.0
        if np.count_nonzero(rest) >= np.count_nonzero(change):
            return change
        self._coef = factor * self._coef
        self._values, self._error = factor * self._values, 1.25 * abs(factor) * self._error
        self._own_error = abs(factor) * self._own_error + np.abs(self._values) / 2
        return rest
