"""CVXPY, imported on first use: it takes longer to import than most problems take to solve.

The types of other slow libraries are here for annotations only.
"""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Axes", "Client", "Matrix", "Parameter", "cp"]


class _Cvxpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("cvxpy"), name)


if TYPE_CHECKING:
    import cvxpy as cp
    from distributed import Client
    from matplotlib.axes import Axes
    from scipy import sparse

    from dualgap._support.arrays import Floats
else:
    cp = _Cvxpy()
    Axes, Client = type("Axes", (), {}), type("Client", (), {})

#: What a primal gets as F, or a dual as K.
Matrix: TypeAlias = "Floats | sparse.sparray | cp.Expression"
#: A formulation's parameter: a number or a `cp.Parameter`, which has no types to check.
Parameter: TypeAlias = Any
