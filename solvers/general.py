"""General-purpose solvers, through the formulation's own CVXPY problems."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from dualgap._support.arrays import Floats, dense
from dualgap._support.lazy import cp
from dualgap._support.threads import interruptible
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import DEFAULT_GAP, Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation.dual import NO_DUAL
from dualgap.derivation.engines import ENGINES, attempts
from dualgap.errors import InputError, NoOptimumError, SolverError
from dualgap.proof.feasibility import enclosure, is_infeasible, is_unbounded
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.models import LinearModel
from dualgap.proof.program import Canonical, with_sums_named
from dualgap.proof.statement import plain
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.basis import Basis, answer_of, fallback_for, from_dual_point
from dualgap.solvers.derived.explicit import is_small
from dualgap.solvers.outside import run
from dualgap.solvers.statement import statement


def constraints(problem: cp.Problem) -> dict[str, cp.Constraint]:
    """Return a problem's named constraints, as a dict by name.

    Once the problem is solved, each constraint has its multipliers in `.dual_value`.

    See the guide `duals.md`.

    Args:
        problem: A CVXPY problem, such as `program` returns.

    Examples:
        >>> from dualgap import constraints, program
        >>> from dualgap.formulations import CSVM
        >>> list(constraints(program(CSVM(), [[0], [4]], [0, 1])))
        ['model', 'margin', 'slack']
    """
    return {rule.label: rule for rule in problem.constraints if rule.label}


@dataclass(frozen=True)
class Cvxpy(Iterative):
    """Any solver that CVXPY has, run on the formulation's primal or dual as CVXPY states it.

    Its name joins the two arguments, as in "clarabel-dual".

    See the guide `solvers.md`.

    Args:
        solver: The name of an installed solver, such as "clarabel", "osqp", "scs" or "highs".
        side: Which program it is given, "primal" or "dual".

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.solvers import Cvxpy
        >>> solve(CSVM(), [[0], [4]], [0, 1], solver=Cvxpy("clarabel", "primal")).solver
        'clarabel-primal'
    """

    solver: str = "clarabel"
    side: str = "dual"
    practical_rows = 2000

    @property
    def name(self) -> str:
        return f"{self.solver.lower()}-{self.side}"

    def refusal(self, instance: Instance) -> str | None:
        if self.solver.upper() not in cp.installed_solvers():
            return f"CVXPY has only {', '.join(cp.installed_solvers()).lower()}"
        if not instance.convex:
            return f"the kernel {instance.data.kernel} is indefinite, so the problem is not convex"
        derived = self.side == "dual" and "dual" not in instance.by_hand
        if derived and (instance.risk.cones.psd or instance.risk.cones.pnd):
            return NO_DUAL
        return None

    def bytes_needed(self, instance: Instance) -> float:
        values = (
            instance.data.rows.size + 10 * instance.size
            if instance.is_explicit
            else instance.size**2
        )
        return 400.0 * values  # CVXPY and the solver each hold several sparse copies

    def engines(self, instance: Instance) -> set[str]:
        return {self.solver.lower()}

    def independent(self, instance: Instance) -> bool:
        return True

    def methods(self, task: Task) -> Iterator[Method]:
        statuses: list[str] = []
        yield self._method(task, statuses)
        if task.best.latest is None:
            status = statuses[-1] or "failed"
            error = NoOptimumError if status in (cp.INFEASIBLE, cp.UNBOUNDED) else SolverError
            raise error(
                f"{self.name} returned no point (status: {status}){task.instance.data.advice}"
            )

    def _method(self, task: Task, statuses: list[str]) -> Method:
        if task.slot is not None:
            task.slot.guard()
        return Method(self._steps(task, statuses), fallback=fallback_for(task))

    def _steps(self, task: Task, statuses: list[str]) -> Steps:
        """Each is a whole attempt."""
        for answer in self._answers(task, statuses):
            yield answer
            if answer and answer.stop == Stop.ITERATIONS and task.goal.max_iter is not None:
                return Stop.ITERATIONS
        if (best := task.best.narrowest) is None:
            return Stop.INACCURATE
        # Past this, a solver that reports an optimum has most likely solved another problem.
        is_near = abs(best.certificate.relative_gap) < 1e-3
        return Stop.IMPRECISE if is_near and best.answer.stop == Stop.SOLVED else best.answer.stop

    def _answers(self, task: Task, statuses: list[str]) -> Iterator[Answer | None]:
        """One for each attempt, or None where it gave no point; `statuses` then gets its status."""
        stops = {cp.OPTIMAL: Stop.SOLVED, cp.USER_LIMIT: Stop.ITERATIONS}
        for scale, accuracy, fixed_step in self._attempts(task):
            problem, models = interruptible(partial(self._plain_statement, task, scale))
            limits = task.goal.max_iter, fixed_step, task.seconds_left
            if not run(problem, self.solver.upper(), accuracy, *limits):
                statuses.append(problem.status)
                yield None
                continue
            yield replace(
                self._read(task, problem, models, scale),
                stop=stops.get(problem.status, Stop.INACCURATE),
                iterations=int(problem.solver_stats.num_iters or 0),
                objective=scale * float(problem.solution.opt_val) * self._sign,
            )
        yield from self._in_standard_units(task)
        if self.solver.upper() == "CLARABEL":
            yield self.enclosed(task)[2]

    def _in_standard_units(self, task: Task) -> Iterator[Answer]:
        """For a primal of one's own, the same solver on the cone program that the proof reads."""
        instance, engine = task.instance, ENGINES.get(self.solver.lower())
        if (
            engine
            and self.side == "primal"
            and instance.prover.takes_witness
            and is_small(instance)
        ):
            basis = Basis(instance.risk)
            basis.complete()
            thin = basis.program()
            if (result := engine(thin.program, task.seconds_left)).status == "solved":
                point, value = thin.point(result), thin.program.value(result.v)
                answer = answer_of(task, Witness(basis.coef(point.own), point.x, point.z), 1)
                yield replace(
                    answer, stop=Stop.INACCURATE, objective=value * instance.risk.units.objective
                )

    @property
    def _sign(self) -> float:
        """A dual is maximised, so the least of its negation has the other sign."""
        return 1.0 if self.side == "primal" else -1.0

    def _plain_statement(self, task: Task, scale: float) -> tuple[cp.Problem, list[LinearModel]]:
        problem, models = self._statement(task, scale)
        return with_sums_named(plain(problem)), models

    def enclosed(self, task: Task) -> tuple[float, float, Answer | None]:
        """Checked bounds on the optimum of this route's program, and the answer at the best point.

        Clarabel solves it in units taken from its own last result, until the bounds meet.

        Args:
            task: The solve in progress.
        """
        problem, models = self._plain_statement(task, 1.0)
        canonical = Canonical(problem, [])
        program, low, high, best = canonical.program, -math.inf, math.inf, None
        for status, v, z in attempts(program, seconds=lambda: task.seconds_left):
            if status == "infeasible" and is_infeasible(program, z):
                low = math.inf
            elif status == "unbounded" and is_unbounded(program, v):
                high = -math.inf
            elif status == "solved":
                own = enclosure(program, v, z)
                if best is None or own[1] - own[0] < best[0]:
                    best = own[1] - own[0], v, z
                low, high = max(low, own[0]), min(high, own[1])
            if low == math.inf or high == -math.inf:
                low = high = low if low == math.inf else high
                break
            if high - low <= 1e-9 * min(abs(low), abs(high)) < math.inf or task.out_of_time:
                break
        answer = None
        if best is not None:
            canonical.assign(*best[1:])
            value = self._sign * program.value(best[1])
            answer = replace(
                self._read(task, problem, models, 1.0), stop=Stop.INACCURATE, objective=value
            )
        low, high = sorted([self._sign * low, self._sign * high])
        return low, high, answer

    def _posed(self, task: Task) -> Instance:
        return task.instance

    def _statement(self, task: Task, scale: float) -> tuple[cp.Problem, list[LinearModel]]:
        return statement(task.instance, self.side, scale)

    def _attempts(self, task: Task) -> Iterator[tuple[float, float, bool]]:
        """(scale, tolerance, OSQP's step is fixed) in turn, until the certificate is good enough.

        Multipliers as large as C mislead general solvers; rescaling brings them near 1.
        """
        accuracy = max(min(task.goal.gap or DEFAULT_GAP, DEFAULT_GAP) / 1000, 1e-11)
        C = float(getattr(task.formulation, "C", 1.0))
        size = float(task.s.mean()) * (C if np.isfinite(C) else 1.0)
        size = size if task.instance.prover.vouched else 1.0  # only then does s scale the problem
        yield 1.0, accuracy, True
        if self.solver.upper() == "OSQP":
            yield size, accuracy, False
            yield size**0.5 / 3 if task.instance.prover.vouched else 1.0, accuracy / 100, True
            return
        if size != 1.0:
            yield size, accuracy, True
        yield size**0.5, max(accuracy / 1000, 1e-13), True

    def _read(
        self, task: Task, problem: cp.Problem, models: list[LinearModel], scale: float
    ) -> Answer:
        instance, is_lp = task.instance, not task.instance.quadratic
        values = {variable.name(): variable.value for variable in problem.variables()}
        multipliers = {name: rule.dual_value for name, rule in constraints(problem).items()}
        try:
            if models:
                points, b = (
                    [_dual_point_of(instance, *each) for each in enumerate(models)],
                    models[0].b,
                )
                coef, intercept = (
                    models[0].w.value if is_lp else points[0],
                    0.0 if b is None else b.value,
                )
            else:
                side = "model" if self.side == "primal" else None
                points = [multipliers[side] if side else dual_point(values, self._posed(task).y)]
                points += [value for name, value in values.items() if name.startswith("beta_")]
                coef = (values["beta"] if side else multipliers["model"]) if is_lp else points[0]
                intercept = values["b"] if side else multipliers.get("balance", 0.0)
        except KeyError as missing:
            raise InputError(
                f"the {self.side} of {task.formulation} has no variable or constraint named {missing}"
            ) from None
        points = [scale * np.asarray(each, float) for each in points]
        coef, intercept = scale * np.asarray(coef, float), np.asarray(intercept, float)[()]
        return self._answer(task, coef, points, intercept, models)

    def _answer(
        self,
        task: Task,
        coef: Floats,
        points: list[Floats],
        intercept: Floats,
        models: list[LinearModel],
    ) -> Answer:
        """`points` has each model's dual point."""
        if not task.instance.quadratic:
            return Answer(coef, intercept, dual_point=points[0])
        if task.instance.prover.takes_witness:
            beta = np.concatenate([each.ravel() for each in points])
            coefs = [_coefficients(task.instance, *each).ravel() for each in enumerate(models)]
            own = np.concatenate(coefs) if models else None
            return from_dual_point(task, beta, intercept, own)
        return Answer(coef, intercept)


def _dual_point_of(instance: Instance, number: int, model: LinearModel) -> Floats:
    """β: the model constraint's multiplier, unless the primal uses Fw beside it."""
    if not (instance.prover.takes_witness and instance.quadratic and instance.reading.bypassed):
        return model.constraint.dual_value
    return _coefficients(instance, number, model) * (instance.risk.written_ridge or 1.0)


def _coefficients(instance: Instance, number: int, model: LinearModel) -> Floats:
    """The least c with w = Fᵀc, where F has the further functionals' features too."""
    F, w = model.F, np.reshape(model.w.value, (model.w.shape[0], -1))
    if extension := instance.reading.extensions[number]:
        if extension.has_coordinates:
            coef = np.vstack([np.zeros((extension.size - len(w), w.shape[1])), w])
            return (coef / extension.scales[:, None]).reshape(-1, *model.w.shape[1:])
        F = np.vstack([dense(F), *(dense(block.G) for block in model.blocks)])
        F = F * extension.scales[:, None]
    if sparse.issparse(F):
        found = np.column_stack([lsmr(F.T, each, atol=1e-14, btol=1e-14)[0] for each in w.T])
    else:
        found = interruptible(lambda: np.linalg.lstsq(F.T, w, rcond=1e-7)[0])
    return found.reshape(-1, *model.w.shape[1:])


def dual_point(values: dict[str, Any], y: Floats) -> Any:
    """β or u from the dual's variables, or from their values, by their names."""
    if "beta" in values:
        return values["beta"]
    return (
        values["alpha"] - values["alpha_star"]
        if "alpha_star" in values
        else sparse.diags_array(y) @ values["alpha"]
    )
