"""Multiple kernel learning: the convex combination of kernels with the lowest optimum."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from dualgap._support.arrays import Floats, Rows, dot
from dualgap._support.lazy import cp
from dualgap._support.resources import require_memory
from dualgap.checking.agreement import Entry, report
from dualgap.checking.report import Report
from dualgap.core.assessment import assess
from dualgap.core.formulation import Formulation
from dualgap.core.goal import DEFAULT_GAP, Goal, Stop
from dualgap.core.instance import Instance
from dualgap.core.outcome import Outcome
from dualgap.core.solution import Solution
from dualgap.core.task import Answer
from dualgap.derivation.dual import derived_dual
from dualgap.errors import ConvergenceWarning, InputError, SolverError
from dualgap.kernels import Kernel, KernelLike
from dualgap.proof.certificate import Certificate
from dualgap.solvers import Cvxpy, general, outside
from dualgap.solvers.choice import choose
from dualgap.solving import pose, run


@dataclass(frozen=True, eq=False)
class Mixture:
    """The result of `learn_kernel`: a weighted sum of kernels, and the model that uses it.

    See the guide `selection.md`.

    Attributes:
        weights: The weight of each kernel. They are non-negative and sum to one.
        kernel: The weighted sum, as a kernel object.
        solution: The formulation's `Solution` with that kernel.
        certificate: Bounds on the least optimum over all weights, and not only these.
        seconds: The time that the search took.
    """

    weights: Floats
    kernel: Kernel
    solution: Solution
    certificate: Certificate
    seconds: float


class _Problem:
    """min over weights μ of max over β of gain(β) − Σ μₘ ½βᵀKₘβ"""

    def __init__(
        self,
        formulation: Formulation,
        X: Rows,
        y: ArrayLike | None,
        kernels: Sequence[KernelLike],
        sample_weight: Any,
    ) -> None:
        if not len(kernels):
            raise InputError("kernels is empty")
        self.parts = [pose(formulation, X, y, kernel, sample_weight) for kernel in kernels]
        self.first = self.parts[0]
        if not self.first.quadratic:
            raise InputError("kernel weights are learned only for the quadratic formulations")
        if self.first.prover.takes_witness and not (
            self.first.risk.is_ridge and self.first.risk.size == self.first.size
        ):
            raise InputError("kernel weights are learned only for ½‖w‖² plus a risk of one output")
        for part in self.parts:
            if not part.convex:
                raise InputError(f"the kernel {part.data.kernel} is indefinite on these data")

    def at(self, weights: Floats) -> Instance:
        terms = [
            float(w) * part.data.kernel
            for w, part in zip(weights, self.parts, strict=True)
            if w > 0
        ]
        return self.first.under(
            self.first.formulation, self.first.data.with_kernel(reduce(add, terms))
        )

    def duals(self, answer: Answer) -> Floats:
        """The answer's lower bound under each kernel alone. Under a mixture it is their mixture."""
        answer = replace(answer, witness=None)  # it is in the units of its own kernel
        found = [assess(part, answer).certificate for part in self.parts]
        return np.array([each.dual - each.rounding for each in found])

    def by_cvxpy(self, solver: str, gap: float) -> tuple[Floats, Outcome, float]:
        """The formulation's own dual with K = 0, less a bound on every kernel's quadratic term."""
        y, s, n = self.first.y, self.first.s, self.first.size
        require_memory(
            len(self.parts) * Cvxpy().bytes_needed(self.first),
            f"the cone program on {n:,} rows",
            'use solver="smo"',
        )
        if "dual" in self.first.by_hand:
            plain = self.first.formulation.dual(cp.psd_wrap(np.zeros((n, n))), y, s)
        else:
            plain = derived_dual(self.first.written_risk, [np.zeros((n, 1))])
        unit = self.first.risk.written_ridge if self.first.prover.takes_witness else 1.0
        beta, bound = general.dual_point(plain.var_dict, y), cp.Variable(name="bound")
        # A sphere's targets depend on the kernel too.
        cones = [
            cp.sum_squares(part.features.T @ beta) / (2 * unit) + (y - part.y) @ beta <= bound
            for part in self.parts
        ]
        problem = cp.Problem(cp.Maximize(plain.objective.expr - bound), plain.constraints + cones)
        if not outside.run(problem, solver.upper(), 1e-11):
            raise SolverError(
                f"{solver} returned no point (status: {problem.status}){self.parts[0].data.advice}"
            )
        weights = _on_simplex(np.array([np.ravel(cone.dual_value)[0] for cone in cones]))
        # Multipliers are less accurate than the value, so the model is solved afresh at them.
        outcome = run(self.at(weights), Cvxpy(solver), Goal(gap / 10))
        return (
            weights,
            outcome,
            float(self.duals(Answer(beta.value / unit, outcome.answer.intercept)).min()),
        )

    def by_smo(self, gap: float) -> tuple[Floats, Outcome, float]:
        """A quasi-Newton search over the weights, then cutting planes if it meets a kink."""
        search = _Search(self, gap)
        weights = np.full(len(self.parts), 1 / len(self.parts))
        with suppress(StopIteration):
            optimize.minimize(
                search.value_and_slope,
                weights,
                jac=True,
                method="SLSQP",
                bounds=optimize.Bounds(0, 1),
                options={"ftol": 1e-16, "maxiter": 100},
                constraints=optimize.LinearConstraint(np.ones(len(weights)), 1, 1),
            )
            for _ in range(300):
                search.value_and_slope(search.most_promising)
        return search.weights, search.best, search.lower

    def solve(self, solver: str, gap: float) -> Mixture:
        began = time.perf_counter()
        if solver != "smo" and (reason := Cvxpy(solver).refusal(self.first)):
            raise InputError(f'solver must be "smo" or a cone solver, got {solver!r}: {reason}')
        weights, outcome, lower = (
            self.by_smo(gap) if solver == "smo" else self.by_cvxpy(solver, gap)
        )
        certificate = replace(outcome.certificate, dual=lower)
        complaint = Goal(gap).complaint(certificate, Stop.STALLED)
        solution = replace(
            outcome.solution(),
            solver=solver,
            converged=not complaint,
            message=complaint or "converged",
        )
        return Mixture(weights, solution.kernel, solution, certificate, time.perf_counter() - began)


class _Search:
    """Each SVM solved gives an upper bound, and a plane under the optimum as a function of μ."""

    best: Outcome
    weights: Floats
    most_promising: Floats

    def __init__(self, problem: _Problem, gap: float) -> None:
        self._problem, self._gap, self._planes = problem, gap, list[Floats]()
        self.lower, self._scale = -np.inf, 1.0

    def value_and_slope(self, point: Floats) -> tuple[float, Floats]:
        """Raises `StopIteration` once the bounds meet."""
        weights = _on_simplex(point)
        instance = self._problem.at(weights)
        start = self.best.start if self._planes else None
        outcome = run(instance, choose(None, instance), Goal(self._gap * 1e-4), start)
        if not self._planes:
            self._scale = outcome.certificate.scale or 1.0
        if not self._planes or outcome.certificate.primal < self.best.certificate.primal:
            self.best, self.weights = outcome, weights
        self._planes.append(self._problem.duals(outcome.answer))
        self._raise_lower_bound()
        if Goal(self._gap).met_by(replace(self.best.certificate, dual=self.lower)):
            raise StopIteration
        value = dot(weights, self._planes[-1])
        return value / self._scale, (self._planes[-1] - value) / self._scale

    def _raise_lower_bound(self) -> None:
        """The dual is concave, so any average of the planes is a bound; an LP finds the best."""
        planes = np.array(self._planes)
        count, kernels = planes.shape
        heights = 1e3 * (planes - self.best.certificate.primal) / self._scale
        lowest = optimize.linprog(
            np.append(np.zeros(kernels), 1),
            np.column_stack([heights, -np.ones(count)]),
            np.zeros(count),
            [[1] * kernels + [0]],
            [1],
            [(0, 1)] * kernels + [(None, None)],
        )
        if not lowest.success:
            raise StopIteration
        self.most_promising = lowest.x[:kernels]
        self.lower = max(self.lower, float((_on_simplex(-lowest.ineqlin.marginals) @ planes).min()))


def _on_simplex(point: Floats) -> Floats:
    weights = np.where(point > 1e-12 * point.max(), point, 0.0)
    return weights / weights.sum() if weights.any() else np.full(len(point), 1 / len(point))


def learn_kernel(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernels: Sequence[KernelLike],
    sample_weight: ArrayLike | None = None,
    solver: str = "smo",
    gap: float = DEFAULT_GAP,
) -> Mixture:
    """Find the weighted sum of kernels under which a formulation's optimum is least.

    This is multiple kernel learning. The weights are non-negative and sum to one. A kernel with
    larger values always lowers the optimum, so give kernels whose values k(x, x) are of the same
    size.

    See the guide `selection.md`.

    Args:
        formulation: A formulation that minimises ½‖w‖² plus a loss of one output, such as
            `CSVM(C=1.0)`.
        X: The training rows: an array, a sparse matrix or a DataFrame.
        y: Each row's label or target. Novelty detection takes none.
        kernels: The kernels to combine. Each must be positive semidefinite on X.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        solver: "smo" searches over the weights, and solves the formulation at each step. The name
            of a CVXPY solver for cone programs, such as "clarabel" or "scs", finds the weights from
            one such program.
        gap: The relative duality gap to reach, for the problem over both the weights and the model.

    Returns:
        The weights, the model and a certificate.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import learn_kernel
        >>> _, X, y = datasets.for_task("classification", rows=60)
        >>> mixture = learn_kernel(CSVM(C=10), X, y, kernels=[RBF(0.01), RBF(0.3), RBF(3.0)])
        >>> mixture.weights.round(1).tolist()
        [0.0, 0.4, 0.6]
    """
    mixture = _Problem(formulation, X, y, kernels, sample_weight).solve(
        solver, Goal(gap).gap or 0.0
    )
    if not mixture.solution.converged:
        warnings.warn(
            f"the kernel weights are {mixture.solution.message}", ConvergenceWarning, stacklevel=2
        )
    return mixture


def cross_check_mixture(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    kernels: Sequence[KernelLike],
    sample_weight: ArrayLike | None = None,
    gap: float = DEFAULT_GAP,
) -> Report:
    """Run `learn_kernel` with both "smo" and "clarabel", and compare the answers.

    See the guide `selection.md`.

    Args:
        formulation: A formulation that minimises ½‖w‖² plus a loss of one output, such as
            `CSVM(C=1.0)`.
        X: The training rows: an array, a sparse matrix or a DataFrame.
        y: Each row's label or target. Novelty detection takes none.
        kernels: The kernels to combine. Each must be positive semidefinite on X.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        gap: The relative duality gap to reach, for the problem over both the weights and the model.

    Returns:
        A report, whose `agree` says whether the two answers agree.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import cross_check_mixture
        >>> _, X, y = datasets.for_task("classification", rows=60)
        >>> cross_check_mixture(CSVM(), X, y, kernels=[RBF(0.1), RBF(1.0)]).agree
        True
    """
    problem = _Problem(formulation, X, y, kernels, sample_weight)
    found = {solver: problem.solve(solver, gap) for solver in ("smo", "clarabel")}
    results = [
        Entry(
            name,
            each.certificate,
            each.solution.decision_function(X),
            each.seconds,
            {name},
            name != "smo",
            f"weights {np.round(each.weights, 4).tolist()}",
        )
        for name, each in found.items()
    ]
    title = (
        f"{problem.first.formulation} over {len(kernels)} kernels on {problem.first.size:,} rows"
    )
    return replace(
        report(title, results, Goal(gap)),
        solutions={name: each.solution for name, each in found.items()},
    )
