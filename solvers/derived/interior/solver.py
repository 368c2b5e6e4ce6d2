"""From a risk to the cone program on its thin F, and from that program's points to answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Mask, dot, largest
from dualgap._support.threads import raise_if_cancelled
from dualgap.core.driver import Method, Stall, Steps
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.derivation import cone
from dualgap.derivation.derived import Derived
from dualgap.proof.kernel_risk import Witness
from dualgap.solvers.base import Iterative
from dualgap.solvers.derived.basis import answer_of, rescaled, restored
from dualgap.solvers.derived.factors import WIDEST_SYSTEM, Factor, thin_factors
from dualgap.solvers.derived.interior.barriers import SCALINGS
from dualgap.solvers.derived.interior.newton_system import (
    Link,
    with_equalities,
    with_short_cone_rows,
)
from dualgap.solvers.derived.interior.path import CentralPath, Iterate
from dualgap.solvers.derived.rays import check_feasible
from dualgap.solvers.derived.subspace import Subspace, from_start

# By this gap the multipliers, and the entries of w, that are on their way to zero stand out.
_GAP_FOR_ZEROS, _TRIES_FOR_ZEROS = 1e-8, 3
# In standard units. Beyond this μ, the normal equations have lost all their digits.
_LEAST_MU = 1e-16
# In standard units. Multipliers this large are more likely a ray than an optimum's.
_DIVERGING = 1e7


@dataclass(frozen=True)
class Interior(Subspace):
    """The solver "interior": an interior-point method for a primal whose dual is derived.

    Each step solves one dense linear system as large as the rank of K, so it needs few rows or a
    kernel of low rank. It takes no power cones or semidefinite ones.

    See the guide `solvers.md`.

    Args:
        then: The solver that takes over if this one falls short of the gap. None means
            `Subspace()`.
    """

    then: Iterative | None = None

    @property
    def name(self) -> str:
        return "interior"

    def engines(self, instance: Instance) -> set[str]:
        return {"interior"}

    def refusal(self, instance: Instance) -> str | None:
        if reason := super().refusal(instance):
            return reason
        if any(type(each) not in SCALINGS for each in instance.risk.cones.curved):
            return "it does not take power cones or semidefinite ones"
        if thin_factors(instance.risk) is None:
            return "the kernel's rank on these rows is too high for it"
        return None

    def methods(self, task: Task) -> Iterator[Method]:
        risk, other = task.instance.risk, self.then or Subspace()
        # The central path has its own start, so a given one is first left to the other solver.
        is_warm = task.start is not None and not risk.reading.goes_beyond_rows
        yield from other.methods(task) if is_warm else from_start(task)
        if (factors := thin_factors(risk)) is not None:
            yield Method(_steps(task, _OnFactors(risk, factors)), patience=3)
        if not is_warm:
            yield from other.methods(task)


class _OnFactors:
    """The risk as a cone program in g, w and x, and its central `path`."""

    def __init__(self, risk: Derived, factors: list[Factor]) -> None:
        self._risk, self._factors = risk, factors
        outputs = np.bincount([each.model for each in risk.functions])
        self._thin = thin = cone.with_weights(risk, (outputs * [f.rank for f in factors]).tolist())
        # Each model's w is in the units of its t.
        scaled = [each.F * thin.units[thin.width + model] for model, each in enumerate(factors)]
        self._links, end = list[Link](), risk.size
        for model, _, entries in risk.functions:
            weights = slice(end, end := end + factors[model].rank)
            self._links.append(Link(scaled[model], entries, weights))
        program = with_short_cone_rows(thin.program)
        if any(sparse.issparse(each.F) for each in factors):
            E = sparse.vstack([_as_equalities(each, len(program.q)) for each in self._links], "csr")
            program, ties = with_equalities(program, E), np.flatnonzero(np.diff(E.indptr) > 2)
            self.path = CentralPath(program, [], ties)
        else:
            self.path = CentralPath(program, self._links, np.zeros(0, np.int64))
        self._rows = thin.rows + len(program.b) - len(thin.program.b)

    def multipliers(self, iterate: Iterate) -> Floats:
        return iterate.point.z[self._rows]

    def witness(self, iterate: Iterate) -> Witness:
        risk, units = self._risk, self._thin.units
        v, coef = units * iterate.point.v[: len(units)], np.zeros(risk.size)
        for (model, _, entries), link in zip(risk.functions, self._links, strict=True):
            factor = self._factors[model]
            coef[entries][factor.centres] = factor.to_coef @ v[link.weights]
        return Witness(coef, v[self._thin.width :], self.multipliers(iterate))


def _as_equalities(link: Link, variables: int) -> sparse.csr_array:
    """The rows of Fw − g."""
    every = sparse.eye_array(variables, format="csr")
    return sparse.csr_array(link.F) @ every[link.weights] - every[link.values]


def _steps(task: Task, on_factors: _OnFactors) -> Steps:
    path = on_factors.path
    if path.system.width > WIDEST_SYSTEM:
        return Stop.STALLED
    wanted = _GAP_FOR_ZEROS if task.goal.gap is None else min(task.goal.gap, _GAP_FOR_ZEROS)
    has_stalled, iterates = Stall(patience=8, share=0.9), list[Iterate]()
    tries_left, count = _TRIES_FOR_ZEROS, 0
    for count, iterate in enumerate(path, 1):
        raise_if_cancelled()
        _offer(task, partial(on_factors.witness, iterate))
        iterates = [*iterates[-9:], iterate]
        # A certificate costs as much as several steps, so it waits until it can succeed.
        is_close = iterate.gap <= wanted and iterate.violation <= 1e-8
        is_last, tries_left = task.exhausted(count), tries_left - is_close
        if is_close or is_last:
            yield from _answers(task, on_factors, iterates, count, is_last or tries_left <= 0)
        if largest(iterate.point.z) > _DIVERGING and iterate.violation > 1e-8:
            check_feasible(task, on_factors.multipliers(iterate), last_resort=False)
        if has_stalled(iterate.gap, iterate.violation + 1e-12) or 0 < iterate.mu < _LEAST_MU:
            break
    gaps = [each.gap for each in iterates]
    if min(gaps, default=1.0) < 1e-2:
        yield from _answers(task, on_factors, iterates[: np.argmin(gaps) + 1], count, settle=True)
    return Stop.STALLED


def _offer(task: Task, witness: Callable[[], Witness]) -> None:
    risk = task.instance.risk
    task.offer(lambda: risk.unit * risk.main(witness().coef), witness)


def _answers(
    task: Task, on_factors: _OnFactors, iterates: list[Iterate], count: int, settle: bool
) -> Iterator[Answer]:
    """The last iterate with exact zeros, if the certificate accepts it; or to `settle`, as it is."""
    risk, last = task.instance.risk, on_factors.witness(iterates[-1])
    earlier = [each for each in iterates if each.mu >= 100 * iterates[-1].mu]
    for witness in _simpler(risk, last, on_factors.witness(earlier[-1])) if earlier else [last]:
        if task.out_of_time:
            break
        if task.accepts(answer := _with_dual_point(task, witness, count)):
            yield answer
    if settle:
        yield _with_dual_point(task, last, count)


def _with_dual_point(task: Task, witness: Witness, count: int) -> Answer:
    """The coefficients may be on the factor's pivots, so it is β that shows the support vectors."""
    assert witness.z is not None
    risk = task.instance.risk
    beta = risk.main(risk.beta(witness.z) * risk.dual_units)
    return replace(answer_of(task, witness, count), dual_point=beta)


def _vanishing(now: Floats, earlier: Floats) -> Mask:
    """While μ falls a hundredfold, what tends to zero shrinks as μ or √μ does. The rest has settled."""
    return np.abs(now) <= 0.25 * np.abs(earlier)


def _simpler(risk: Derived, witness: Witness, earlier: Witness) -> Iterator[Witness]:
    """The witness with exact zeros in its multipliers and in w, in each form that is worth trying."""
    assert witness.z is not None
    assert earlier.z is not None
    idle = np.zeros(len(witness.z), bool)
    idle[risk.cones.inequalities] = _vanishing(witness.z, earlier.z)[risk.cones.inequalities]
    z, extensions = witness.z * ~idle, risk.reading.extensions
    if not any(extensions):
        yield from _along_beta(risk, replace(witness, z=z))
    unused = risk.coordinates & _vanishing(witness.coef, earlier.coef)
    yield (zeroed := replace(witness, coef=witness.coef * ~unused, z=z))
    if unused.any():
        yield rescaled(risk, zeroed)


def _along_beta(risk: Derived, witness: Witness) -> Iterator[Witness]:
    """The same models as sums over their support vectors: at the optimum w = κFᵀβ, for some κ."""
    assert witness.z is not None
    beta, g = risk.beta(witness.z), risk.outputs(witness.coef)[0]
    overlaps = np.array([dot(beta[span], g[span]) for span in risk.spans])
    if (overlaps > 0).all():
        kappa = risk.norms(witness.coef, g) ** 2 / overlaps
        yield replace(witness, coef=risk.by_model(kappa) * beta)
        if risk.models == 1:
            yield restored(risk, replace(witness, coef=beta))
