"""Holds each part of a derivation that was written by hand against the primal.

A statement is judged by its own optimum, between bounds that are checked like a certificate's.
An outside solver's status is never held against it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dualgap._support.arrays import dot, largest
from dualgap.checking.agreement import Agreement, Entry
from dualgap.core.assessment import assess
from dualgap.core.formulation import VALUES, written
from dualgap.core.instance import Dataset, Instance
from dualgap.core.task import Answer, Task
from dualgap.errors import InputError
from dualgap.kernels import Precomputed
from dualgap.solvers import Cvxpy

#: For each statement, the route that solves it and nothing else.
SOLVED_BY = {
    "dual": "clarabel-dual",
    "box_qp": "smo",
    "linear_system": "direct",
    "tube_lp": "generation",
}
_PROBED_ROWS = 300
# With a small kernel the limits on the multipliers bind, and with a large one βᵀKβ matters.
_PROBED_SCALES = (0.1, 2.0)


def by_hand(instance: Instance) -> list[str]:
    """The methods beside the primal that dualgap's own tests do not vouch for."""
    formulation = instance.formulation
    names = [name for name in (*SOLVED_BY, *VALUES) if written(formulation, name)]
    if instance.trusted:
        ours = (getattr(formulation, name).__module__.startswith("dualgap.") for name in names)
        names = [name for name, is_ours in zip(names, ours, strict=True) if not is_ours]
    return names


def probes(instance: Instance) -> Iterator[Instance]:
    """The same formulation under kernels at which the penalty and the loss both matter.

    A dual is the dual for any K. At an extreme C one of its terms is too small to check, or one of
    its limits is idle; with K scaled to match, a misprint in either moves the optimum.
    """
    chosen = np.unique(np.linspace(0, instance.size - 1, _PROBED_ROWS).astype(np.int64))
    K, every = instance.gram.square(chosen), np.arange(len(chosen))
    K = K / (largest(K) or 1.0) + np.eye(len(K)) / 10
    given = {name: column[chosen] for name, column in instance.given.items()}

    def under(scale: float) -> Instance:
        data, y, s = (
            Dataset(scale * K, Precomputed(), given),
            instance.y[chosen],
            instance.s[chosen],
        )
        return Instance(instance.formulation, data, every, y, s, instance.classes)

    try:
        risk = under(1.0).risk
    except (ValueError, IndexError):  # the primal needs these very rows, or their features
        return
    count = risk.models
    costs = np.abs(risk.q) + risk.P.diagonal()
    loss = (costs[count:].sum() + np.abs(risk.h).sum()) / risk.rows
    balanced = 1.0
    if loss and costs[0]:
        balanced = max(risk.curvature[0] / loss, (abs(risk.q[0]) / loss) ** (1 + risk.quadratic))
    yield from (under(factor * balanced) for factor in _PROBED_SCALES)


class Programs:
    """Judges the CVXPY programs behind the outside solvers' routes, each at most once."""

    def __init__(self, agreement: Agreement) -> None:
        self._agreement, self._faults = agreement, dict[str, str | None]()
        #: The sides whose optimum has been found to be the certified one.
        self.confirmed: set[str] = set()

    def fault(self, solver: Cvxpy, task: Task, entry: Entry | None) -> str | None:
        """What is wrong with the program that a route solved. `entry` is None if it found no point."""
        claimed = entry.outcome.answer.objective if entry and entry.outcome else None
        if entry and self._agreement.certifies(entry) and self._agreement.pins(claimed, claimed):
            self.confirmed.add(solver.side)
            return None
        if solver.side not in self._faults:
            self._faults[solver.side] = self._checked(solver, task)
        return self._faults[solver.side]

    def _checked(self, solver: Cvxpy, task: Task) -> str | None:
        agreement, instance = self._agreement, task.instance
        low, high, answer = solver.enclosed(task)
        if fault := agreement.contradiction(low, high):
            return f"the program it solved {fault}"
        if answer is None or not agreement.pins(low, high):
            return None
        self.confirmed.add(solver.side)
        # Where the model is read from names that were written by hand, those can be wrong too.
        named = not instance.derives or (
            solver.side == "dual" and written(instance.formulation, "dual") and instance.risk.ridged
        )
        certificate = assess(instance, answer).certificate
        measurable = certificate.gap < np.inf or not (instance.derives or agreement.zero)
        if named and measurable and agreement.decisive and not agreement.explains(certificate):
            return f"the model at its optimum has a relative gap of {certificate.relative_gap:.1e}"
        return None


def misprints(agreement: Agreement, names: list[str]) -> dict[str, str]:
    """What is wrong with each of these NumPy methods that the derived bounds refute."""
    outcome, faults = agreement.best.outcome, {}
    assert outcome is not None
    instance, found, proof = outcome.task.instance, outcome.assessment, outcome.certificate
    formulation, y, s, answer = instance.formulation, instance.y, instance.s, outcome.answer

    def dual_value(point: np.ndarray) -> float:
        if instance.quadratic:
            return formulation.dual_value(point, dot(point, instance.correlations(point)), y, s)  # type: ignore[attr-defined]
        return formulation.dual_value(point / max(1.0, largest(instance.correlations(point))), y, s)  # type: ignore[attr-defined]

    values = {}
    if "primal_value" in names:
        coef, b = answer.coef.ravel(), answer.intercept
        penalty = dot(coef, found.outputs.ravel()) if instance.quadratic else np.abs(coef).sum()
        value = formulation.primal_value(penalty, found.outputs + b, y, s)
        values["primal_value"] = value + formulation.intercept_price(s) * np.sum(b), proof.primal
    if "dual_value" in names:
        values["dual_value"] = dual_value(found.beta), proof.dual
    for name, (theirs, ours) in values.items():
        if np.isfinite(ours) and not abs(ours - theirs) <= agreement.margin + abs(proof.gap):
            faults[name] = f"it gives {theirs:.10g}, where the primal as written gives {ours:.10g}"

    if "repair" in names and not faults:
        for factor, shift in (1.0, 0.0), (1.1, 0.0), (3.0, 0.0), (1.0, 0.05), (1.0, -0.05):
            point = formulation.repair(factor * found.beta + shift * largest(found.beta), y, s)
            if (factor, shift) == (1, 0) and largest(point - found.beta) > 1e-3 * largest(
                found.beta
            ):
                faults["repair"] = "it moves the optimal point, which is feasible"
            elif "dual_value" in names:
                if (value := dual_value(point)) > agreement.upper + agreement.margin:
                    faults["repair"] = (
                        f"it accepts a point whose dual value {value:.10g} exceeds the optimum"
                    )
            elif _is_infeasible(instance, replace(answer, dual_point=point, witness=None)):
                faults["repair"] = "it accepts a point that is not feasible"
    return faults


def _is_infeasible(instance: Instance, answer: Answer) -> bool:
    """Only where multipliers follow from β exactly does a move show that β was infeasible."""
    try:
        exact = instance.risk.polyhedral and instance.risk.reduction.by_coefficients
        return exact and assess(instance, answer).certificate.infeasibility > 1e-3
    except InputError:
        return False
