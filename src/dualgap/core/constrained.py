"""A formulation with further constraints."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from dualgap._support.arrays import Floats, Rows
from dualgap._support.lazy import Matrix, cp
from dualgap.core.formulation import Formulation, with_given
from dualgap.errors import InputError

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
        problem = with_given(self.base.primal, given, F, y, s)
        # A name that several variables have means the first, which is the model's.
        variables = {each.name(): each for each in sorted(problem.variables(), key=lambda v: -v.id)}
        known = {"y": y, "s": s, **variables, **given}
        for name, parameter in inspect.signature(self.rule).parameters.items():
            if (
                name not in known
                and parameter.default is parameter.empty
                and parameter.kind != parameter.VAR_KEYWORD
            ):
                raise InputError(
                    f"the rule takes {name!r}, which is none of {', '.join(known)}; "
                    f'if it is a column, pass given={{"{name}": ...}}'
                )
        found = with_given(self.rule, known)
        if isinstance(found, Mapping):
            found = [rule.set_label(name) for name, rule in found.items()]
        rules = list(found) if isinstance(found, list | tuple) else [found]
        if not all(isinstance(rule, cp.Constraint) for rule in rules):
            raise InputError(
                f"the rule must return a constraint, or a list or dict of them; got {found!r}"
            )
        return cp.Problem(problem.objective, problem.constraints + rules)

    def numeric(self) -> Self:
        return type(self)(self.base.numeric(), self.rule)

    def _parameters(self) -> dict[str, Any]:
        return self.base._parameters()

    def with_parameters(self, **values: Any) -> Self:
        return type(self)(self.base.with_parameters(**values), self.rule)

    def __repr__(self) -> str:
        return f"{self.base}.subject_to({getattr(self.rule, '__name__', 'rule')})"
