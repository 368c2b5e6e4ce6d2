"""The errors and warnings that dualgap raises."""


class InputError(ValueError):
    """The data, a parameter or a file cannot be used. The message names the cause."""


class InfeasibleError(InputError):
    """The program has no solution on these data."""


class TooLargeError(InputError):
    """The work was refused before it started, because it cannot fit in memory."""


class SolverError(RuntimeError):
    """A solver returned no usable point."""


class NoOptimumError(SolverError):
    """An outside solver found the program infeasible or unbounded, however it was scaled."""


class DualgapWarning(UserWarning):
    """Base class of dualgap's warnings."""


class ConvergenceWarning(DualgapWarning):
    """An answer is short of the accuracy asked for, or is not a proven optimum."""


class DataWarning(DualgapWarning):
    """The problem is solvable, but the data or parameters make its answer a poor model."""
