"""Problems that differ a little, each started from the one before."""

from collections.abc import Sequence

import numpy as np

from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance, Operators
from dualgap.core.start import Start
from dualgap.machines.machine import Machine


class WarmPath:
    """Follows a model's machines, by their numbers, along its parameters. Rising C is best.

    The first problems start from the `opening` machines, if there are any.
    """

    def __init__(self, opening: Sequence[Machine] | None = None) -> None:
        self._machines, self._cost = opening, np.nan
        self._last: dict[int, Instance] = {}

    def next(self, instance: Instance, number: int = 0) -> tuple[Instance, Start | None]:
        """Machine `number`'s next problem, which carries on from the last Kβ, and its start."""
        last = self._last.get(number)
        if last and last.data is instance.data and np.array_equal(last.kept, instance.kept):
            instance = instance.using(Operators(gram=last.gram, outputs=last.outputs))
        instance.outputs  # noqa: B018  (made now, so that a copy for a thread shares it)
        self._last[number] = instance  # only now, as a primal that is refused has just raised
        if self._machines is None or number >= len(self._machines):
            return instance, None
        machine, ratio = self._machines[number], _cost(instance.formulation) / self._cost
        start = machine.as_start(instance.data.size)
        if start.coef.shape[1:] != instance.shape[1:]:  # as when a fold lacks a class
            return instance, None
        return instance, start.scaled(machine.growth(ratio)) if 0 < ratio < np.inf else start

    def solved(self, formulation: Formulation, machines: Sequence[Machine]) -> None:
        self._machines, self._cost = machines, _cost(formulation)


def _cost(formulation: Formulation) -> float:
    cost = getattr(formulation, "C", None)
    return float(cost) if cost is not None and np.ndim(cost) == 0 and cost > 0 else np.nan
