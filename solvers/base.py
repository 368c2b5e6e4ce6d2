"""What `solve` and `cross_check` may ask of a solver, beyond calling it."""

from abc import ABC, abstractmethod
from typing import ClassVar

from dualgap.instance import Instance
from dualgap.task import Answer, Task


class Solver(ABC):
    """Optional base class: a plain function from `Task` to `Answer` is a solver too."""

    #: The most rows on which a cross-check finds this route worth waiting for.
    practical_rows: ClassVar[float] = float("inf")

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def __call__(self, task: Task) -> Answer: ...

    def refusal(self, instance: Instance) -> str | None:
        """Why this solver cannot take the problem, if it cannot."""
        return None

    def bytes_needed(self, instance: Instance) -> float:
        """Memory beyond the data and the budget."""
        return 0.0

    def independent(self, instance: Instance) -> bool:
        """Whether the route owes nothing to SMO or to the box QP that SMO reads."""
        return False

    def thread_safe(self, instance: Instance) -> bool:
        """Whether several machines may be trained at once."""
        return False


class BoxSolver(Solver):
    """A solver of the box QP."""

    def refusal(self, instance: Instance) -> str | None:
        qp = instance.box_qp
        if qp is None:
            return "it needs a box QP, and this formulation has none"
        if not instance.convex and (qp.upper - qp.lower).max() == float("inf"):
            return "the kernel is indefinite and the multipliers unbounded, so there is no optimum"
        return None
