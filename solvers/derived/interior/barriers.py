"""What an interior-point step needs of each kind of cone, for slacks s and multipliers z.

Linearised, the condition that (s, z) is on the central path reads dz + D ds = target. Here
D = diag(`diagonal`) + Σ vvᵀ over the `vectors` v, and Ds = z. Each row of an array is one cone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from dualgap._support.arrays import Floats, row_dots
from dualgap.proof import cones


def _inner(a: Floats, b: Floats) -> Floats:
    return row_dots(a, b)[:, None]


class Scaling(ABC):
    #: One cone's ⟨s, z⟩/μ on the central path.
    degree: ClassVar[int] = 1
    #: δ, where a step may miss the cone's rows of Av + s = b by δ dz. That keeps D under 1/δ.
    softness: ClassVar[float] = 0.0
    diagonal: Floats
    #: Of shape (cones, vectors for each, entries).
    vectors: Floats
    #: On the central path z is μ times this: minus the barrier's gradient at s.
    shadow: Floats

    def __init__(self, s: Floats, z: Floats) -> None:
        self.s, self.z = s, z

    @staticmethod
    @abstractmethod
    def centre(size: int) -> Floats:
        """The point at which s = z is on the path with μ = 1."""

    @abstractmethod
    def correction(self, ds: Floats, dz: Floats) -> Floats:
        """The second-order term that the linear condition leaves out along this step."""

    @abstractmethod
    def longest(self, ds: Floats, dz: Floats, most: float) -> float:
        """How far s and z can go along this step and stay in their cones, up to `most`."""


class Nonnegative(Scaling):
    """sz = μ"""

    # A larger D would magnify the rounding of ds, until the dual's equalities were lost in it.
    softness = 1e-8

    def __init__(self, s: Floats, z: Floats) -> None:
        super().__init__(s, z)
        self.diagonal = z / (s + self.softness * z)
        self.vectors, self.shadow = np.zeros((len(s), 0, 1)), 1 / s

    @staticmethod
    def centre(size: int) -> Floats:
        return np.ones(1)

    def correction(self, ds: Floats, dz: Floats) -> Floats:
        return ds * dz / self.s

    def longest(self, ds: Floats, dz: Floats, most: float) -> float:
        return 1 / max(-(ds / self.s).min(), -(dz / self.z).min(), 1 / most)


def _reflected(v: Floats) -> Floats:
    """Jv = (v₀, −v₁)"""
    return np.column_stack([v[:, 0], -v[:, 1:]])


def _determinant(v: Floats) -> Floats:
    """vᵀJv"""
    length = np.sqrt(_inner(v[:, 1:], v[:, 1:]))
    return (v[:, :1] - length) * (v[:, :1] + length)


def _rotated(w: Floats, v: Floats) -> Floats:
    """v after the hyperbolic rotation that takes (1, 0) to w."""
    along = _inner(w[:, 1:], v[:, 1:])
    rest = v[:, 1:] + (v[:, :1] + along / (1 + w[:, :1])) * w[:, 1:]
    return np.column_stack([w[:, :1] * v[:, :1] + along, rest])


class SecondOrder(Scaling):
    """Nesterov and Todd's scaling: D = W⁻², where Wz = W⁻¹s = λ and W is η times a rotation to w."""

    def __init__(self, s: Floats, z: Floats) -> None:
        super().__init__(s, z)
        self._roots = np.sqrt(_determinant(s)), np.sqrt(_determinant(z))
        unit_s, unit_z = s / self._roots[0], z / self._roots[1]
        self._w = (unit_s + _reflected(unit_z)) / np.sqrt(2 + 2 * _inner(unit_s, unit_z))
        self._eta = np.sqrt(self._roots[0] / self._roots[1])
        # W⁻² = (2 Jw (Jw)ᵀ − J)/η²
        self.diagonal = -_reflected(np.ones(s.shape)) / self._eta**2
        self.vectors = (np.sqrt(2) * _reflected(self._w) / self._eta)[:, None]
        self.shadow = _reflected(s) / self._roots[0] ** 2

    @staticmethod
    def centre(size: int) -> Floats:
        return 1.0 * (np.arange(size) == 0)

    def correction(self, ds: Floats, dz: Floats) -> Floats:
        """W⁻¹x, where λ ∘ x = W⁻¹ds ∘ W dz, and a ∘ b = (aᵀb, a₀b₁ + b₀a₁)."""
        back = _reflected(self._w)
        a, b, lam = _rotated(back, ds), _rotated(self._w, dz), self._eta * _rotated(self._w, self.z)
        tip, rest = _inner(a, b), a[:, :1] * b[:, 1:] + b[:, :1] * a[:, 1:]
        first = (lam[:, :1] * tip - _inner(lam[:, 1:], rest)) / (self._roots[0] * self._roots[1])
        x = np.column_stack([first, (rest - first * lam[:, 1:]) / lam[:, :1]])
        return _rotated(back, x) / self._eta

    def longest(self, ds: Floats, dz: Floats, most: float) -> float:
        closing = 1 / most
        for v, step, root in zip((self.s, self.z), (ds, dz), self._roots, strict=True):
            seen = _rotated(_reflected(v) / root, step / root)  # as from the point (1, 0)
            closing = max(closing, (np.linalg.norm(seen[:, 1:], axis=1) - seen[:, 0]).max())
        return 1 / closing


def _room(s: Floats) -> Floats:
    """ψ = y log(z/y) − x, which is positive inside the exponential cone."""
    return s[:, 1] * np.log(s[:, 2] / s[:, 1]) - s[:, 0]


def _dual_room(z: Floats) -> Floats:
    """The same for the dual cone: 1 + v/a − log(a/w) at z = (−a, v, w)."""
    return 1 - z[:, 1] / z[:, 0] - np.log(-z[:, 0] / z[:, 2])


def _hessian_parts(s: Floats) -> tuple[Floats, Floats]:
    """The Hessian of the barrier −log ψ − log y − log z, as a diagonal and two vectors."""
    y, z, room, one = s[:, 1], s[:, 2], _room(s), np.ones(len(s))
    slope = np.column_stack([-one, np.log(z / y) - 1, y / z]) / room[:, None]  # ∇ψ/ψ
    bend = np.column_stack([0 * one, one, -y / z]) / np.sqrt(y * room)[:, None]
    return np.column_stack([0 * one, 1 / y**2, 1 / z**2]), np.stack([slope, bend], axis=1)


def times(diagonal: Floats, vectors: Floats, v: Floats) -> Floats:
    if not vectors.shape[1]:
        return diagonal * v
    return diagonal * v + np.einsum("kje,kj->ke", vectors, np.einsum("kje,ke->kj", vectors, v))


class Exponential(Scaling):
    """D maps s to z, and also the shadow of z to that of s (Dahl and Andersen, 2022)."""

    degree = 3

    def __init__(self, s: Floats, z: Floats) -> None:
        super().__init__(s, z)
        diagonal, pair = _hessian_parts(s)
        self.shadow = pair[:, 0] + diagonal * s
        mu, other = _inner(s, z) / 3, self._shadow_of_multipliers()
        off_s, off_z = s - mu * other, z - mu * self.shadow
        # D = zzᵀ/⟨s, z⟩ + δz δzᵀ/⟨δs, δz⟩ + μ aaᵀ/(aᵀH⁻¹a), for the offsets δs and δz, the barrier's
        # Hessian H, and a perpendicular to both s and the shadow of z.
        # On the path itself both offsets vanish, and μ times the Hessian does as well.
        is_off = _inner(off_s, off_z) > 1e-6 * mu
        overlap = np.where(is_off, _inner(off_s, off_z), 1.0)
        across = np.cross(s, other)
        # That direction keeps the curvature which μ times the Hessian has, once the others are out.
        spread = np.where(is_off, _inner(across, self._solved(across)), 1.0)
        secant = [z / np.sqrt(3 * mu), off_z / np.sqrt(overlap), across * np.sqrt(mu / spread)]
        plain = np.sqrt(mu[:, None]) * np.concatenate([pair, np.zeros((len(s), 1, 3))], axis=1)
        self.vectors = np.where(is_off[:, None], np.stack(secant, axis=1), plain)
        self.diagonal = np.where(is_off, 0.0, mu * diagonal)

    def _shadow_of_multipliers(self) -> Floats:
        """The s whose shadow is z = (−a, v, w). With r = 1/(ay), r + log(1 + r) is the dual room."""
        a, w = -self.z[:, 0], self.z[:, 2]
        r = special.wrightomega(1 + _dual_room(self.z)) - 1
        y = 1 / (a * r)
        last = (1 + a * y) / w
        return np.column_stack([y * np.log(last / y) - 1 / a, y, last])

    def _solved(self, v: Floats) -> Floats:
        """The Hessian's inverse times v. x is eliminated first, which leaves two equations."""
        (_, y, z), room = self.s.T, _room(self.s)
        slope_y, slope_z = np.log(z / y) - 1, y / z
        p, q = y * (v[:, 1] + slope_y * v[:, 0]), z * (v[:, 2] + slope_z * v[:, 0])
        shift = (p - q) * y / (room + 2 * y)
        by_y, by_z = y * (p - shift), z * (q + shift)
        return np.column_stack([room**2 * v[:, 0] + slope_y * by_y + slope_z * by_z, by_y, by_z])

    @staticmethod
    def centre(size: int) -> Floats:
        return np.array([-0.827838399, 0.805102005, 1.290927713])

    def correction(self, ds: Floats, dz: Floats) -> Floats:
        """−½ f‴(s)[ds, f″(s)⁻¹dz], with the third derivative taken by a complex step."""
        step = 1e-30
        return -times(*_hessian_parts(self.s + 1j * step * ds), self._solved(dz)).imag / (2 * step)

    def longest(self, ds: Floats, dz: Floats, most: float) -> float:
        s, z, length = self.s, self.z, most
        while len(s) and length > 1e-10:
            new_s, new_z = s + length * ds, z + length * dz
            has_signs = (new_s[:, 1] > 0) & (new_z[:, 0] < 0)
            outside = ~(has_signs & (_room(new_s) > 0) & (_dual_room(new_z) > 0))
            s, z, ds, dz = s[outside], z[outside], ds[outside], dz[outside]
            length *= 0.9 if len(s) else 1.0
        return length


#: The cones that the method takes.
SCALINGS: dict[type[cones.Cone], type[Scaling]] = {
    cones.Nonnegative: Nonnegative,
    cones.SecondOrder: SecondOrder,
    cones.Exponential: Exponential,
}
