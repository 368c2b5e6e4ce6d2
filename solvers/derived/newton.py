"""The "newton" solver, for a smooth risk. Its Hessian is only ever applied, by differences."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap._support.docstrings import documented
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation.risk import Risk, Witness
from dualgap.solvers.derived.basis import answer_of, priced_gap, starting_point
from dualgap.solvers.derived.curvature import Preconditioner
from dualgap.solvers.derived.subspace import Subspace, grow

_MOST_DIRECTIONS, _FRUITLESS_STEPS = 25, 3


class _NotSmooth(Exception):
    """The risk has no gradient here."""


class _Point:
    """The risk's value and gradient at g and x, which are joined in `at`."""

    def __init__(self, risk: Risk, at: Floats) -> None:
        if (found := risk.slope(at[: risk.size], at[risk.size :])) is None:
            raise _NotSmooth
        self._risk, self.at, self.value, self.gradient = risk, at, found[0], np.append(*found[1:])

    def hessian_times(self, direction: Floats) -> Floats:
        length = 1e-7 * (1 + largest(self.at)) / (largest(direction) or 1.0)
        return (_Point(self._risk, self.at + length * direction).gradient - self.gradient) / length


@documented
@dataclass(frozen=True)
class Newton(Subspace):
    """Newton steps by preconditioned conjugate directions. At a kink, "subspace" takes over."""

    @property
    def name(self) -> str:
        return "newton"

    def engines(self, instance: Instance) -> set[str]:
        return {"newton"}

    def refusal(self, instance: Instance) -> str | None:
        reason = "it needs ½‖w‖² plus a risk, with no kink, no constraint and no slack variables"
        return super().refusal(instance) or (None if instance.risk.smooth else reason)

    def __call__(self, task: Task) -> Answer:
        best: list[Answer] = []
        try:
            return _descend(task, best) or grow(task, best[-1])
        except _NotSmooth:
            return grow(task, best[-1] if best else None)


def _descend(task: Task, answers: list[Answer]) -> Answer | None:
    """None if it stalls. `answers` gets each step's."""
    risk, start = task.instance.risk, starting_point(task)
    size, c = risk.size, risk.curvature[: risk.models]
    coef = np.zeros(size) if start is None else start
    point = _Point(risk, np.append(risk.outputs(coef)[0], np.zeros(len(risk.q))))
    places = [size + place for each in risk.further for place in risk.places[each.id]]
    units = np.zeros((len(places), len(point.at)))
    units[np.arange(len(places)), places] = 1.0
    preconditioner, probe = Preconditioner(risk, task.goal.memory_mb), np.zeros(len(point.at))
    probe[:size] = np.random.default_rng(0).choice([-1.0, 1.0], size)
    least, fruitless = np.inf, 0
    for steps in range(1, 200):
        responses = [point.hessian_times(unit) for unit in units]
        solve = preconditioner.at(c, np.abs(point.hessian_times(probe)[:size]))
        step, move, gain = _newton_step(risk, point, coef, list(units), list(responses), solve)
        ridge = risk.by_model(c) * step
        slope, bend, length = dot(ridge, point.at[:size]), dot(ridge, move[:size]), 1.0
        while length > 1e-9 and gain > 1e-13 * abs(point.value):
            moved = np.split(point.at + length * move, [size])
            if (
                risk.value(*moved) - point.value + length * (slope + length * bend / 2)
                <= -length * gain / 10
            ):
                break
            length /= 2
        coef = coef + length * step
        point = _Point(risk, np.append(risk.outputs(coef)[0], (point.at + length * move)[size:]))
        for _ in range(3 if places else 0):  # the lower bound needs the best further variables
            shift = np.linalg.lstsq(
                np.array(responses)[:, places], point.gradient[places], rcond=1e-7
            )[0]
            nearer = _Point(risk, point.at - shift @ units)
            point = min(point, nearer, key=lambda each: largest(each.gradient[places]))

        answers[:] = [answer_of(task, Witness(coef, point.at[size:], None), steps)]
        if task.reached(answers[0]):
            return answers[0]
        certificate = task.assess(answers[0]).certificate
        if task.exhausted(steps) or abs(certificate.gap) <= certificate.rounding:
            return replace(
                answers[0], stop=Stop.ITERATIONS if task.exhausted(steps) else Stop.ROUNDING
            )
        gap = priced_gap(task.assess(answers[0]))
        progress = gap < least / 2 or length * gain > 1e-2 * abs(certificate.primal)
        fruitless, least = 0 if progress else fruitless + 1, min(least, gap)
        if fruitless == _FRUITLESS_STEPS:
            break
    return None


def _newton_step(
    risk: Risk, point: _Point, coef: Floats, moves: list[Floats], responses: list[Floats],
    solve: Callable[[Floats], Floats],
) -> tuple[Floats, Floats, float]:  # fmt: skip
    """The least of the quadratic model over a growing set of directions, which begins with the
    further variables' `moves`. Returns the change in the coefficients, that in g and x, and the gain.
    """
    size, c = risk.size, risk.by_model(risk.curvature[: risk.models])
    gradient = point.gradient + np.append(c * coef, np.zeros(len(risk.q)))
    steps, residual, gain = [np.zeros(size) for _ in moves], gradient, 0.0
    for _ in range(_MOST_DIRECTIONS):
        steps.append(-solve(residual[:size]))
        moves.append(np.append(risk.product(steps[-1]), np.zeros(len(risk.q))))
        responses.append(point.hessian_times(moves[-1]))
        responses[-1][:size] += c * steps[-1]
        stacked = np.array(moves), np.array(responses)
        curvature, slopes = (
            np.einsum("ik,jk->ij", *stacked),
            np.einsum("ik,k->i", stacked[0], gradient),
        )
        scale = 1 / np.sqrt(
            np.maximum(curvature.diagonal(), 1e-12 * slopes**2 / (abs(point.value) + 1e-100))
            + 1e-300
        )
        mix = (
            -scale
            * np.linalg.lstsq(
                (curvature + curvature.T) / 2 * np.outer(scale, scale), scale * slopes, rcond=1e-8
            )[0]
        )
        before, gain, residual = (
            gain,
            -dot(mix, slopes) / 2,
            gradient + np.einsum("i,ik->k", mix, stacked[1]),
        )
        if gain - before <= 1e-2 * gain:
            break
    return mix @ np.array(steps), mix @ np.array(moves), gain
