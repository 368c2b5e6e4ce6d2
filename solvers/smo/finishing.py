"""Finishes the places on a stack's path of C at which pairs crawl.

A machine on its own would be posed, checked and certified at each of them. Here it only takes
rounds of pairs and Newton steps, and the stack's check and certificate serve for the whole path.
"""

import numpy as np

from dualgap._support.arrays import Floats, Indices, dot
from dualgap._support.compiled.simd import NARROW_BYTES
from dualgap._support.threads import outside_python, raise_if_cancelled
from dualgap.gram import Gram
from dualgap.solvers.smo.pairs import step_pairs
from dualgap.solvers.smo.pivoting import Pivoting

_LANES = NARROW_BYTES // 4
_MOST_ROUNDS = 30
# The variables at their bounds that join the free ones in a round.
_CANDIDATES = 100
# In a round: the pair steps for each variable, and the multiply-adds of Newton steps.
_PAIR_STEPS, _NEWTON_WORK = 10, 1e8


class Finisher:
    """One C-SVM on the `rows` of a stored matrix, whose point z goes from box to box."""

    def __init__(self, gram: Gram, rows: Indices, linear: Floats, z: Floats) -> None:
        self._gram, self._rows, self._linear = gram, rows, linear
        self.z, self._outputs, self.steps = np.zeros(len(z)), np.zeros(len(z)), 0
        self._move(np.arange(len(z)), z)

    def _move(self, members: Indices, z: Floats) -> None:
        step = z - self.z[members]
        moved = step.nonzero()[0]
        self._outputs += self._gram.product(self._rows, self._rows[members[moved]], step[moved])
        self.z[members] = z

    def grow(self, bounds: Floats, new_bounds: Floats) -> None:
        """Go to the best multiple of z in a larger box. `bounds` are those that are not 0."""
        growth = new_bounds[0] / bounds[0]
        gain, norm2 = -dot(self._linear, self.z), dot(self.z, self._outputs)
        # The dual at tz is t·gain − t²·norm2/2, which is greatest at t = gain/norm2.
        factor = growth if gain >= growth * norm2 else max(gain / norm2, 1.0)
        full = (self.z == bounds) & (factor == growth)
        self.z, self._outputs = np.where(full, new_bounds, factor * self.z), factor * self._outputs

    def finish(self, lower: Floats, upper: Floats, tolerance: float) -> bool:
        """Whether it brought the KKT violation within `tolerance`."""
        for number in range(_MOST_ROUNDS):
            raise_if_cancelled()
            gradient, rises, falls = self._outputs + self._linear, self.z < upper, self.z > lower
            low = gradient.min(where=rises, initial=np.inf)
            high = gradient.max(where=falls, initial=-np.inf)
            if high - low <= tolerance:
                return True
            free = rises & falls
            level = gradient[free].mean() if free.any() else (low + high) / 2
            slack = np.where(rises, gradient - level, level - gradient)
            # The worst pair always joins, in case one side has all the largest violations.
            slack[free | (gradient == low) | (gradient == high)] = -np.inf
            members = np.sort(slack.argsort(kind="stable")[: free.sum() + _CANDIDATES])
            # The first round's members are a poor guess, and not worth an exact answer.
            self._round(members, gradient - level, lower, upper, tolerance / 2, newton=number > 0)
        return False

    def _round(
        self,
        members: Indices,
        gradient: Floats,
        lower: Floats,
        upper: Floats,
        tolerance: float,
        newton: bool,
    ) -> None:
        """Pairs find most of the variables that end at a bound, for far less than a pivot each."""
        count = len(members)
        padded = np.concatenate([members, np.zeros(-count % _LANES, np.int64)])
        z, lower, upper, gradient = own = np.array([self.z, lower, upper, gradient]).take(padded, 1)
        own[:, count:] = 0.0
        rows, group = self._rows[padded], np.zeros(len(z), np.int64)
        block, before = self._gram.block(rows, rows), z.copy()
        with outside_python():
            flattest = 5e-7 * block.diagonal().max()
            rough = block.astype(np.float32), gradient.astype(np.float32)
            steps, _ = step_pairs(
                *rough, 1.0, z, lower, upper, group, 1, tolerance, _PAIR_STEPS * count, flattest
            )
        self.steps += steps
        if newton:
            gradient += np.einsum("ij,j->i", block, z - before)
            active = Pivoting(block, (lower < z) & (z < upper), group, 1)
            with outside_python():
                self.steps += active.advance(
                    gradient, z, lower, upper, tolerance, 10 * count, _NEWTON_WORK
                )[0]
        self._move(members, z[:count])
