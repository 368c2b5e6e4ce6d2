"""The atoms whose derivatives we know, for the tangent planes of a smooth risk.

Each is a function of a few numbers, applied to every row of a matrix `a`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from dualgap._support.arrays import Floats, Indices
from dualgap.proof.trees import Node, kinds


class Atom(ABC):
    #: 1 if it is convex, −1 if it is concave, and 0 if it is both.
    convexity: ClassVar[int] = 1

    @abstractmethod
    def value(self, a: Floats) -> Floats:
        """One number for each row."""

    @abstractmethod
    def gradient(self, a: Floats) -> Floats:
        """A row for each row. At a kink, any subgradient."""

    def curvature(self, a: Floats, step: Floats) -> Floats:
        """Each row's Hessian times its step."""
        return np.zeros(a.shape)


class Identity(Atom):
    convexity = 0

    def value(self, a: Floats) -> Floats:
        return a[:, 0]

    def gradient(self, a: Floats) -> Floats:
        return np.ones(a.shape)


class Max(Atom):
    def value(self, a: Floats) -> Floats:
        return a.max(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return 1.0 * (np.arange(a.shape[1]) == a.argmax(axis=1)[:, None])


class Min(Atom):
    convexity = -1

    def value(self, a: Floats) -> Floats:
        return a.min(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return Max().gradient(-a)


class LargestSize(Atom):
    def value(self, a: Floats) -> Floats:
        return np.abs(a).max(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return np.sign(a) * Max().gradient(np.abs(a))


@dataclass(frozen=True)
class Powers(Atom):
    """factor Σ|a|ᵖ, for p ≥ 1"""

    p: float
    factor: float = 1.0

    def value(self, a: Floats) -> Floats:
        return self.factor * (np.abs(a) ** self.p).sum(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return self.factor * self.p * np.sign(a) * np.abs(a) ** (self.p - 1)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        size = np.maximum(
            np.abs(a), 1e-12 * np.abs(a).max() + 1e-100
        )  # below 2 it is infinite at 0
        return self.factor * self.p * (self.p - 1) * size ** (self.p - 2) * step


@dataclass(frozen=True)
class Norm(Atom):
    """(Σ|a|ᵖ)^(1/p), for p > 1"""

    p: float

    def value(self, a: Floats) -> Floats:
        return np.linalg.norm(a, self.p, axis=1)

    def _lengths(self, a: Floats) -> Floats:
        lengths = self.value(a)[:, None]
        return np.where(lengths > 0, lengths, np.inf)

    def gradient(self, a: Floats) -> Floats:
        return Powers(self.p, 1 / self.p).gradient(a / self._lengths(a))

    def curvature(self, a: Floats, step: Floats) -> Floats:
        lengths, slope = self._lengths(a), self.gradient(a)
        along = (self.p - 1) * slope * (slope * step).sum(axis=1, keepdims=True)
        return (Powers(self.p, 1 / self.p).curvature(a / lengths, step) - along) / lengths


@dataclass(frozen=True)
class Huber(Atom):
    """a² up to |a| = M, and 2M|a| − M² beyond"""

    M: float

    def value(self, a: Floats) -> Floats:
        return 2 * special.huber(self.M, a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return 2 * np.clip(a, -self.M, self.M)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return 2 * step * (np.abs(a) < self.M)


class Exp(Atom):
    def value(self, a: Floats) -> Floats:
        return np.exp(a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return np.exp(a)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return np.exp(a) * step


class Logistic(Atom):
    """log(1 + exp a)"""

    def value(self, a: Floats) -> Floats:
        return np.logaddexp(0.0, a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return special.expit(a)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return special.expit(a) * special.expit(-a) * step


class LogSumExp(Atom):
    def value(self, a: Floats) -> Floats:
        return special.logsumexp(a, axis=1)

    def gradient(self, a: Floats) -> Floats:
        return special.softmax(a, axis=1)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        shares = self.gradient(a)
        return shares * (step - (shares * step).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class QuadraticForm(Atom):
    """aᵀPa, for a symmetric positive semidefinite P"""

    P: Any

    def value(self, a: Floats) -> Floats:
        return (a * (a @ self.P)).sum(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return 2 * (a @ self.P)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return self.gradient(step)


def atom_of(node: Node) -> tuple[Atom, list[Node]] | None:
    """The table's entry for a node that is not affine, with the arguments that it is applied to."""
    kind, first = kinds(), node.args[:1]
    if not all(part.is_real() for part in node.args):
        return None
    fixed = {
        kind.maximum: Max(),
        kind.max: Max(),
        kind.minimum: Min(),
        kind.min: Min(),
        kind.abs: Powers(1.0),
        kind.norm1: Powers(1.0),
        kind.norm_inf: LargestSize(),
        kind.exp: Exp(),
        kind.logistic: Logistic(),
        kind.log_sum_exp: LogSumExp(),
    }
    if type(node) in fixed:
        return fixed[type(node)], node.args
    if isinstance(node, kind.huber):
        return Huber(float(node.M.value)), first
    if isinstance(node, kind.power):
        p = float(node.p.value)
        return (Powers(p), first) if p > 1 and (p % 2 == 0 or first[0].is_nonneg()) else None
    if isinstance(node, kind.pnorm):
        return (Norm(float(node.p)), first) if node.p > 1 else None
    if isinstance(node, kind.quad_over_lin) and node.args[1].is_constant():
        return Powers(2.0, 1 / np.asarray(node.args[1].value).item()), first
    if isinstance(node, kind.quad_form) and node.args[1].is_constant() and node.is_convex():
        P = node.args[1].value
        return QuadraticForm((P + P.T) / 2), first
    return None


def arrangement(node: Node, arguments: list[Node], start: int) -> Indices:
    """The matrix `a`, as places among the arguments' entries, which are numbered from `start`.

    Entries are in C order, and row k of the result gives the node's entry k.
    """
    from cvxpy.atoms.elementwise.elementwise import Elementwise

    places = []
    for part in arguments:
        places.append(start + np.arange(part.size).reshape(part.shape))
        start += part.size
    if isinstance(node, Elementwise):
        return np.column_stack([np.broadcast_to(each, node.shape).ravel() for each in places])
    axis = getattr(node, "axis", None)
    if axis is None:
        return places[0].reshape(node.size, -1)
    axes = np.atleast_1d(axis).tolist()
    return np.moveaxis(places[0], axes, range(-len(axes), 0)).reshape(node.size, -1)
