"""The cones of a cone program: how to get into each, and how to move without leaving it.

Each class is many cones of one kind and size. Row k of `index` has the places of cone k's entries.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from dualgap._support.arrays import EPSILON, Floats, Indices
from dualgap._support.lazy import cached_property

# A move that would take an entry to zero stops this share short, where the cone's edge is vertical.
_SHORT = 1e-9


class Moves(NamedTuple):
    """One direction for each cone: `amounts[k]` is added to the entries `places[k]`.

    A step along it may be any number above −`room`, and costs its square over `ease`.
    """

    places: Indices
    amounts: Floats
    ease: Floats
    room: Floats


def _along_axes(
    places: Indices, ease: Floats | float, room: Floats | float, sign: Any = 1
) -> Moves:
    zero = np.zeros(places.shape)
    column = (zero + sign).reshape(-1, 1)
    return Moves(places.reshape(-1, 1), column, (zero + ease).ravel(), (zero + room).ravel())


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)


@dataclass(frozen=True, eq=False)
class Cone(ABC):
    index: Indices

    @abstractmethod
    def clipped(self, v: Floats) -> Floats:
        """Points of the cones near the rows of v, and those rows themselves if they are inside."""

    @abstractmethod
    def moves(self, v: Floats, floor: float) -> list[Moves]:
        """The ways on from points in the cones. `floor` lets a point leave the boundary."""

    def sizes(self, v: Floats) -> Floats:
        """The size to which each entry's rounding is in proportion."""
        return np.abs(v)


class Free(Cone):
    def clipped(self, v: Floats) -> Floats:
        return v

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        return [_along_axes(self.index, np.abs(v) + floor, np.inf)]


class Nonnegative(Cone):
    def clipped(self, v: Floats) -> Floats:
        return np.maximum(v, 0.0)

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        return [_along_axes(self.index, v + floor, v)]


class SecondOrder(Cone):
    """(t, x) with ‖x‖ ≤ t"""

    def clipped(self, v: Floats) -> Floats:
        tip = np.maximum(v[:, 0], np.linalg.norm(v[:, 1:], axis=1))
        return np.column_stack([tip, v[:, 1:]])

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        tip, x = v[:, :1], v[:, 1:]
        length = np.linalg.norm(x, axis=1, keepdims=True)
        slack = np.maximum(tip - length, 0.0)
        # When xᵢ moves, t follows by ∂‖x‖/∂xᵢ.
        tips = np.broadcast_to(self.index[:, :1], x.shape)
        tangents = Moves(
            places=np.column_stack([self.index[:, 1:].ravel(), tips.ravel()]),
            amounts=np.column_stack([np.ones(x.size), _ratio(x, length).ravel()]),
            ease=np.broadcast_to(tip, x.shape).ravel(),
            room=np.full(x.size, np.inf),
        )
        return [tangents, _along_axes(self.index[:, :1], slack + floor, slack)]


class Exponential(Cone):
    """(x, y, z) with y exp(x/y) ≤ z; that is, x ≤ −y log(y/z)"""

    def clipped(self, v: Floats) -> Floats:
        z = np.maximum(v[:, 2], 0.0)
        y = np.maximum(v[:, 1], 0.0) * (z > 0)
        return np.column_stack([np.minimum(v[:, 0], -rel_entr(y, z)), y, z])

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        x, y, z = v.T
        slack = np.maximum(-x - rel_entr(y, z), 0.0)
        larger = np.maximum(y, z)
        # x follows the boundary: ∂x/∂y = −log(y/z) − 1, and z ∂x/∂z = y.
        by_y = np.column_stack([-_ratio(rel_entr(y, z), y) - 1, np.ones(len(y))])
        by_z = _ratio(v[:, 1:], larger[:, None])
        return [
            Moves(self.index[:, :2], by_y, y, y),
            Moves(self.index[:, ::2], by_z, larger, larger * (1 - _SHORT)),
            _along_axes(self.index[:, 0], slack + floor, slack, sign=-1),
            _along_axes(self.index[:, 2], floor, 0.0),
        ]


@dataclass(frozen=True, eq=False)
class Power(Cone):
    """(x, z) with |z| ≤ Π xᵢ^αᵢ"""

    alpha: Floats

    def _mean(self, x: Floats) -> Floats:
        return np.prod(x**self.alpha, axis=1)

    def clipped(self, v: Floats) -> Floats:
        x = np.maximum(v[:, :-1], 0.0)
        mean = self._mean(x)
        return np.column_stack([x, np.clip(v[:, -1], -mean, mean)])

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        x, z = v[:, :-1], v[:, -1]
        slack = np.maximum(self._mean(x) - np.abs(z), 0.0)
        found = [
            _along_axes(self.index[:, -1], slack + floor, slack, sign=-np.copysign(1.0, z)),
            _along_axes(self.index[:, :-1], floor, 0.0),
        ]
        for i in range(x.shape[1]):  # z follows the boundary: xᵢ ∂z/∂xᵢ = αᵢ z
            amounts = np.column_stack([x[:, i], self.alpha[:, i] * z])
            size = np.abs(amounts).max(axis=1)
            found.append(Moves(self.index[:, [i, -1]], _ratio(amounts, size[:, None]), size, size))
        return found


class Semidefinite(Cone):
    """A matrix's upper triangle, column by column, with √2 on the entries off the diagonal."""

    @cached_property
    def triangle(self) -> tuple[Indices, Indices]:
        columns, rows = np.tril_indices(math.isqrt(2 * self.index.shape[1]))
        return rows, columns

    @property
    def _weights(self) -> Floats:
        rows, columns = self.triangle
        return np.where(rows == columns, 1.0, math.sqrt(2))

    def sizes(self, v: Floats) -> Floats:
        """Eigenvalues are only known to the rounding of the largest entry."""
        return np.abs(v).max(axis=1, keepdims=True)

    def _spectrum(self, v: Floats) -> tuple[Floats, Floats]:
        rows, columns = self.triangle
        matrices = np.zeros((len(v), rows[-1] + 1, rows[-1] + 1))
        matrices[:, rows, columns] = v / self._weights
        return np.linalg.eigh(matrices, UPLO="U")

    def clipped(self, v: Floats) -> Floats:
        (rows, columns), (values, Q) = self.triangle, self._spectrum(v)
        # An eigenvalue within its own rounding error of zero is left as it is.
        lacking = -values * (values < -4 * EPSILON * values.shape[1] * values[:, -1:])
        added = np.einsum("kel,kl,kel->ke", Q[:, rows], lacking, Q[:, columns])
        return v + added * self._weights

    def moves(self, v: Floats, floor: float) -> list[Moves]:
        (rows, columns), (values, Q) = self.triangle, self._spectrum(v)
        values, found = np.maximum(values, 0.0), []
        for i, j in zip(rows, columns, strict=True):  # along (qᵢqⱼᵀ + qⱼqᵢᵀ)/2
            both = Q[:, rows, i] * Q[:, columns, j] + Q[:, rows, j] * Q[:, columns, i]
            room = values[:, i] if i == j else np.full(len(v), np.inf)
            # The entry may be as large as √(λᵢλⱼ); beside a zero, a move's square is what counts.
            ease = np.sqrt(values[:, i] * values[:, j]) + _SHORT**0.5 * (
                values[:, i] + values[:, j]
            )
            ease = values[:, i] + floor if i == j else ease
            found.append(Moves(self.index, both * self._weights / 2, ease, room))
        return found


@dataclass(frozen=True)
class Cones:
    """The rows of a cone program, in CVXPY's order: equalities, inequalities and curved cones."""

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    p3d: tuple[float, ...] = ()
    pnd: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, dims: Any) -> Cones:
        sizes = [tuple(getattr(dims, kind)) for kind in ("soc", "psd")]
        general = tuple(tuple(alpha) for alpha in dims.pnd)
        return cls(dims.zero, dims.nonneg, sizes[0], sizes[1], dims.exp, tuple(dims.p3d), general)

    @property
    def linear(self) -> int:
        """The number of rows before the curved cones."""
        return self.zero + self.nonneg

    def rows_by_kind(self) -> dict[str, slice]:
        counts = {
            "zero": self.zero,
            "nonneg": self.nonneg,
            "soc": sum(self.soc),
            "psd": sum(side * (side + 1) // 2 for side in self.psd),
            "exp": 3 * self.exp,
            "p3d": 3 * len(self.p3d),
            "pnd": sum(len(weights) + 1 for weights in self.pnd),
        }
        ends = np.cumsum([0, *counts.values()]).tolist()
        return dict(zip(counts, map(slice, ends, ends[1:]), strict=True))

    @property
    def equalities(self) -> Indices:
        return np.arange(self.zero)

    @property
    def inequalities(self) -> Indices:
        return np.arange(self.zero, self.linear)

    @cached_property
    def curved(self) -> list[Cone]:
        found: list[Cone] = []
        start = self.linear
        triangles = [side * (side + 1) // 2 for side in self.psd]
        for kind, listed in (SecondOrder, self.soc), (Semidefinite, triangles):
            sizes = np.array(listed, np.int64)
            firsts = start + np.cumsum(sizes) - sizes
            found += [kind(firsts[sizes == n, None] + np.arange(n)) for n in np.unique(sizes)]
            start += int(sizes.sum())
        triples = start + np.arange(3 * (self.exp + len(self.p3d))).reshape(-1, 3)
        if self.exp:
            found.append(Exponential(triples[: self.exp]))
        if self.p3d:
            alpha = np.array(self.p3d)
            found.append(Power(triples[self.exp :], np.column_stack([alpha, 1 - alpha])))
        start += triples.size
        for weights in self.pnd:
            found.append(Power(start + np.arange(len(weights) + 1)[None], np.array([weights])))
            start += len(weights) + 1
        return found

    def of_slacks(self, shift: int = 0) -> list[Cone]:
        """The cones of all rows but the equalities, with `shift` added to their places."""
        cones = [Nonnegative(self.inequalities[:, None]), *self.curved]
        return [replace(cone, index=cone.index + shift) for cone in cones]

    def violation(self, s: Floats) -> Floats:
        """How far each row's slack is from a point of the cones."""
        return np.abs(s - clipped(self.of_slacks(), s) * (np.arange(len(s)) >= self.zero))

    def dual_maps(self, rows: int) -> tuple[sparse.csr_array, sparse.csr_array]:
        """L and its inverse, such that Lv is in the dual cones if v is in the cones themselves.

        The exponential cone's dual has (−y, −y − x, z), and a power cone's has (α x, z).
        """
        diagonal = np.ones(rows)
        x = y = np.zeros(0, np.int64)
        for cone in self.curved:
            if isinstance(cone, Power):
                diagonal[cone.index[:, :-1]] = cone.alpha
            elif isinstance(cone, Exponential):
                x, y = cone.index[:, 0], cone.index[:, 1]
        others = np.delete(np.arange(rows), np.append(x, y))
        ones = np.ones(len(x))

        def matrix(values: list[Floats], at: list[Indices], of: list[Indices]) -> sparse.csr_array:
            places = np.concatenate([others, *at]), np.concatenate([others, *of])
            return sparse.csr_array((np.concatenate(values), places), (rows, rows))

        forward = matrix([diagonal[others], -ones, -ones, -ones], [x, y, y], [y, y, x])
        backward = matrix([1 / diagonal[others], ones, -ones, -ones], [x, x, y], [x, y, x])
        return forward, backward


def clipped(cones: list[Cone], v: Floats) -> Floats:
    inside = v.copy()
    for cone in cones:
        inside[cone.index] = cone.clipped(v[cone.index])
    return inside
