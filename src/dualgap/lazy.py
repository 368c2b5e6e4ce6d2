"""CVXPY, imported on first use: it takes longer to import than most problems take to solve."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["cp"]


class _Cvxpy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("cvxpy"), name)


if TYPE_CHECKING:
    import cvxpy as cp
else:
    cp = _Cvxpy()
