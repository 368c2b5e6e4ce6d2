"""One trained binary classifier or regressor."""

from dataclasses import dataclass

import numpy as np

from dualgap.arrays import Floats, Indices
from dualgap.certificate import Certificate
from dualgap.dataset import Dataset
from dualgap.formulations import NuSVM
from dualgap.kernels import Kernel
from dualgap.running import Outcome


@dataclass(frozen=True, eq=False)
class Machine:
    """f(x) = Σ coef k(X[rows], x) + intercept: a solution divided by `margin`."""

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

    @classmethod
    def constant(cls, kernel: Kernel, value: float) -> "Machine":
        return cls(kernel, np.zeros(0, np.int64), np.zeros(0), value)

    @classmethod
    def of(cls, outcome: Outcome) -> "Machine":
        instance, answer, margin = outcome.task.instance, outcome.answer, 1.0
        if isinstance(instance.formulation, NuSVM) and not outcome.zero_optimum:
            negative, positive = outcome.assessment.multipliers
            margin = (negative - positive) / 2 if negative > positive else 1.0
        used = np.flatnonzero(answer.coef)
        return cls(
            instance.data.kernel, instance.kept[used], answer.coef[used] / margin,
            answer.intercept / margin, margin, outcome.certificate, answer.iterations,
            int(np.count_nonzero(outcome.assessment.bounded)), outcome.converged, outcome.complaint,
        )  # fmt: skip

    def on_training_rows(self, data: Dataset, rows: Indices) -> Floats:
        return data.gram.product(rows, self.rows, self.coef) + self.intercept

    def as_start(self, size: int) -> Floats:
        start = np.zeros(size)
        start[self.rows] = self.coef * self.margin
        return start
