"""A risk as layers of the table's atoms between linear maps, and the planes that lie below it.

Layer k takes the arguments aₖ = Vv + Uu + c and gives uₖ = φₖ(aₖ), where v has the leading
variables and U only reads earlier layers. The constraints are the last layers. No cone is needed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import cached_property
from dualgap.proof.atoms import Atom, Max, Positive
from dualgap.proof.slopes import OF_EQUALITY, OF_INEQUALITY, Slopes
from dualgap.proof.terms import Term, Terms


class Layer(NamedTuple):
    """One term; or with no `atom`, some constraints on a. A smooth atom has no `slopes`.

    `rows` has its arguments, column after column, and `outputs` its entries of u.
    """

    atom: Atom | None
    slopes: Slopes | None
    rows: slice
    outputs: slice
    U: sparse.csr_array

    @property
    def convexity(self) -> int:
        return 1 if self.atom is None else self.atom.convexity

    @property
    def shifts(self) -> bool:
        return self.atom is not None and self.atom.shifts

    def of(self, values: Floats) -> Floats:
        """Its part of a value for every argument, as a view in the shape of its a."""
        return values[self.rows].reshape(-1, self.outputs.stop - self.outputs.start).T

    def with_earlier(self, base: Floats, u: Floats) -> Floats:
        """Its a, where Vv + c is `base`."""
        own = self.of(base)
        return own + (self.U @ u).reshape(own.shape[::-1]).T if self.U.nnz else own


def _without_zeros(terms: Terms, term: Term) -> Term:
    """max(a, 0) as a function of a alone, which halves the work of every step on a hinge."""
    if not isinstance(term.atom, Max) or term.rows.shape[1] != 2:
        return term
    has_variables = terms.A.indptr[term.rows + 1] > terms.A.indptr[term.rows]
    used_columns = (has_variables | (terms.c[term.rows] != 0)).any(axis=0)
    if used_columns.sum() != 1:
        return term
    return Term(Positive(), term.rows[:, used_columns], term.columns)


class Layers:
    """The `chosen` terms and the linear constraints. The risk is `costs`ᵀv + `prices`ᵀu + `offset`."""

    def __init__(self, terms: Terms, chosen: list[Term]) -> None:
        top, count = terms.remainder, terms.leading_size
        chosen = [_without_zeros(terms, each) for each in chosen]
        order = np.concatenate([np.zeros(0, np.int64), *(each.rows.ravel("F") for each in chosen)])
        matrix = sparse.vstack([terms.A[order], top.A], format="csr")
        self.constant = np.append(terms.c[order], -top.b)
        self.costs, self.offset = top.q[:count], top.offset
        self.prices = np.append(top.q[count:], np.ones(len(top.b)))
        self.V, self.U = matrix[:, :count], matrix[:, count:]
        self.U.resize((len(self.constant), len(self.prices)))
        self.layers: list[Layer] = []
        for atom, rows, own in chosen:
            self._add(atom, atom.slopes(rows.shape[1]), rows.size, own.start - count, len(rows))
        #: How many entries of u are atoms' values. The constraints' come after them.
        self.values = first = len(top.q) - count
        self._add(None, OF_EQUALITY, top.cones.zero, first, top.cones.zero)
        self._add(None, OF_INEQUALITY, top.cones.nonneg, first + top.cones.zero, top.cones.nonneg)
        #: The constraints' arguments, in the order of the remainder's rows.
        self.constraints = slice(len(order), len(self.constant))

    def _add(
        self, atom: Atom | None, slopes: Slopes | None, size: int, first: int, outputs: int
    ) -> None:
        if size:
            start = self.layers[-1].rows.stop if self.layers else 0
            rows = slice(start, start + size)
            self.layers.append(
                Layer(atom, slopes, rows, slice(first, first + outputs), self.U[rows])
            )

    @cached_property
    def are_used(self) -> list[bool]:
        """For each layer, whether a later one takes its values."""
        uses = np.bincount(self.U.indices, minlength=len(self.prices))
        return [bool(uses[layer.outputs].any()) for layer in self.layers]

    def backward(
        self, slopes: list[Floats], prices: Floats, extra: list[Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """The chain rule: the derivatives in Vv + c, and in u. `extra` is added to those in each a."""
        by_base, by_u = np.empty(len(self.constant)), prices.copy()
        for number, layer in reversed(list(enumerate(self.layers))):
            own = layer.of(by_base)
            np.multiply(by_u[layer.outputs, None], slopes[number], out=own)
            if extra:
                own += extra[number]
            if layer.U.nnz:
                by_u += layer.U.T @ by_base[layer.rows]
        return by_base, by_u


class Plane:
    """An affine function below the risk, on the points that meet the constraints.

    Each atom is replaced by a plane of its own, which `touch` chooses: for a smooth atom it has the
    arguments of a tangent, and for any other the slopes. No v need give those arguments.
    """

    def __init__(self, layers: Layers, touch: Floats) -> None:
        self._layers, self.touch, self.slopes = layers, touch, list[Floats]()
        with np.errstate(all="ignore"):
            for layer in layers.layers:
                if layer.slopes is not None:
                    self.slopes.append(layer.slopes.inside(layer.of(touch)))
                elif layer.atom is not None:
                    self.slopes.append(layer.atom.gradient(layer.of(touch)))
            self.by_base, self.by_u = layers.backward(self.slopes, layers.prices)

    @cached_property
    def gradient(self) -> Floats:
        return self._layers.V.T @ self.by_base + self._layers.costs

    @cached_property
    def steepest(self) -> Floats:
        """For each argument, how fast the risk may change with it nearby, on either side of a kink."""
        layers, sizes = self._layers, []
        for layer, own in zip(layers.layers, self.slopes, strict=True):
            is_kinked = layer.atom is not None and layer.slopes is not None
            sizes.append(np.abs(np.sign(own) if is_kinked else own))
        return np.abs(layers.backward(sizes, layers.prices)[0])

    def intercept(self) -> tuple[float, float]:
        """Its value at v = 0, and the sum of its terms' sizes; or −∞ if it is not below the risk."""
        layers = self._layers
        parts = self.by_base * layers.constant
        value, terms = layers.offset + parts.sum(), abs(layers.offset) + np.abs(parts).sum()
        for layer, slope in zip(layers.layers, self.slopes, strict=True):
            weights = self.by_u[layer.outputs]
            if (layer.convexity * weights < 0).any():
                return -math.inf, 0.0
            if layer.atom is not None and layer.slopes is None:
                a = layer.of(self.touch)
                with np.errstate(all="ignore"):
                    u, rise = layer.atom.value(a), slope * a
                value += dot(weights, u - rise.sum(axis=1))  # φ(a) − φ′(a)a
                terms += dot(np.abs(weights), np.abs(u) + np.abs(rise).sum(axis=1))
        return (float(value), float(terms)) if math.isfinite(value) else (-math.inf, 0.0)
