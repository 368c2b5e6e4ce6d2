"""Osuna's decomposition: CVXPY solves the box QP on a few hundred variables at a time."""

from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, Indices, largest
from dualgap._support.inputs import check_number
from dualgap._support.lazy import cp
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.problems import BoxQP
from dualgap.solvers.base import BoxSolver
from dualgap.solvers.general import Cvxpy, run


@dataclass(frozen=True)
class Chunking(BoxSolver):
    """Each chunk has at most `size` variables: the worst violators, then free variables."""

    size: int = 400
    practical_rows = 3000

    def __post_init__(self) -> None:
        check_number("size", self.size, 4, closed="[")

    @property
    def name(self) -> str:
        return "chunking"

    def engines(self, instance: Instance) -> set[str]:
        return {"clarabel"}

    def refusal(self, instance: Instance) -> str | None:
        return super().refusal(instance) or Cvxpy().refusal(instance)

    def __call__(self, task: Task) -> Answer:
        qp, random = task.box_qp, np.random.default_rng(0)
        z = qp.start(task.start)
        best_dual, best_gap, rounds, fruitless = -np.inf, np.inf, 0, 0
        while not task.reached(answer := task.answer(z, iterations=rounds)):
            certificate = task.assess(answer).certificate
            improved = (
                certificate.dual > best_dual + 1e-10 * abs(certificate.dual)
                or certificate.gap < best_gap / 2
            )
            fruitless = 0 if improved else fruitless + 1
            best_dual, best_gap = max(best_dual, certificate.dual), min(best_gap, certificate.gap)
            if (exhausted := task.exhausted(rounds, 200)) or fruitless == 5:
                return replace(answer, stop=Stop.ITERATIONS if exhausted else Stop.STALLED)
            gradient = qp.gradient(z, task.outputs(answer.coef))
            z = _solve_chunk(task, z, gradient, self._choose(qp, z, gradient, random))
            rounds += 1
        return answer

    def _choose(
        self, qp: BoxQP, z: Floats, gradient: Floats, random: np.random.Generator
    ) -> Indices:
        free = random.permutation(np.flatnonzero((qp.lower < z) & (z < qp.upper)))
        quota = max(self.size // (8 * len(qp.totals)), 1)
        chosen = []
        for group in range(len(qp.totals)):
            for movable, urge in ((z < qp.upper, gradient), (z > qp.lower, -gradient)):
                candidates = np.flatnonzero(movable & (qp.group == group))
                chosen.append(candidates[np.argsort(urge[candidates], kind="stable")[:quota]])
        worst = np.unique(np.concatenate(chosen))
        others = free[~np.isin(free, worst)]
        return np.concatenate([worst, others[: max(self.size - len(worst), 0)]])


def _solve_chunk(task: Task, z: Floats, gradient: Floats, chunk: Indices) -> Floats:
    qp, rows = task.box_qp, task.box_qp.row[chunk]
    Q = task.gram.block(rows, rows) + np.diag(qp.ridge[chunk])
    reduced = gradient[chunk] + qp.multipliers(z, gradient)[qp.group[chunk]]
    lower, upper = qp.lower[chunk], qp.upper[chunk]
    groups = qp.group[chunk] == np.unique(qp.group[chunk])[:, None]

    step = cp.Variable(len(chunk))
    balance = groups.astype(float) @ step == 0
    floored, capped = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper))
    rules = [balance]
    if len(floored):
        rules.append(step[floored] >= (lower - z[chunk])[floored])
    if len(capped):
        rules.append(step[capped] <= (upper - z[chunk])[capped])
    change = cp.quad_form(step, cp.psd_wrap(Q)) / 2 + reduced @ step
    if not run(cp.Problem(cp.Minimize(change), rules), "CLARABEL", 1e-12):
        return z

    # An interior-point answer only approaches its bounds; decomposition needs it on them.
    part = BoxQP(reduced, lower, upper)
    after = reduced + Q @ step.value + balance.dual_value @ groups
    moved = np.clip(z[chunk] + step.value, lower, upper)
    z = z.copy()
    z[chunk] = part.settled(moved, after, max(largest(gradient), largest(qp.linear)))
    return qp.feasible(z)
