"""Many small machines on one stored Gram matrix, each perhaps along a path of growing boxes.

One at a time, Python's overhead for a machine of a hundred rows is many times its arithmetic.
"""

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, column
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import element
from dualgap._support.threads import outside_python, parallel_map
from dualgap.core.certificate import Assessment
from dualgap.core.task import Task
from dualgap.gram import Gram
from dualgap.gram.base import slices
from dualgap.gram.outputs import summed_error
from dualgap.solvers.smo.driver import minimise
from dualgap.solvers.smo.pairs import step_stack

# Kernel values in one call: enough to repay a thread, and few enough to see Ctrl-C.
_VALUES_PER_CALL = 2e5


@compiled
def _expand(
    K: Floats, rows: Indices, coef: Floats, at: Indices, counts: Indices, values: Floats
) -> None:
    """Each line of K is fetched once for the whole path."""
    line = np.zeros(at.shape[1], np.float64)
    for m in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            fetched = False
            for c in range(coef.shape[0]):
                weight = coef[c, m, i]
                if weight != 0 and not fetched:
                    fetched, first = True, rows[m, i] * K.shape[1]
                    for j in range(counts[m]):
                        line[np.uint64(j)] = element(K, first + element(at, m * at.shape[1] + j))
                if weight != 0:
                    for j in range(counts[m]):
                        values[np.uint64(c), np.uint64(m), np.uint64(j)] += weight * element(
                            line, j
                        )


@compiled
def _violations(
    gradient: Floats, z: Floats, lower: Floats, upper: Floats, group: Indices, groups: int,
    worst: Floats,
) -> None:  # fmt: skip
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

    def __init__(self, gram: Gram, rows: Indices, counts: Indices, held_out: Indices) -> None:
        self.K, self.rows, self.counts, self._first = gram.stored, rows, counts, len(held_out)
        self._at = np.concatenate([held_out[None].repeat(len(rows), 0), rows], axis=1)
        self._envelope, self._coef = gram.envelope[rows], np.zeros(())
        self._values = self.noise = self.most_noise = np.zeros(())

    def __call__(self, coef: Floats) -> Floats:
        return self._updated(coef)[..., self._first :]

    def held_out(self, coef: Floats) -> Floats:
        """Every machine's outputs on the held-out rows."""
        return self._updated(coef)[..., : self._first]

    def _updated(self, coef: Floats) -> Floats:
        if (changed := coef != self._coef).any():
            changed = changed.any(-1, keepdims=True)
            fresh = self.at(self._at, self.counts + self._first, coef * changed)
            self._coef = coef.copy()
            self._values = fresh if changed.all() else np.where(changed, fresh, self._values)
            error = EPSILON * summed_error(coef * self._envelope)
            self.noise = column(error) * self._envelope
            self.most_noise = error * self._envelope.max(-1)
        return self._values if self._values.ndim else np.zeros((len(coef), *self._at.shape))

    def at(self, at: Indices, counts: Indices, coef: Floats) -> Floats:
        """Machine m's outputs on the rows at[m, :counts[m]]."""
        values = np.zeros((len(coef), *at.shape))
        with outside_python():
            _expand(self.K, self.rows, coef, at, counts, values)
        return values


class _Pairs:
    """The `Descent` of a stack: pair steps on each machine's whole block. One that crawls is left."""

    def __init__(self, task: Task, outputs: StackOutputs) -> None:
        self.qp, self._outputs, self._chained = task.box_qp, outputs, True
        self.z = self.qp.start(None)
        self.steps, self.exhausted = (
            np.zeros(self.z.shape[:-1], kind) for kind in (np.int64, bool)
        )

    def check(self) -> tuple[Floats, Floats, Floats]:
        qp, violations = self.qp, np.zeros(self.steps.shape)
        self._gradient = self._outputs(self.z) + qp.linear
        _violations(self._gradient, self.z, qp.lower, qp.upper, qp.group, qp.groups, violations)
        return self._gradient, violations, self._outputs.most_noise

    def run(self, target: Floats) -> None:
        qp, stored = self.qp, self._outputs

        def some(part: slice) -> None:
            with outside_python():
                step_stack(
                    stored.K, stored.rows, stored.counts, part.start, part.stop, qp.linear, qp.lower,
                    qp.upper, qp.group, qp.groups, self._gradient, target, self._chained, self.z,
                    self.steps, self.exhausted,
                )  # fmt: skip

        size = int(_VALUES_PER_CALL / stored.counts.mean() ** 2)
        parallel_map(some, list(slices(len(stored.rows), size)))
        self._chained = False


def solve_stack(task: Task, outputs: StackOutputs) -> tuple[Assessment, Mask, Indices]:
    """The certified answers, which of them meet the goal, and their steps."""
    descent, found = _Pairs(task, outputs), list[tuple[Assessment, Mask]]()

    def open_gap() -> Floats:
        assessment = task.assess(task.answer(descent.z))
        met = task.goal.met_by(assessment.certificate)
        found[:] = [(assessment, met)]
        return 0.0 * met if met.all() else np.where(met, 0.0, assessment.certificate.proven_gap)

    minimise(descent, task.goal, open_gap)
    return *found[0], descent.steps
