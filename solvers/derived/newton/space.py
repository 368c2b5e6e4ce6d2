"""What Newton's method needs of the space in which it moves the models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scipy import sparse

from dualgap._support.arrays import Floats, Indices


class Direction(NamedTuple):
    """A change in the point p, the change in g that goes with it, and one in ξ."""

    p: Floats
    g: Floats
    x: Floats


class Root(NamedTuple):
    """The risk's Hessian in (g, ξ) is about RᵀR, for R = [`on_g`, `on_x`].

    `damping` is added to its diagonal for ξ.
    """

    on_g: sparse.csr_array
    on_x: Floats
    damping: Floats


#: From a residual in p and one in ξ, about the Newton step that they ask for.
Preconditioner = Callable[[Floats, Floats], Direction]


class Space(ABC):
    """A point p stands for all the models, and the penalty is ½ Σ ridge · p · paired(p)."""

    #: The c that goes with each entry of p.
    ridge: Floats
    #: How many rows of a layer's curvature are enough for a preconditioner.
    sampled_rows: float
    #: The most directions that one Newton step is worth.
    most_directions: int
    #: How many earlier directions each is made conjugate to. One is enough if the preconditioner is symmetric.
    memory = 1
    #: Whether the `Hessian` may have a reach, which adds rows to its root.
    looks_ahead = False
    #: Those of the Nyström kernel, if the answers are for that.
    landmarks: Indices | None = None

    @abstractmethod
    def start(self, coef: Floats | None) -> tuple[Floats, Floats]:
        """p and g for these coefficients, or for zero."""

    @abstractmethod
    def pulled(self, slopes: Floats) -> Floats:
        """Slopes in g, as slopes in p."""

    def pulled_through(self, on_g: sparse.csr_array) -> Callable[[Floats], Floats]:
        """A function from slopes in the arguments `on_g` @ g to slopes in p."""
        to_g = on_g.T
        return lambda slopes: self.pulled(to_g @ slopes)

    @abstractmethod
    def paired(self, p: Floats, g: Floats) -> Floats:
        """Of a point and its outputs, the one whose inner product with slopes in p is a change."""

    @abstractmethod
    def misfit(self, gradient: Floats) -> float:
        """Σ ‖gradient‖²/2c over the models with a ridge: their share of the duality gap."""

    @abstractmethod
    def preconditioner(self, root: Root, *, is_stiff: bool) -> Preconditioner:
        """A stiff Hessian has kinks in it, which are nearly constraints."""

    @abstractmethod
    def trusted(self, *, is_stiff: bool) -> float:
        """A preconditioner's step serves as it is if its curvature is within this share of the true one."""

    @abstractmethod
    def coefs(self, p: Floats, beta: Floats) -> Iterator[Floats]:
        """Coefficients for the point, or for one near it, in the order in which to try them."""
