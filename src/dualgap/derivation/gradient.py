"""The gradient of a CVXPY expression, in reverse mode.

CVXPY's own `grad` builds every affine map again at each call, which takes most of its time.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap._support.lazy import cp


class Gradient:
    def __init__(self, expression: cp.Expression) -> None:
        self._nodes: dict[int, cp.Expression] = {}  # each after its arguments
        self._jacobians: dict[int, list[sparse.sparray | None]] = {}
        self._collect(expression)

    def _collect(self, node: cp.Expression) -> None:
        if id(node) not in self._nodes and node.args and not node.is_constant():
            for part in node.args:
                self._collect(part)
            self._nodes[id(node)] = node

    def _local(self, node: cp.Expression) -> list[sparse.sparray | None]:
        """The node's transposed Jacobian in each argument that is not constant."""
        if id(node) in self._jacobians:
            return self._jacobians[id(node)]
        parts = [part if part.is_constant() else cp.Variable(part.shape) for part in node.args]
        for part, own in zip(node.args, parts, strict=True):
            if own is not part:  # CVXPY gives a power no gradient at zero, but does just above it
                own.save_value(np.maximum(part.value, 1e-300) if part.is_nonneg() else part.value)
        copy = node.copy(parts)
        found = copy.grad
        if any(each is None for each in found.values()):
            raise FloatingPointError
        local = [
            None
            if own is part
            else found[own]
            if sparse.issparse(found[own])
            else np.reshape(np.asarray(found[own]), (own.size, -1))
            for part, own in zip(node.args, parts, strict=True)
        ]
        if copy.is_affine():
            self._jacobians[id(node)] = local
        return local

    def __call__(self, variables: list[cp.Variable]) -> list[Floats]:
        """At the variables' present values. Raises `FloatingPointError` outside the domain."""
        adjoints = {key: np.ones(1) for key in list(self._nodes)[-1:]}
        for key, node in reversed(self._nodes.items()):
            for part, jacobian in zip(node.args, self._local(node), strict=True):
                if jacobian is not None:
                    adjoints[id(part)] = adjoints.get(id(part), 0.0) + jacobian @ adjoints[key]
        return [adjoints[id(each)].reshape(each.shape, order="F").ravel() for each in variables]
