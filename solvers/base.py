"""What `solve` and `cross_check` may ask of a solver, beyond calling it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from dualgap.core.driver import Method, drive
from dualgap.core.instance import Instance
from dualgap.core.task import Answer, Task
from dualgap.solvers.derived.basis import with_exact_zeros


class Solver(ABC):
    """Optional base class: a plain function from `Task` to `Answer` is a solver too."""

    #: The most rows on which a cross-check finds this route worth waiting for.
    practical_rows: ClassVar[float] = math.inf
    #: Whether problems with one matrix are best solved `together`.
    shares_passes: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    @property
    def approximation(self) -> str | None:
        """What decides the problem that is solved, if that is not the one posed."""
        return None

    @abstractmethod
    def __call__(self, task: Task) -> Answer: ...

    def together(self, tasks: Sequence[Task]) -> list[Answer]:
        """An answer for each task.

        Args:
            tasks: Problems that differ only in their targets.
        """
        return [self(task) for task in tasks]

    def refusal(self, instance: Instance) -> str | None:
        """Why this solver cannot take the problem, if it cannot.

        Args:
            instance: The problem on its data, with the forms that it offers to solvers.
        """
        return None

    def bytes_needed(self, instance: Instance) -> float:
        """Memory beyond the data and the budget.

        Args:
            instance: The problem on its data, with the forms that it offers to solvers.
        """
        return 0.0

    def engines(self, instance: Instance) -> set[str]:
        """The solvers that do the work. Routes that share one do not vouch for each other.

        Args:
            instance: The problem on its data, with the forms that it offers to solvers.
        """
        return {self.name}

    def independent(self, instance: Instance) -> bool:
        """Whether the route owes nothing to SMO or to the box QP that SMO reads.

        Args:
            instance: The problem on its data, with the forms that it offers to solvers.
        """
        return False

    def thread_safe(self, instance: Instance) -> bool:
        """Whether several machines may be trained at once.

        Args:
            instance: The problem on its data, with the forms that it offers to solvers.
        """
        return False


class Iterative(Solver):
    """A solver that says how to start and to step, and leaves the loop to the driver."""

    @abstractmethod
    def methods(self, task: Task) -> Iterator[Method]:
        """Its ways to the optimum. Each is tried if the one before falls short.

        Args:
            task: The solve in progress.
        """

    def __call__(self, task: Task) -> Answer:
        return with_exact_zeros(task, drive(task, self.methods(task)))


class BoxSolver(Iterative):
    """A solver of the box QP."""

    def refusal(self, instance: Instance) -> str | None:
        qp = instance.box_qp
        if qp is None:
            return "it needs a box QP, and this formulation has none"
        if not qp.groups:
            return "it needs an intercept, and this box QP has no totals"
        if not instance.convex and (qp.upper - qp.lower).max() == float("inf"):
            return "the kernel is indefinite and the multipliers unbounded, so there is no optimum"
        return None
