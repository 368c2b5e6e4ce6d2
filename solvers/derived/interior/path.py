"""Mehrotra's predictor-corrector method on a cone program: Av + s = b, Pv + q + Aᵀz = 0, s ∘ z = μ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, dot, largest
from dualgap._support.threads import blas_limit
from dualgap.proof.program import ConeProgram
from dualgap.solvers.derived.interior.barriers import SCALINGS, Scaling, times
from dualgap.solvers.derived.interior.newton_system import Link, NewtonSystem

_MOST_STEPS, _SHORTEST_STEP, _REFINEMENTS = 100, 1e-4, 4
# Under this many dense unknowns, a second thread costs more than it saves.
_WORTH_THREADS = 1000
# A step goes this share of the way to the cones' boundary.
_BOLDNESS = 0.99


class Point(NamedTuple):
    """Variables, slacks and multipliers; or a step in them. An equality's slack is zero."""

    v: Floats
    s: Floats
    z: Floats

    def moved(self, step: Point, length: float) -> Point:
        return Point(*(old + length * change for old, change in zip(self, step, strict=True)))


class Iterate(NamedTuple):
    """`gap` is an estimate of the relative one, and `violation` is the constraints' largest."""

    point: Point
    mu: float
    gap: float
    violation: float


class CentralPath:
    def __init__(self, program: ConeProgram, links: list[Link], ties: Indices) -> None:
        self._program, self._At = program, program.A.T.tocsr()
        cones = [each for each in program.cones.of_slacks() if each.index.size]
        self._kinds = [SCALINGS[type(each)] for each in cones]
        self._places = [each.index for each in cones]
        self._degree = sum(SCALINGS[type(each)].degree * len(each.index) for each in cones)
        self.system = NewtonSystem(program, links, ties, self._places)

    def __iter__(self) -> Iterator[Iterate]:
        """The point after each step, until no step can be taken."""
        point, threads = None, 1 if self.system.width < _WORTH_THREADS else None
        for _ in range(_MOST_STEPS):
            try:
                with np.errstate(all="ignore"), blas_limit(threads):
                    point = point or self._start()
                    step, length = self._step(point, *self._residuals(point))
            except np.linalg.LinAlgError:
                return
            if not (length > _SHORTEST_STEP and all(np.isfinite(each).all() for each in step)):
                return
            point = v, s, z = point.moved(step, length)
            primal, dual = self._residuals(point)
            gap = dot(s, z) + dot(np.abs(primal), np.abs(z)) + dot(np.abs(dual), np.abs(v))
            gap /= max(abs(self._program.value(v)), 1e-300)
            yield Iterate(point, self._mu(point), gap, largest(primal))

    def _start(self) -> Point:
        """A whole Newton step from the cones' centres shows how large each s and z will be."""
        centre = np.zeros(len(self._program.b))
        for kind, index in zip(self._kinds, self._places, strict=True):
            centre[index] = kind.centre(index.shape[1])
        point = Point(np.zeros(len(self._program.q)), centre, centre)
        step = self._direction(self._factored(point), *self._residuals(point), -centre)
        v, s, z = point.moved(step, 1.0)
        for index in self._places:
            for each in (s, z):
                sizes = np.linalg.norm(each[index], axis=1, keepdims=True)
                each[index] = np.maximum(sizes, 1.0) * centre[index]
        return Point(v, s, z)

    def _factored(self, point: Point) -> list[Scaling]:
        groups = zip(self._kinds, self._places, strict=True)
        scalings = [kind(point.s[index], point.z[index]) for kind, index in groups]
        self.system.factor(scalings)
        return scalings

    def _mu(self, point: Point) -> float:
        return dot(point.s, point.z) / max(self._degree, 1)

    def _residuals(self, point: Point) -> tuple[Floats, Floats]:
        program, (v, s, z) = self._program, point
        dual = self.system.folded(program.P @ v + program.q + self._At @ z)
        return program.A @ v + s - program.b, dual

    def _step(self, point: Point, primal: Floats, dual: Floats) -> tuple[Point, float]:
        scalings, mu, target = self._factored(point), self._mu(point), -point.z
        straight = self._direction(scalings, primal, dual, target)
        length = self._longest(scalings, straight, 1.0)
        # The less of the straight step can be taken, the more the next aims at the path.
        centring = (1 - length) ** 3
        for scaling, index in zip(scalings, self._places, strict=True):
            bend = scaling.correction(straight.s[index], straight.z[index])
            target[index] += centring * mu * scaling.shadow - bend
        step = self._direction(scalings, primal, dual, target)
        step = self._refined(scalings, point, step, tolerance=1e-4 * min(mu, 1e-3))
        return step, _BOLDNESS * self._longest(scalings, step, 1 / _BOLDNESS)

    def _refined(
        self, scalings: list[Scaling], point: Point, step: Point, tolerance: float
    ) -> Point:
        """A whole step should leave no residual. What rounding leaves is closed by further solves."""
        left = self._residuals(point.moved(step, 1.0))
        for _ in range(_REFINEMENTS):
            if (size := max(map(largest, left))) <= tolerance:
                break
            refined = step.moved(self._direction(scalings, *left, 0 * point.z), 1.0)
            left = self._residuals(point.moved(refined, 1.0))
            if not max(map(largest, left)) < size:
                break
            step = refined
        return step

    def _direction(
        self, scalings: list[Scaling], primal: Floats, dual: Floats, target: Floats
    ) -> Point:
        """The step that closes both residuals, with dz + D ds = target in the cones."""
        zero = self._program.cones.zero

        def change_in_z(ds: Floats) -> Floats:
            dz = np.zeros(len(ds))
            for scaling, index in zip(scalings, self._places, strict=True):
                # dz = (target − D ds)/(1 + δD), and `diagonal` already has D/(1 + δD).
                aim = target[index] * (1 - scaling.softness * scaling.diagonal)
                dz[index] = aim - times(scaling.diagonal, scaling.vectors, ds[index])
            return dz

        sides = -dual - self._At @ change_in_z(-primal)
        dv, dy = self.system.solve(sides, -primal[:zero])
        ds = -primal - self._program.A @ dv
        dz = change_in_z(ds)
        for scaling, index in zip(scalings, self._places, strict=True):
            ds[index] += scaling.softness * dz[index]
        ds[:zero], dz[:zero] = 0.0, dy
        return Point(dv, ds, dz)

    def _longest(self, scalings: list[Scaling], step: Point, length: float) -> float:
        for scaling, index in zip(scalings, self._places, strict=True):
            length = scaling.longest(step.s[index], step.z[index], length)
        return length
