"""Judges several routes' answers to one problem against each other."""

import math

from dualgap.arrays import dot, largest
from dualgap.contract import QuadraticFormulation
from dualgap.report import Route, Status
from dualgap.running import Outcome
from dualgap.task import Stop

# `Certificate.rounding` is a typical error. A route is blamed only for far more than that.
_ROUNDINGS = 1e3
# General solvers also stop on an absolute tolerance, which matters when the optimum is tiny.
_ABSOLUTE = 1e-8


class Comparison:
    def __init__(self, outcomes: list[Outcome], tolerance: float) -> None:
        self._tolerance = tolerance
        self._best = min(outcomes, key=lambda outcome: abs(outcome.certificate.gap))
        self._lower = max(outcome.certificate.dual for outcome in outcomes)
        self._upper = min(outcome.certificate.primal for outcome in outcomes)
        task = self._best.task
        self._convex = task.instance.convex
        self._quadratic = isinstance(task.formulation, QuadraticFormulation)
        self.zero_optimum = self._best.zero_optimum
        # Nothing is small relative to zero, so then the size of the terms stands in.
        self._scale = (
            task.s.sum() * task.certifier.radius**2
            if self.zero_optimum
            else self._best.certificate.scale
        )

    def row(self, outcome: Outcome, independent: bool) -> Route:
        certificate, assessment = outcome.certificate, outcome.assessment
        certified = outcome.converged or (
            bool(self.zero_optimum) and abs(certificate.gap) <= self._tolerance * self._scale
        )
        if self._convex and (fault := self._fault(outcome, certified)):
            status, note = Status.DISAGREES, fault
        elif certified:
            status, note = Status.CERTIFIED, self._harmless_difference(outcome)
        else:
            status, note = (
                Status.NOT_CONVERGED,
                (outcome.complaint or "").removeprefix("not converged: "),
            )
        shift = outcome.answer.intercept - self._best.answer.intercept
        support, bounded = int(assessment.support.sum()), int(assessment.bounded.sum())
        return Route(
            outcome.solver, status, independent, certificate.primal, certificate.dual,
            certificate.relative_gap, largest(assessment.outputs - self._best.assessment.outputs + shift),
            support, support - bounded, bounded, outcome.seconds, note,
        )  # fmt: skip

    def _fault(self, outcome: Outcome, certified: bool) -> str | None:
        """What cannot be true of this answer if the formulation and the solver are both right."""
        certificate, answer = outcome.certificate, outcome.answer
        rounding = _ROUNDINGS * max(certificate.rounding, self._best.certificate.rounding)
        if certificate.dual > self._upper + rounding + 1e-12 * self._scale:
            return f"its dual value {certificate.dual:.10g} exceeds the primal value {self._upper:.10g}"

        allowed = 10 * self._tolerance * self._scale + rounding + _ABSOLUTE
        stationary = certificate.kkt_violation <= 1e-12 * largest(outcome.assessment.outputs)
        finished = answer.stop in (Stop.SOLVED, Stop.ROUNDING) or stationary
        claimed = answer.objective if finished or answer.stop == Stop.IMPRECISE else None
        if claimed is not None and not self._lower - allowed <= claimed <= self._upper + allowed:
            return (
                f"the program it solved has optimum {claimed:.10g}, outside the "
                f"certified range [{self._lower:.10g}, {self._upper:.10g}]"
            )
        if finished and not certified and not certificate.gap <= allowed:
            return f"it reports an optimum, but the relative gap is {certificate.relative_gap:.1e}"

        if self._quadratic and certified and not self._same_normal(outcome, rounding):
            return "its w is further from the best route's than their gaps allow"
        return None

    def _same_normal(self, outcome: Outcome, rounding: float) -> bool:
        """‖w − w*‖² ≤ 2 (P − D) holds for each of the two routes."""
        best = self._best
        distance2 = dot(
            outcome.answer.coef - best.answer.coef,
            outcome.assessment.outputs - best.assessment.outputs,
        )
        radii = (math.sqrt(2 * (abs(each.certificate.gap) + rounding)) for each in (outcome, best))
        return distance2 <= sum(radii) ** 2

    def _harmless_difference(self, outcome: Outcome) -> str:
        best, notes = self._best, []
        if not self._convex:
            return "only stationary, because the kernel is indefinite"
        if largest(outcome.answer.coef - best.answer.coef) > 0.05 * largest(best.answer.coef):
            notes.append(
                "other multipliers give the same w (K is singular or nearly so)"
                if self._quadratic
                else "other coefficients give the same objective (the optimum is not unique)"
            )
        shift = abs(outcome.answer.intercept - best.answer.intercept)
        explained = 10 * largest(outcome.assessment.outputs - best.assessment.outputs)
        all_bounded = (best.assessment.support == best.assessment.bounded).all()
        if self._quadratic and all_bounded and shift > explained + 1e-9:
            notes.append("the intercept is not unique (no support vector is free)")
        return "; ".join(notes)
