"""What is put off until first use, such as CVXPY, whose import takes longer than most solves.

The types of other slow libraries are here for annotations only.
"""

import functools
import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Axes", "Client", "Matrix", "Parameter", "cached_property", "cp"]


class _Cvxpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        # Kept, as reading one primal asks for a thousand names.
        return vars(self).setdefault(name, getattr(importlib.import_module("cvxpy"), name))


class _Unlocked(functools.cached_property[Any]):
    """Python 3.11's has one lock for all instances, on which threads that wait inside it deadlock."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:
    from functools import cached_property

    import cvxpy as cp
    from distributed import Client
    from matplotlib.axes import Axes
    from scipy import sparse

    from dualgap._support.arrays import Floats
else:
    cp, cached_property = _Cvxpy(), _Unlocked
    Axes, Client = type("Axes", (), {}), type("Client", (), {})

#: What a primal gets as F, or a dual as K.
Matrix: TypeAlias = "Floats | sparse.sparray | cp.Expression"
#: A formulation's parameter: a number or a `cp.Parameter`, which has no types to check.
Parameter: TypeAlias = Any
