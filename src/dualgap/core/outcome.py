"""A solver's last answer, judged and saved."""

from dataclasses import replace

import numpy as np

from dualgap._support.arrays import Floats
from dualgap._support.lazy import cached_property
from dualgap.core.assessment import Assessment
from dualgap.core.goal import Stop
from dualgap.core.predicting import expansion_of, further_coefs, predictor_of
from dualgap.core.solution import Solution
from dualgap.core.start import Start, notes_of
from dualgap.core.task import Answer, Task
from dualgap.errors import SolverError
from dualgap.prediction import Predictor


def _sparsest(task: Task, answer: Answer) -> tuple[Answer, Assessment]:
    """Zero the coefficients outside the support, if the answer then still meets the goal."""
    before, plain = task.assess(answer), answer.witness is None and answer.landmarks is None
    repairable = plain and "repair" in task.instance.by_hand
    if not repairable or np.count_nonzero(answer.coef) == np.count_nonzero(before.support):
        return answer, before
    if not task.goal.met_by(before.certificate):
        return answer, before
    coef = answer.coef * before.support
    if task.instance.quadratic:
        coef = task.formulation.repair(coef, task.y, task.s)
    after = task.assess(sparse := replace(answer, coef=coef))
    allowed = 10 * max(abs(before.certificate.gap), before.certificate.rounding)
    harmless = abs(after.certificate.gap) <= allowed and task.goal.met_by(after.certificate)
    return (sparse, after) if harmless else (answer, before)


class Outcome:
    """A solver's last answer, judged and saved. It is on the rows that `task.instance` kept."""

    def __init__(self, task: Task, solver: str, answer: Answer) -> None:
        if not isinstance(answer, Answer) or np.shape(answer.coef)[:1] != (task.gram.size,):
            raise SolverError(f"{solver} must return an Answer with {task.gram.size} coefficients")
        if not (np.isfinite(answer.coef).all() and np.isfinite(answer.intercept).all()):
            raise SolverError(f"{solver} returned NaN or infinity{task.instance.data.advice}")
        if task.out_of_time and answer.stop in (Stop.ITERATIONS, Stop.INACCURATE):
            answer = replace(answer, stop=Stop.TIME)
        self.answer, self.assessment = _sparsest(task, answer)
        self.task, self.solver, self.seconds = task, solver, task.seconds
        self.certificate = self.assessment.certificate
        self.converged = bool(task.goal.met_by(self.certificate))
        if task.slot is not None:
            # A run that was cut short goes on from its last point, which need not be its best.
            last = (
                self.answer if self.converged or not task.best.latest else task.best.latest.answer
            )
            # Zero is what an abandoned solver leaves, which is no better than anything saved.
            is_progress = not task.slot.is_guarded and (last.start.any() or not task.slot.filled)
            if self.converged or is_progress:
                task.slot.keep(last.start, notes_of(task.instance, last.witness))

    @cached_property
    def notes(self) -> Floats | None:
        """What a later solve can use beside the coefficients."""
        return notes_of(self.task.instance, self.answer.witness)

    @cached_property
    def predictor(self) -> Predictor | None:
        return predictor_of(self.assessment.of(self.answer))

    @property
    def start(self) -> Start:
        """Where a later solve on the same data may begin."""
        return Start(self.task.instance.on_all_rows(self.answer.start), self.notes)

    @property
    def complaint(self) -> str | None:
        """What the user should be warned of."""
        if self.task.formulation.zero_optimum and self.certificate.vanishes:
            return f"the optimum is zero to rounding: {self.task.formulation.zero_optimum}"
        if doubt := self.assessment.doubt:
            return f"not converged: no proof, as {doubt}"
        return self.task.goal.complaint(self.certificate, self.answer.stop, self._advice)

    def _advice(self) -> str:
        instance, proof = self.task.instance, self.certificate
        unexplained = np.isnan(proof.kkt_violation) and proof.rounding < proof.gap < np.inf
        doubtful = unexplained and instance.box_qp and self.answer.stop == Stop.ROUNDING
        doubt = ", or else box_qp is not this primal's dual, which cross_check would show"
        advice = doubt if doubtful else ""
        if self.assessment.recedes:
            advice += (
                ". The objective still falls as the model is scaled up, so its infimum may not be "
                "attained: add a penalty on w"
            )
        return advice + instance.data.advice

    def solution(self) -> Solution:
        instance, answer, found = self.task.instance, self.answer, self.assessment
        data, coef = instance.data, instance.on_all_rows(answer.coef)
        expansion = expansion_of(data.kernel, data.rows, coef[: data.size], answer.intercept)
        intercept = expansion.intercepts if coef.ndim > 1 else float(answer.intercept)
        is_own_dual_point = np.array_equal(found.beta, answer.coef)
        return Solution(
            formulation=instance.formulation,
            kernel=data.kernel,
            coef=coef,
            intercept=intercept,
            certificate=self.certificate,
            support=instance.kept[found.support],
            bounded=instance.kept[found.bounded],
            dual_point=coef if is_own_dual_point else instance.on_all_rows(found.beta),
            converged=self.converged,
            message=self.complaint or "converged",
            solver=self.solver,
            iterations=answer.iterations,
            seconds=self.seconds,
            history=tuple(self.task.history),
            classes=instance.classes,
            variables=found.variables,
            multipliers=found.multipliers,
            further_coefs=further_coefs(found),
            _expansion=expansion,
            _predictor=self.predictor,
            _self_similarity=instance.formulation.self_similarity(instance.s),
            _notes=self.notes,
        )
