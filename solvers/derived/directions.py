"""What a subspace lacks: the gradient's direction, Newton's and SMO's."""

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap._support.lazy import cached_property
from dualgap._support.threads import abandoned_after
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.task import Task
from dualgap.derivation import cone
from dualgap.derivation.completion import along
from dualgap.derivation.derived import Derived
from dualgap.derivation.reduction import Reduction
from dualgap.solvers.derived.curvature import Preconditioner
from dualgap.solvers.derived.lagrangian import Lagrangian
from dualgap.solvers.krylov import ConjugateGradients

_NEWTON_DIRECTIONS, _MOST_ADVANCES = 8, 20
_SWITCHED_OFF = 1e6
_MOST_REBALANCINGS, _OVERSHOOT = 8, 1.5


def within_norms(risk: Derived, z: Floats) -> list[Floats]:
    """Where ‖w‖ is not squared the dual limits ‖β‖, which multipliers from a subspace may break."""
    if risk.curvature[: risk.models].all() or (scaled := along(risk, risk.beta(z))) is None:
        return [z]
    return [z, scaled]


class Directions:
    """What to add to the basis after each round.

    Attributes:
        smo_model: The coefficients of SMO's last answer.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._risk = task, (risk := task.instance.risk)
        linear_on_g = (np.diff(risk.G.indptr) > 0) & ~risk.beyond_box
        self._is_kinked = linear_on_g.sum() > risk.rows / 8 and not risk.polyhedral
        self._is_curved = len(risk.b) > risk.cones.linear or not self._is_kinked
        self._last: tuple[Floats, Floats] | None = None
        self._ray_weight, self._curvature = 1.0, np.zeros(risk.size)
        self._smo_multipliers = None if task.witness is None else task.witness.z
        self.smo_model: Floats | None = None

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        return Preconditioner(self._risk, self._task.goal.memory_mb)

    def __call__(self, coef: Floats, point: cone.Point, beta: Floats) -> list[Floats]:
        risk = self._risk
        c, t = risk.ridges, np.zeros(risk.models)
        if point.status == "infeasible":  # the ray says which constraints to weigh more
            self._ray_weight *= 4
            held = point.z * self._ray_weight / (largest(beta) or 1.0)
            return [beta, *self._by_smo(c, held, t, gap=1.0)]
        g = risk.outputs(coef)[0]
        if not risk.is_ridge:  # the c for which w is in proportion to β as it is now
            t, least = risk.norms(coef, g), 1e-6 / risk.radii
            overlaps = np.array([dot(beta[span], g[span]) for span in risk.spans])
            is_used = (t > least) & (overlaps > 0)
            c = np.where(is_used, overlaps / np.maximum(t, least) ** 2, c)
            if is_used.any():  # a model that has been switched off is to stay so
                c[t <= least] = _SWITCHED_OFF * c[is_used].max()
        gap = self._task.best.relative_gap
        by_smo = self._by_smo(c, point.z, t, gap)
        if by_smo and (t > 1e-6 / risk.radii).sum() > 1:
            by_smo = self._rebalanced(c, point.z, t, gap)
        by_newton = []
        with abandoned_after(self._task.seconds_left):
            by_newton = self._by_newton(c, coef, g, point, beta)
        return [beta, *by_newton, *by_smo]

    def _rebalanced(self, c: Floats, z: Floats, t: Floats, gap: float) -> list[Floats]:
        """Shifts the ridges between the models, until SMO's have their norms priced at the slopes ct.

        A subspace does this far more slowly, as its optimum sits on the kinks of its few functions.
        """
        risk, slopes, is_used = self._risk, c * t, t > 1e-6 / self._risk.radii
        for _ in range(_MOST_REBALANCINGS):
            assert self.smo_model is not None
            norms = risk.norms(self.smo_model, risk.outputs(self.smo_model)[0])
            if not norms[is_used].all():
                break
            change = np.log(slopes[is_used] / (c * norms)[is_used])
            change -= np.average(change, weights=(slopes * t)[is_used])
            if largest(change) <= min(gap, 1.0) / 100 or self._task.out_of_time:
                break
            c = c.copy()
            c[is_used] *= np.exp(_OVERSHOOT * change)
            self._by_smo(c, z, t, gap)
        return [] if self.smo_model is None else [self.smo_model]

    @property
    def multipliers(self) -> list[Floats]:
        """The dual points that were found on the way."""
        if self.smo_model is None or self._smo_multipliers is None:
            return []
        return within_norms(self._risk, self._smo_multipliers)

    def _by_newton(
        self, c: Floats, coef: Floats, g: Floats, point: cone.Point, beta: Floats
    ) -> list[Floats]:
        if not (self._is_curved and self._learn_curvature(g, point, beta)):
            return []
        risk, W = self._risk, self._curvature
        solve, ridge, size = self._preconditioner.at(c, W), risk.by_model(c), risk.size
        system = ConjugateGradients(beta - ridge * coef, _NEWTON_DIRECTIONS, slice(size, None))
        for _ in range(_NEWTON_DIRECTIONS):
            descent = solve(system.residual)
            step, move = np.split(system.direction(np.append(descent, risk.product(descent))), 2)
            if not system.advance(ridge * step + W * move):
                break
        return [(system.solution + np.zeros(2 * size))[:size]]

    def _learn_curvature(self, g: Floats, point: cone.Point, beta: Floats) -> bool:
        """Each row's is read from how its β followed its f since the last round, if there was one."""
        risk, f = self._risk, g.copy()
        for b, span in zip(risk.intercepts(point.x), risk.spans, strict=True):
            f[span] += np.resize(b / risk.entry_units[span.start], span.stop - span.start)
        last, self._last = self._last, (f, beta)
        if last is None:
            return False
        rise, fall = f - last[0], last[1] - beta
        damping = 1e-4 * dot(rise, rise) / len(rise) + 1e-12 * largest(g) ** 2 + 1e-300
        secants = (fall * rise + damping * self._curvature) / (rise**2 + damping)
        self._curvature = np.maximum(secants, 0.0)
        return True

    def _by_smo(self, c: Floats, z: Floats, t: Floats, gap: float) -> list[Floats]:
        if not self._is_kinked:
            return []
        risk, task = self._risk, self._task
        reduction = Reduction(risk, c, z, t)
        if not reduction.qp.size:
            return []
        if self.smo_model is not None and reduction.by_rows:
            start = reduction.from_coef(self.smo_model)
        elif self._smo_multipliers is not None:
            start = reduction.from_multipliers(self._smo_multipliers)
        else:
            start = None
        lagrangian = Lagrangian(task, reduction, start)
        tolerance = min(max(gap / 100, (task.goal.gap or DEFAULT_GAP) / 2, 1e-10), 1e-3)
        for _ in range(_MOST_ADVANCES):
            stop = lagrangian.advance(tolerance)
            if stop in (Stop.ITERATIONS, Stop.STALLED) or lagrangian.unrest <= tolerance:
                break
        y = lagrangian.feasible()
        self.smo_model, self._smo_multipliers = reduction.coef(y), reduction.multipliers(y)
        return [self.smo_model]
