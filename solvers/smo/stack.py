"""Many small machines on one stored Gram matrix, each perhaps along a path of growing boxes.

One at a time, Python's overhead for a machine of a hundred rows is many times its arithmetic.
"""

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, column, peak
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import element
from dualgap._support.threads import outside_python, parallel_map
from dualgap.core.bounds import Assessment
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
                    sums = values[c, m]
                    for j in range(counts[m]):
                        sums[np.uint64(j)] += weight * element(line, j)


class StackOutputs:
    """`Outputs` for coefficients indexed [path, machine, row]. Machine m has rows[m, :counts[m]]."""

    def __init__(self, gram: Gram, rows: Indices, counts: Indices) -> None:
        self.K, self.rows, self.counts = np.ascontiguousarray(gram.matrix()), rows, counts
        self._envelope, self._coef = gram.envelope[rows], np.zeros(())
        self._values = self.noise = np.zeros(())

    def __call__(self, coef: Floats) -> Floats:
        changed = (coef != self._coef).any(-1, keepdims=True)
        if changed.any() or not self._values.ndim:
            fresh = self._expand(coef * changed, self.rows, self.counts)
            self._coef, self._values = coef.copy(), np.where(changed, fresh, self._values)
            self.noise = column(EPSILON * summed_error(coef * self._envelope)) * self._envelope
        return self._values

    def on(self, others: Indices, coef: Floats) -> Floats:
        """Every machine's outputs on the same other rows."""
        count = len(self.rows)
        return self._expand(coef, np.tile(others, (count, 1)), np.full(count, len(others)))

    def _expand(self, coef: Floats, at: Indices, counts: Indices) -> Floats:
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
        qp = self.qp
        self._gradient = gradient = self._outputs(self.z) + qp.linear
        rising = np.where(self.z < qp.upper, gradient, np.inf)
        falling = np.where(self.z > qp.lower, gradient, -np.inf)
        spans = [
            falling.max(-1, where=own, initial=-np.inf) - rising.min(-1, where=own, initial=np.inf)
            for own in qp.masks
        ]
        return gradient, np.maximum(np.max(spans, axis=0), 0.0), peak(self._outputs.noise)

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
        found[:] = [(assessment, task.goal.met_by(assessment.certificate))]
        return np.where(found[0][1], 0.0, assessment.certificate.proven_gap)

    minimise(descent, task.goal, open_gap)
    return *found[0], descent.steps
