"""What every form of a risk has: its models' kernels, and the way back to the primal's variables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Mask, dot, largest
from dualgap._support.lazy import cached_property
from dualgap.gram import Gram
from dualgap.gram.outputs import Outputs
from dualgap.proof.evaluation import StatedProblem, within_limits
from dualgap.proof.functions import Functions
from dualgap.proof.reading import Reading
from dualgap.proof.terms import Terms


@dataclass(frozen=True, eq=False)
class Witness:
    """All that a certificate needs, in one risk's units: every model's coefficients, laid out as g
    is; x; and a dual point. That is z for the cone program, and a `plane`'s touch for layers.
    """

    coef: Floats
    x: Floats
    z: Floats | None
    plane: Floats | None = None


class KernelRisk(Functions, ABC):
    """A function of g = Fw and of x, which begins with each model's norm t.

    `first` is an operator for the first Kβ, to be shared.
    """

    #: What each entry of g and of the coefficients, the first model's, and the objective are
    #: multiplied by to be as written.
    entry_units: Floats
    unit: float
    objective_unit: float
    #: It begins with each model's c of ½c‖w‖².
    curvature: Floats
    #: Whether each ‖w‖ occurs as that in the objective, and nowhere else.
    is_ridge: bool

    def __init__(
        self, reading: Reading, terms: Terms, grams: list[Gram], first: Outputs | None
    ) -> None:
        self.reading, self.terms = reading, terms
        self.problem, self.quadratic = reading.problem, reading.source.quadratic
        super().__init__(grams, [g.size // g.shape[0] for g in reading.g])
        others = [Outputs(each.gram) for each in self.functions[1:]]
        #: For each function, its Kβ for models.
        self.operators = [first or Outputs(grams[0]), *others]
        self._dual_operators = [Outputs(each.gram) for each in self.functions]
        #: Where in x each variable without attributes is, by its id.
        self.places = {key: each - self.size for key, each in terms.places.items()}

    @abstractmethod
    def as_written(self, g: Floats, x: Floats) -> Floats:
        """g and x, joined, in the primal's own units."""

    @abstractmethod
    def _as_v(self, written: Floats) -> Floats:
        """Those as the terms' variables."""

    @abstractmethod
    def _remainder_multipliers(self, z: Floats) -> Floats:
        """From a `Lower`'s, those of the rows of the terms' remainder."""

    @abstractmethod
    def moves(self, g: Floats, x: Floats, share: float) -> Floats:
        """For each entry of g and x, this share of its size."""

    @abstractmethod
    def written_moves(self, moves: Floats) -> Floats:
        """A change in g and x, in the primal's own units."""

    @cached_property
    def stated(self) -> StatedProblem:
        return StatedProblem(self.problem)

    def values(self, written: Floats) -> dict[int, Floats]:
        """The value of each of the primal's variables, by its id."""
        found = self.terms.values(self._as_v(written))
        return {v.id: within_limits(v, found[v.id]) for v in self.problem.variables()}

    def multipliers(self, z: Floats) -> dict[int, Floats]:
        """The multiplier of each of the primal's constraints, by its id."""
        return self.terms.multipliers(self._remainder_multipliers(z))

    @property
    def dual_units(self) -> Floats:
        """What each entry of β is multiplied by to be as written."""
        return self.objective_unit / self.entry_units

    @cached_property
    def coordinates(self) -> Mask:
        """The coefficients that are entries of some w."""
        mask = np.zeros(self.size, bool)
        for model, gram, entries in self.functions:
            if (extension := self.reading.extensions[model]) and extension.has_coordinates:
                mask[entries] = np.arange(gram.size) >= extension.spans[-1].start
        return mask

    def product(self, coef: Floats) -> Floats:
        """K coef, for a direction that will not come again."""
        values = []
        for gram, span in zip(self.grams, self.spans, strict=True):
            own = coef[span].reshape(gram.size, -1)
            used = np.flatnonzero(own.any(axis=1))
            values.append(gram.products(np.arange(gram.size), used, own[used].T.copy()).T.ravel())
        return np.concatenate(values)

    def intercepts(self, x: Floats) -> Iterator[Floats]:
        """Each model's, as written."""
        written = self.as_written(np.zeros(self.size), x)[self.size :]
        for model in self.reading.models:
            if model.b is None:
                yield np.zeros(model.f.shape[1:])
            else:
                yield written[self.places[model.b.id]].reshape(model.b.shape)

    def main(self, values: Floats) -> Floats:
        """The part of the model that predicts, in the shape of its f."""
        return values[self.spans[0]].reshape(self.reading.g[0].shape)

    def canonical(self, coef: Floats) -> Floats:
        """The same models, with each w that has coordinates given by those alone."""
        if not self.reading.has_coordinates:
            return coef
        coef = coef.copy()
        for model, gram, entries in self.functions:
            if (extension := self.reading.extensions[model]) and extension.has_coordinates:
                own, last = coef[entries], np.arange(gram.size)[extension.spans[-1]]
                if len(used := np.flatnonzero(own[: last[0]])):
                    own[last] += gram.product(last, used, own[used]) / extension.scales[last] ** 2
                    own[used] = 0.0
        return coef

    def projected(self, values: Floats) -> Floats:
        """Coefficients or outputs, made to obey each model's relations between its columns."""
        parts = [
            values[span] if own is None else (values[span].reshape(-1, len(own)) @ own).ravel()
            for span, own in zip(self.spans, self.reading.projectors, strict=True)
        ]
        return np.concatenate(parts)

    def outputs(self, coef: Floats, *, dual: bool = False) -> tuple[Floats, Floats]:
        """K coef and a bound on its error. Models and dual points each carry on from their last."""
        values, noise = np.empty((2, self.size))
        operators = self._dual_operators if dual else self.operators
        if self.models == 1 and len(operators) > 2 and self.grams[0].thread_safe:
            Outputs.share_a_pass(operators, coef.reshape(self.rows, -1).T)
        for (_, _, entries), outputs in zip(self.functions, operators, strict=True):
            values[entries], noise[entries] = outputs(coef[entries]), outputs.noise
        return values, noise

    def norms(self, coef: Floats, outputs: Floats, *, dual: bool = False) -> Floats:
        """Each model's ‖w‖, or for an LP ‖β‖₁; with `dual`, the norms that are dual to those."""
        if self.quadratic:
            return np.sqrt([max(dot(coef[span], outputs[span]), 0.0) for span in self.spans])
        if dual:
            return np.array([largest(outputs[span]) for span in self.spans])
        return np.array([np.abs(coef[span]).sum() for span in self.spans])

    def dual_norms(self, beta: Floats, coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Each model's dual norm of β, a bound on its error, and Kβ.

        Mostly β is a multiple of the model `coef` but for rounding, which saves a pass.
        """
        at = [span.start + np.abs(coef[span]).argmax() for span in self.spans]
        c = self.by_model(beta[at] / np.where(coef[at], coef[at], 1.0))
        if self.quadratic and largest(beta - c * coef) <= 64 * EPSILON * largest(beta):
            twin, (outputs, noise) = c * coef, np.array(self.outputs(coef)) * [c, np.abs(c)]
        else:
            twin, (outputs, noise) = beta, self.outputs(beta, dual=True)
        norms = self.norms(twin, outputs, dual=True)
        if not self.quadratic:
            return norms, self.norms(twin, noise, dual=True), outputs
        errors = np.abs(twin) * noise + 2 * np.abs((beta - twin) * outputs)
        widest = np.sqrt(norms**2 + [errors[span].sum() for span in self.spans])
        return norms, widest - norms, outputs
