"""A formulation with further constraints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from dualgap._support.arrays import Floats, Rows
from dualgap._support.given import with_given
from dualgap._support.lazy import Matrix, cp
from dualgap.core.formulation import Formulation
from dualgap.derivation.models import with_rule

_SHARED = ("task", "quadratic", "labels", "log_odds", "self_similarity", "check_data")


@dataclass(frozen=True, repr=False)
class Constrained(Formulation):
    """What `base.subject_to(rule)` returns. The base's parameters are its own too."""

    base: Formulation
    rule: Callable[..., Any]

    def __getattribute__(self, name: str) -> Any:
        base = root = object.__getattribute__(self, "__dict__").get("base")
        while isinstance(root, Constrained):
            root = root.base
        if base is not None and (name in _SHARED or name in vars(root).keys() - {"base", "rule"}):
            return getattr(base, name)
        return object.__getattribute__(self, name)

    def primal(self, F: Matrix, y: Floats, s: Floats, /, **given: Rows) -> cp.Problem:
        return with_rule(with_given(self.base.primal, given, F, y, s), self.rule, y, s, given)

    def numeric(self) -> Self:
        return type(self)(self.base.numeric(), self.rule)

    def _parameters(self) -> dict[str, Any]:
        return self.base._parameters()

    def with_parameters(self, **values: Any) -> Self:
        return type(self)(self.base.with_parameters(**values), self.rule)

    def __repr__(self) -> str:
        return f"{self.base}.subject_to({getattr(self.rule, '__name__', 'rule')})"
