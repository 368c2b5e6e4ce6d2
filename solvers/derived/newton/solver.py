"""Chooses the space for Newton's method, and turns its points into answers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from dualgap._support.arrays import Floats, largest
from dualgap._support.threads import abandoned_after
from dualgap.core.driver import Method, Stall, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.layered import LayeredRisk
from dualgap.proof.layers import Plane
from dualgap.proof.slopes import OF_EQUALITY, OF_INEQUALITY
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.basis import starting_point
from dualgap.solvers.derived.factors import as_factor, thin_factors
from dualgap.solvers.derived.newton.by_pairs import steps_by_pairs
from dualgap.solvers.derived.newton.coefficients import Coefficients
from dualgap.solvers.derived.newton.descent import Descent, stepped
from dualgap.solvers.derived.newton.features import Factored, Stored
from dualgap.solvers.derived.newton.one_piece import Piece, steps_on_piece
from dualgap.solvers.derived.newton.rowwise import RowwiseLoss
from dualgap.solvers.derived.newton.smoothing import is_convex_when_smoothed, kinked
from dualgap.solvers.derived.newton.space import Space
from dualgap.solvers.derived.newton.thresholding import Thresholding, penalties
from dualgap.solvers.derived.newton.weights import Weights
from dualgap.solvers.derived.subspace import Subspace, from_start

_MOST_STEPS, _FRUITLESS_STEPS, _FRUITLESS_ANSWERS = 500, 40, 5
_FEW_ROWS, _MANY_ROWS = 300, 3000
# Above these rows a thin factor, if there is one, is quicker than SMO's passes over K.
_MOST_BY_PAIRS, _MOST_ON_PIECE = 15_000, 50_000
# An error in w is magnified when w is taken from β, so it must be far inside the gap.
_EXACTNESS = 1e-5


@dataclass(frozen=True)
class Newton(Subspace):
    """The solver "newton": Newton's method on a primal whose dual is derived.

    Constraints, and kinks such as the hinge's, are smoothed by the method of multipliers. The
    primal needs ½‖w‖² or an L1 penalty on w, at most 64 other variables, and no equality on f.

    See the guide `solvers.md`.

    Args:
        then: The solver that takes over if this one falls short of the gap. None means
            `Subspace()`.
    """

    then: Iterative | None = None

    @property
    def name(self) -> str:
        return "newton"

    def engines(self, instance: Instance) -> set[str]:
        return {"newton"}

    def refusal(self, instance: Instance) -> str | None:
        if reason := super().refusal(instance):
            return reason
        if (risk := instance.layered) is None or not is_convex_when_smoothed(risk.layers):
            return (
                "it needs ‖w‖ only squared, at most 64 further variables with no declared sign, "
                "finite limits, and only atoms of the table that are defined everywhere"
            )
        if not (risk.is_ridge or (risk.lasso and stored_features(risk))):
            return "it needs ½‖w‖², or else an L1 penalty on every entry of w and a loss that is plainly never negative"
        equalities = [each for each in risk.layers.layers if each.slopes is OF_EQUALITY]
        if any(risk.outline.strengths[each.rows].any() or each.U.nnz for each in equalities):
            return "it cannot meet an equality on a model's values exactly"
        return None

    def methods(self, task: Task) -> Iterator[Method]:
        task.engines.add("newton")  # it may be taking over from another
        yield from from_start(task)
        if (risk := task.instance.layered) is not None:
            yield from _methods(task, risk)
        yield from (self.then or Subspace()).methods(task)


def _methods(task: Task, risk: LayeredRisk) -> Iterator[Method]:
    """In w where there are few features, and otherwise in the coefficients."""
    features = stored_features(risk)
    may_use_smo = features is None and risk.rows > _FEW_ROWS and risk.grams[0].parts is None
    loss = RowwiseLoss.of(risk) if may_use_smo else None
    piece = Piece.of(loss) if loss else None
    outgrows_smo = loss is not None and risk.rows > (_MOST_ON_PIECE if piece else _MOST_BY_PAIRS)
    if features is None and (any(kinked(risk.layers)) or outgrows_smo):
        features = thin_features(risk)
    if features is not None:
        yield newton_method(task, risk, Weights(risk, features))
        return
    space = Coefficients(risk, task.goal.memory_mb)
    if loss and piece:
        yield Method(steps_on_piece(task, loss, piece), patience=3)
    if loss:
        yield Method(steps_by_pairs(task, loss), patience=2, progress=0.5)
    elif _repays_corrections(risk):
        yield Method(_corrections(task, risk, space), patience=1, progress=0.3)
    yield newton_method(task, risk, space)


def _repays_corrections(risk: LayeredRisk) -> bool:
    is_smooth = not any(kinked(risk.layers))
    return is_smooth and risk.models == 1 and risk.rows > _MANY_ROWS and risk.grams[0].parts is None


def _corrections(task: Task, risk: LayeredRisk, kernel: Coefficients) -> Steps:
    """Newton's method on a thin factor F, with what FFᵀ leaves out of Kβ held at its last value.

    Each answer then takes one pass, which is its certificate's.
    """
    space = Weights(risk, Factored(as_factor(kernel.factors[0])))
    descent, count = _descent(task, risk, space), 0
    wanted = DEFAULT_GAP if task.goal.gap is None else task.goal.gap
    while True:
        for _ in range(_FRUITLESS_STEPS):
            if (
                space.misfit(descent.gradient) <= _EXACTNESS * wanted * abs(descent.primal)
                and count
            ):
                break
            if task.exhausted(count) or not stepped(descent, 0.0, task.seconds_left):
                break
            count += 1
        if task.exhausted(count):  # β is no good as a model until the corrections have settled
            yield next(_answers(risk, descent, count))
            return Stop.ITERATIONS
        plane = descent.level_plane()
        beta = risk.projected(-plane.gradient[: risk.size])
        coef = beta / risk.curvature[0]
        if not np.isfinite(coef).all():
            return Stop.STALLED
        x = np.append(0.0, descent.written_x)
        witness = Witness(coef, x, None, plane.touch)
        yield Answer(
            risk.main(coef), next(risk.intercepts(x))[()], iterations=count, witness=witness
        )
        left_out = risk.outputs(coef)[0] - space.outputs(space.pulled(coef))
        descent.move_to(space.outputs(descent.p) + left_out)


def thin_features(risk: LayeredRisk) -> Factored | None:
    """The factor of a single model's kernel, if it has a thin one."""
    is_local = risk.models == 1 and risk.grams[0].parts is None and not risk.reading.has_coordinates
    factors = thin_factors(risk) if is_local else None
    return Factored(factors[0]) if factors else None


def stored_features(risk: LayeredRisk) -> Stored | None:
    """Those of a single model in the linear kernel."""
    if risk.models > 1 or (features := risk.grams[0].features) is None:
        return None
    F = features.packed.matrix
    is_whole = len(features.rows) == F.shape[0] and (np.diff(features.rows) == 1).all()
    extension = risk.reading.extensions[0]
    if extension and extension.has_coordinates and F.shape[1] != len(extension.blocks[-1]):
        return None
    return Stored(F if is_whole else F[features.rows])


def newton_method(
    task: Task, risk: LayeredRisk, space: Space, start: Descent | None = None
) -> Method:
    return Method(_steps(task, risk, space, start), patience=_FRUITLESS_ANSWERS, progress=0.6)


def _descent(task: Task, risk: LayeredRisk, space: Space) -> Descent:
    witness, x, touch = task.witness, None, None
    if witness is not None and witness.plane is not None:
        x, touch = witness.x[risk.models :], witness.plane
    coef = starting_point(task, risk)
    if isinstance(space, Weights) and not space.is_narrow and penalties(risk):
        assert isinstance(space.features, Stored)
        return Thresholding(risk, space.features, coef, x)
    return Descent(risk, space, coef, x, touch)


def _steps(task: Task, risk: LayeredRisk, space: Space, start: Descent | None) -> Steps:
    """A certificate costs several steps, so the method's own estimate says when one is worth it."""
    wanted, strictness = DEFAULT_GAP if task.goal.gap is None else task.goal.gap, 0.8
    has_stalled, descent = Stall(_FRUITLESS_STEPS, share=0.7), start or _descent(task, risk, space)
    is_stuck = False
    for count in range(_MOST_STEPS):
        if not descent.here.is_finite:
            break
        primal, gap = descent.primal, math.inf
        with abandoned_after(task.seconds_left):
            gap = descent.here.complementarity().sum() + _misfit(risk, descent, primal)
        allowed = strictness * max(wanted, 1e-13) * abs(primal)
        is_last = (
            is_stuck or task.exhausted(count, _MOST_STEPS - 1) or has_stalled(gap, descent.gain)
        )
        if is_last or (gap <= allowed and descent.is_feasible):
            for answer in _answers(risk, descent, count):
                if task.accepts(answer) or task.out_of_time:
                    break
            yield answer
            certificate, strictness = task.assess(answer).certificate, strictness / 8
            if abs(certificate.gap) <= certificate.rounding:
                return Stop.ROUNDING
            if is_last:
                break
        _offer(task, risk, descent, count)
        is_stuck = not stepped(descent, allowed, task.seconds_left)
    return Stop.STALLED


def _offer(task: Task, risk: LayeredRisk, descent: Descent, count: int) -> None:
    answer = cache(lambda: next(_answers(risk, descent, count)))
    task.offer(lambda: answer().start, lambda: answer().witness)


def _misfit(risk: LayeredRisk, descent: Descent, primal: float) -> float:
    """The share of the gap that is due to the gradient in w."""
    if risk.is_ridge or risk.lasso is None:
        return descent.space.misfit(descent.gradient)
    (weights, floor), extension = risk.lasso, risk.reading.extensions[0]
    assert extension is not None
    scales = np.repeat(extension.scales[extension.spans[-1]], len(risk.functions))
    return largest(descent.gradient / (weights[risk.coordinates] * scales)) * (primal - floor)


def _answers(risk: LayeredRisk, descent: Descent, count: int) -> Iterator[Answer]:
    """The present point in each form that is worth trying."""
    plane = descent.level_plane()
    beta = risk.projected(-plane.gradient[: risk.size])
    x = np.append(np.zeros(risk.models), _on_equalities(risk, descent.written_x))
    for coef in descent.space.coefs(descent.p, beta):
        own = _at_kinks(risk, plane, risk.projected(risk.canonical(coef)))
        yield Answer(
            coef=risk.main(own),
            intercept=next(risk.intercepts(x))[()],
            iterations=count,
            dual_point=risk.main(beta),
            landmarks=descent.space.landmarks,
            witness=Witness(own, x, None, plane.touch),
        )


def _on_equalities(risk: LayeredRisk, x: Floats) -> Floats:
    """The nearest further variables that meet them."""
    layers = risk.layers
    for layer in layers.layers:
        if layer.slopes is OF_EQUALITY:
            E = layers.V[layer.rows][:, risk.outline.own].toarray()
            x = x - np.linalg.lstsq(E, E @ x + layers.constant[layer.rows])[0]
    return x


def _at_kinks(risk: LayeredRisk, plane: Plane, coef: Floats) -> Floats:
    """With each entry of w that smoothing has left near a kink or a bound put exactly there."""
    if not risk.reading.has_coordinates:
        return coef
    layers, coef, g = risk.layers, coef.copy(), risk.outputs(coef)[0]
    base = layers.constant + risk.outline.on_g @ g
    for layer, slopes in zip(layers.layers, plane.slopes, strict=True):
        if layer.slopes is None or layer.shifts:
            continue
        is_near = layer.slopes.free(slopes).ravel("F")
        if layer.slopes is OF_INEQUALITY:
            is_near |= base[layer.rows] > 0
        rows = layer.rows.start + np.flatnonzero(is_near & (risk.lone_coordinates[layer.rows] >= 0))
        entries, factors = risk.lone_coordinates[rows], risk.outline.on_g[rows].data
        coef[entries] = -layers.constant[rows] / factors / risk.entry_scales[entries] ** 2
    return coef
