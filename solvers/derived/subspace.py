"""The "subspace" solver: the primal itself on a thin F, which gains the directions that it lacks.

The multipliers of each thin problem give a dual point β, and so a bound and a direction. Two more
directions make it fast: Newton's for the curved part of the risk, and SMO's answer to the
piecewise linear part with the other multipliers held.
"""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap._support.docstrings import documented
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation import cone
from dualgap.derivation.reading import term
from dualgap.derivation.reduction import Reduction
from dualgap.derivation.risk import Witness
from dualgap.errors import InfeasibleError, SolverError
from dualgap.solvers.base import Solver
from dualgap.solvers.derived.basis import Basis, answer_of, restored, starting_point
from dualgap.solvers.derived.curvature import Preconditioner
from dualgap.solvers.derived.lagrangian import Lagrangian

_MOST_FUNCTIONS, _KEPT_FUNCTIONS, _FRUITLESS_ROUNDS, _MOST_ROUNDS = 20, 10, 6, 300
# Up to this many entries of g, a stall is ended by taking all the directions there are.
_COMPLETE_SIZE = 2000
# As for the hard margin: a feasible f needs terms this many times its own size, and is lost in rounding.
_HOPELESS = 1e6


@documented
@dataclass(frozen=True)
class Subspace(Solver):
    """For any convex primal. Clarabel solves it on a few functions at a time."""

    @property
    def name(self) -> str:
        return "subspace"

    def engines(self, instance: Instance) -> set[str]:
        return {"clarabel"}

    def independent(self, instance: Instance) -> bool:
        return True

    def refusal(self, instance: Instance) -> str | None:
        if not instance.quadratic or instance.trusted:
            return "it is for a primal of your own in ‖w‖"
        if not instance.convex:
            return f"the kernel {instance.data.kernel} is indefinite, so the problem is not convex"
        return None

    def __call__(self, task: Task) -> Answer:
        return grow(task, None)


def grow(task: Task, earlier: Answer | None) -> Answer:
    """`earlier` is another solver's best answer."""
    risk, basis = task.instance.risk, Basis(task.instance.risk)
    directions, recent = _Directions(task), list[Floats]()
    seed = earlier.witness.coef if earlier and earlier.witness else starting_point(task)
    if seed is not None and largest(seed):
        basis.add(seed)
    best, z, lower, fruitless, complete = earlier, None, -np.inf, 0, False
    least = task.assess(earlier).certificate.proven_gap if earlier else np.inf
    steps, stop = earlier.iterations if earlier else 0, Stop.STALLED
    for rounds in range(1, _MOST_ROUNDS):
        coef, point = basis.solve(task.seconds_left)
        beta = risk.beta(point.z) + risk.h * (point.status == "infeasible")
        if point.status == "unbounded":
            _unbounded(task, coef, point)
        if point.status == "infeasible":
            if (
                rounds == 1
                and (loose := cone.along(risk, 0 * beta, np.zeros(risk.models))).status
                == "infeasible"
            ):
                _check_feasible(task, loose.z, 0 * beta)  # not even with any f at all
            _check_feasible(task, point.z, beta)
            fruitless += rounds > 2 * _MOST_FUNCTIONS or (
                rounds > 3 and risk.size <= _COMPLETE_SIZE / 4
            )
        elif np.isfinite(coef).all() and np.isfinite(point.z).all():
            found = [risk.within_norms(point), *directions.multipliers]
            if rounds == 1 and earlier and earlier.witness and earlier.witness.z is not None:
                found.append(earlier.witness.z)
            for candidate in found:
                bound = risk.lower(Witness(coef, point.x, candidate), risk.beta(candidate))
                if bound.valid and bound.estimate > lower:
                    z, lower = candidate, bound.estimate
            answer = answer_of(
                task, Witness(coef, point.x, found[0] if z is None else z), steps + rounds
            )
            if task.reached(answer):
                return _sparser(task, answer, directions.start)
            gap = task.assess(answer).certificate.proven_gap
            fruitless = 0 if gap < 0.8 * least else fruitless + 1
            best, least = (answer, gap) if best is None or gap <= least else (best, least)
        else:
            break
        if task.exhausted(steps + rounds):
            stop = Stop.ITERATIONS
            break
        if complete:
            stop = Stop.IMPRECISE
            break
        new = directions(coef, point, beta, least)
        recent += [coef, *new] if point.status == "solved" else new
        if max(map(len, basis.coefs)) > _MOST_FUNCTIONS and point.status == "solved":
            basis.restrict(recent[-len(new) - _KEPT_FUNCTIONS : -len(new)])
        grew = [basis.add(each) for each in new]
        if fruitless >= _FRUITLESS_ROUNDS or not any(grew):
            if risk.size <= _COMPLETE_SIZE:
                basis.complete()
                complete = True
            elif fruitless >= 4 * _FRUITLESS_ROUNDS or not any(grew):
                break
    if best is None and stop != Stop.ITERATIONS:
        raise SolverError(f"no point was found that meets the constraints of {task.formulation}")
    best = best or answer_of(
        task, Witness(np.zeros(risk.size), np.zeros(len(risk.q)), 0 * risk.b), steps + rounds
    )
    return replace(best, stop=stop)


def _sparser(task: Task, answer: Answer, by_smo: Floats | None) -> Answer:
    """SMO's last answer alone, if it is good enough. A mixture has the support of all its parts."""
    if by_smo is None or answer.witness is None:
        return answer
    witness = restored(task.instance.risk, replace(answer.witness, coef=by_smo))
    other = answer_of(task, witness, answer.iterations)
    return other if task.goal.met_by(task.assess(other).certificate) else answer


class _Directions:
    """What to add to the basis. `multipliers` are the dual points that were found on the way,
    and `start` is SMO's last answer.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._risk = task, task.instance.risk
        touches = np.diff(self._risk.G.indptr) > 0
        self._kinked = (
            touches & ~self._risk.awkward
        ).sum() > self._risk.rows / 8 and not self._risk.polyhedral
        self._curved = (
            len(touches) > self._risk.cones.zero + self._risk.cones.nonneg or not self._kinked
        )
        self._preconditioner: Preconditioner | None = None
        self._last: tuple[Floats, Floats] | None = None
        self.start: Floats | None = None
        self._reach, self._W = 1.0, np.zeros(self._risk.size)
        self.multipliers: list[Floats] = []

    def __call__(self, coef: Floats, point: cone.Point, beta: Floats, gap: float) -> list[Floats]:
        risk, new = self._risk, [beta]
        c, t = risk.ridges, np.zeros(risk.models)
        if point.status == "infeasible":  # the ray says which constraints to weigh more
            self._reach *= 4
            return new + self._by_smo(c, point.z * self._reach / (largest(beta) or 1.0), t, 1.0)
        g = risk.outputs(coef)[0]
        if not risk.ridged:  # the c for which w is in proportion to β as it is now
            t = risk.norms(coef, g)
            pulls = np.array([dot(beta[span], g[span]) for span in risk.spans])
            c = np.where((t > 1e-6) & (pulls > 0), pulls / np.maximum(t, 1e-6) ** 2, c)
        return new + self._by_newton(c, coef, g, point, beta) + self._by_smo(c, point.z, t, gap)

    def _by_newton(
        self, c: Floats, coef: Floats, g: Floats, point: cone.Point, beta: Floats
    ) -> list[Floats]:
        """Each row's curvature is read from how its β followed its f in the last round."""
        risk = self._risk
        if not self._curved:
            return []
        shifts = [
            np.resize(b, span.stop - span.start)
            for b, span in zip(risk.intercepts(point.x), risk.spans, strict=True)
        ]
        last, self._last = self._last, (g + np.concatenate(shifts), beta)
        if last is None:
            return []
        moved = self._last[0] - last[0]
        damping = 1e-4 * dot(moved, moved) / len(moved) + 1e-12 * largest(g) ** 2 + 1e-300
        self._W = np.maximum(
            ((last[1] - beta) * moved + damping * self._W) / (moved**2 + damping), 0.0
        )
        self._preconditioner = self._preconditioner or Preconditioner(
            risk, self._task.goal.memory_mb
        )
        solve, ridge = self._preconditioner.at(c, self._W), risk.by_model(c)
        residual, step = beta - ridge * coef, np.zeros(risk.size)
        # Steepest descent on the quadratic model, which the preconditioner makes quick.
        for _ in range(8):
            outputs = risk.product(direction := solve(residual))
            response = ridge * direction + self._W * outputs
            length = dot(residual, outputs) / (dot(response, outputs) or 1.0)
            step, residual = step + length * direction, residual - length * response
        return [step]

    def _by_smo(self, c: Floats, z: Floats, t: Floats, gap: float) -> list[Floats]:
        if not self._kinked:
            return []
        risk, task = self._risk, self._task
        reduction = Reduction(risk, c, z, t)
        if not len(reduction.qp.linear):
            return []
        lagrangian = Lagrangian(task, risk, reduction, self.start)
        tolerance = min(max(gap / 100, (task.goal.gap or DEFAULT_GAP) / 2, 1e-10), 1e-3)
        for _ in range(20):
            if (
                lagrangian.advance(tolerance) in (Stop.ITERATIONS, Stop.STALLED)
                or lagrangian.pull <= tolerance
            ):
                break
        y = lagrangian.feasible()
        found = cone.Point("solved", y, t, reduction.multipliers(y))
        self.start, self.multipliers = reduction.coef(y), [risk.within_norms(found)]
        return [self.start]


def _culprits(sizes: dict[str, float]) -> str:
    """Those with a real share in the ray. An interior-point method gives some to any that can have it."""
    most = max(sizes.values(), default=0.0)
    return ", ".join(name for name, size in sizes.items() if size >= 0.05 * most > 0)


def _check_feasible(task: Task, ray: Floats, beta: Floats) -> None:
    """By Farkas's lemma every feasible model has ‖w‖ ‖β‖ ≥ −bᵀz, for the ray z."""
    risk = task.instance.risk
    norms, strain = risk.norms(beta, risk.product(beta)), -dot(risk.b, ray)
    allowed = risk.A[:, : risk.models].T @ ray  # what the constraints on ‖w‖ already pay for
    radius = max(np.sqrt(gram.diagonal.max()) for gram in risk.grams) or 1.0
    size = dot(np.abs(risk.b), np.abs(ray)) / max(np.abs(beta).sum(), 1e-300)
    if np.maximum(norms - allowed, 0.0).sum() * _HOPELESS * size / radius <= strain or largest(
        beta
    ) < 1e-8 * largest(ray):
        with np.errstate(all="ignore"):
            risk.assign(np.zeros(risk.size), np.zeros(len(risk.q)), ray)
        sizes = {
            rule.label or term(rule): largest(rule.dual_variables[0].value)
            for rule in risk.problem.constraints
        }
        raise InfeasibleError(
            f"the primal of {task.formulation} is infeasible with this kernel: no model meets "
            f"{_culprits(sizes) or 'the domains of its terms'}"
        )


def _unbounded(task: Task, coef: Floats, ray: cone.Point) -> NoReturn:
    risk = task.instance.risk
    with np.errstate(all="ignore"):
        risk.assign(risk.product(coef), ray.x, None)
    sizes = {each.name(): largest(each.value) for each in risk.further} | {"w": largest(ray.own)}
    raise InfeasibleError(
        f"the primal of {task.formulation} is unbounded: its objective falls without end "
        f"as {_culprits(sizes)} runs off to infinity"
    )
