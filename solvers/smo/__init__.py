"""The compiled decomposition solver."""

from dualgap.solvers.smo.driver import SMO

__all__ = ["SMO"]
