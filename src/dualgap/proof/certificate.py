"""The one certificate: two bounds on the optimum, and the same figures for a stack."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dualgap._public.names import pickled_in
from dualgap._support.arrays import Floats, PerMachine
from dualgap._support.display import labelled_lines, labelled_table
from dualgap.gram import Definiteness


class Figures:
    """What follows from two bounds and their rounding, be they numbers or arrays."""

    primal: PerMachine
    dual: PerMachine
    infeasibility: PerMachine
    kkt_violation: PerMachine
    rounding: PerMachine

    @property
    def gap(self) -> PerMachine:
        """primal − dual: the most by which the model's objective can exceed the optimum."""
        return self.primal - self.dual

    @property
    def scale(self) -> PerMachine:
        """The larger size of the two bounds, against which the gap is measured."""
        return np.maximum(abs(self.primal), abs(self.dual))

    @property
    def proven_gap(self) -> PerMachine:
        """The widest that the relative gap can be, rounding included."""
        return np.fmin(abs(self.gap) + self.rounding, 1e200) / np.clip(self.scale, 1e-100, 1e100)

    @property
    def vanishes(self) -> PerMachine:
        """Whether the dual value is so small that it cannot be told from rounding error."""
        return (abs(self.dual) <= 30 * self.rounding) & np.isfinite(self.rounding)


@dataclass(frozen=True, eq=False)
class StackBounds(Figures):
    """A `Certificate`'s figures for a stack of machines, each as an array."""

    primal: Floats
    dual: Floats
    infeasibility: Floats
    kkt_violation: Floats
    rounding: Floats

    @property
    def figures(self) -> tuple[Floats, ...]:
        return self.primal, self.dual, self.infeasibility, self.kkt_violation, self.rounding


@pickled_in("dualgap")
@dataclass(frozen=True)
class Certificate(Figures):
    """Two bounds on a problem's optimum: dual ≤ optimum ≤ primal.

    Both are computed in float64 from the data and the coefficients, and not taken from the solver.
    So the model's objective is within `gap` of the best possible, for the problem as it was
    written. That says nothing of the error on new data. Printing a certificate also tells whether
    it is a proof, and on what condition.

    See the guide `certificate.md`.

    Attributes:
        primal: The upper bound, which is the primal objective of the model as returned.
        dual: The lower bound, which is the dual objective at a feasible dual point. If the solver's
            point was infeasible, it is first repaired, that is, moved to a feasible one nearby. The
            bound is −∞ if none was found.
        infeasibility: How far the repair moved the dual point, relative to its largest entry.
        kkt_violation: The worst violation of the optimality conditions, in the units of f. It is
            NaN for a primal whose dual is derived, unless it has a `box_qp` written by hand.
        rounding: A bound on the float64 rounding errors of `primal` and `dual` together.
        definiteness: What is known of the Gram matrix being positive semidefinite: "by
            construction", "checked", "assumed" or "indefinite".
        convex: False if an indefinite kernel makes the problem non-convex. A gap of zero then shows
            only a stationary point.
        machines: If a model is made of several SVMs, as for several classes, the certificate of
            each. The other figures are then those of the one with the widest relative gap.
        rank: If not None, the bounds are for the kernel's Nyström approximation of this rank.
        sampled_rows: If not None, `dual` is not a bound, but an estimate from this many rows.
        standard_error: The standard error of that estimate, and so of `gap`.
        checked: False if the figures could not be confirmed against the primal as it is written.
            They are then no proof.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> found = solve(CSVM(C=10), [[0], [4]], ["no", "yes"]).certificate
        >>> round(float(found.dual), 6), round(float(found.primal), 6), found.caveat
        (0.125, 0.125, None)
    """

    primal: float
    dual: float
    infeasibility: float
    kkt_violation: float
    rounding: float
    definiteness: Definiteness
    convex: bool
    machines: tuple[Certificate, ...] = field(default=(), repr=False)
    rank: int | None = None
    sampled_rows: int | None = None
    standard_error: float = 0.0
    checked: bool = True

    @property
    def relative_gap(self) -> float:
        """(primal − dual) / max(|primal|, |dual|). Rounding can make it slightly negative."""
        gap, scale = self.primal - self.dual, max(abs(self.primal), abs(self.dual))
        return gap / (scale or 1.0) if abs(gap) < np.inf else np.inf

    @property
    def rounding_floor(self) -> float:
        """`rounding` relative to `scale`. No relative gap smaller than this can be proved."""
        return float(self.rounding / self.scale) if 0 < self.scale < np.inf else 0.0

    @property
    def caveat(self) -> str | None:
        """A sentence on why even a gap of zero would be no proof, or None."""
        if not self.convex:
            return "the kernel is indefinite, so at best the point is only stationary, not a proven optimum"
        if not self.checked and self.dual == -np.inf:
            return "no proof: at this answer the primal as written is not the problem that was read"
        if not self.checked:
            return "no proof: the hand-written values could not be checked against the primal"
        if self.dual == -np.inf:
            return "no proof: no feasible dual point was found"
        return None

    @property
    def feasible(self) -> bool:
        """Whether the dual point needed no repair beyond 1e-9."""
        return self.infeasibility <= 1e-9

    @property
    def problem(self) -> str:
        """Which problem the figures are for."""
        if self.rank is not None:
            return f"the rank-{self.rank} approximation of the kernel"
        return "the exact kernel" + (", estimated" if self.sampled_rows else "")

    @classmethod
    def _for_each(
        cls, figures: Iterable[tuple[float, ...]], definiteness: Definiteness
    ) -> list[Self]:
        """For a stack's machines. There may be 100,000, and a frozen class's `__init__` is slow."""
        shared, made = vars(cls(0.0, 0.0, 0.0, 0.0, 0.0, definiteness, convex=True)), []
        for primal, dual, infeasibility, violation, rounding in figures:
            made.append(certificate := object.__new__(cls))
            (own := certificate.__dict__).update(shared)
            own["primal"], own["dual"], own["rounding"] = primal, dual, rounding
            own["infeasibility"], own["kkt_violation"] = infeasibility, violation
        return made

    def rows(self) -> list[tuple[str, str]]:
        """Labelled values, for display."""
        if self.caveat:
            meaning = self.caveat
        elif self.sampled_rows:
            meaning = (
                f"no proof, but an estimate for the exact kernel from {self.sampled_rows:,} rows; "
                f"the relative gap's standard error is {self.standard_error / (self.scale or 1):.1e}"
            )
        elif self.rank is not None:
            meaning = f"a proof for {self.problem}, not for the exact kernel"
        elif self.primal == np.inf:
            meaning = "no upper bound: the model is infeasible"
        elif self.definiteness == Definiteness.INDEFINITE:
            meaning = "a proof: a linear program is convex for any kernel"
        elif self.definiteness == Definiteness.ASSUMED:
            meaning = "a proof if the kernel is positive semidefinite, which is assumed"
        else:
            meaning = f"a proof: the kernel is positive semidefinite ({self.definiteness})"
        return [
            ("primal", f"{self.primal:.12g}"),
            ("dual", f"{self.dual:.12g}"),
            ("relative gap", f"{self.relative_gap:.2e}"),
            ("infeasibility", f"{self.infeasibility:.2e}"),
            *[("KKT violation", f"{self.kkt_violation:.2e}")] * (not np.isnan(self.kkt_violation)),
            ("meaning", meaning),
        ]

    def __str__(self) -> str:
        return labelled_lines(self.rows())

    def _repr_html_(self) -> str:
        return labelled_table(self.rows())


def worst(certificates: Sequence[Certificate]) -> Certificate:
    """The certificate with the widest relative gap, carrying all of them as `machines`."""
    widest = max(certificates, key=lambda certificate: abs(certificate.relative_gap))
    return replace(widest, machines=tuple(certificates))
