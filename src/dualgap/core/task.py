"""What a solver is given, and what it gives back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, PerMachine
from dualgap._support.threads import never_abandoned, raise_if_cancelled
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
    """One entry of `Solution.history`: the bounds on the optimum at one moment of a solve.

    See the guide `solvers.md`.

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
    """What a solver returns. For a box QP, `Task.answer` makes one for you.

    See the guide `extending.md`.

    Args:
        coef: The coefficients β, one for each row.
        intercept: The intercept b.
        stop: Why the solver returned, as a `Stop`.
        iterations: The number of steps that it took.
        objective: The optimum as the solver itself computed it. `cross_check` compares this with
            the certificate.
        dual_point: The dual variables, if they are not `coef`, as in a linear program.
        landmarks: The numbers of some rows. If they are given, the answer is for the Nyström
            approximation of the kernel on those rows, and `coef` is zero on the others.
        witness: The values of a derived primal's other variables and multipliers. They save the
            certificate a search for them, and are checked like the rest of the answer.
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
    """One solve in progress, as a solver sees it.

    A solver is any function from a `Task` to an `Answer`. `solve` makes the task, so you need not
    construct one.

    See the guide `extending.md`.

    Args:
        instance: The formulation on its data.
        observer: A function that is called with each `Step`.
        keeper: The problem's place in a checkpoint, if there is one.
        witness: The other variables and multipliers of the answer that `start` came from, where the
            dual is derived.
        goal: When to stop.
        start: Coefficients to start from, or None.

    Attributes:
        formulation: The problem that is solved.
        gram: The Gram matrix K, which is not stored. It has `block(rows, cols)`,
            `product(rows, cols, v)` and `diagonal`, and `matrix()` computes all of it.
        y: The targets, without the rows of weight zero. Two classes are ±1.
        s: The sample weights of those rows.
        start: Coefficients to start from, or None.
        goal: When to stop. It has the `gap`, `tol`, `max_iter`, `memory_mb` and `max_time` that
            `solve` was given, less the time spent before the task was made.
        history: The steps recorded so far.
        best: The best of the answers that `reached` has been given.
        last_assessed: What `assess` last found, or None.
        engines: The names of other solvers that this one called for help. `cross_check` does not
            let two routes that share a solver confirm each other.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.solvers import smo_steps
        >>> def my_solver(task):
        ...     *_, last = smo_steps(task.gram.matrix(), task.box_qp)
        ...     return task.answer(last.z)
        >>> solution = solve(CSVM(), [[0], [4]], [0, 1], solver=my_solver)
        >>> solution.solver, solution.converged
        ('my_solver', True)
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
        self.last_assessed: Assessment | None = None
        self._outer: Task | None = None

    @property
    def steps(self) -> int:
        """The `iterations` of the last answer that `reached` was given."""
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
        """Make `out_of_time` true early enough to leave time for the certificate.

        Args:
            share: The time that certifying will take, as a multiple of the time spent so far.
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
            steps: The number of steps taken so far.
            usual_limit: The most steps to allow if `max_iter` was not given.
        """
        limit = usual_limit if self.goal.max_iter is None else self.goal.max_iter
        return steps >= limit or self.out_of_time

    def offer(
        self, coef: Callable[[], Floats], witness: Callable[[], Witness | None] | None = None
    ) -> None:
        """Save the present coefficients to the checkpoint, if a save is due.

        `reached` does this too.

        Args:
            coef: A function that returns the coefficients. It is called only if a save is due.
            witness: A function that returns the other variables and multipliers, where the dual is
                derived.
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
        """Compute Kβ in float64. A certificate for the same coefficients reuses the result.

        Args:
            coef: The coefficients β, one for each row.
        """
        return self.instance.outputs(coef)

    def answer(self, z: Floats, stop: Stop = Stop.SOLVED, iterations: int = 0) -> Answer:
        """Make the `Answer` for a point of the box QP, and work out its intercept.

        Args:
            z: The box QP's variables.
            stop: Why the solver returns, as a `Stop`.
            iterations: The number of steps that it took.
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
        for known in (self.last_assessed, self.best.narrowest):
            if known is not None and answer._same_point(known.answer):
                return known
        with never_abandoned():
            self.last_assessed = assess(self.instance, replace(answer, coef=answer.coef.copy()))
        return self.last_assessed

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
        if self.slot is not None:
            self.slot.lift_guard_if_better(found.primal)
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
            iteration: The number of steps so far.
            dual: The solver's lower bound on the optimum.
            primal: Its upper bound, or NaN if it has none.
            violation: The KKT violation.
            error: How far off the bounds may be. They are widened by this.
            guess: An estimate of the primal objective. It is shown as progress, and not recorded.
        """
        self.formulation.check_dual_value(dual, self.instance.radius)
        error = error if self.instance.prover.vouched else math.nan  # they may be another problem's
        self.note(Step(iteration, self.seconds, dual - error, primal + error, violation), guess)

    def note(self, step: Step, guess: float = math.nan) -> None:
        """Add a step to the history as it is.

        Args:
            step: The step, whose bounds must be true bounds.
            guess: An estimate of the primal objective. It is shown as progress, and not recorded.
        """
        raise_if_cancelled()
        self.formulation.check_dual_value(step.dual, self.instance.radius)
        self.history.append(step)
        if self.observer is not None:
            self.observer(step if math.isnan(guess) else step._replace(primal=guess))
