"""SMO in a page of NumPy: for reading, for teaching, and as a second witness."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, largest
from dualgap.core.driver import Method, Steps
from dualgap.core.goal import Stop
from dualgap.core.instance import Instance
from dualgap.core.task import Task
from dualgap.errors import InputError
from dualgap.problems import BoxQP
from dualgap.solvers.base import BoxSolver

PairRule = Literal["second-order", "first-order", "random"]
_MOST_STEPS = 500_000


class PairStep(NamedTuple):
    """One step of SMO, as `smo_steps` yields it.

    Attributes:
        i: The number of the variable that rose.
        j: The number of the variable that fell.
        length: The amount by which each moved.
        violation: The KKT violation before the step.
        z: All the variables after the step.
    """

    i: int
    j: int
    length: float
    violation: float
    z: Floats


def smo_steps(
    K: Floats, qp: BoxQP, rule: PairRule = "second-order", start: Floats | None = None
) -> Iterator[PairStep]:
    """Yield each step of SMO as a `PairStep`, until the optimality conditions hold to rounding.

    Each step raises one variable and lowers another by the same amount. The one that rises has the
    smallest gradient among those that can rise. `rule` chooses the one that falls.

    See the guide `solvers.md`.

    Args:
        K: The Gram matrix.
        qp: The box QP, such as `CSVM().box_qp(y, s)`.
        rule: "first-order" takes the variable with the largest gradient. "second-order" takes the
            one that would lower the objective most if there were no bounds. "random" takes any that
            lowers it.
        start: Coefficients to start from. None means a feasible point near zero.

    Examples:
        >>> import numpy as np
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.solvers import smo_steps
        >>> X, y = np.array([[0.0], [4.0]]), np.array([-1.0, 1.0])
        >>> for step in smo_steps(X @ X.T, CSVM().box_qp(y, np.ones(2))):
        ...     print(step.i, step.j, step.z.tolist())
        1 0 [-0.125, 0.125]
    """
    if rule not in ("second-order", "first-order", "random"):
        raise InputError(f'rule must be "second-order", "first-order" or "random", got {rule!r}')
    Q = K[np.ix_(qp.row, qp.row)] + np.diag(qp.ridge)
    z, diagonal = qp.start(start), Q.diagonal().copy()
    gradient = Q @ z + qp.linear
    groups = [qp.group == group for group in range(len(qp.totals))]
    flattest, random = 1e-12 * (largest(diagonal) or 1.0), np.random.default_rng(0)
    while True:
        # Optimal means: within a group, no variable that can rise has a smaller gradient than
        # one that can fall.
        rising = [np.where(members & (z < qp.upper), gradient, np.inf) for members in groups]
        falling = [np.where(members & (z > qp.lower), gradient, -np.inf) for members in groups]
        violations = [fall.max() - rise.min() for rise, fall in zip(rising, falling, strict=True)]
        violation = max(violations)
        if violation <= 16 * EPSILON * (largest(gradient) + largest(qp.linear)):
            return
        group = violations.index(violation)
        i = int(rising[group].argmin())
        slope = np.maximum(falling[group] - gradient[i], 0.0)
        curvature = np.maximum(diagonal[i] + diagonal - 2 * Q[i], flattest)
        if rule == "random":
            j = int(random.choice(np.flatnonzero(slope)))
        else:
            j = int((slope if rule == "first-order" else slope**2 / curvature).argmax())

        # The minimum along z[i] += t, z[j] -= t, cut short by the box.
        room_i, room_j = qp.upper[i] - z[i], z[j] - qp.lower[j]
        length = min(slope[j] / curvature[j], room_i, room_j)
        z = z.copy()
        z[i] = qp.upper[i] if length == room_i else z[i] + length
        z[j] = qp.lower[j] if length == room_j else z[j] - length
        gradient += length * (Q[i] - Q[j])
        yield PairStep(i, j, float(length), float(violation), z)


@dataclass(frozen=True)
class TextbookSMO(BoxSolver):
    """The solver "smo-textbook": plain SMO on a stored Gram matrix, for teaching and checking.

    It runs `smo_steps` until the gap is reached, for at most 500,000 steps unless `max_iter` is
    given.

    See the guide `solvers.md`.

    Args:
        rule: How each pair is chosen, as in `smo_steps`: "second-order", "first-order" or "random".
    """

    rule: PairRule = "second-order"
    practical_rows = 2000

    @property
    def name(self) -> str:
        return "smo-textbook"

    def bytes_needed(self, instance: Instance) -> float:
        return 32.0 * (len(instance.box_qp.row) if instance.box_qp else 0) ** 2

    def methods(self, task: Task) -> Iterator[Method]:
        yield Method(self._steps(task), most_steps=_MOST_STEPS)

    def _steps(self, task: Task) -> Steps:
        z, count, next_check = task.box_qp.start(task.start), 0, 1
        for step in smo_steps(task.gram.matrix(), task.box_qp, self.rule, task.start):
            if count == next_check or task.exhausted(count, _MOST_STEPS):
                next_check += 1 + count // 20
                yield task.answer(z, iterations=count)
            z, count = step.z, count + 1
        yield task.answer(z, iterations=count)
        return Stop.ROUNDING
