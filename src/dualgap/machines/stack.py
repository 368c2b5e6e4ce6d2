"""Many small C-SVMs on one stored Gram matrix, solved and certified together.

One at a time, Python's overhead for a machine of a hundred rows is many times its arithmetic.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from dualgap.arrays import EPSILON, Floats, Indices
from dualgap.certificate import Certificate, worst
from dualgap.compiled.jit import compiled
from dualgap.compiled.simd import element
from dualgap.dataset import Dataset
from dualgap.gram import Definiteness
from dualgap.gram.base import slices
from dualgap.machines.machine import Machine
from dualgap.machines.model import Model, pooled_support
from dualgap.solvers.smo.driver import TOL_SHARE
from dualgap.solvers.smo.pairs import step_stack
from dualgap.task import Goal
from dualgap.threads import outside_python, parallel_map

LARGEST_MACHINE = 1300
# Kernel values in one call: enough to repay a thread, and few enough to see Ctrl-C.
_VALUES_PER_CALL = 2e5


def suits(data: Dataset, goal: Goal, machines: int, largest_machine: int) -> bool:
    fits = 8 * data.size * (data.size + machines) <= goal.memory_mb * 2**20 / 2
    plain = goal.gap is None and goal.max_iter is None and (goal.tol or 0) >= 1e-6
    if not (fits and plain and largest_machine <= LARGEST_MACHINE):
        return False
    return data.definiteness != Definiteness.INDEFINITE and 1e-6 < data.gram.diagonal.max() < 1e6


@compiled
def _outputs(
    K: Floats,
    starts: Indices,
    rows: Indices,
    coefs: Floats,
    held_out: Indices,
    own: Floats,
    other: Floats,
) -> None:
    """Each line of K is fetched once for all the costs."""
    line = np.zeros(rows.size + held_out.size, np.float64)
    for m in range(starts.size - 1):
        first, count, fetched = starts[m], starts[m + 1] - starts[m], -1
        for i in range(first, first + count):
            for c in range(coefs.shape[0]):
                weight = coefs[c, i]
                if weight == 0:
                    continue
                if fetched != i:
                    fetched, at = i, rows[i] * K.shape[1]
                    for j in range(count):
                        line[np.uint64(j)] = element(K, at + element(rows, first + j))
                    for j in range(held_out.size):
                        line[np.uint64(count + j)] = element(K, at + element(held_out, j))
                for j in range(count):
                    own[np.uint64(c), np.uint64(first + j)] += weight * element(line, j)
                for j in range(held_out.size):
                    other[np.uint64(c), np.uint64(m), np.uint64(j)] += weight * element(
                        line, count + j
                    )


@dataclass(frozen=True, eq=False)
class Stack:
    """Machine m has the entries starts[m]:starts[m + 1] of `rows`, `y` and `s`."""

    starts: Indices
    rows: Indices
    y: Floats
    s: Floats

    @classmethod
    def of(cls, sides: Indices, weights: Floats) -> "Stack":
        """sides[m, row] is the row's label in machine m, or 0. `weights` may have a row for each too."""
        machine, rows = np.divmod(np.flatnonzero((sides != 0) & (weights > 0)), sides.shape[1])
        starts = np.searchsorted(machine, np.arange(len(sides) + 1))
        return cls(
            starts,
            rows,
            sides[machine, rows].astype(float),
            np.broadcast_to(weights, sides.shape)[machine, rows],
        )

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def solve(self, K: Floats, costs: Floats, tol: float) -> tuple[Floats, Indices, Indices]:
        """Coefficients for each of the rising costs; each machine's steps; how many costs it finished."""
        count = len(self.sizes)
        coef, (steps, solved) = (
            np.zeros((len(costs), len(self.rows))),
            np.zeros((2, count), np.int64),
        )

        def solve_some(part: slice) -> None:
            starts = self.starts[part.start : part.stop + 1]
            with outside_python():
                step_stack(
                    K,
                    starts,
                    self.rows,
                    self.y,
                    self.s,
                    costs,
                    TOL_SHARE * tol,
                    coef,
                    steps[part],
                    solved[part],
                )

        parallel_map(
            solve_some, list(slices(count, int(_VALUES_PER_CALL / self.sizes.mean() ** 2)))
        )
        return coef, steps, solved

    def outputs(self, K: Floats, coefs: Floats, held_out: Indices) -> tuple[Floats, Floats]:
        """Kβ for each cost: on the machines' own entries, and as [cost, machine, held-out row]."""
        own, other = np.zeros(coefs.shape), np.zeros((len(coefs), len(self.sizes), len(held_out)))
        with outside_python():
            _outputs(K, self.starts, self.rows, coefs, held_out, own, other)
        return own, other

    def _sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1])

    def _maxima(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self.starts[:-1])

    def certify(
        self, data: Dataset, coef: Floats, outputs: Floats, C: float
    ) -> tuple[Floats, list[Certificate]]:
        """Each machine's intercept and certificate: the C-SVM's definitions, on all at once."""
        alpha, cap = self.y * coef, C * self.s
        wanted = self.y - outputs  # the intercept that would put each row on its margin
        below_cap, above_zero = alpha < cap * (1 - 1e-12), alpha > cap * 1e-12
        can_rise = np.where(self.y > 0, below_cap, above_zero)
        can_fall = np.where(self.y > 0, above_zero, below_cap)
        free = (can_rise & can_fall).astype(float)
        least, most = (
            self._maxima(np.where(can_rise, wanted, -np.inf)),
            -self._maxima(np.where(can_fall, -wanted, -np.inf)),
        )
        free_count = self._sums(free)
        intercepts = np.where(
            free_count > 0,
            self._sums(free * wanted) / np.maximum(free_count, 1),
            (least + most) / 2,
        )

        margins = self.y * (outputs + np.repeat(intercepts, self.sizes))
        norm2, mass = self._sums(coef * outputs), self._sums(alpha)
        primal = norm2 / 2 + self._sums(cap * np.maximum(1 - margins, 0))
        excess = np.maximum(np.abs(self._sums(coef)), self._maxima(np.maximum(alpha - cap, -alpha)))
        violation = np.maximum(np.maximum(least - intercepts, intercepts - most), 0)
        cancelling = self._sums(coef * coef * data.gram.diagonal[self.rows]) * data.gram.roughness
        rounding = EPSILON * (primal + cancelling + mass * (1 + np.abs(intercepts)))
        columns = (
            primal,
            mass - norm2 / 2,
            excess / np.maximum(self._maxima(alpha), 1e-300),
            violation,
            rounding,
        )
        known = data.definiteness
        return intercepts, [
            Certificate(a, b, c, d, e, known, True)
            for a, b, c, d, e in np.transpose(columns).tolist()
        ]

    def machines(self, data: Dataset, coef: Floats, outputs: Floats, C: float) -> list[Machine]:
        intercepts, certificates = self.certify(data, coef, outputs, C)
        used = np.flatnonzero(coef)
        rows, values, ends = (
            self.rows[used],
            coef[used],
            np.searchsorted(used, self.starts).tolist(),
        )
        mass = self._sums(self.y * coef)
        return [
            Machine(
                data.kernel,
                rows[a:b],
                values[a:b],
                intercept,
                1.0,
                each,
                norm2=2 * (total - each.dual),
            )
            for a, b, intercept, each, total in zip(
                ends[:-1], ends[1:], intercepts, certificates, mass, strict=True
            )
        ]


def train_stack(data: Dataset, stack: Stack, C: float, goal: Goal, row_class: Indices) -> Model:
    """If the model is not `converged` it is still a good start for the general solver."""
    K = np.ascontiguousarray(data.gram.matrix())
    coefs, steps, solved = stack.solve(K, np.array([float(C)]), goal.tol or 0.0)
    coef, outputs = coefs[0], stack.outputs(K, coefs, stack.rows[:0])[0][0]
    intercepts, certificates = stack.certify(data, coef, outputs, C)
    used = np.flatnonzero(coef)
    support, column = pooled_support(stack.rows[used], data.size, row_class)
    entries = coef[used], column[stack.rows[used]], np.searchsorted(used, stack.starts)
    return Model(
        [data.kernel] * len(steps),
        support,
        data.kernel.centres(data.rows, support),
        sparse.csr_array(entries, (len(steps), len(support))),
        intercepts,
        data.rows.shape,
        certificate=worst(certificates),
        converged=bool(solved.all())
        and all(each.feasible and each.kkt_violation <= (goal.tol or 0.0) for each in certificates),
        iterations=steps,
        margins=np.ones(len(steps)),
        bounded=np.add.reduceat((np.abs(coef) == C * stack.s).astype(np.int64), stack.starts[:-1]),
    )
