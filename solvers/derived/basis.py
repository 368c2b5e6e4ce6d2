"""A few orthonormal functions for each model: a thin F on which the primal itself can be solved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, dense, dot
from dualgap._support.threads import interruptible
from dualgap.core.task import Answer, Task
from dualgap.derivation import cone
from dualgap.derivation.completion import completed, multipliers_for
from dualgap.derivation.derived import Derived
from dualgap.gram import Gram
from dualgap.gram.base import Features
from dualgap.problems import best_intercept
from dualgap.proof.kernel_risk import KernelRisk, Witness
from dualgap.proof.upper import upper_bound

_MOST_CONSTRAINTS = 32
# Shares of the largest entry of w, with the features scaled alike, under which an entry may be zero.
_TRACES = 1e-5, 1e-6, 1e-7, 1e-9


def singular_factor(features: Features) -> tuple[Floats, Floats]:
    """X = UΣVᵀ gives F = UΣ, whose columns are the functions with the coefficients UΣ⁻¹.

    Unlike a factor of XXᵀ, it keeps features whose units are small.
    """
    X = dense(features.packed.matrix[features.rows])
    U, singular, _ = interruptible(lambda: np.linalg.svd(X, full_matrices=False))
    kept = singular > 1e-10 * singular.max(initial=0.0)
    return U[:, kept] * singular[kept], U[:, kept] / singular[kept]


def _all_functions(gram: Gram, quadratic: bool) -> tuple[Floats, Floats]:
    """The coefficients and the outputs of functions that span the kernel's, a row for each."""
    if not quadratic:
        signs = np.vstack([np.eye(gram.size), -np.eye(gram.size)])
        return signs, signs @ gram.matrix()
    if (features := gram.features) is not None and features.width < gram.size:
        F, to_coef = singular_factor(features)
        return to_coef.T, F.T
    values, vectors = np.linalg.eigh(gram.matrix())
    roots, keep = np.sqrt(np.abs(values)), values > 1e-13 * values[-1]
    return (vectors[:, keep] / roots[keep]).T, (vectors[:, keep] * roots[keep]).T


class Basis:
    """Row k of `coefs[m]` and `outputs[m]` is model m's k-th function."""

    def __init__(self, risk: Derived) -> None:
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
            coefs, outputs = _all_functions(gram, self._risk.quadratic)
            each = np.eye(self.coefs[m].shape[1] // gram.size)
            self.coefs[m], self.outputs[m] = np.kron(coefs, each), np.kron(outputs, each)

    def restrict(self, kept: list[Floats]) -> None:
        """Keep only the span of these functions, which lie in the present one."""
        for m, span in enumerate(self._risk.spans):
            mix = np.linalg.qr(self.outputs[m] @ np.array(kept)[:, span].T)[0].T
            self.coefs[m], self.outputs[m] = mix @ self.coefs[m], mix @ self.outputs[m]

    def program(self) -> cone.Thin:
        """The primal on these functions."""
        return cone.on_subspace(self._risk, self.outputs)

    def witness(self, point: cone.Point) -> Witness:
        """From a point of its `program`."""
        return Witness(self.coef(point.own), point.x, point.z)

    def coef(self, weights: Floats) -> Floats:
        """The coefficients of the functions' sum with these weights."""
        parts = np.split(weights, np.cumsum([len(each) for each in self.coefs])[:-1])
        return np.concatenate([own @ coefs for own, coefs in zip(parts, self.coefs, strict=True)])


def restored(
    risk: Derived, witness: Witness, y: Floats | None = None, others: Sequence[Floats] = ()
) -> Witness:
    """The best feasible model near the witness's, if there is one. `y` are the reduction's variables.

    It may scale the model, and move along the `others` and the few constraints that have no slack.
    """
    basis, qp = Basis(risk), risk.reduction.qp
    for other in others:
        basis.add(other)
    basis.add(witness.coef, None if others else risk.outputs(witness.coef)[0])
    hard = np.isinf(qp.upper - qp.lower) & (qp.ridge == 0) & (np.diff(qp.M.indptr) > 0)
    chosen = np.flatnonzero(hard if y is None or hard.sum() <= 4 else hard & (y != 0))
    for k in chosen if len(chosen) <= _MOST_CONSTRAINTS else ():
        line = qp.M[:, [k]].toarray().ravel()
        basis.add(line, risk.lasting_product(line))
    return _best_on(basis, witness)


def rescaled(risk: Derived, witness: Witness) -> Witness:
    """The best multiple of each model, with the best x for those. It keeps any zeros."""
    basis = Basis(risk)
    basis.add(witness.coef)
    return _best_on(basis, witness)


def _best_on(basis: Basis, witness: Witness) -> Witness:
    """The witness with the best model and x that the basis has, if any is feasible."""
    point = basis.program().solve()
    if point.status != "solved":
        return witness
    return Witness(basis.coef(point.own), point.x, witness.z)


def with_exact_zeros(task: Task, answer: Answer) -> Answer:
    """The answer without the traces that a solver leaves in w, if it is still good enough."""
    if answer.witness is None or not task.instance.reading.has_coordinates:
        return answer
    if answer.witness.plane is not None:  # its slopes have shown which entries are zero
        return answer
    risk, witness = task.instance.risk, answer.witness
    sizes, tried = np.abs(witness.coef) * risk.coordinates, None
    for share in _TRACES:
        traces = (sizes > 0) & (sizes < share * sizes.max())
        if not traces.any() or not task.accepts(answer) or task.out_of_time:
            break
        if tried == traces.sum():
            continue
        tried = traces.sum()
        zeroed = replace(witness, coef=witness.coef * ~traces)
        for mended in (lambda each: each, partial(rescaled, risk)):
            other = answer_of(task, mended(zeroed), answer.iterations)
            if task.accepts(other := replace(other, dual_point=answer.dual_point)):
                return other
    return answer


def from_dual_point(
    task: Task, beta: Floats, intercept: Floats | float, coef: Floats | None = None
) -> Answer:
    """The answer that goes with every model's β, as a general solver found them.

    `coef` gives that solver's own w, if it has one. β says nothing of w where ‖w‖ is not priced.
    """
    risk = task.instance.risk
    beta = beta / risk.dual_units
    if risk.is_ridge and risk.models == 1:
        witness = completed(risk, beta / risk.curvature[0], intercept, beta)
        if upper_bound(risk, witness, beta).valid:
            return answer_of(task, witness, 0)
    others = [] if coef is None else [coef / risk.entry_units]
    witness = restored(risk, Witness(beta, np.zeros(len(risk.q)), None), others=others)
    return answer_of(task, replace(witness, z=multipliers_for(risk, beta, witness.coef)), 0)


def starting_point(task: Task, risk: KernelRisk) -> Floats | None:
    """The last answer's coefficients, or else the task's start; laid out as g is, in the risk's units."""
    earlier = (task.best.latest and task.best.latest.answer.witness) or task.witness
    if earlier is not None:
        return earlier.coef * task.instance.risk_of(earlier).entry_units / risk.entry_units
    if task.start is None:
        return None
    return np.append(task.start, np.zeros(risk.size - task.start.size)) / risk.unit


def sparser(task: Task, answer: Answer, direction: Floats | None) -> Answer:
    """The best model along a direction, if it is good enough. A mixture has the support of all its parts."""
    if direction is None or answer.witness is None:
        return answer
    witness = Witness(direction, np.zeros(len(answer.witness.x)), answer.witness.z)
    other = answer_of(task, restored(task.instance.risk, witness), answer.iterations)
    return other if task.accepts(other) else answer


def fallback_for(task: Task) -> Callable[[], Answer] | None:
    """What gives the start, or else w = 0, as an answer; unless that would take a long search."""
    instance, start, witness = task.instance, task.start, task.witness
    if witness is not None:
        return lambda: answer_of(task, witness, 0)
    if start is not None and "tube_lp" in instance.by_hand:
        return partial(_in_tube, task, start)
    if start is not None:
        qp = instance.box_qp
        return (lambda: task.answer(qp.start(start))) if qp and qp.groups else None

    def zero() -> Answer:
        if not instance.prover.takes_witness:
            return Answer(np.zeros(instance.shape), 0.0)
        sizes = instance.risk.size, len(instance.risk.q), len(instance.risk.b)
        return answer_of(task, Witness(*map(np.zeros, sizes)), 0)

    return zero


def _in_tube(task: Task, coef: Floats) -> Answer:
    """A linear program's model, with the best intercept and the best dual point so far."""
    lp, best = task.instance.tube_lp, task.best.narrowest
    assert lp is not None
    dual_point = best.answer.beta if best and best.certificate.dual > 0 else np.zeros(len(coef))
    return Answer(coef, best_intercept(lp, task.outputs(coef)), dual_point=dual_point)


def answer_of(task: Task, witness: Witness, iterations: int) -> Answer:
    risk, point = task.instance.risk_of(witness), None
    witness = replace(witness, coef=risk.canonical(risk.projected(witness.coef)))
    if not risk.quadratic:
        assert witness.z is not None
        point = risk.main(task.instance.risk.beta(witness.z) * risk.dual_units)
    coef, intercept = risk.unit * risk.main(witness.coef), next(risk.intercepts(witness.x))[()]
    return Answer(coef, intercept, iterations=iterations, dual_point=point, witness=witness)
