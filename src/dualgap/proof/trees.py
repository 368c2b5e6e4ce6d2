"""Walking CVXPY's expression trees. An atom is known by its class, never by that class's name."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from dualgap._support.lazy import cp

#: An expression, a constraint or an objective.
Node: TypeAlias = Any
# The digests of variables' attributes, which are few and would take most of the time.
_OF_FLAGS: dict[tuple[Any, ...], bytes] = {}


class _Kinds(SimpleNamespace):
    def __getattr__(self, name: str) -> type:
        """Any other function of one vector."""
        setattr(self, name, kind := type(getattr(cp, name)(cp.Variable(2))))
        return kind


@cache
def kinds() -> SimpleNamespace:
    """The classes behind CVXPY's functions. A release may rename them, so each is made and asked."""
    x, X = cp.Variable(2), cp.Variable((2, 2))
    examples = {
        "add": x + x,
        "negation": -x,
        "matmul": np.eye(2) @ x,
        "multiply": cp.multiply(np.ones(2), x),
        "divide": x / 2,
        "reshape": cp.reshape(X, (4,), order="C"),
        "transpose": X.T,
        "promote": cp.promote(x[0], (2,)),
        "broadcast": cp.broadcast_to(x, (2, 2)),
        "maximum": cp.maximum(x, 0),
        "minimum": cp.minimum(x, 0),
        "perspective": cp.perspective(cp.sum_squares(x), cp.Variable(nonneg=True)),
        "pnorm": cp.pnorm(x, 2, approx=False),
        "power": cp.power(x, 2, approx=False),
        "quad_form": cp.quad_form(x, np.eye(2)),
        "quad_over_lin": cp.quad_over_lin(x, 1),
    }
    named = {name: type(example) for name, example in examples.items()}
    moving = [examples[name] for name in ("reshape", "transpose", "promote", "broadcast")]
    moving += [x[0], x[[0, 1]], cp.hstack([x, x]), cp.vstack([x, x])]
    return _Kinds(**named, rearranging={type(each) for each in moving})


def is_matmul(node: Node) -> bool:
    return isinstance(node, kinds().matmul) and not isinstance(node, kinds().multiply)


def signed_variable(shape: tuple[int, ...], sign_of: Node | None, name: str | None = None) -> Node:
    """A variable that CVXPY's rules take to have an expression's sign, with no constraint for that.

    None means non-negative.
    """
    if sign_of is None or sign_of.is_nonneg():
        return _signed("is_nonneg")(shape, name=name)
    return (_signed("is_nonpos") if sign_of.is_nonpos() else cp.Variable)(shape, name=name)


@cache
def _signed(question: str) -> type:
    return type("Signed", (cp.Variable,), {question: lambda _: True})


def nodes(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node once, after its arguments."""
    seen = set()

    def visit(node: Node) -> Iterator[Node]:
        if id(node) not in seen:
            seen.add(id(node))
            for part in node.args:
                yield from visit(part)
            yield node

    for root in roots:
        yield from visit(root)


def with_arguments(node: Node, parts: list[Node]) -> Node:
    if all(new is old for new, old in zip(parts, node.args, strict=True)):
        return node
    copy = node.copy(parts)
    return copy.set_label(node.label) if isinstance(node, cp.Constraint) else copy


class Rewriter:
    """Rebuilds trees. `replace` gives a node's replacement, or None to go on to its arguments.

    A node that occurs twice is replaced once.
    """

    def __init__(self, replace: Callable[[Node], Node | None]) -> None:
        self._replace = replace
        self._done: dict[int, tuple[Node, Node]] = {}  # holding the node keeps its id its own

    def __call__(self, node: Node) -> Node:
        if id(node) not in self._done:
            new = self._replace(node)
            self._done[id(node)] = node, self.arguments(node) if new is None else new
        return self._done[id(node)][1]

    def arguments(self, node: Node) -> Node:
        """The node itself on its rewritten arguments."""
        return with_arguments(node, [self(part) for part in node.args])


def term(node: Node) -> str:
    """An expression or constraint as text, without its data."""
    text = re.sub(r"\[[^\[\]]*\d[^\[\]]* [^\[\]]*\]", "[…]", " ".join(str(node).split()))
    text = re.sub(r"\[(\[…\] ?|\.\.\. )+\]", "[…]", text)
    return text if len(text) < 160 else text[:157] + "…"


def fingerprint(problem: cp.Problem) -> str:
    """The same for two problems if they state the same thing, with the same numbers."""
    return digester(problem)([problem.objective.expr, problem.constraints]).hex()


def digester(problem: cp.Problem) -> Callable[[Any], bytes]:
    """A function that gives two of the problem's nodes one digest if they say the same."""
    digests: dict[int, tuple[Node, bytes]] = {}
    order = {variable.id: place for place, variable in enumerate(problem.variables())}

    def facts(node: Node) -> list[Any]:
        if isinstance(node, cp.Variable):
            return [order.get(node.id), node.shape, node.attributes]
        if isinstance(node, cp.Constant | cp.Parameter):
            return [node.value]
        settings = list(node.get_data() or ())
        if isinstance(node, cp.Constraint):
            settings.pop()  # its id
        if isinstance(node, kinds().perspective):
            settings += [node.f, node.f_recession]
        return [type(node).__qualname__, settings, node.args]

    def digest(value: Any) -> bytes:
        if isinstance(value, cp.Expression | cp.Constraint):
            if id(value) not in digests:
                digests[id(value)] = value, digest(facts(value))
            return digests[id(value)][1]
        if sparse.issparse(value):
            entries = sparse.coo_array(value)
            return digest([entries.shape, entries.data, *entries.coords])
        if isinstance(value, dict):
            items = tuple(value.items())
            if all(each is None or isinstance(each, bool) for each in value.values()):
                if items not in _OF_FLAGS:
                    _OF_FLAGS[items] = digest(items)
                return _OF_FLAGS[items]
            return digest(items)
        if isinstance(value, list | tuple):
            content = b"".join(map(digest, value))
        elif isinstance(value, np.ndarray) and value.dtype != object:
            content = repr(value.shape).encode() + (value + 0.0).tobytes()
        else:
            content = repr(value.tolist() if isinstance(value, np.ndarray) else value).encode()
        return hashlib.sha256(content).digest()

    return digest
