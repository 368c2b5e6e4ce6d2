"""A primal without its kernel, as a cone program in standard units.

    minimise ½xᵀPx + qᵀx + hᵀg + offset   subject to   b − Gg − Ax in the cones

Here g = Fw has every model's outputs, and x begins with t ≥ ‖w‖ for each model. Multipliers z in
the dual cones give β = −(Gᵀz + h).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Mask, largest
from dualgap._support.lazy import cached_property
from dualgap.gram import Gram
from dualgap.gram.outputs import Outputs
from dualgap.proof.epigraphs import Assembly
from dualgap.proof.kernel_risk import KernelRisk, Witness
from dualgap.proof.program import ConeProgram
from dualgap.proof.reading import Reading
from dualgap.proof.terms import Statement, Terms
from dualgap.proof.units import Layout, Units, standardised, without_noise

# In standard units. A wild answer does not widen its own tolerance any further.
_LARGEST_SIZE = 10.0


@dataclass(frozen=True, eq=False)
class Lowering:
    """All that a risk takes from its primal. The kernels enter only by their `radii`.

    Attributes:
        assembly: The terms as a cone program in the primal's own units.
        curved: The terms that need more than linear constraints and squares in the objective.
        program, units: The program that is solved, and the way back from it.
        radii: How large each model's values can be for a norm of one.
    """

    reading: Reading
    terms: Terms
    assembly: Assembly
    curved: set[int]
    program: ConeProgram
    units: Units
    radii: Floats

    @classmethod
    def of(cls, reading: Reading, terms: Terms, grams: list[Gram]) -> Lowering:
        """In the primal's own units."""
        cones = terms.in_cones(unsquared=reading.spans[-1].stop)
        assembly = cones.assemble()
        program = _without_idle_intercepts(assembly.program, reading, terms)
        diagonals = np.array([largest(gram.diagonal) or 1.0 for gram in grams])
        return cls(
            reading=reading,
            terms=terms,
            assembly=assembly,
            curved=cones.curved,
            program=program,
            units=Units.as_written(program),
            radii=np.sqrt(diagonals) if reading.source.quadratic else diagonals,
        )

    def restated(self, state: Statement) -> Lowering:
        """With the terms stated in another way."""
        assembly = self.terms.in_cones(self.reading.spans[-1].stop, state).assemble()
        program = _without_idle_intercepts(assembly.program, self.reading, self.terms)
        return replace(self.with_program(program), assembly=assembly)

    def with_program(self, program: ConeProgram) -> Lowering:
        return replace(self, program=program, units=Units.as_written(program))

    def in_standard_units(self) -> Lowering:
        layout = Layout(self.reading.spans, self.radii, self.reading.source.rows)
        program, units = standardised(self.program, layout)
        return replace(self, program=program, units=units)


def _without_idle_intercepts(program: ConeProgram, reading: Reading, terms: Terms) -> ConeProgram:
    """In a centred sum of f, the intercept's factor is zero but for rounding. It is made zero,
    or an intercept of 1e17 could meet any constraint on that sum.
    """
    M = sparse.vstack([program.A, program.q[None]], format="csr")
    noise = sparse.csr_array(M.shape)
    for model, span in zip(reading.models, reading.spans, strict=True):
        if model.b is not None:
            columns = terms.places[model.b.id]
            own = M[:, columns].tocoo()
            sizes = abs(M[:, span]).sum(axis=1)[own.row]
            lost = own.data - without_noise(own.data, sizes)
            noise += sparse.csr_array((lost, (own.row, columns[own.col])), M.shape)
    M = sparse.csr_array(M - noise)
    return replace(program, A=M[:-1], q=M[-1:].toarray()[0])


class Risk(KernelRisk):
    """A lowered primal with its kernels."""

    def __init__(self, lowering: Lowering, grams: list[Gram], first: Outputs | None = None) -> None:
        super().__init__(lowering.reading, lowering.terms, grams, first)
        self.lowering = lowering
        self.program, self.units, self.radii = lowering.program, lowering.units, lowering.radii
        self.cones, self.offset, self.b = self.program.cones, self.program.offset, self.program.b
        self.G, self.A = self.program.A[:, : self.size], self.program.A[:, self.size :]
        self.h, self.q = np.split(self.program.q, [self.size])
        self.P = self.program.P[self.size :, self.size :]
        self.entry_units = self.units.columns.diagonal()[: self.size]
        self.unit, self.objective_unit = float(self.entry_units[0]), self.units.objective
        #: The entries of x that P ties to others. The others have its diagonal as their curvature.
        self.coupled: Mask = np.diff(self.P.indptr) > (self.P.diagonal() != 0)
        self.curvature, count = self.P.diagonal() * ~self.coupled, self.models
        alone = not (self.A[:, :count].nnz or self.q[:count].any())
        self.is_ridge = self.quadratic and alone and bool(self.curvature[:count].all())

    def as_written(self, g: Floats, x: Floats) -> Floats:
        return self.units.variables(np.append(g, x))

    def to_written(self, witness: Witness) -> Witness:
        """A witness in the primal's own units."""
        coef, x = np.split(self.as_written(witness.coef, witness.x), [self.size])
        return Witness(coef, x, None if witness.z is None else self.units.multipliers(witness.z))

    def from_written(self, witness: Witness) -> Witness:
        """The inverse of `to_written`."""
        joined = self.units.standard_variables(np.append(witness.coef, witness.x))
        z = None if witness.z is None else self.units.standard_multipliers(witness.z)
        return Witness(witness.coef / self.entry_units, joined[self.size :], z)

    def _as_v(self, written: Floats) -> Floats:
        return self.terms.as_v(self.lowering.assembly, written)

    def _remainder_multipliers(self, z: Floats) -> Floats:
        return self.units.multipliers(z)[self.lowering.assembly.rows]

    def moves(self, g: Floats, x: Floats, share: float) -> Floats:
        """They are in standard units, so each entry of a constraint moves in its own."""
        shifted = self.reading.models[0].b is not None  # then g's own level means nothing
        spread = np.ptp(g) if shifted else largest(g)
        size = min(max(spread, min(largest(x[self.models :]), 1.0)), _LARGEST_SIZE)
        sizes = np.full(self.size + len(x), size)
        sizes[self.size : self.size + self.models] = x[: self.models]
        return share * sizes

    def written_moves(self, moves: Floats) -> Floats:
        return self.units.columns @ moves

    @cached_property
    def unpriced(self) -> Mask:
        """The models whose ‖w‖ occurs nowhere, so that the dual asks for Fᵀβ = 0."""
        count = self.models
        uses = abs(self.A[:, :count]).sum(axis=0) + abs(self.P[:count]).sum(axis=1)
        return uses + np.abs(self.q[:count]) == 0

    @cached_property
    def slack_prices(self) -> Floats:
        """For each row, what the objective charges for a unit of its cheapest slack; or else 0."""
        entries, prices = self.A.tocoo(), np.full(len(self.b), np.inf)
        slack = (entries.col >= self.models) & (self.q[entries.col] != 0) & (entries.data != 0)
        np.minimum.at(prices, entries.row[slack], np.abs(self.q[entries.col] / entries.data)[slack])
        return np.nan_to_num(prices, posinf=0.0)

    def beta(self, z: Floats) -> Floats:
        return -(self.G.T @ z + self.h)
