"""Many small machines on one stored Gram matrix, each perhaps along a path of growing boxes.

One at a time, Python's overhead for a machine of a hundred rows is many times its arithmetic.
"""

from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, PerMachine, column, peak, same
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.compiled.simd import element
from dualgap._support.threads import outside_python, parallel_map
from dualgap.core.task import Answer, Task
from dualgap.gram import Gram
from dualgap.gram.base import slices
from dualgap.gram.general import StoredGram
from dualgap.gram.outputs import product_error, shuffled
from dualgap.proof.classic import Values, from_values
from dualgap.solvers.smo.finishing import Finisher
from dualgap.solvers.smo.pairs import step_stack
from dualgap.solvers.smo.tolerances import Tolerances

# Kernel values in one call: enough to repay a thread, and few enough to see Ctrl-C.
_VALUES_PER_CALL = 2e5
# What does not shrink with a machine makes each of its steps as costly as this many more rows.
_STEP_ROWS = 100
# Pairs crawl after this many steps for each row. On a path, where there is a `Finisher`, they
# crawl once they have scanned as many rows as it takes time for, but not before the fewest steps.
_STEPS_PER_ROW, _FEWEST_STEPS_PER_ROW, _FINISHING_ROWS = 15, 3, 3_000_000


@compiled_when_repaid(
    lambda coef, at, start, end, **_: (end - start) * coef[:, 0].size * at.shape[1]
)
def _expand(
    K: Floats,
    rows: Indices,
    order: Indices,
    start: int,
    end: int,
    coef: Floats,
    at: Indices,
    counts: Indices,
    known: Floats,
    values: Floats,
) -> None:
    """Bring the coefficients `known`, and their `values`, up to `coef` for the machines start:end.

    Each line of K is fetched once for the whole path, in this `order`.
    """
    line, changed = np.zeros(at.shape[1], np.float64), np.zeros(len(coef), np.int64)
    for m in range(start, end):
        for c in range(len(coef)):
            changed[c] = 0
            for i in range(rows.shape[1]):
                changed[c] |= coef[c, m, i] != known[c, m, i]
                known[c, m, i] = coef[c, m, i]
            for j in range(counts[m] * changed[c]):
                values[c, m, j] = 0.0
        for i in order:
            fetched = False
            for c in range(len(coef)):
                weight = coef[c, m, i] * changed[c]
                if weight != 0 and not fetched:
                    fetched, first = True, rows[m, i] * K.shape[1]
                    for j in range(counts[m]):
                        line[np.uint64(j)] = element(K, first + element(at, m * at.shape[1] + j))
                if weight != 0:
                    for j in range(counts[m]):
                        values[np.uint64(c), np.uint64(m), np.uint64(j)] += weight * element(
                            line, j
                        )


@compiled_when_repaid(lambda z, groups, **_: 3 * z.size * groups)
def _violations(
    gradient: Floats,
    z: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    groups: int,
    worst: Floats,
) -> None:
    """How far the gradients of a pair that can move are apart, at most, in any group."""
    for c in range(z.shape[0]):
        for m in range(z.shape[1]):
            for own in range(groups):
                low, high = np.inf, -np.inf
                for i in range(z.shape[2]):
                    slope, mine = gradient[c, m, i], group[c, m, i] == own
                    low = slope if mine & (z[c, m, i] < upper[c, m, i]) & (slope < low) else low
                    high = slope if mine & (z[c, m, i] > lower[c, m, i]) & (slope > high) else high
                worst[c, m] = high - low if high - low > worst[c, m] else worst[c, m]


class StackOutputs:
    """`Outputs` for coefficients indexed [path, machine, row]. Machine m has rows[m, :counts[m]].

    Outputs on the `held_out` rows are computed alongside, while each line of K is in the cache.
    """

    def __init__(
        self, gram: Gram, rows: Indices, counts: Indices, held_out: Indices, places: int
    ) -> None:
        self.K, self.rows, self.counts, self._first = gram.stored, rows, counts, len(held_out)
        self._at = np.empty((len(rows), self._first + rows.shape[1]), np.int64)
        self._at[:, : self._first], self._at[:, self._first :] = held_out, rows
        self.envelope = gram.envelope
        self._envelope, self._values = gram.envelope[rows], np.zeros((places, *self._at.shape))
        self._coef, self.noise = np.zeros((2, places, *rows.shape))
        self.most_noise, self._widest = 0.0, peak(self._envelope)
        mean = sum(counts.tolist()) / len(rows)
        #: The machines, in shares for threads.
        self.parts = list(slices(len(rows), int(_VALUES_PER_CALL / (mean + _STEP_ROWS) / mean)))

    def __call__(self, coef: Floats) -> Floats:
        return self._updated(coef)[..., self._first :].copy()

    def held_out(self, coef: Floats) -> Floats:
        """Every machine's outputs on the held-out rows."""
        return self._updated(coef)[..., : self._first].copy()

    def _updated(self, coef: Floats) -> Floats:
        if not same(coef, self._coef):
            counts = self.counts + self._first
            self._expand(coef, self._at, counts, self._coef, self._values)
            ulps, of_total = product_error(coef * self._envelope, self.rows.shape[1], run=1)
            error = EPSILON * ulps
            own = EPSILON * of_total * peak(self._values[..., self._first :])
            self.noise = column(error) * self._envelope + column(own)
            self.most_noise = error * self._widest + own
        return self._values

    def at(self, at: Indices, counts: Indices, coef: Floats) -> Floats:
        """Machine m's outputs on the rows at[m, :counts[m]]."""
        values = np.zeros((len(coef), *at.shape))
        self._expand(coef, at, counts, np.zeros(coef.shape), values)
        return values

    def _expand(self, *arrays: Floats) -> None:
        order = shuffled(self.rows.shape[1])

        def some(part: slice) -> None:
            with outside_python():
                _expand(self.K, self.rows, order, part.start, part.stop, *arrays)

        # An output costs a fraction of a machine's steps, so it takes more of them to repay a thread.
        parallel_map(some, self.parts, threaded=len(self.parts) > 8)


class _Pairs:
    """The `Descent` of a stack: pair steps on each machine's whole block.

    Where they crawl, a path is finished with Newton steps, and a machine with no path is left.
    """

    def __init__(self, task: Task, outputs: StackOutputs) -> None:
        self.qp, self._outputs, self._chained = task.box_qp, outputs, True
        self.z = self.qp.start(None)
        self.steps = np.zeros(self.z.shape[:-1], np.int64)
        self.exhausted = np.zeros(self.steps.shape, bool)
        self.finishing_steps = np.zeros_like(self.steps)
        rows = outputs.counts + _STEP_ROWS
        self._most_steps = _STEPS_PER_ROW * rows
        if len(self.z) > 1:
            self._most_steps = np.maximum(_FEWEST_STEPS_PER_ROW * rows, _FINISHING_ROWS // rows)

    def check(self) -> tuple[Floats, Floats, PerMachine]:
        qp, violations = self.qp, np.zeros(self.steps.shape)
        self._gradient = self._outputs(self.z) + qp.linear
        _violations(self._gradient, self.z, qp.lower, qp.upper, qp.group, qp.groups, violations)
        return self._gradient, violations, self._outputs.most_noise

    def run(self, target: Floats) -> None:
        qp, stored = self.qp, self._outputs

        def some(part: slice) -> None:
            with outside_python():
                step_stack(
                    stored.K,
                    stored.rows,
                    stored.counts,
                    part.start,
                    part.stop,
                    qp.linear,
                    qp.lower,
                    qp.upper,
                    qp.group,
                    qp.groups,
                    self._gradient,
                    target,
                    self._most_steps,
                    self._chained,
                    self.z,
                    self.steps,
                    self.exhausted,
                )

        parallel_map(some, stored.parts)
        if len(self.z) > 1:
            crawled = self.exhausted & (self._chained | (target < np.inf))
            for machine in np.flatnonzero(crawled.any(axis=0)).tolist():
                self._finish(machine, np.flatnonzero(crawled[:, machine]), target)
        self._chained = False

    def _finish(self, machine: int, places: Indices, target: Floats) -> None:
        """On the first run, pairs left the places after the first of these at zero."""
        qp, stored, finisher = self.qp, self._outputs, None
        own = np.s_[:, machine, : stored.counts[machine]]
        z, lower, upper, linear = self.z[own], qp.lower[own], qp.upper[own], qp.linear[own]
        gram, rows = StoredGram(stored.K, stored.envelope), stored.rows[own[1:]]
        for c in places:
            if finisher and self._chained:
                finisher.grow(lower[c - 1] + upper[c - 1], lower[c] + upper[c])
            else:
                finisher = Finisher(gram, rows, linear[c], z[c])
            finisher.steps = 0
            finished = finisher.finish(lower[c], upper[c], target[c, machine] / 5)
            z[c], self.exhausted[c, machine] = finisher.z, not finished
            self.finishing_steps[c, machine] += finisher.steps
            if not finished:
                return


class SolvedStack(NamedTuple):
    """The answers, their `values`, which of them have `met` the goal, and their steps."""

    answer: Answer
    values: Values
    met: Mask
    steps: Indices


def solve_stack(task: Task, outputs: StackOutputs) -> SolvedStack:
    """A stack has no limits, history or checkpoint, so it needs no driver."""
    descent = _Pairs(task, outputs)
    tolerances = Tolerances(descent, task.goal)
    while True:
        tolerances.descend()
        answer = task.answer(descent.z)
        values = from_values(task.instance, answer)
        met = task.goal.met_by(values.bounds)
        if same(met, True) or tolerances.tighten(np.where(met, 0.0, values.bounds.proven_gap)):
            return SolvedStack(answer, values, met, descent.steps + descent.finishing_steps)
