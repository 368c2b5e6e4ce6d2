"""The "cg" solver: a least-squares SVM's linear system, without its matrix."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dot, largest
from dualgap._support.lazy import cached_property
from dualgap._support.threads import abandoned_after
from dualgap.core.driver import Method, Stall, Steps, drive
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.gram import Gram
from dualgap.gram.nystrom import randomly_pivoted_cholesky, worthwhile_rank
from dualgap.gram.outputs import product_noise
from dualgap.gram.woodbury import Woodbury
from dualgap.inputs.checks import check_count
from dualgap.solvers.base import Iterative
from dualgap.solvers.krylov import ConjugateGradients

_MOST_STEPS, _FRUITLESS_STEPS, _MOST_CHECKS = 2000, 200, 4


@dataclass(frozen=True)
class CG(Iterative):
    """The solver "cg": conjugate gradients for the least-squares SVMs.

    It does not store K. Its preconditioner is a low-rank factor of K, found by a randomly pivoted
    Cholesky factorisation.

    See the guide `solvers.md`.

    Args:
        rank: The greatest rank of that factor. None chooses it for speed, within `memory_mb`.
    """

    rank: int | None = None
    shares_passes = True

    def __post_init__(self) -> None:
        if self.rank is not None:
            check_count("rank", self.rank)

    @property
    def name(self) -> str:
        return "cg"

    def refusal(self, instance: Instance) -> str | None:
        if instance.linear_system is None:
            return "it needs a linear system, which only the least-squares formulations have"
        if not instance.convex:
            return f'the kernel {instance.data.kernel} is indefinite; use solver="direct"'
        return None

    def bytes_needed(self, instance: Instance) -> float:
        rank = min(self.rank or 0, instance.size)
        return 8.0 * rank * (instance.size + 3 * rank)

    def independent(self, instance: Instance) -> bool:
        return True

    def thread_safe(self, instance: Instance) -> bool:
        return self.bytes_needed(instance) < 1e8

    def methods(self, task: Task) -> Iterator[Method]:
        yield _Searches([task], self.rank).method(0)

    def together(self, tasks: Sequence[Task]) -> list[Answer]:
        """Return an answer for each task.

        Tasks with the same K and ridge share the preconditioner, and every pass over the kernel
        values.

        Args:
            tasks: Problems that differ only in their targets.
        """
        searches = _Searches(tasks, self.rank)
        return [drive(task, [searches.method(number)]) for number, task in enumerate(tasks)]


class _Preconditioner:
    """Solves (FFᵀ + D) x + b = r with Σx = 0, so that every step keeps Σβ = 0."""

    def __init__(self, gram: Gram, ridge: Floats, rank: int) -> None:
        random = np.random.default_rng(0)
        factor, _, residual = randomly_pivoted_cholesky(gram, rank, 1 / ridge, 0.1, random)
        # The second floor keeps Woodbury's formula clear of cancellation when C is huge.
        floor = residual.mean() + 1e3 * EPSILON * gram.diagonal.sum()
        self._solve = Woodbury(factor.T, ridge + floor)
        self._response_to_ones = self._solve(np.ones(gram.size))

    def __call__(self, residuals: Floats) -> Floats:
        responses, ones = self._solve(residuals), self._response_to_ones
        return responses - np.outer(responses.sum(axis=1) / ones.sum(), ones)


class _Searches:
    """One `_Search` for each task. While one is being driven, the others keep it company."""

    def __init__(self, tasks: Sequence[Task], rank: int | None) -> None:
        self._gram, self._all = tasks[0].gram, [_Search(task) for task in tasks]
        self._rank = rank or worthwhile_rank(self._gram, tasks[0].goal.memory_mb)

    @cached_property
    def _preconditioner(self) -> _Preconditioner:
        return _Preconditioner(self._gram, self._all[0].ridge, self._rank)

    def method(self, number: int) -> Method:
        return Method(self._steps(number), most_steps=_MOST_STEPS)

    def _steps(self, number: int) -> Steps:
        search = self._all[number]
        for _ in range(_MOST_CHECKS):
            with abandoned_after(search.task.seconds_left):
                while going := [each for each in self._all[number:] if each.is_going]:
                    self._advance(going)
            yield search.best
            if search.stop is not None:
                return search.stop
            search.restart_stricter()
        return Stop.ROUNDING

    def _advance(self, going: list["_Search"]) -> None:
        every = np.arange(self._gram.size)
        descents = self._preconditioner(np.array([each.residual for each in going]))
        directions = np.array([each.direction(d) for each, d in zip(going, descents, strict=True)])
        outputs = self._gram.products(every, every, directions)
        for search, direction, own in zip(going, directions, outputs, strict=True):
            search.advance(own + search.ridge * direction)


class _Search:
    """The iterates for one right-hand side. The duality gap is ½ Σ residual² / ridge."""

    def __init__(self, task: Task) -> None:
        system = task.instance.linear_system
        assert system is not None
        self.task, self.ridge, self._targets = task, system.ridge, system.targets
        self._steps, self._strictness = 0, 0.5
        #: Why it can go no further, once that is so.
        self.stop: Stop | None = None
        self._restart(0 * self.ridge if task.start is None else task.start)

    def restart_stricter(self) -> None:
        self._strictness /= 10
        self._restart(self._coef)

    def _restart(self, coef: Floats) -> None:
        """Replace the running residual, which drifts, with the true one."""
        if abs(coef.sum()) > 16 * EPSILON * np.abs(coef).sum():
            coef = coef - coef.sum() / self.ridge / (1 / self.ridge).sum()
        self._origin, self._intercept, self._least_gap = coef, 0.0, math.inf
        self._has_stalled = Stall(_FRUITLESS_STEPS, share=1.0)
        residual = self._targets - self.task.outputs(coef) - self.ridge * coef
        self._iteration = ConjugateGradients(residual)
        self._settle()

    @property
    def residual(self) -> Floats:
        return self._iteration.residual

    def _settle(self) -> None:
        """Let the intercept take up what it can, and remember the point to be certified."""
        shift = dot(self.residual, 1 / self.ridge) / (1 / self.ridge).sum()
        self._iteration.residual = self.residual - shift
        self._coef, self._intercept = (
            self._origin + self._iteration.solution,
            self._intercept + shift,
        )
        self._gap = dot(self.residual, self.residual / self.ridge) / 2
        self._dual = dot(self._coef, self._targets + self.residual) / 2
        self._is_solved = self._seems_solved()
        if self._is_solved or self._gap < self._least_gap:
            self._least_gap, self._model = self._gap, (self._coef, float(self._intercept))

    @property
    def best(self) -> Answer:
        return Answer(*self._model, iterations=self._steps)

    @property
    def is_going(self) -> bool:
        return not (self._is_solved or self.stop or self.task.exhausted(self._steps, _MOST_STEPS))

    def _noise(self) -> Floats:
        envelope = self.task.gram.envelope
        in_outputs = product_noise(self._coef * envelope, envelope, self._targets)
        return in_outputs + 16 * EPSILON * np.abs(self._targets)

    def _seems_solved(self) -> bool:
        goal, violation = self.task.goal, largest(self.residual)
        if violation <= largest(self._noise()) / 16:
            return True
        if goal.gap is None:
            size_of_f = min(np.ptp(self._targets) / 2, 1.0)
            return violation <= self._strictness * (goal.tol or 0.0) * size_of_f
        return self._gap <= self._strictness * goal.gap * abs(self._dual)

    def direction(self, descent: Floats) -> Floats:
        return self._iteration.direction(descent)

    def advance(self, response: Floats) -> None:
        if not self._iteration.advance(response):
            self.stop = Stop.ROUNDING
            return
        self._steps += 1
        self._settle()
        if self._has_stalled(self._gap):
            self.stop = Stop.STALLED
        drift = 4 * self._steps * self._noise()  # of the running residual
        error = dot(drift, np.abs(self._coef) + (np.abs(self.residual) + drift) / self.ridge)
        bounds = self._dual, self._dual + self._gap
        self.task.record(self._steps, *bounds, largest(self.residual), error=error)
        self.task.offer(lambda: self._coef)
