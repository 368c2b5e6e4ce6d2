"""A primal without its kernel, as a cone program.

    minimise ½xᵀPx + qᵀx + hᵀg + offset   subject to   b − Gg − Ax in the cones

Here g = Fw has every model's outputs, and x begins with t ≥ ‖w‖ for each model. Multipliers z in
the dual cones give β = −(Gᵀz + h).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, dot, largest
from dualgap._support.lazy import cached_property, cp
from dualgap.derivation.gradient import Gradient
from dualgap.derivation.reading import Reading
from dualgap.gram import Gram
from dualgap.gram.outputs import Outputs


@dataclass(frozen=True, eq=False)
class Witness:
    """All that a certificate needs: every model's coefficients, laid out as g is; x; and z.

    Without z the risk is smooth, and its gradient is the dual point.
    """

    coef: Floats
    x: Floats
    z: Floats | None


class Function(NamedTuple):
    """One output of one model: its kernel, and its `entries` of g."""

    model: int
    gram: Gram
    entries: slice


def _holds_by_sign(rule: cp.Constraint) -> bool:
    return isinstance(rule, cp.constraints.Inequality) and rule.expr.is_nonpos()


def _has_kink(node: cp.Expression) -> bool:
    """Whether a maximum occurs that is not under a power, which would flatten its kink at zero."""
    kind = type(node).__name__.removesuffix("Approx")
    if node.is_constant() or kind in ("Power", "Pnorm", "huber", "quad_over_lin"):
        return False
    return (
        (node.is_pwl() and not node.is_affine())
        or kind in ("maximum", "max")
        or any(map(_has_kink, node.args))
    )


class Risk:
    def __init__(
        self, reading: Reading, grams: list[Gram], first: Outputs, quadratic: bool
    ) -> None:
        """`first` is the instance's own Kβ, to be shared."""
        self.reading, self.problem, self.quadratic, self.grams = (
            reading,
            reading.problem,
            quadratic,
            grams,
        )
        self.rows, self.models = grams[0].size, len(grams)
        ends = np.cumsum([0, *(g.size for g in reading.g)]).tolist()
        self.size, self.spans = ends[-1], list(map(slice, ends, ends[1:]))
        self.functions = [
            Function(
                m, gram, slice(span.start + k, span.stop, (span.stop - span.start) // gram.size)
            )
            for m, (gram, span) in enumerate(zip(grams, self.spans, strict=True))
            for k in range((span.stop - span.start) // gram.size)
        ]
        self._outputs = [first, *(Outputs(each.gram) for each in self.functions[1:])]
        self._dual_outputs = [Outputs(each.gram) for each in self.functions]
        self._products: list[tuple[Floats, Floats]] = []
        self._canonicalise()

    def _canonicalise(self) -> None:
        data, self._chain, self._inverse = self.problem.get_problem_data(
            "CLARABEL", solver_opts={}, ignore_dpp=True
        )
        self.cones, self.b, count = data["dims"], data["b"], len(data["c"])
        # Handing each column its own number back shows where CVXPY put each variable.
        self._order: Indices = np.arange(count)
        with np.errstate(all="ignore"):
            self.offset = self.assign(np.zeros(0), np.arange(count, dtype=float), None)
        places = {
            v.id: np.rint(np.real(v.value)).astype(np.int64).ravel()
            for v in self.problem.variables()
            if not v.num_attributes
        }
        known = np.concatenate([places[each.id] for each in (*self.reading.g, *self.reading.t)])
        self._order = np.concatenate([known, np.setdiff1d(self._order, known, assume_unique=True)])
        position = np.argsort(self._order) - self.size
        #: Where in x each plain variable is, by its id.
        self.places = {key: position[columns] for key, columns in places.items()}
        g, x = self._order[: self.size], self._order[self.size :]
        matrix = sparse.csc_array(data["A"])
        matrix.eliminate_zeros()
        self.G, self.A, self.h, self.q = (
            matrix[:, g].tocsr(),
            matrix[:, x].tocsr(),
            data["c"][g],
            data["c"][x],
        )
        self.P = sparse.csr_array(data.get("P", (count, count)))[x][:, x]
        self.P.eliminate_zeros()

    def assign(self, g: Floats, x: Floats, z: Floats | None) -> float:
        """Give the primal's own variables and constraints these values. Returns CVXPY's offset."""
        columns = np.empty(len(self._order))
        columns[self._order] = np.concatenate([g, x])
        point = SimpleNamespace(
            status="Solved", x=columns, z=np.zeros(len(self.b)) if z is None else z, obj_val=0.0,
            solve_time=0.0, iterations=0,
        )  # fmt: skip
        solution = self._chain.invert(point, self._inverse)
        self.problem.unpack(solution)
        return float(solution.opt_val)

    @cached_property
    def coupled(self) -> Mask:
        """The entries of x that P ties to others."""
        return np.diff(self.P.indptr) > (self.P.diagonal() != 0)

    @cached_property
    def curvature(self) -> Floats:
        """P's diagonal, where that is all of it. For a t it is the c of ½c‖w‖²."""
        return self.P.diagonal() * ~self.coupled

    @property
    def ridges(self) -> Floats:
        """Each model's c of ½c‖w‖², or 1 where it has no such term."""
        curvature = self.curvature[: self.models]
        return np.where(curvature, curvature, 1.0)

    @cached_property
    def ridged(self) -> bool:
        """Whether each ‖w‖ occurs only as ½c‖w‖² in the objective."""
        count = self.models
        alone = not (self.A[:, :count].nnz or self.q[:count].any())
        return self.quadratic and alone and bool(self.curvature[:count].all())

    @cached_property
    def awkward(self) -> Mask:
        """The multipliers that no box QP has: of curved cones, and of sums over many rows' variables."""
        many = np.diff(self.A.indptr) > max(self.rows / 4, 16)
        return many | (np.arange(len(self.b)) >= self.cones.zero + self.cones.nonneg)

    @cached_property
    def polyhedral(self) -> bool:
        """Whether the risk is piecewise linear or quadratic, with a dual that SMO can take."""
        return self.ridged and not self.awkward.any() and not self.coupled.any()

    @cached_property
    def rules(self) -> list[cp.Constraint]:
        """The stated constraints, and those that the atoms and variables imply."""
        parts = [
            self.problem.objective.expr,
            *(part for rule in self.problem.constraints for part in rule.args),
        ]
        implied = [
            rule
            for part in parts
            for rule in part.domain
            if rule.variables() and not _holds_by_sign(rule)
        ]
        return [*self.problem.constraints, *implied]

    @cached_property
    def further(self) -> list[cp.Variable]:
        """The primal's variables other than g and t."""
        own = {each.id for each in (*self.reading.g, *self.reading.t)}
        return [each for each in self.problem.variables() if each.id not in own]

    @cached_property
    def smooth(self) -> bool:
        """Whether Newton's method may apply: there is no kink, no constraint, and few further variables."""
        few = sum(each.size for each in self.further) <= 64 and not any(
            v.num_attributes for v in self.further
        )
        return self.ridged and few and not self.rules and not _has_kink(self.problem.objective.expr)

    def beta(self, z: Floats) -> Floats:
        return -(self.G.T @ z + self.h)

    def by_model(self, values: Floats) -> Floats:
        """One value for each model, repeated for its entries of g."""
        return np.repeat(values, [span.stop - span.start for span in self.spans])

    def main(self, values: Floats) -> Floats:
        """The part of the model that predicts, in the shape of its f."""
        return values[self.spans[0]].reshape(self.reading.g[0].shape)

    def intercepts(self, x: Floats) -> Iterator[Floats]:
        for model in self.reading.models:
            yield (
                np.zeros(model.f.shape[1:])
                if model.b is None
                else x[self.places[model.b.id]].reshape(model.b.shape)
            )

    def outputs(self, coef: Floats, *, dual: bool = False) -> tuple[Floats, Floats]:
        """K coef and a bound on its error. Models and dual points each carry on from their last."""
        values, noise = np.empty((2, self.size))
        for (_, _, entries), outputs in zip(
            self.functions, self._dual_outputs if dual else self._outputs, strict=True
        ):
            values[entries], noise[entries] = outputs(coef[entries]), outputs.noise
        return values, noise

    def product(self, coef: Floats) -> Floats:
        """K coef, for a direction that will not come again."""
        values = np.zeros(self.size)
        for _, gram, entries in self.functions:
            used = np.flatnonzero(own := coef[entries])
            values[entries] = gram.product(np.arange(gram.size), used, own[used])
        return values

    def lasting_product(self, coef: Floats) -> Floats:
        """`product` for a constraint's direction, which comes again in many multiples."""
        unit = coef[np.abs(coef).argmax()] or 1.0
        for known, values in self._products:
            if largest(known - coef / unit) <= 8 * EPSILON:
                return unit * values
        self._products.append((coef / unit, self.product(coef / unit)))
        return unit * self._products[-1][1]

    def norms(self, coef: Floats, outputs: Floats, *, dual: bool = False) -> Floats:
        """Each model's ‖w‖, or for an LP ‖β‖₁; with `dual`, the norms that are dual to those."""
        found = [math.sqrt(max(dot(coef[span], outputs[span]), 0.0)) for span in self.spans]
        if not self.quadratic:
            found = [
                largest(outputs[span]) if dual else np.abs(coef[span]).sum() for span in self.spans
            ]
        return np.array(found)

    def slope(self, g: Floats, x: Floats) -> tuple[float, Floats, Floats] | None:
        """A smooth risk without ½c‖w‖², and its gradients in g and x. None outside its domain."""
        value, by_x = self.value(g, x), np.zeros(len(x))
        try:
            with np.errstate(all="ignore"):
                found = self._gradient([*self.reading.g, *self.further])
        except FloatingPointError:
            return None
        for variable, part in zip(self.further, found[self.models :], strict=True):
            by_x[self.places[variable.id]] = part
        by_g = np.concatenate(found[: self.models])
        return (value, by_g, by_x) if np.isfinite(by_g).all() and math.isfinite(value) else None

    @cached_property
    def _gradient(self) -> Gradient:
        return Gradient(self.problem.objective.expr)

    def value(self, g: Floats, x: Floats) -> float:
        """A smooth risk without ½c‖w‖²."""
        with np.errstate(all="ignore"):
            self.assign(g, np.concatenate([np.zeros(self.models), x[self.models :]]), None)
        return float(self.problem.value)
