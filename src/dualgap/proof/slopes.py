"""The slopes of the piecewise linear atoms. Each such φ(a) is the greatest pᵀa over a set of p.

So any p in the set gives a plane pᵀa that lies below φ, wherever it came from. A constraint is
the same with an unbounded set. Each row of an array is one p.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, Mask


class Slopes(ABC):
    @abstractmethod
    def nearest(self, p: Floats) -> Floats:
        """The projection onto the set."""

    def inside(self, p: Floats) -> Floats:
        """A point of the set, which is p itself if that is one."""
        return self.nearest(p)

    @abstractmethod
    def free(self, p: Floats) -> Mask:
        """The entries of a projection that follow small changes in what was projected."""

    @abstractmethod
    def distances(self, point: Floats, nearest: Floats) -> Floats:
        """How far each entry of a point is from being `free`, in widths of a bounded set."""


@dataclass(frozen=True)
class Box(Slopes):
    low: float
    high: float

    def nearest(self, p: Floats) -> Floats:
        return np.clip(p, self.low, self.high)

    def free(self, p: Floats) -> Mask:
        return (self.low < p) & (p < self.high)

    def distances(self, point: Floats, nearest: Floats) -> Floats:
        return np.abs(point - nearest) / (self.high - self.low)


class Simplex(Slopes):
    def nearest(self, p: Floats) -> Floats:
        """(p − θ)₊, for the θ at which that adds up to one."""
        if p.shape[1] == 2:
            first = np.clip((p[:, 0] - p[:, 1] + 1) / 2, 0.0, 1.0)
            return np.array([first, 1 - first]).T
        p = p - p.max(axis=1, keepdims=True)  # so that large entries leave the sum exact
        # θ only rises as the entries below it are left out (Michelot, 1986).
        theta, rows, own = np.full(len(p), -1.0), np.arange(len(p)), p
        while len(rows):
            is_in = own > theta[rows, None]
            raised = ((own * is_in).sum(axis=1) - 1) / is_in.sum(axis=1)
            has_risen = raised > theta[rows]
            theta[rows] = np.maximum(raised, theta[rows])
            rows, own = rows[has_risen], own[has_risen]
        return np.maximum(p - theta[:, None], 0.0)

    def inside(self, p: Floats) -> Floats:
        shares = np.maximum(p, 0.0)
        return shares / shares.sum(axis=1, keepdims=True)

    def free(self, p: Floats) -> Mask:
        return (p > 0) & (p < 1)

    def distances(self, point: Floats, nearest: Floats) -> Floats:
        cut = point - nearest  # θ on the entries that are above it
        return cut.max(axis=1, keepdims=True) - cut


#: Those of a ≤ 0, and of a = 0.
OF_INEQUALITY, OF_EQUALITY = Box(0.0, np.inf), Box(-np.inf, np.inf)
