"""The table of atoms: the functions that a primal's terms are made of.

Each is a function φ of a few numbers, applied to every row of a matrix `a`. To add one, write a
class like `Exp`. The tests find it in `TABLE`, and hold it against CVXPY and finite differences.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from dualgap._support.arrays import Floats
from dualgap.proof.affine import Affine, side_by_side
from dualgap.proof.epigraphs import Epigraphs
from dualgap.proof.slopes import Box, Simplex, Slopes
from dualgap.proof.trees import Node, kinds

#: Every subclass of `Atom` that reads a function of CVXPY's.
TABLE: list[type[Atom]] = []


class Atom(ABC):
    #: The names of the CVXPY functions that it stands for.
    reads: ClassVar[tuple[str, ...]] = ()
    #: 1 if it is convex, −1 if it is concave, and 0 if it is both.
    convexity: ClassVar[int] = 1
    #: Whether φ ≥ 0.
    is_nonnegative: ClassVar[bool] = False
    #: Whether φ is least at zero and leaves no kink in φ(max(a, 0)).
    flattens: ClassVar[bool] = False
    #: Whether φ(a + t) = φ(a) + t, for a number t.
    shifts: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if cls.reads:
            TABLE.append(cls)

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        """The atom with the settings of a node that it `reads`; or None if it cannot take them."""
        return cls()

    def arguments(self, node: Node) -> list[Node]:
        """The node's parts that make up `a`."""
        return node.args[:1]

    @abstractmethod
    def value(self, a: Floats) -> Floats:
        """φ(a): one number for each row."""

    @abstractmethod
    def gradient(self, a: Floats) -> Floats:
        """∇φ(a): a row for each row. At a kink, any subgradient."""

    def curvature(self, a: Floats, step: Floats) -> Floats:
        """∇²φ(a) step: a row for each row. It is zero for a piecewise linear atom."""
        return np.zeros(a.shape)

    def stiffness(self, a: Floats) -> Floats:
        """About the diagonal d of ∇²φ(a), for preconditioners. If φ `shifts`, ∇²φ is d − ddᵀ/Σd."""
        return self.curvature(a, np.ones(a.shape))

    def slopes(self, width: int) -> Slopes | None:
        """The set of its gradients on rows of this width, if it is piecewise linear."""
        return None

    @abstractmethod
    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        """State φ(a) ≤ u, or φ(a) ≥ u if φ is concave. u is one column."""


def atom_of(node: Node) -> Atom | None:
    """The table's entry for a node that is not affine, if it has one."""
    if not all(part.is_real() for part in node.args):
        return None
    for entry in TABLE:
        is_read = any(type(node) is getattr(kinds(), name) for name in entry.reads)
        if is_read and (atom := entry.of(node)):
            return atom
    return None


class Identity(Atom):
    """A name for a sum that is used many times."""

    convexity = 0

    def value(self, a: Floats) -> Floats:
        return a[:, 0]

    def gradient(self, a: Floats) -> Floats:
        return np.ones(a.shape)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.zero(a - u)


class Max(Atom):
    """The greatest entry. `cp.pos(x)` is that of (x, 0)."""

    reads = "maximum", "max"
    shifts = True

    def arguments(self, node: Node) -> list[Node]:
        return node.args

    def value(self, a: Floats) -> Floats:
        return a.max(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return 1.0 * (np.arange(a.shape[1]) == a.argmax(axis=1)[:, None])

    def slopes(self, width: int) -> Slopes | None:
        return Simplex()

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.nonnegative(u - a)


class Positive(Atom):
    """max(a, 0): a `Max` of two entries, less the one that is always zero"""

    is_nonnegative = True

    def value(self, a: Floats) -> Floats:
        return np.maximum(a[:, 0], 0.0)

    def gradient(self, a: Floats) -> Floats:
        return 1.0 * (a >= 0)

    def slopes(self, width: int) -> Slopes | None:
        return Box(0.0, 1.0)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        Max().epigraph(side_by_side([a, 0 * a]), u, cones)


class Min(Atom):
    """The least entry."""

    reads = "minimum", "min"
    shifts = True
    convexity = -1

    def arguments(self, node: Node) -> list[Node]:
        return node.args

    def value(self, a: Floats) -> Floats:
        return a.min(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return Max().gradient(-a)

    def slopes(self, width: int) -> Slopes | None:
        return Simplex()

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.nonnegative(a - u)


class MaxNorm(Atom):
    """max |a|, which for one entry is its absolute value"""

    reads = "norm_inf", "abs"
    is_nonnegative = True

    def value(self, a: Floats) -> Floats:
        return np.abs(a).max(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return np.sign(a) * Max().gradient(np.abs(a))

    def slopes(self, width: int) -> Slopes | None:
        return Box(-1.0, 1.0) if width == 1 else None

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.nonnegative(u - a)
        cones.nonnegative(u + a)


class OneNorm(Atom):
    """Σ|a|"""

    reads = ("norm1",)
    is_nonnegative = True

    def value(self, a: Floats) -> Floats:
        return np.abs(a).sum(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return np.sign(a)

    def slopes(self, width: int) -> Slopes | None:
        return Box(-1.0, 1.0)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        sizes = cones.new(a.shape)
        MaxNorm().epigraph(a, sizes, cones)
        cones.define(u, sizes.sum())


@dataclass(frozen=True)
class Squares(Atom):
    """factor Σa²"""

    factor: float = 1.0
    reads = "square", "power", "quad_over_lin"
    is_nonnegative = flattens = True

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        if not isinstance(node, kinds().quad_over_lin):
            return cls() if node.p.value == 2 else None
        divisor = np.asarray(node.args[1].value).item() if node.args[1].is_constant() else 0.0
        return cls(1 / divisor) if divisor > 0 else None

    def value(self, a: Floats) -> Floats:
        return self.factor * (a * a).sum(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return 2 * self.factor * a

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return 2 * self.factor * step

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.quadratic(a, u, self.factor)


@dataclass(frozen=True, eq=False)
class QuadraticForm(Atom):
    """aᵀPa, for a symmetric positive semidefinite P"""

    P: Any
    reads = ("quad_form",)
    is_nonnegative = True

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        if not (node.args[1].is_constant() and node.args[1].is_psd()):
            return None
        P = node.args[1].value
        return cls(np.atleast_2d(P) if node.args[1].size == 1 and np.ndim(P) < 2 else (P + P.T) / 2)

    def value(self, a: Floats) -> Floats:
        return (a * (a @ self.P)).sum(axis=1)

    def gradient(self, a: Floats) -> Floats:
        return 2 * (a @ self.P)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return self.gradient(step)

    def stiffness(self, a: Floats) -> Floats:
        return 2 * self.P.diagonal() * np.ones(a.shape)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.quadratic(a, u, self.P)


@dataclass(frozen=True)
class Huber(Atom):
    """a² up to |a| = M, and 2M|a| − M² beyond"""

    M: float
    reads = ("huber",)
    is_nonnegative = flattens = True

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        return cls(float(node.M.value)) if node.M.is_constant() else None

    def value(self, a: Floats) -> Floats:
        return 2 * special.huber(self.M, a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return 2 * np.clip(a, -self.M, self.M)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return 2 * step * (np.abs(a) < self.M)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        # It is the least of near² + 2M|far| over near + far = a.
        near, far, square, size = (cones.new(a.shape) for _ in range(4))
        cones.zero(near + far - a)
        cones.quadratic(near, square)
        MaxNorm().epigraph(far, size, cones)
        cones.define(u, square + 2 * self.M * size)


@dataclass(frozen=True)
class Power(Atom):
    """|a|ᵖ, for p > 1"""

    p: float
    reads = "power", "square"
    is_nonnegative = flattens = True

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        p = float(node.p.value)
        either_sign = p % 2 == 0 or node.args[0].is_nonneg()
        return cls(p) if p > 1 and either_sign else None

    def value(self, a: Floats) -> Floats:
        return np.abs(a[:, 0]) ** self.p

    def gradient(self, a: Floats) -> Floats:
        return self.p * np.sign(a) * np.abs(a) ** (self.p - 1)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        floor = 1e-12 * np.abs(a).max() + 1e-100  # for p < 2 the curvature at 0 is infinite
        return self.p * (self.p - 1) * np.maximum(np.abs(a), floor) ** (self.p - 2) * step

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        if self.p == 2:
            cones.quadratic(a, u)
        elif np.log2(self.p) % 1 == 0:  # squares of squares are solved more exactly
            square = cones.new(a.shape)
            cones.quadratic(a, square)
            Power(self.p / 2).epigraph(square, u, cones)
        else:
            cones.power(u, 1.0, a, 1 / self.p)


@dataclass(frozen=True)
class Root(Atom):
    """aᵖ, for a ≥ 0 and 0 < p < 1"""

    p: float
    reads = "power", "square"
    convexity = -1

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        return cls(float(node.p.value)) if 0 < node.p.value < 1 else None

    def value(self, a: Floats) -> Floats:
        return a[:, 0] ** self.p

    def gradient(self, a: Floats) -> Floats:
        return self.p * a ** (self.p - 1)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return self.p * (self.p - 1) * a ** (self.p - 2) * step

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.power(a, 1.0, u, self.p)


class Reciprocal(Root):
    """aᵖ, for a > 0 and p < 0"""

    convexity = 1

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        return cls(float(node.p.value)) if node.p.value < 0 else None

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        if self.p == -1:  # au ≥ 1 is ‖(a − u, 2)‖ ≤ a + u
            cones.second_order(side_by_side([a - u, 0 * a + 2]), a + u)
        else:
            cones.power(a, u, 1.0, self.p / (self.p - 1))


@dataclass(frozen=True)
class Norm(Atom):
    """(Σ|a|ᵖ)^(1/p), for p > 1"""

    p: float
    reads = "norm", "pnorm"
    is_nonnegative = flattens = True

    @classmethod
    def of(cls, node: Node) -> Atom | None:
        return cls(float(node.p)) if node.p > 1 else None

    def value(self, a: Floats) -> Floats:
        size = np.abs(a).max(axis=1)  # taken out first, so that no power underflows
        return size * np.linalg.norm(a / np.where(size > 0, size, 1.0)[:, None], self.p, axis=1)

    def _lengths(self, a: Floats) -> Floats:
        lengths = self.value(a)[:, None]
        return np.where(lengths > 0, lengths, np.inf)

    def gradient(self, a: Floats) -> Floats:
        return Power(self.p).gradient(a / self._lengths(a)) / self.p

    def curvature(self, a: Floats, step: Floats) -> Floats:
        lengths, slope = self._lengths(a), self.gradient(a)
        diagonal = Power(self.p).curvature(a / lengths, step) / self.p
        along_slope = (self.p - 1) * slope * (slope * step).sum(axis=1, keepdims=True)
        return (diagonal - along_slope) / lengths

    def stiffness(self, a: Floats) -> Floats:
        lengths = self._lengths(a)
        return Power(self.p).stiffness(a / lengths) / self.p / lengths

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        if self.p == 2:
            cones.second_order(a, u)
        else:  # |a|ᵖ/uᵖ⁻¹ ≤ share, where the shares add up to u
            shares = cones.new(a.shape)
            cones.zero(shares.sum() - u)
            cones.power(shares, u, a, 1 / self.p)


class Exp(Atom):
    """exp a"""

    reads = ("exp",)
    is_nonnegative = True

    def value(self, a: Floats) -> Floats:
        return np.exp(a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return np.exp(a)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return np.exp(a) * step

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.exponential(a, 1.0, u)


class Log(Atom):
    """log a"""

    reads = ("log",)
    convexity = -1

    def value(self, a: Floats) -> Floats:
        return np.log(a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return 1 / a

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return -step / a**2

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.exponential(u, 1.0, a)


class Entropy(Atom):
    """−a log a"""

    reads = ("entr",)
    convexity = -1

    def value(self, a: Floats) -> Floats:
        return special.entr(a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return -1 - np.log(a)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return -step / a

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        cones.exponential(u, a, 1.0)


class Logistic(Atom):
    """log(1 + exp a)"""

    reads = ("logistic",)
    is_nonnegative = True

    def value(self, a: Floats) -> Floats:
        return np.logaddexp(0.0, a[:, 0])

    def gradient(self, a: Floats) -> Floats:
        return special.expit(a)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        return special.expit(a) * special.expit(-a) * step

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        # exp(−u) + exp(a − u) ≤ 1
        first, second = cones.new(a.shape), cones.new(a.shape)
        cones.exponential(-u, 1.0, first)
        cones.exponential(a - u, 1.0, second)
        cones.nonnegative(1 - first - second)


class LogSumExp(Atom):
    """log Σ exp a"""

    reads = ("log_sum_exp",)
    shifts = True

    def value(self, a: Floats) -> Floats:
        return special.logsumexp(a, axis=1)

    def gradient(self, a: Floats) -> Floats:
        return special.softmax(a, axis=1)

    def curvature(self, a: Floats, step: Floats) -> Floats:
        shares = self.gradient(a)
        return shares * (step - (shares * step).sum(axis=1, keepdims=True))

    def stiffness(self, a: Floats) -> Floats:
        return self.gradient(a)

    def epigraph(self, a: Affine, u: Affine, cones: Epigraphs) -> None:
        # Σ exp(a − u) ≤ 1
        shares = cones.new(a.shape)
        cones.exponential(a - u, 1.0, shares)
        cones.nonnegative(1 - shares.sum())
