"""What a solver is given, and what it gives back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, PerMachine
from dualgap._support.threads import raise_if_cancelled
from dualgap.core.assessment import Assessment, assess
from dualgap.core.best import Best
from dualgap.core.checkpoint import Slot
from dualgap.core.goal import Goal, Stop
from dualgap.core.instance import Instance
from dualgap.core.start import notes_of
from dualgap.errors import InputError
from dualgap.problems import BoxQP
from dualgap.proof.kernel_risk import Witness


class Step(NamedTuple):
    """One entry of `solution.history`.

    Attributes:
        iteration: The solver's steps so far.
        seconds: The time so far.
        dual: A lower bound on the optimum, or NaN if none was known then.
        primal: An upper bound, or NaN.
        violation: The KKT violation, or NaN.
    """

    iteration: int
    seconds: float
    dual: float
    primal: float
    violation: float


Observer = Callable[[Step], None]


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's result.

    Args:
        coef: The coefficients β, one for each row.
        intercept: The intercept b.
        stop: Why it returned.
        iterations: Its steps.
        objective: Its own account of the optimum, which the cross-check holds it to.
        dual_point: The dual point, where that is not `coef`.
        landmarks: If given, the answer is for their Nyström kernel, and `coef` is zero on other
            rows.
        witness: A derived primal's other variables and multipliers. It saves the certificate a
            search, and is checked like the rest.
    """

    coef: Floats
    intercept: PerMachine
    stop: Stop = Stop.SOLVED
    iterations: int = 0
    objective: float | None = None
    dual_point: Floats | None = None
    landmarks: Indices | None = None
    witness: Witness | None = field(default=None, repr=False)

    @property
    def beta(self) -> Floats:
        """The dual point."""
        return self.coef if self.dual_point is None else self.dual_point

    @property
    def start(self) -> Floats:
        """What a later solve starts from."""
        return self.coef if self.landmarks is None else self.beta

    def _same_point(self, other: "Answer") -> bool:
        same = self.witness is other.witness and self.dual_point is other.dual_point
        same = same and np.array_equal(self.intercept, other.intercept)
        return same and np.array_equal(self.coef, other.coef)


class Task:
    """One solve in progress. A solver is any callable from a `Task` to an `Answer`.

    Args:
        instance: The problem on its data, with the forms that it offers to solvers.
        observer: Is called with each `Step`.
        keeper: The problem's place in a checkpoint.
        witness: The rest of the answer that `start` came from, where the dual is derived.

    Attributes:
        formulation: What is solved.
        gram: The Gram matrix, as `block(rows, cols)`, `product(rows, cols, v)` and `diagonal`.
        y: The targets, without those of weight zero.
        s: Their weights.
        start: Coefficients to start from, or None.
        goal: `gap`, `tol`, `max_iter`, `memory_mb` and `max_time`.
        history: The steps recorded so far.
        best: The best of the answers that `reached` has been given.
        engines: The solvers that were called on for help, which a cross-check takes into account.
    """

    _reserved = 0.0

    def __init__(
        self,
        instance: Instance,
        goal: Goal,
        start: Floats | None = None,
        observer: Observer | None = None,
        keeper: Slot | None = None,
        *,
        witness: Witness | None = None,
    ) -> None:
        self.instance, self.goal, self.start, self.observer = instance, goal, start, observer
        self._began, self.slot = time.perf_counter(), keeper
        self.formulation, self.y, self.s = instance.formulation, instance.y, instance.s
        self.gram, self.witness, self.best = instance.gram, witness, Best()
        self.history: list[Step] = []
        self.engines: set[str] = set()
        self._last: Assessment | None = None
        self._outer: Task | None = None

    @property
    def steps(self) -> int:
        """Those of the last answer that `reached` was given."""
        return self.best.latest.answer.iterations if self.best.latest else 0

    @property
    def seconds(self) -> float:
        """The time so far."""
        return time.perf_counter() - self._began

    @property
    def seconds_left(self) -> float | None:
        """What remains of `max_time`, or None without a limit."""
        return None if self.goal.max_time is None else max(self.goal.max_time - self.seconds, 0.0)

    @property
    def out_of_time(self) -> bool:
        """Whether to return the best answer so far."""
        limit = self.goal.max_time
        return limit is not None and self.seconds * (1 + self._reserved) >= limit

    def reserve(self, share: float) -> None:
        """Run out of time early enough to certify within `max_time`.

        Args:
            share: What that will take, as a multiple of the time spent so far.
        """
        self._reserved = share
        if self._outer is not None:
            self._outer.reserve(share * self.seconds / self._outer.seconds)

    def inner(self, observer: Observer | None = None) -> "Task":
        """A task for one step of this one, with its own history and the time that is left.

        Args:
            observer: Is called with each of its `Step`s.
        """
        task = Task(
            self.instance, replace(self.goal, max_time=self.seconds_left), observer=observer
        )
        task._outer = self
        return task

    def exhausted(self, steps: int, usual_limit: float = math.inf) -> bool:
        """Whether the time or the steps are used up.

        Args:
            steps: Those taken so far.
            usual_limit: The most, if `max_iter` was not given.
        """
        limit = usual_limit if self.goal.max_iter is None else self.goal.max_iter
        return steps >= limit or self.out_of_time

    def offer(
        self, coef: Callable[[], Floats], witness: Callable[[], Witness | None] | None = None
    ) -> None:
        """Let a checkpoint have the present coefficients, if one is due. `reached` does this too.

        Args:
            coef: A function that returns them.
            witness: One that returns the rest of the point, where the dual is derived.
        """
        if self.slot is not None and self.slot.is_due:
            self.slot.keep(coef(), notes_of(self.instance, witness() if witness else None))

    @property
    def box_qp(self) -> BoxQP:
        """The negated dual, as a `BoxQP`. Raises `InputError` if the formulation has none."""
        if self.instance.box_qp is None:
            raise InputError(f"{self.formulation} has no box QP, which this solver needs")
        return self.instance.box_qp

    def outputs(self, coef: Floats) -> Floats:
        """Kβ in float64. The certificate reuses this pass.

        Args:
            coef: The coefficients β, one for each row.
        """
        return self.instance.outputs(coef)

    def answer(self, z: Floats, stop: Stop = Stop.SOLVED, iterations: int = 0) -> Answer:
        """The answer at a point of the box QP, with its intercept worked out.

        Args:
            z: The box QP's variables.
            stop: Why the solver returns.
            iterations: Its steps.
        """
        qp = self.box_qp
        outputs = self.outputs(coef := qp.coef(z))
        gradient = qp.gradient(z, outputs)
        intercept = qp.multipliers(z, gradient).sum(-1) / qp.groups
        if "settle_intercept" in self.instance.by_hand:
            intercept = self.formulation.settle_intercept(intercept, outputs, self.s)  # type: ignore[attr-defined]
        return Answer(coef, intercept, stop, iterations, -qp.objective(z, gradient))

    def assess(self, answer: Answer) -> Assessment:
        """The answer's certificate and support.

        Args:
            answer: A solver's result.
        """
        for known in (self._last, self.best.narrowest):
            if known is not None and answer._same_point(known.answer):
                return known
        self._last = assess(self.instance, replace(answer, coef=answer.coef.copy()))
        return self._last

    def accepts(self, answer: Answer) -> bool:
        """Whether an answer meets the goal. Unlike `reached`, this leaves no record.

        Args:
            answer: A solver's result.
        """
        return bool(self.goal.met_by(self.assess(answer).certificate))

    def reached(self, answer: Answer) -> bool:
        """Certify an answer, record it in the history, and say whether it meets the goal.

        Args:
            answer: A solver's result.
        """
        self.offer(lambda: answer.start, lambda: answer.witness)
        assessment = self.assess(answer)
        self.best.consider(assessment.of(answer))
        found = assessment.certificate
        # A step has no field for the rounding, so its bounds take it in where it could matter.
        error = found.rounding if found.rounding_floor > 1e-9 else 0.0
        figures = found.dual - error, found.primal + error, found.kkt_violation
        self.note(Step(answer.iterations, self.seconds, *figures))
        return bool(self.goal.met_by(found))

    def record(
        self,
        iteration: int,
        dual: float,
        primal: float = math.nan,
        violation: float = math.nan,
        *,
        error: float = 0.0,
        guess: float = math.nan,
    ) -> None:
        """Add a solver's own bounds to the history.

        Args:
            iteration: Its steps so far.
            dual: Its lower bound.
            primal: Its upper bound.
            violation: The KKT violation.
            error: How far off the bounds may be. They are widened by this.
            guess: An estimate of the primal, which is only shown.
        """
        self.formulation.check_dual_value(dual, self.instance.radius)
        error = error if self.instance.prover.vouched else math.nan  # they may be another problem's
        self.note(Step(iteration, self.seconds, dual - error, primal + error, violation), guess)

    def note(self, step: Step, guess: float = math.nan) -> None:
        """Add a step to the history as it is.

        Args:
            step: Its bounds must hold.
            guess: An estimate of the primal, which is only shown.
        """
        raise_if_cancelled()
        self.formulation.check_dual_value(step.dual, self.instance.radius)
        self.history.append(step)
        if self.observer is not None:
            self.observer(step if math.isnan(guess) else step._replace(primal=guess))
