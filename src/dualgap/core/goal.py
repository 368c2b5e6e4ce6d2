"""The one rule by which a certificate is good enough, and what to say when it is not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from dualgap._support.arrays import PerMachine
from dualgap.inputs.checks import check_number
from dualgap.proof.certificate import Certificate, Figures

DEFAULT_GAP = 1e-6
DEFAULT_MEMORY_MB = 200.0
#: A small KKT violation does not make up for a relative gap wider than this.
WIDEST_GAP = 0.05
# The KKT violation says nothing of a dual point that repair had to move further than this.
_FARTHEST_REPAIR = 1e-6


class Stop(StrEnum):
    """Why a solver returned. Only the certificate says how good its answer is.

    See the guide `extending.md`.

    Attributes:
        SOLVED: The solver finished, and claims to have the optimum.
        ITERATIONS: It reached `max_iter`, or its own limit on steps.
        ROUNDING: Rounding in float64 allows no better answer.
        STALLED: It stopped making progress.
        INACCURATE: It did not reach its own tolerance.
        TIME: It reached `max_time`.
        IMPRECISE: Its tightest tolerance is not enough for the gap that was asked for.
    """

    SOLVED = "the solver finished"
    ITERATIONS = "the iteration limit was reached"
    ROUNDING = "float64 rounding allows no better"
    STALLED = "the solver stalled"
    INACCURATE = "the solver did not reach its own tolerance"
    TIME = "the time limit was reached"
    IMPRECISE = "the solver's tightest tolerance is not enough for this gap"


@dataclass(frozen=True)
class Goal:
    """When to stop: at a relative `gap` if one is given, else at a KKT violation of `tol`."""

    gap: float | None = None
    tol: float | None = None
    max_iter: int | None = None
    memory_mb: float = DEFAULT_MEMORY_MB
    max_time: float | None = None
    #: Whether a small problem is also certified along the way, for its history.
    traced: bool = False

    def __post_init__(self) -> None:
        if self.gap is None and self.tol is None:
            vars(self)["gap"] = DEFAULT_GAP
        for name in ("gap", "tol", "max_iter", "max_time"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), closed="[")
        check_number("memory_mb", self.memory_mb)

    def after(self, seconds: float) -> "Goal":
        """With that much of `max_time` spent."""
        if self.max_time is None:
            return self
        return replace(self, max_time=max(self.max_time - seconds, 0.0))

    def met_by(self, certificate: Figures, scale: float | None = None) -> PerMachine:
        """What "converged" and "certified" mean. `scale` stands in for an optimum of zero."""
        width = abs(certificate.gap) + certificate.rounding * (certificate.scale > 0)
        unit = np.where(np.isfinite(width), scale or certificate.scale, -1.0)
        if self.gap is not None:
            return width <= self.gap * unit
        tol, violation = self.tol or 0.0, certificate.kkt_violation
        stationary = (violation <= tol) & (certificate.infeasibility <= _FARTHEST_REPAIR)
        enough = np.where(np.isnan(violation), DEFAULT_GAP, DEFAULT_GAP * tol)
        return width <= np.where(stationary, WIDEST_GAP, enough) * unit

    def complaint(
        self, certificate: Certificate, stop: Stop, advice: Callable[[], str] = str
    ) -> str | None:
        """What the user should be warned of, if anything. `advice` has a clause on the data, or none."""
        caveat, violation = certificate.caveat, certificate.kkt_violation
        if self.met_by(certificate):
            return caveat
        by_tol = self.gap is None and not np.isnan(violation)
        if by_tol and violation > (self.tol or 0.0):
            shortfall = f"KKT violation {violation:.1e}, not the {self.tol:g} asked for"
        elif by_tol and certificate.infeasibility > _FARTHEST_REPAIR:
            shortfall = f"the dual point is infeasible by {certificate.infeasibility:.1e}"
        else:
            loosest = WIDEST_GAP if by_tol else DEFAULT_GAP
            asked = loosest if self.gap is None else self.gap
            shortfall = (
                f"relative gap {certificate.relative_gap:.1e}, not certain to be within {asked:g}"
            )
        reason = str(stop)
        if stop == Stop.ROUNDING or abs(certificate.gap) <= certificate.rounding:
            reason = f"{Stop.ROUNDING} (the floor is {certificate.rounding_floor:.0e})"
        elif stop in (Stop.ITERATIONS, Stop.TIME):
            reason += f". Raise {'max_time' if stop == Stop.TIME else 'max_iter'}"
        reason += advice()
        if caveat and certificate.dual == -np.inf:
            return f"not converged: {caveat}; {reason}"
        return f"not converged: {shortfall}; {reason}" + (f". Also, {caveat}" if caveat else "")
