"""The "linear" solver, for the linear kernel."""

from contextlib import suppress
from dataclasses import dataclass

from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.errors import SolverError
from dualgap.solvers.direct import Direct, is_narrow
from dualgap.solvers.smo import SMO
from dualgap.solvers.smo.coordinates import Coordinates


@dataclass(frozen=True)
class Coordinate(SMO):
    """The solver "linear": dual coordinate descent for the linear kernel.

    It keeps w up to date, so a step needs no kernel values, and it runs under SMO's outer loop. A
    least-squares SVM on few features is solved through its normal equations instead.

    See the guide `solvers.md`.

    Args:
        shrinking: Whether to set aside the variables that seem to have settled at a bound, which
            saves time. The optimum is the same.
    """

    descent = Coordinates

    @property
    def name(self) -> str:
        return "linear"

    def refusal(self, instance: Instance) -> str | None:
        if instance.data.gram.features is None:
            return "it needs the linear kernel, on rows that are in memory"
        return super().refusal(instance)

    def engines(self, instance: Instance) -> set[str]:
        return {"smo", "cholesky"} if instance.linear_system else {"smo"}

    def __call__(self, task: Task) -> Answer:
        if task.instance.linear_system and is_narrow(task.instance):
            with suppress(SolverError):
                answer = Direct()(task.inner())
                if task.reached(answer):
                    return answer
        return super().__call__(task)
