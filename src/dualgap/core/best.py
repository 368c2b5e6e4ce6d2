"""The best answer so far. Its model and its dual point need not come from the same step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dualgap.core.assessment import Assessment
from dualgap.core.goal import Goal
from dualgap.proof.certificate import Certificate

if TYPE_CHECKING:
    from dualgap.core.task import Answer


def _width(certificate: Certificate) -> float:
    """`proven_gap`, in plain arithmetic: a small solve is certified dozens of times."""
    width, scale = (
        abs(certificate.gap) + certificate.rounding,
        max(abs(certificate.primal), abs(certificate.dual)),
    )
    return width / max(scale, 1e-100) if width < math.inf else math.inf


def _upper(certificate: Certificate) -> float:
    return certificate.primal + certificate.rounding


def _rank(certificate: Certificate) -> tuple[float, float]:
    """By the gap. Gaps of 1 or more say nothing of the models, so among those the primal decides."""
    width = _width(certificate)
    return (1.0, _upper(certificate)) if 1 <= width < math.inf else (width, 0.0)


def _minus_lower(certificate: Certificate) -> float:
    return certificate.rounding - certificate.dual


_MEASURES: tuple[Callable[[Certificate], Any], ...] = _rank, _upper, _minus_lower


class Best:
    """Keeps the assessments with the narrowest gap, the lowest primal and the highest dual."""

    def __init__(self) -> None:
        self.latest: Assessment | None = None
        self._kept: dict[object, Assessment] = {}

    def consider(self, found: Assessment, *, is_latest: bool = True) -> None:
        """A run that is resumed goes on from the `latest`."""
        self.latest = found if is_latest or self.latest is None else self.latest
        for measure in _MEASURES:
            old = self._kept.get(measure)
            if old is None or measure(found.certificate) <= measure(old.certificate):
                self._kept[measure] = found

    @property
    def narrowest(self) -> Assessment | None:
        return self._kept.get(_rank)

    @property
    def lowest(self) -> Assessment | None:
        return self._kept.get(_upper)

    @property
    def is_feasible(self) -> bool:
        """Whether any model has met the constraints."""
        return self.lowest is not None and self.lowest.certificate.primal < math.inf

    @property
    def gap(self) -> float:
        """Between the best bounds."""
        if not self._kept:
            return math.inf
        return self._kept[_upper].certificate.primal - self._kept[_minus_lower].certificate.dual

    @property
    def relative_gap(self) -> float:
        return self._bounds().proven_gap if self._kept else math.inf

    @property
    def is_within_rounding(self) -> bool:
        """Whether no other method could show a narrower gap."""
        found = self.narrowest
        return bool(
            found and abs(found.certificate.gap) <= 10 * found.certificate.rounding < math.inf
        )

    def answer(self) -> Answer | None:
        if self.narrowest is None:
            return None
        is_narrower = _width(self._bounds()) < _width(self.narrowest.certificate)
        return (is_narrower and self._pair()) or self.narrowest.answer

    def good_pair(self, goal: Goal) -> Answer | None:
        """The best model with the best dual point, if together they look good enough."""
        pair = self._pair()
        return pair if pair and goal.met_by(self._bounds()) else None

    def _bounds(self) -> Certificate:
        upper, lower = self._kept[_upper].certificate, self._kept[_minus_lower].certificate
        return replace(upper, dual=lower.dual, rounding=max(upper.rounding, lower.rounding))

    def _pair(self) -> Answer | None:
        """Only an answer with a witness has a dual point apart from its model."""
        upper, lower = self._kept[_upper], self._kept[_minus_lower]
        model, dual = upper.answer.witness, lower.witness
        if upper is lower or model is None or dual is None:
            return None
        if (model.plane is None) != (dual.plane is None):  # they are for different risks
            return None
        assert self.latest is not None
        return replace(
            upper.answer,
            witness=replace(model, z=dual.z, plane=dual.plane),
            dual_point=None if upper.answer.dual_point is None else lower.beta,
            iterations=self.latest.answer.iterations,
        )
