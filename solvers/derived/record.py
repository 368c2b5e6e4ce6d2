"""The best primal point and the best dual point so far, which need not come from the same step."""

import math

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.core.task import Answer, Task
from dualgap.proof.lower import lower_bound
from dualgap.proof.risk import Witness
from dualgap.proof.upper import upper_bound
from dualgap.solvers.derived.basis import answer_of


class Record:
    """`earlier` is another solver's best answer."""

    def __init__(self, task: Task, earlier: Answer | None = None) -> None:
        self._task, self._risk, self._earlier = task, task.instance.risk, earlier
        risk = self._risk
        self.witness = Witness(np.zeros(risk.size), np.zeros(len(risk.q)), np.zeros(len(risk.b)))
        self._upper, self._lower = math.inf, -math.inf
        self.steps = earlier.iterations if earlier else 0
        if earlier and earlier.witness:
            self.offer(earlier.witness.coef, earlier.witness.x, earlier.witness.z)

    @property
    def feasible(self) -> bool:
        """Whether any model has met the constraints."""
        return self._upper < math.inf

    def offer(self, coef: Floats, x: Floats, *multipliers: Floats | None) -> None:
        risk, z = self._risk, self.witness.z
        given = [each for each in multipliers if each is not None]
        for candidate in given:
            lower = lower_bound(risk, Witness(coef, x, candidate))
            if lower.value - lower.rounding >= self._lower:
                z, self._lower = lower.z, lower.value - lower.rounding
        assert z is not None
        upper = upper_bound(risk, Witness(coef, x, z), risk.beta(z))
        value = upper.estimate + upper.rounding if upper.valid else math.inf
        if value <= self._upper:
            self.witness, self._upper = Witness(coef, x, z), value
        else:
            self.witness = Witness(self.witness.coef, self.witness.x, z)

    def answer(self) -> Answer:
        return answer_of(self._task, self.witness, self.steps)

    def best(self) -> Answer:
        """That, or the earlier answer if it is still the better."""
        answers = [self.answer(), *filter(None, [self._earlier])]
        return min(answers, key=lambda each: self._task.assess(each).certificate.proven_gap)
