"""The tube LP by column and row generation: HiGHS only ever sees the part that matters.

HiGHS holds the dual. A primal column (a kernel function) is a constraint |Kⱼu| ≤ 1 there, and a
primal row is a variable. The basis is only as large as the model, and each round starts from it.
On many rows an interior-point method goes first, and HiGHS only finishes what that cannot.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.resources import require_memory
from dualgap._support.threads import interruptible
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.errors import SolverError
from dualgap.gram import Gram
from dualgap.problems import TubeLP
from dualgap.proof.sizes import power_of_two
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.basis import fallback_for
from dualgap.solvers.general import Cvxpy
from dualgap.solvers.interior import solve_on

_TOLERANCE = 1e-10
_NEW_COLUMNS, _NEW_ROWS = 20, 500
_INTERIOR_FROM_ROWS = 3000
_SMALLER = "lower C, or use EpsilonSVR"
_FIXED = 2  # the constraints Σu = 0 and ‖u‖₁ ≤ tube_price come first


class _Master:
    """The restricted dual. Each variable is one side of one row: u = Σ side · variable."""

    def __init__(self, gram: Gram, lp: TubeLP) -> None:
        import highspy

        self._gram, self._lp = gram, lp
        # HiGHS's tolerances are absolute, so it gets the targets in standard units.
        edges = np.concatenate([lp.lower, lp.upper])
        edges = edges[np.isfinite(edges)]
        self.centre = float(np.median(edges))
        self.unit = float(power_of_two(np.abs(edges - self.centre).mean() or 1.0))
        self.columns: Indices = np.zeros(0, np.int64)
        self.rows: Indices = np.zeros(0, np.int64)
        self.sides: Floats = np.zeros(0)
        self._highs = highspy.Highs()
        self._optimal = highspy.HighsModelStatus.kOptimal
        options = {
            "output_flag": False,
            "presolve": "off",
            "small_matrix_value": 1e-12,
            "large_matrix_value": np.inf,
            "primal_feasibility_tolerance": _TOLERANCE,
            "dual_feasibility_tolerance": _TOLERANCE,
            "simplex_iteration_limit": 200_000,
        }
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
        self._highs.addRows(2, [0.0, -np.inf], [0.0, lp.tube_price], *_packed(np.zeros((2, 0))))

    def add_rows(self, rows: Indices, sides: Floats) -> None:
        lp = self._lp
        values = np.column_stack([np.ones(len(rows)), sides, self._gram.block(rows, self.columns)])
        costs = (
            -sides * (np.where(sides > 0, lp.lower[rows], lp.upper[rows]) - self.centre) / self.unit
        )
        self._highs.addCols(
            len(rows), costs, 0 * costs, lp.cost[rows], *_packed(values * sides[:, None])
        )
        self.rows, self.sides = np.append(self.rows, rows), np.append(self.sides, sides)

    def add_columns(self, columns: Indices) -> None:
        count = len(columns) + len(self.columns)
        require_memory(100.0 * count * len(self.rows), "the restricted LP", _SMALLER)
        values, ones = self._gram.block(columns, self.rows) * self.sides, np.ones(len(columns))
        self._highs.addRows(len(columns), -ones, ones, *_packed(values))
        self.columns = np.append(self.columns, columns)

    def drop_columns(self, unwanted: Indices) -> None:
        self._highs.deleteRows(len(unwanted), (unwanted + _FIXED).astype(np.int32))
        self.columns = np.delete(self.columns, unwanted)

    def solve(self) -> tuple[Answer, float] | None:
        """The restricted optimum and its tube width."""
        for _ in range(2):
            interruptible(self._highs.run)
            if self._highs.getModelStatus() == self._optimal:
                break
            self._highs.clearSolver()  # an ill-conditioned basis: start again without it
        else:
            return None
        solution = self._highs.getSolution()
        multipliers = -self.unit * np.array(solution.row_dual)
        coef = np.zeros(self._gram.size)
        coef[self.columns] = multipliers[_FIXED:]
        u = np.bincount(self.rows, self.sides * solution.col_value, self._gram.size)
        objective = -self.unit * self._highs.getObjectiveValue()
        intercept, width = float(multipliers[0]) + self.centre, multipliers[1]
        return Answer(coef, intercept, objective=objective, dual_point=u), width


def _packed(values: Floats) -> tuple[int, Any, Any, Floats]:
    count, width = values.shape
    starts, indices = np.arange(count) * width, np.tile(np.arange(width), count)
    return values.size, starts.astype(np.int32), indices.astype(np.int32), values.ravel()


def _worst(excess: Floats, most: int) -> Indices:
    violated = np.flatnonzero(excess > _TOLERANCE)
    return violated[np.argsort(-excess[violated], kind="stable")[:most]]


def _unlike(
    gram: Gram, candidates: Indices, most: int = _NEW_COLUMNS, like: float = 0.9
) -> Indices:
    """The worst violators tend to be neighbours, and one of them would satisfy them all."""
    block = gram.block(candidates, candidates)
    norms = np.sqrt(np.abs(block.diagonal()))
    alike = np.abs(block) > like * np.outer(norms, norms)
    open_, chosen = np.ones(len(candidates), bool), list[int]()
    while open_.any() and len(chosen) < most:
        chosen.append(first := int(open_.argmax()))
        open_ &= ~alike[first]
        open_[first] = False
    return candidates[chosen]


def _by_interior_points(task: Task, lp: TubeLP) -> Steps:
    """Column generation on all the rows. Early rounds are solved loosely, which keeps u central."""
    gram, accuracy, dropped = task.gram, 0.01, np.zeros(task.gram.size, int)
    finest = np.clip((task.goal.gap or 0.0) / 100, 1e-11, 1e-10)
    columns, rounds = _first_columns(task), 0
    while True:
        rounds += 1
        require_memory(32.0 * len(columns) * gram.size, "the restricted LP", _SMALLER)
        found = solve_on(task, lp, gram.block(columns, np.arange(gram.size)), accuracy)
        coef = np.bincount(columns, found.coef, gram.size).astype(float)
        answer = replace(found, coef=coef, iterations=rounds)
        if accuracy == finest or not task.accepts(answer):  # a loose answer is not yet sparse
            yield answer
        excess = np.abs(task.instance.correlations(answer.beta)) - 1
        idle = columns[(excess[columns] < -0.05) & (dropped[columns] < 2)]
        excess[columns] = 0.0
        new = _unlike(gram, _worst(excess, 3000), _NEW_COLUMNS + len(columns) // 2, 0.97)
        if not len(new) and accuracy == finest:
            return Stop.INACCURATE
        dropped[idle] += 1
        columns = np.union1d(np.setdiff1d(columns, idle), new)
        accuracy = max(min(accuracy, excess.max() / 1000), finest)


def _first_columns(task: Task) -> Indices:
    """The support of an earlier method's answer, or of the start if that is sparse."""
    if task.best.latest is not None:
        return np.flatnonzero(task.best.latest.support)
    columns = np.zeros(0, np.int64) if task.start is None else np.flatnonzero(task.start)
    return columns if len(columns) < task.gram.size / 2 else columns[:0]


def _by_simplex(task: Task, lp: TubeLP) -> Steps:
    """Column and row generation."""
    count, columns, master = task.gram.size, _first_columns(task), _Master(task.gram, lp)
    f, width, rounds = np.full(count, master.centre), -master.unit, 0
    idle, dropped = np.zeros(count, int), np.zeros(count, bool)
    while True:
        outside = np.concatenate([lp.lower - f, f - lp.upper]) - width
        outside[master.rows + count * (master.sides < 0)] = 0.0
        rows = _worst(outside / master.unit, max(_NEW_ROWS, len(master.rows) // 2))
        if rounds and not len(rows) and not len(columns):
            return Stop.ROUNDING
        master.add_rows(rows % count, np.where(rows < count, 1.0, -1.0))
        master.add_columns(columns)
        if (solved := master.solve()) is None:
            return Stop.INACCURATE
        rounds += 1
        answer, width = replace(solved[0], iterations=rounds), solved[1]
        yield answer

        correlations = np.abs(task.instance.correlations(answer.beta))
        f = task.assess(answer).outputs + answer.intercept
        excess = correlations - 1
        excess[master.columns] = 0.0
        columns = _unlike(task.gram, _worst(excess, 1000))
        # A column leaves at most once, so the rounds cannot cycle.
        idle = np.where((answer.coef == 0) & (correlations < 0.99), idle + 1, 0)
        unwanted = np.flatnonzero((idle[master.columns] >= 3) & ~dropped[master.columns])
        dropped[master.columns[unwanted]] = True
        master.drop_columns(unwanted)


def _by_constant(task: Task, level: float) -> Steps:
    zeros = np.zeros(task.gram.size)
    yield Answer(zeros, level, dual_point=zeros)
    return Stop.ROUNDING


def _by_clarabel(task: Task) -> Steps:
    """The last resort, where HiGHS has given no point at all."""
    if task.gram.size > Cvxpy.practical_rows:
        raise SolverError(f"HiGHS failed on the restricted LP{task.instance.data.advice}")
    task.engines.add("clarabel")
    answer = Cvxpy("clarabel", "primal")(task.inner())
    yield replace(answer, stop=Stop.INACCURATE, objective=None)
    return Stop.INACCURATE


@dataclass(frozen=True)
class Generation(Iterative):
    """The solver "generation": column and row generation for the linear programs.

    HiGHS solves the program on a few kernel functions and a few rows. Those that its answer
    violates are then added, until none is violated.

    See the guide `solvers.md`.
    """

    @property
    def name(self) -> str:
        return "generation"

    def refusal(self, instance: Instance) -> str | None:
        return None if instance.tube_lp else "it solves only the linear programs that have a tube"

    def engines(self, instance: Instance) -> set[str]:
        return {"highs"}

    def independent(self, instance: Instance) -> bool:
        return True

    def methods(self, task: Task) -> Iterator[Method]:
        lp = task.instance.tube_lp
        assert lp is not None
        if (low := lp.lower.max()) <= (high := lp.upper.min()):  # a constant is inside the tube
            yield Method(_by_constant(task, (low + high) / 2))
            return
        fallback = None if task.start is None else fallback_for(task)
        if fallback and task.slot is not None:  # the first rounds see few rows, and are far worse
            task.slot.guard(until=task.assess(fallback()).certificate.primal)
        if task.gram.size > _INTERIOR_FROM_ROWS:
            yield Method(_by_interior_points(task, lp), fallback=fallback)
        yield Method(_by_simplex(task, lp), fallback=fallback)
        if task.best.latest is None:
            yield Method(_by_clarabel(task))
