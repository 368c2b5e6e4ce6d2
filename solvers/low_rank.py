"""The "low-rank" solver: any primal in ‖w‖, with the kernel replaced by its Nyström approximation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap.core.driver import Method, Stall, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance, Operators
from dualgap.core.task import Answer, Task
from dualgap.errors import InfeasibleError
from dualgap.gram import Gram
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.gram.linear import LinearGram
from dualgap.gram.nystrom import NystromGram, Span, randomly_pivoted_cholesky
from dualgap.inputs.checks import check_count
from dualgap.solvers.base import Iterative
from dualgap.solvers.default import fastest
from dualgap.solvers.derived.newton.features import Streamed
from dualgap.solvers.derived.newton.sampled import from_a_sample
from dualgap.solvers.derived.newton.solver import Newton, newton_method
from dualgap.solvers.derived.newton.weights import Weights
from dualgap.solvers.proximal import ProximalNewton

_MOST_STEPS, _FRUITLESS_STEPS = 1000, 100


@dataclass(frozen=True)
class LowRank(Iterative):
    """The solver "low-rank", which solves the problem for a Nyström approximation of the kernel.

    The approximation is built on some training rows, called landmarks, and the model's `coef` is
    zero on all other rows. The certificate is for the approximate problem. `dualgap.audit` gives
    the one for the exact kernel.

    See the guide `large.md`.

    Args:
        rank: The most landmarks to use.
        seed: The seed for the random choice of landmarks.
    """

    rank: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("rank", self.rank)
        check_count("seed", self.seed, least=0)

    @property
    def name(self) -> str:
        return "low-rank"

    @property
    def approximation(self) -> str:
        return f"rank={self.rank}, seed={self.seed}"

    def refusal(self, instance: Instance) -> str | None:
        if not instance.convex:
            return f"the kernel {instance.data.kernel} is indefinite, so it has no features"
        if not instance.quadratic:
            return "it is for a penalty on ‖w‖, and a linear program has no box QP or features"
        if instance.extension and instance.extension.has_coordinates:
            return "the primal uses the entries of w, which other features would not have"
        if instance.prover.takes_witness:
            return None
        if (qp := instance.box_qp) is None or not qp.groups:
            return "it needs a primal that can be read, or a box QP with an intercept"
        if (np.isinf(qp.upper - qp.lower) & (qp.ridge == 0)).any():
            return "a hard margin may not exist at low rank; use a finite C"
        return None

    def bytes_needed(self, instance: Instance) -> float:
        rank = min(self.rank, instance.size)
        return 8.0 * rank * (self._pool(instance.size) + 12 * rank)

    def thread_safe(self, instance: Instance) -> bool:
        return self.bytes_needed(instance) < 1e8

    def _pool(self, rows: int) -> int:
        """How many rows the landmarks are chosen from."""
        return min(rows, max(8 * self.rank, 2000))

    def _landmarks(self, gram: Gram, random: np.random.Generator) -> Indices:
        pool = np.sort(random.choice(gram.size, self._pool(gram.size), replace=False))
        found = randomly_pivoted_cholesky(
            gram.subset(pool), self.rank, np.ones(len(pool)), 0.0, random
        )
        return pool[found.pivots] if len(found.pivots) else pool[:1]

    def methods(self, task: Task) -> Iterator[Method]:
        random = np.random.default_rng(self.seed)
        landmarks = self._landmarks(task.gram, random)
        span = Span(task.gram, landmarks)
        if task.instance.prover.takes_witness:
            risk = None if Newton().refusal(task.instance) else task.instance.layered
            if risk is not None and risk.models == 1 and span.rank:
                space = Weights(risk, Streamed(span), landmarks)
                start = from_a_sample(task, risk, space, span) if task.start is None else None
                yield newton_method(task, risk, space, start)
            yield Method(_on_features(task, span, landmarks))
        else:
            yield Method(
                _proximal_steps(task, ProximalNewton(task, span, random), landmarks),
                most_steps=_MOST_STEPS,
            )


def _nystrom_kernel(span: Span, memory_mb: float) -> Gram:
    """With the features stored if they fit in half the budget."""
    size = span.gram.size
    if 16 * size * span.rank > memory_mb * 2**20:
        return NystromGram(span)
    every, parts = np.arange(size), slices(size, TILE_VALUES // max(span.rank, 1))
    return LinearGram(np.vstack([span.features(every[part]) for part in parts]))


def _on_features(task: Task, span: Span, landmarks: Indices) -> Steps:
    """The primal's own solver under the Nyström kernel, whose answer is then put on the landmarks."""
    instance, goal = task.instance, task.goal
    thin = instance.using(Operators(gram=_nystrom_kernel(span, goal.memory_mb)))
    # Moving the model onto the landmarks rounds it, so a little is kept in hand.
    gap = 0.9 * (DEFAULT_GAP if goal.gap is None else goal.gap)
    solver = fastest(thin, task.seconds_left)
    inner_goal = replace(goal, gap=gap, max_time=task.seconds_left)
    inner = Task(thin, inner_goal, task.start, task.note, task.slot, witness=task.witness)
    try:
        answer = solver(inner)
    except InfeasibleError as error:
        raise InfeasibleError(f"at rank {span.rank}, {error}") from None
    found = inner.assess(answer)
    assert found.witness is not None
    risk = instance.risk_of(found.witness)
    coef = found.witness.coef.copy()
    for model, _, entries in risk.functions:
        if model == 0:
            coef[entries] = span.coef(span.project(coef[entries]))
    coef = risk.projected(coef)
    yield Answer(
        coef=risk.unit * risk.main(coef),
        intercept=answer.intercept,
        iterations=answer.iterations,
        dual_point=found.beta,
        landmarks=landmarks,
        witness=replace(found.witness, coef=coef),
    )
    return Stop.ROUNDING if answer.stop == Stop.SOLVED else answer.stop


def _proximal_steps(task: Task, newton: ProximalNewton, landmarks: Indices) -> Steps:
    """A certificate costs a pass, so the method's own estimates say when one is worth it."""
    goal, strictness = task.goal, 1.0
    running, has_stalled = _RunningBounds(task), Stall(_FRUITLESS_STEPS, share=0.9)

    def answer(w: Floats, intercept: float, z: Floats) -> Answer:
        beta = task.box_qp.coef(task.box_qp.feasible(z))
        coef = newton.span.coef(w)
        return Answer(
            coef, intercept, iterations=newton.steps, dual_point=beta, landmarks=landmarks
        )

    while True:
        primal = running.record(newton)
        # What the proximal term leaves open, and what more Newton steps would close.
        if goal.gap is None:
            allowed = strictness * (goal.tol or 0.0) * min(newton.scale, 1.0)
            smoothing, misfit = newton.violation, newton.misfit * task.instance.radius
        else:
            allowed = strictness * goal.gap * abs(primal)
            smoothing, misfit = newton.complementarity, newton.misfit**2 / 2
        if smoothing + misfit <= allowed:
            yield answer(newton.w, newton.intercept, newton.z)
            strictness /= 4
        if task.exhausted(newton.steps, _MOST_STEPS) or has_stalled(newton.gap):
            yield answer(*running.model, running.z)
            return Stop.STALLED
        newton.step(sharpen=smoothing > 0.8 * allowed)


class _RunningBounds:
    """The model and the dual point that look best so far. A certificate can pair any two."""

    def __init__(self, task: Task) -> None:
        self._task, self._primal, self._dual = task, math.inf, -math.inf

    def record(self, newton: ProximalNewton) -> float:
        """Tell the task of the present point, and return its primal value."""
        task, primal = self._task, newton.primal
        if primal < self._primal:
            self._primal, self.model = primal, (newton.w, newton.intercept)
        if primal - newton.gap > self._dual:
            self._dual, self.z = primal - newton.gap, newton.z
        task.record(newton.steps, self._dual, self._primal, newton.violation)
        if task.slot is not None:
            task.slot.notes = newton.notes()
        task.offer(lambda: task.box_qp.coef(newton.z))
        return primal
