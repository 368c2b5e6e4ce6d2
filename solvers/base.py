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
    """An optional base class for solvers.

    A plain function from a `Task` to an `Answer` is a solver too. Subclass this one and write
    `__call__` if you also want to declare a name, the memory needed, or the problems refused.

    See the guide `extending.md`.

    Attributes:
        practical_rows: The most rows on which `cross_check` runs this solver as a usual route.
        shares_passes: Whether problems with the same Gram matrix are faster solved `together`.
    """

    practical_rows: ClassVar[float] = math.inf
    shares_passes: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    @property
    def approximation(self) -> str | None:
        """A description of the approximate problem that it solves, or None if it is exact."""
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
        """Return the reason why this solver cannot take the problem, or None if it can.

        Args:
            instance: The formulation on its data, as in `task.instance`.
        """
        return None

    def bytes_needed(self, instance: Instance) -> float:
        """Return the bytes of memory that it needs beyond the data and `memory_mb`.

        Args:
            instance: The formulation on its data, as in `task.instance`.
        """
        return 0.0

    def engines(self, instance: Instance) -> set[str]:
        """Return the names of the solvers that do the work.

        `cross_check` does not let two routes that share one of them confirm each other.

        Args:
            instance: The formulation on its data, as in `task.instance`.
        """
        return {self.name}

    def independent(self, instance: Instance) -> bool:
        """Whether this solver uses neither SMO nor the box QP that SMO reads.

        Args:
            instance: The formulation on its data, as in `task.instance`.
        """
        return False

    def thread_safe(self, instance: Instance) -> bool:
        """Whether several machines may be trained at once.

        Args:
            instance: The formulation on its data, as in `task.instance`.
        """
        return False


class Iterative(Solver):
    """A solver that says how to start and to step, and leaves the loop to the driver."""

    @abstractmethod
    def methods(self, task: Task) -> Iterator[Method]:
        """Yield its methods for reaching the optimum. Each is tried if the one before falls short.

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
