"""A few orthonormal functions for each model: a thin F on which the primal itself can be solved."""

from dataclasses import replace

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dot
from dualgap.core.certificate import Assessment
from dualgap.core.task import Answer, Task
from dualgap.derivation import cone
from dualgap.derivation.bounds import Derived
from dualgap.derivation.risk import Risk, Witness

_MOST_CONSTRAINTS = 32


class Basis:
    """Row k of `coefs[m]` and `outputs[m]` is model m's k-th function."""

    def __init__(self, risk: Risk) -> None:
        self._risk = risk
        self.coefs = [np.zeros((0, span.stop - span.start)) for span in risk.spans]
        self.outputs = list(self.coefs)

    def add(self, direction: Floats, outputs: Floats | None = None) -> bool:
        """Whether it brought anything new. Its `outputs` save a pass, but are less exact."""
        risk, direction, grew = self._risk, direction.copy(), False
        size, outputs = np.abs(direction), None if outputs is None else outputs.copy()
        for span, coefs, known in zip(risk.spans, self.coefs, self.outputs, strict=True):
            for _ in range(2):
                overlap = known @ direction[span]
                direction[span] -= overlap @ coefs
                if outputs is not None:
                    outputs[span] -= overlap @ known
        if outputs is None:
            size, outputs = np.abs(direction), risk.product(direction)
        for m, span in enumerate(risk.spans):
            own, values = direction[span], outputs[span]
            norm2 = dot(own, values)
            if norm2 > 1e3 * EPSILON * dot(size[span], size[span]) * risk.grams[m].diagonal.max():
                self.coefs[m] = np.vstack([self.coefs[m], own / np.sqrt(norm2)])
                self.outputs[m], grew = np.vstack([self.outputs[m], values / np.sqrt(norm2)]), True
        return grew

    def complete(self) -> None:
        """Take every direction that the kernels have."""
        for m, gram in enumerate(self._risk.grams):
            values, vectors = np.linalg.eigh(gram.matrix())
            keep, each = values > 1e-12 * values[-1], np.eye(self.coefs[m].shape[1] // gram.size)
            self.coefs[m] = np.kron((vectors[:, keep] / np.sqrt(values[keep])).T, each)
            self.outputs[m] = np.kron((vectors[:, keep] * np.sqrt(values[keep])).T, each)

    def restrict(self, kept: list[Floats]) -> None:
        """Keep only the span of these functions, which lie in the present one."""
        for m, span in enumerate(self._risk.spans):
            mix = np.linalg.qr(self.outputs[m] @ np.array(kept)[:, span].T)[0].T
            self.coefs[m], self.outputs[m] = mix @ self.coefs[m], mix @ self.outputs[m]

    def solve(self, seconds: float | None = None) -> tuple[Floats, cone.Point]:
        """The best coefficients in the span, and the cone program's point."""
        point = cone.on_subspace(self._risk, self.outputs, seconds)
        parts = np.split(point.own, np.cumsum([len(each) for each in self.coefs])[:-1])
        return np.concatenate(
            [own @ coefs for own, coefs in zip(parts, self.coefs, strict=True)]
        ), point


def restored(risk: Derived, witness: Witness, y: Floats | None = None) -> Witness:
    """The best feasible model near the witness's, if there is one. `y` are the reduction's variables.

    It may scale the model, and move along the few constraints that have no slack.
    """
    basis, qp = Basis(risk), risk.reduction.qp
    basis.add(witness.coef, risk.outputs(witness.coef)[0])
    hard = np.isinf(qp.upper - qp.lower) & (qp.ridge == 0) & (np.diff(qp.M.indptr) > 0)
    chosen = np.flatnonzero(hard if y is None or hard.sum() <= 4 else hard & (y != 0))
    for k in chosen if len(chosen) <= _MOST_CONSTRAINTS else ():
        line = qp.M[:, [k]].toarray().ravel()
        basis.add(line, risk.lasting_product(line))
    coef, point = basis.solve()
    return Witness(coef, point.x, witness.z) if point.status == "solved" else witness


def from_dual_point(task: Task, beta: Floats, intercept: Floats | float) -> Answer:
    """The answer that goes with every model's β, as a general solver found them."""
    risk = task.instance.risk
    if risk.ridged and risk.models == 1:
        witness = risk.witness(beta / risk.curvature[0], intercept, beta)
        if risk.upper(witness, beta).valid:
            return answer_of(task, witness, 0)
    witness = restored(risk, Witness(beta, np.zeros(len(risk.q)), None))
    return answer_of(task, replace(witness, z=risk.multipliers_for(beta, witness.coef)), 0)


def starting_point(task: Task) -> Floats | None:
    """The task's start, laid out as g is."""
    risk = task.instance.risk
    if task.start is None or task.start.shape != risk.reading.g[0].shape:
        return None
    return np.append(task.start, np.zeros(risk.size - task.start.size))


def priced_gap(found: Assessment) -> float:
    """A guide to progress: the relative gap, were broken constraints merely charged for."""
    return found.derived.priced_gap if found.derived else found.certificate.proven_gap


def answer_of(task: Task, witness: Witness, iterations: int) -> Answer:
    risk = task.instance.risk
    return Answer(
        risk.main(witness.coef),
        next(risk.intercepts(witness.x))[()],
        iterations=iterations,
        witness=witness,
    )
