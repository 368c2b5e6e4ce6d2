"""Osuna's decomposition: CVXPY solves the box QP on a few hundred variables at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, Indices, largest
from dualgap._support.lazy import cp
from dualgap.core.driver import Method, Steps
from dualgap.core.instance import Instance
from dualgap.core.task import Task
from dualgap.inputs.checks import check_count
from dualgap.problems import BoxQP
from dualgap.solvers.base import BoxSolver
from dualgap.solvers.general import Cvxpy
from dualgap.solvers.outside import run


@dataclass(frozen=True)
class Chunking(BoxSolver):
    """The solver "chunking", which solves a box QP one chunk of variables at a time.

    Clarabel solves each chunk. A chunk has the variables that violate the optimality conditions
    most, and is filled up with variables that are not at a bound.

    See the guide `solvers.md`.

    Args:
        size: The most variables in a chunk; at least 2.
    """

    size: int = 400
    practical_rows = 3000

    def __post_init__(self) -> None:
        check_count("size", self.size, least=2)

    @property
    def name(self) -> str:
        return "chunking"

    def engines(self, instance: Instance) -> set[str]:
        return {"clarabel"}

    def refusal(self, instance: Instance) -> str | None:
        return super().refusal(instance) or Cvxpy().refusal(instance)

    def methods(self, task: Task) -> Iterator[Method]:
        # A small chunk does less in a round, so it is allowed more of them.
        yield Method(
            self._steps(task),
            patience=5 + len(task.box_qp.row) // self.size,
            progress=1 - 1e-6,
            most_steps=200 * max(400 // self.size, 1),
        )

    def _steps(self, task: Task) -> Steps:
        qp, random = task.box_qp, np.random.default_rng(0)
        z, rounds = qp.start(task.start), 0
        while True:
            yield task.answer(z, iterations=rounds)
            gradient = qp.gradient(z, task.outputs(qp.coef(z)))
            z = _solve_chunk(task, z, gradient, self._choose(qp, z, gradient, random))
            rounds += 1

    def _choose(
        self, qp: BoxQP, z: Floats, gradient: Floats, random: np.random.Generator
    ) -> Indices:
        free = random.permutation(np.flatnonzero((qp.lower < z) & (z < qp.upper)))
        quota = max(self.size // (8 * len(qp.totals)), 1)
        pairs, violations = [], []
        up, down = (freedom > 1e-9 for freedom in qp.mobility(z))  # a trace is no room to move
        for members in qp.group == np.arange(qp.groups)[:, None]:
            rising = np.where(members & up, gradient, np.inf)
            falling = np.where(members & down, -gradient, np.inf)
            pairs.append([np.argsort(urge, kind="stable")[:quota] for urge in (rising, falling)])
            violations.append(-falling.min() - rising.min())
        # The worst group comes first, since a chunk of two has room for only one.
        ranked = np.array(pairs)[np.argsort(violations)[::-1]].ravel()
        worst = np.unique(ranked[: self.size])
        others = free[~np.isin(free, worst)]
        return np.concatenate([worst, others[: max(self.size - len(worst), 0)]])


def _solve_chunk(task: Task, z: Floats, gradient: Floats, chunk: Indices) -> Floats:
    qp, rows = task.box_qp, task.box_qp.row[chunk]
    Q = task.gram.block(rows, rows) + np.diag(qp.ridge[chunk])
    reduced = gradient[chunk] + qp.multipliers(z, gradient)[qp.group[chunk]]
    lower, upper = qp.lower[chunk], qp.upper[chunk]
    groups = qp.group[chunk] == np.unique(qp.group[chunk])[:, None]

    # Steps are measured in units of the chunk's violation, so that the last are as exact as the first.
    pressed = np.where(reduced > 0, z[chunk] > lower, z[chunk] < upper)
    unit = float(np.clip(largest(reduced[pressed]), 1e-4, 1.0))
    step = cp.Variable(len(chunk))
    balance = groups.astype(float) @ step == 0
    floored, capped = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper))
    rules = [balance]
    if len(floored):
        rules.append(step[floored] >= (lower - z[chunk])[floored] / unit)
    if len(capped):
        rules.append(step[capped] <= (upper - z[chunk])[capped] / unit)
    change = cp.quad_form(step, cp.psd_wrap(Q)) / 2 + reduced / unit @ step
    if not run(cp.Problem(cp.Minimize(change), rules), "CLARABEL", 1e-10):
        return z

    # An interior-point answer only approaches its bounds; decomposition needs it on them.
    part = BoxQP(reduced, lower, upper)
    after = reduced + unit * (Q @ step.value + balance.dual_value @ groups)
    moved = np.clip(z[chunk] + unit * step.value, lower, upper)
    z = z.copy()
    z[chunk] = part.settled(moved, after, max(largest(gradient), largest(qp.linear)))
    return qp.feasible(z)
