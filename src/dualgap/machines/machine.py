"""One trained binary classifier or regressor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, Indices, PerMachine, dot
from dualgap.core.assessment import Assessment
from dualgap.core.instance import Dataset
from dualgap.core.solution import Outcome
from dualgap.formulations import NuSVM
from dualgap.gram import Definiteness
from dualgap.kernels import Kernel
from dualgap.proof.certificate import Certificate


def unpacked(machines: Sequence["Machine"]) -> list["Machine"]:
    return [part for machine in machines for part in machine.parts or [machine]]


def normaliser(found: Assessment) -> PerMachine:
    """What LIBSVM divides the model by: ρ, unless there is none or it is lost in rounding."""
    if "rho" not in found.variables or type(found.instance.formulation).primal is not NuSVM.primal:
        return 1.0
    rho = found.variables["rho"]
    return np.where((rho > 0) & ~found.certificate.vanishes, rho, 1.0)[()]


def no_bounds(data: Dataset) -> Certificate:
    """For a machine that there was no time to train."""
    convex = data.definiteness != Definiteness.INDEFINITE
    return Certificate(np.inf, -np.inf, 0.0, np.inf, 0.0, data.definiteness, convex)


@dataclass(frozen=True, eq=False)
class Machine:
    """f(x) = Σ coef k(X[rows], x) + intercept: a solution divided by `margin`.

    A low-rank machine's rows are its landmarks, and it keeps its `dual_point` as (rows, β).
    A problem with several outputs, or thresholds, has a machine for each in `parts`.
    """

    kernel: Kernel
    rows: Indices
    coef: Floats
    intercept: float
    margin: float = 1.0
    certificate: Certificate | None = None
    iterations: int = 0
    bounded: int = 0
    converged: bool = True
    complaint: str | None = None
    norm2: float = 0.0
    dual_point: tuple[Indices, Floats] | None = None
    parts: tuple["Machine", ...] = ()

    @classmethod
    def constant(cls, kernel: Kernel, value: float) -> "Machine":
        return cls(kernel, np.zeros(0, np.int64), np.zeros(0), value)

    @classmethod
    def untrained(cls, data: Dataset) -> "Machine":
        return replace(
            cls.constant(data.kernel, 0.0),
            certificate=no_bounds(data),
            converged=False,
            complaint="max_time ran out before training began",
        )

    @classmethod
    def of(cls, outcome: Outcome) -> "Machine":
        instance, answer = outcome.task.instance, outcome.answer
        margin = float(normaliser(outcome.assessment))
        point, bounded = None, int(np.count_nonzero(outcome.assessment.bounded))
        if answer.landmarks is not None:
            pulling = np.flatnonzero(answer.start)
            point = instance.kept[pulling], answer.start[pulling]
        record = (
            outcome.certificate,
            answer.iterations,
            bounded,
            outcome.converged,
            outcome.complaint,
        )
        norm2 = dot(answer.coef.ravel(), outcome.assessment.outputs.ravel())

        def machine(coef: Floats, intercept: float) -> Machine:
            used = coef.nonzero()[0]
            model = instance.kept[used], coef[used] / margin, float(intercept) / margin
            return cls(instance.data.kernel, *model, float(margin), *record, norm2, point)  # type: ignore[arg-type]

        if answer.coef.ndim > 1:
            intercepts = np.broadcast_to(answer.intercept, answer.coef.shape[1])
            outputs = map(machine, answer.coef.T, intercepts)
            return replace(machine(np.zeros(0), 0.0), parts=tuple(outputs))
        whole = machine(answer.coef, answer.intercept)
        if instance.labels != "levels":
            return whole
        thresholds = np.ravel(outcome.assessment.variables["thresholds"])
        parts = (machine(answer.coef, answer.intercept - each) for each in thresholds)
        return replace(whole, parts=tuple(parts))

    def on_training_rows(self, data: Dataset, rows: Indices) -> Floats:
        own = data if data.kernel == self.kernel else data.with_kernel(self.kernel)
        return own.gram.product(rows, self.rows, self.coef) + self.intercept

    def grown(self, ratio: float) -> "Machine":
        """A start for `ratio` times the C: bounded coefficients grow with C, and free ones do not."""
        if self.dual_point:
            return self
        if ratio < 1:
            return (
                replace(self, coef=ratio * self.coef) if 2 * self.bounded > len(self.rows) else self
            )
        if not self.certificate or self.norm2 <= 0:
            return self
        best_multiple = self.certificate.dual / self.norm2 + 0.5
        return replace(self, coef=ratio * self.coef) if best_multiple > (1 + ratio) / 2 else self

    def on_all_rows(self, size: int) -> Floats:
        """The solution's coefficients, before their division by `margin`."""
        coef = np.zeros(size)
        coef[self.rows] = self.coef * self.margin
        return coef

    def as_start(self, size: int) -> Floats:
        if self.dual_point is None:
            return self.on_all_rows(size)
        return np.bincount(*self.dual_point, minlength=size).astype(float, copy=False)
