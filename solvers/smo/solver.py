"""The "smo" solver, on a box QP that was written or derived."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from dualgap._support.arrays import Floats
from dualgap.core.driver import Method, Steps
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.solvers.base import BoxSolver
from dualgap.solvers.smo.descent import Decomposition
from dualgap.solvers.smo.shards import Sharded
from dualgap.solvers.smo.tolerances import smo_descents


@dataclass(frozen=True)
class SMO(BoxSolver):
    """The solver "smo": sequential minimal optimisation, which moves two variables at a time.

    It solves a box QP, whether written by hand or derived from the primal. An outer loop chooses a
    block of variables, and an inner loop moves pairs within it. Where pairs make slow progress, it
    takes Newton steps.

    See the guide `solvers.md`.

    Args:
        shrinking: Whether to set aside the variables that seem to have settled at a bound, which
            saves time. The optimum is the same.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.solvers import SMO
        >>> solve(CSVM(), [[0], [4]], [0, 1], solver=SMO(shrinking=False)).converged
        True
    """

    shrinking: bool = True
    descent: ClassVar[type[Decomposition]] = Sharded

    @property
    def name(self) -> str:
        return "smo"

    def refusal(self, instance: Instance) -> str | None:
        if (instance.box_qp is not None and instance.box_qp.groups) or not instance.quadratic:
            return super().refusal(instance)
        if not instance.convex:
            return f"the kernel {instance.data.kernel} is indefinite, so no dual can be derived"
        return (
            None
            if instance.box_qp or instance.risk.polyhedral
            else "it needs ½‖w‖² plus a piecewise linear or quadratic risk"
        )

    def thread_safe(self, instance: Instance) -> bool:
        return True

    def methods(self, task: Task) -> Iterator[Method]:
        if (qp := task.instance.box_qp) is not None and qp.groups:
            yield Method(self._steps(task))
            return
        from dualgap.solvers.derived import polyhedral  # it builds on this package

        if qp is None:
            yield from polyhedral.methods(task, self.descent)
        else:
            yield Method(polyhedral.unbalanced_steps(task))

    def minimise(self, task: Task) -> tuple[Floats, Answer]:
        """Solve the box QP, and return its variables and the answer that they give.

        Args:
            task: The solve in progress.
        """
        answer = self(task)
        return task.box_qp.variables(answer.coef), answer

    def _steps(self, task: Task) -> Steps:
        qp = task.box_qp
        start, outputs = qp.start(task.start), task.instance.outputs
        descent = self.descent(task, qp, outputs, start, self.shrinking)
        descent.on_round = lambda variables: task.offer(lambda: qp.coef(variables()))

        def answer() -> Answer:
            return task.answer(descent.variables, iterations=descent.rounds.steps)

        return smo_descents(task, descent, answer)
