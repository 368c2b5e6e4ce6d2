"""Whether two statements of a primal differ only in how they weigh the risk against ‖w‖.

This compares their expression trees, which takes a tenth of the time that reading one does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dualgap._support.arrays import dense
from dualgap._support.lazy import cached_property, cp
from dualgap.core.instance import Instance
from dualgap.proof.reading import placeholder
from dualgap.proof.statement import stated
from dualgap.proof.trees import Node, digester, is_matmul, kinds, nodes

# Two numbers that were each multiplied by a C differ by a few roundings.
_SAME = 1e-14


class PrimalTree:
    """An instance's primal, on a placeholder for F."""

    def __init__(self, instance: Instance) -> None:
        source = instance.source
        self._F = placeholder(source.rows, source.width())
        self.problem, self.models = stated(
            source.primal,
            self._F,
            source.setting,
            lambda model, block, rows, width: placeholder(rows, width),
        )

    def multiple_of(self, other: PrimalTree) -> float | None:
        """r > 0, if `other` is penalty(w) + risk, and this is a multiple of penalty(w) + r · risk."""
        if not (self.is_plain and other.is_plain and self._outline == other._outline):
            return None
        ratios: dict[bool, list[float]] = {True: [], False: []}
        for ours, theirs in zip(self.terms, other.terms, strict=True):
            is_penalty = self._uses_w(ours)
            if is_penalty and not self.is_in_w_alone(ours):
                return None
            ratios[is_penalty].append(self._ratio(ours, theirs, other))
        of_penalty, of_risk = _common(ratios[True]), _common(ratios[False])
        return of_risk / of_penalty if of_risk > 0 and of_penalty > 0 else None

    @cached_property
    def is_plain(self) -> bool:
        """Whether it minimises over one model, whose w is in no constraint but its own."""
        if not isinstance(self.problem, cp.Problem) or len(self.models) != 1:
            return False
        model = self.models[0]
        rules = [rule for rule in self.problem.constraints if rule is not model.constraint]
        is_minimised = isinstance(self.problem.objective, cp.Minimize)
        is_on_rows = model.kernel is None and not model.blocks
        return is_minimised and is_on_rows and not any(map(self._uses_w, rules))

    @cached_property
    def digest(self) -> Callable[[Any], bytes]:
        return digester(self.problem)

    @cached_property
    def terms(self) -> list[Node]:
        total = self.problem.objective.expr
        return total.args if isinstance(total, kinds().add) else [total]

    @cached_property
    def _outline(self) -> tuple[bytes, int]:
        """All that must be the same: the model's variables, the constraints, the number of terms."""
        model = self.models[0]
        own = [model.w, model.f, model.b, self.problem.constraints]
        return self.digest(own), len(self.terms)

    def _uses_w(self, node: Node) -> bool:
        return any(each is self.models[0].w for each in node.variables())

    def is_in_w_alone(self, term: Node) -> bool:
        is_only_w = [each.id for each in term.variables()] == [self.models[0].w.id]
        return is_only_w and not any(each is self._F for each in nodes([term]))

    def _ratio(self, ours: Node, theirs: Node, other: PrimalTree) -> float:
        """r, if ours = r · theirs for every value of the variables; otherwise NaN."""
        if self.digest(ours) == other.digest(theirs):
            return 1.0
        if type(ours) is not type(theirs) or ours.shape != theirs.shape:
            return math.nan
        if isinstance(ours, cp.Constant):
            return _ratio_of_numbers(ours, theirs)
        if len(ours.args) != len(theirs.args):
            return math.nan
        parts = [self._ratio(*pair, other) for pair in zip(ours.args, theirs.args, strict=True)]
        kind = kinds()
        if isinstance(ours, kind.multiply) or is_matmul(ours):
            return parts[0] * parts[1]
        if isinstance(ours, kind.divide):
            return parts[0] / parts[1] if parts[1] else math.nan
        is_linear = isinstance(ours, kind.add | kind.negation | kind.sum | kind.promote)
        return _common(parts) if is_linear and ours.get_data() == theirs.get_data() else math.nan


def _ratio_of_numbers(ours: cp.Constant, theirs: cp.Constant) -> float:
    new, old = np.ravel(dense(ours.value)), np.ravel(dense(theirs.value))
    if not (ours.is_real() and theirs.is_real() and old.any()):
        return math.nan
    at = np.abs(old).argmax()
    ratio = float(new[at] / old[at])
    return ratio if math.isfinite(ratio) and np.allclose(new, ratio * old, _SAME, 0) else math.nan


def _common(ratios: Iterable[float]) -> float:
    """The one value that all have, or NaN."""
    first, *rest = list(ratios) or [math.nan]
    return first if all(math.isclose(each, first, rel_tol=_SAME) for each in rest) else math.nan
