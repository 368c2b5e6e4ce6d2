"""A primal as ½ Σ c‖w‖² plus layers of atoms, in its own units.

It costs a small share of the cone program's time and memory, but takes fewer primals: the norms
are only squared, the table has every atom, and the further variables are few.
"""

from __future__ import annotations

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask, largest
from dualgap._support.lazy import cached_property
from dualgap.gram import Gram
from dualgap.gram.outputs import Outputs
from dualgap.proof.atoms import Max, MaxNorm, OneNorm, Squares
from dualgap.proof.evaluation import StatedProblem
from dualgap.proof.kernel_risk import KernelRisk
from dualgap.proof.layers import Layers, Plane
from dualgap.proof.projection import closed
from dualgap.proof.reading import Reading
from dualgap.proof.terms import Term, Terms
from dualgap.proof.units import centred_columns, without_noise

MOST_VARIABLES = 64


class Outline:
    """All that a `LayeredRisk` takes from its primal.

    Attributes:
        curvature: Each model's c.
        own: The places in v of the further variables x.
        mixing, origin: x = mixing @ ξ + origin, where no column of ξ is nearly another's.
        columns, costs: The arguments' and the objective's slopes in ξ.
    """

    def __init__(self, reading: Reading, terms: Terms, ridges: dict[int, Floats]) -> None:
        self.reading, self.terms, size = reading, terms, reading.spans[-1].stop
        self.curvature: Floats = sum(ridges.values(), np.zeros(len(reading.t)))
        others = [term for number, term in enumerate(terms.all) if number not in ridges]
        self.layers = layers = Layers(terms, others)
        self.own = slice(size + len(reading.t), terms.leading_size)
        self.on_g = layers.V[:, :size]
        # In a centred sum of f, an intercept's factor is zero but for rounding.
        self.strengths = abs(self.on_g) @ np.ones(size)
        written, costs = layers.V[:, self.own].toarray(), layers.costs[self.own].copy()
        for model in reading.models:
            if model.b is not None:
                at = terms.places[model.b.id] - self.own.start
                written[:, at] = without_noise(written[:, at], self.strengths[:, None])
                costs[at] = without_noise(costs[at], np.abs(layers.costs[:size]).sum())
        columns, self.costs, self.mixing, self.origin = centred_columns(
            written, costs, layers.constant, self.strengths
        )
        self.columns = np.asfortranarray(columns)

    @classmethod
    def of(cls, reading: Reading, terms: Terms) -> Outline | None:
        """None if the primal does not have this form."""
        size, top = reading.spans[-1].stop, terms.remainder
        further = terms.leading_size - size - len(reading.t)
        if not reading.source.quadratic or terms.unknown or further > MOST_VARIABLES:
            return None
        last = terms.all[-1].columns.stop if terms.all else terms.leading_size
        has_domains = len(StatedProblem(reading.problem).rules) > len(reading.problem.constraints)
        if has_domains or len(top.q) > last or len(top.b) > top.cones.linear:
            return None
        if not all(np.isfinite(each).all() for each in (terms.c, terms.A.data, top.b, top.q)):
            return None
        if any(_has_corners(term) for term in terms.all) or not np.isfinite(top.A.data).all():
            return None
        ridges = _ridges(terms, slice(size, size + len(reading.t)))
        return None if ridges is None else cls(reading, terms, ridges)

    @cached_property
    def sizes_of_x(self) -> Floats:
        """How far f must move to do what a unit of each entry of ξ does."""
        rows = np.flatnonzero(self.strengths)
        ratios = self.columns[rows] / self.strengths[rows, None]
        return np.sqrt((ratios**2).sum(axis=0) / np.maximum(np.count_nonzero(ratios, axis=0), 1))

    def is_level(self, plane: Plane) -> bool:
        """Whether the plane's slope in x is zero to rounding."""
        slopes = np.einsum("i,ij->j", plane.by_base, self.columns) + self.costs
        terms = np.einsum("i,ij->j", np.abs(plane.by_base), np.abs(self.columns))
        return bool(closed(slopes, terms + np.abs(self.costs), len(self.columns)).all())


def _has_corners(term: Term) -> bool:
    """Whether it is piecewise linear, with slopes that the table does not give."""
    return isinstance(term.atom, MaxNorm) and term.rows.shape[1] > 1


def _ridges(terms: Terms, norms: slice) -> dict[int, Floats] | None:
    """Each model's c, for each term that is ½c‖w‖² in the objective; or None if a norm has another use."""
    top, found = terms.remainder, {}
    if top.A[:, norms].nnz or top.q[norms].any():
        return None
    has_norm = np.diff(terms.A[:, norms].indptr) > 0
    for number, (atom, rows, value) in enumerate(terms.all):
        if not has_norm[rows].any():
            continue
        a = terms.A[rows.ravel()]
        is_square = isinstance(atom, Squares) and a.nnz == rows.size == 1
        if not is_square or terms.c[rows].any() or terms.A[:, value].nnz or top.A[:, value].nnz:
            return None
        assert isinstance(atom, Squares)
        found[number] = 2 * atom.factor * top.q[value] * a[:, norms].toarray()[0] ** 2
    return found


class LayeredRisk(KernelRisk):
    """An outline with its kernels. A witness for it has the leading variables, and a `plane`."""

    def __init__(self, outline: Outline, grams: list[Gram], first: Outputs | None = None) -> None:
        super().__init__(outline.reading, outline.terms, grams, first)
        self.outline, self.layers, self.curvature = outline, outline.layers, outline.curvature
        self.is_ridge = bool(self.curvature.all())
        self.entry_units, self.unit, self.objective_unit = np.ones(self.size), 1.0, 1.0

    def as_written(self, g: Floats, x: Floats) -> Floats:
        return np.append(g, x)

    def _as_v(self, written: Floats) -> Floats:
        return np.pad(written, (0, len(self.terms.remainder.q) - len(written)))

    def _remainder_multipliers(self, z: Floats) -> Floats:
        return z

    def moves(self, g: Floats, x: Floats, share: float) -> Floats:
        return share * np.append(np.full(self.size, largest(g)), np.abs(x))

    def written_moves(self, moves: Floats) -> Floats:
        return moves

    @cached_property
    def entry_scales(self) -> Floats:
        """What the functional behind each entry of g was multiplied by."""
        parts = [
            np.repeat(own.scales, g.size // own.size) if own else np.ones(g.size)
            for own, g in zip(self.reading.extensions, self.reading.g, strict=True)
        ]
        return np.concatenate(parts)

    @cached_property
    def lone_coordinates(self) -> Indices:
        """For each argument whose only variable is an entry of w, that entry of g; and otherwise −1."""
        V, U = self.layers.V, self.layers.U
        first = np.append(V.indices, 0)[V.indptr[:-1]]
        is_lone = (np.diff(V.indptr) == 1) & (np.diff(U.indptr) == 0)
        return np.where(is_lone & np.pad(self.coordinates, (0, V.shape[1]))[first], first, -1)

    @cached_property
    def lasso(self) -> tuple[Floats, float] | None:
        """λ and a floor, such that the risk is at least floor + Σ λ|g|, with λ > 0 on every entry of w."""
        layers, weights = self.layers, np.zeros(self.size)
        if layers.costs.any() or (layers.prices < 0).any():
            return None
        for layer in layers.layers:
            if layer.atom is None or not layers.prices[layer.outputs].any():
                continue
            V, constants = layers.V[layer.rows], layer.of(layers.constant)
            counts = np.diff(V.indptr) + np.diff(layer.U.indptr)
            # max(a, 0) has a piece that is a constant.
            floors = (counts.reshape(constants.shape[::-1]).T == 0) & (constants >= 0)
            is_hinge = isinstance(layer.atom, Max) and floors.any(axis=1).all()
            if not (layer.atom.is_nonnegative or is_hinge):
                return None
            if isinstance(layer.atom, OneNorm | MaxNorm):
                is_lone = (counts == 1) & (layers.constant[layer.rows] == 0)
                prices = np.tile(layers.prices[layer.outputs], constants.shape[1])
                weights += (abs(V).T @ (prices * is_lone))[: self.size]
        needed = self.coordinates & (self.by_model(self.curvature) == 0)
        has_all = all(
            self.curvature[model] or needed[span].any() for model, span in enumerate(self.spans)
        )
        return (weights, layers.offset) if has_all and weights[needed].all() else None

    def at_bound(self, plane: Plane) -> Mask:
        """The entries of g on which the loss is linear: no atom bends there, or is at its kink."""
        layers, bends = self.layers, np.zeros(len(plane.touch))
        of_loss = layers.prices * (np.arange(len(layers.prices)) < layers.values)
        by_base, by_u = layers.backward(plane.slopes, of_loss)
        for layer, slopes in zip(layers.layers, plane.slopes, strict=True):
            if layer.slopes is not None:
                layer.of(bends)[:] = layer.slopes.free(slopes) * (by_u[layer.outputs, None] != 0)
            elif layer.atom is not None:
                stiffness = layer.atom.stiffness(layer.of(plane.touch))
                layer.of(bends)[:] = stiffness * by_u[layer.outputs, None] != 0
        if layers.U.nnz:  # an atom's arguments bend where the atom outside it does
            outer = abs(layers.U).T @ bends
            for layer in layers.layers:
                layer.of(bends)[:] += outer[layer.outputs, None]
        on_g = self.outline.on_g
        return self.main((abs(on_g).T @ bends == 0) & (on_g.T @ by_base != 0))
