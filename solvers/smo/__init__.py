"""The "smo" solver: compiled decomposition."""

from dualgap.solvers.smo.solver import SMO

__all__ = ["SMO"]
