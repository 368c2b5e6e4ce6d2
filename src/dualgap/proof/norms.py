"""Recognises ‖w‖, ‖w‖² and an LP's ‖β‖₁, however they are spelt."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from dualgap._support.lazy import cp
from dualgap.proof.trees import Node, is_matmul, kinds


def as_norm(
    node: Node, w: Node, t: Node, quadratic: bool, rewrite: Callable[[Node], Node]
) -> Node | None:
    """The node in terms of t, if it is a multiple of w's norm or of that squared."""
    if not isinstance(node, cp.Expression) or node.size != 1 or not node.args:
        return None
    if not any(variable is w for variable in node.variables()):
        return None
    found, inner = None, _multiple(node.args[0], w)
    if (factor := _sum_of_powers(node, w, 2 if quadratic else 1)) is not None:
        found = factor * (cp.square(t) if quadratic else t)
    elif quadratic and inner is not None:
        if isinstance(node, kinds().quad_over_lin):
            found = cp.quad_over_lin(abs(inner) * t, rewrite(node.args[1]))
        elif _is_euclidean(node) or (w.size == 1 and isinstance(node, _absolute())):
            found = abs(inner) * t
    return found if found is None or not node.ndim else cp.reshape(found, node.shape, order="C")


def _absolute() -> tuple[type, ...]:
    return kinds().abs, kinds().norm1


def _is_euclidean(node: Node) -> bool:
    return isinstance(node, kinds().pnorm) and node.p == 2


def _uniform(node: Node) -> float | None:
    """The one value of a constant whose entries are all equal."""
    if not node.is_constant() or not node.is_real() or node.value is None:
        return None
    values = np.ravel(node.value.toarray() if sparse.issparse(node.value) else node.value)
    return float(values[0]) if (values == values[0]).all() else None


def _peeled(node: Node) -> tuple[float, Node]:
    """The expression under any changes of shape and uniform factors, and the product of those."""
    if isinstance(node, kinds().reshape | kinds().transpose | kinds().negation):
        factor, core = _peeled(node.args[0])
        return -factor if isinstance(node, kinds().negation) else factor, core
    if isinstance(node, kinds().multiply | kinds().divide):
        for part, other in (node.args, node.args[::-1]):
            if part.size == node.size and (value := _uniform(other)):
                factor, core = _peeled(part)
                return factor / value if isinstance(node, kinds().divide) else factor * value, core
    return 1.0, node


def _multiple(node: Node, w: Node) -> float | None:
    """c, if the node's entries are those of cw."""
    factor, core = _peeled(node)
    return factor if core is w else None


def _sum_of_powers(node: Node, w: Node, p: int) -> float | None:
    """c, if the node's entries add up to c Σ|wⱼ|ᵖ."""
    factor, core = _peeled(node)
    found = _core_sum(core, w, p)
    return None if found is None else factor * found


def _core_sum(node: Node, w: Node, p: int) -> float | None:
    if isinstance(node, kinds().sum):
        return _sum_of_powers(node.args[0], w, p)
    if is_matmul(node) and node.size == 1:
        for part, other in (node.args, node.args[::-1]):
            if (value := _uniform(other)) and (found := _sum_of_powers(part, w, p)) is not None:
                return value * found
    if not node.args:
        return None
    factor, inner = _peeled(node.args[0])
    if p == 1:
        return abs(factor) if isinstance(node, _absolute()) and inner is w else None
    if isinstance(node, kinds().abs) or not _squares(node):
        return None
    if isinstance(inner, kinds().abs) or (_is_euclidean(inner) and inner.size > 1):
        more, inner = _peeled(inner.args[0])
        factor *= more
    return factor**2 * _squares(node) if inner is w else None


def _squares(node: Node) -> float:
    """c, if the node's entries add up to c times the squares of its argument's; and otherwise 0."""
    if isinstance(node, kinds().power):
        return 1.0 * (node.p.value == 2)
    if isinstance(node, kinds().quad_over_lin):
        return 1 / below if (below := _uniform(node.args[1])) and below > 0 else 0.0
    if isinstance(node, kinds().quad_form) and node.args[1].is_constant():
        P = sparse.csr_array(
            np.atleast_2d(node.args[1].value) if node.args[1].size == 1 else node.args[1].value
        )
        first = float(P[0, 0])
        return 0.0 if (P - first * sparse.eye_array(P.shape[0])).count_nonzero() else first
    return 0.0
