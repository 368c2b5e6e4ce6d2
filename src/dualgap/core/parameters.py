"""A formulation's parameters, however its class keeps them: finding, changing and showing them."""

import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any, ClassVar, Self

from dualgap.errors import InputError


def is_parameter(value: object) -> bool:
    """Whether this is a `cp.Parameter`, found without importing CVXPY."""
    return type(value).__module__.startswith("cvxpy.")


class Parametrised:
    """A dataclass, or a plain class with attributes. Any of them may be a `cp.Parameter`."""

    def _not_parameters(self) -> set[str]:
        """The names of settings that describe the class itself."""
        return set()

    def _parameters(self) -> dict[str, Any]:
        """Its fields, its attributes, and the numbers that its class sets."""
        named: list[str] = [each.name for each in fields(self)] if is_dataclass(self) else []
        inherited = (item for kind in type(self).__mro__ for item in vars(kind).items())
        numbers = {name for name, value in inherited if isinstance(value, int | float)}
        more = {*self._attributes(), *numbers} - {*named, *self._not_parameters()}
        return {name: getattr(self, name) for name in [*named, *sorted(more)] if name[0] != "_"}

    def _attributes(self) -> dict[str, Any]:
        """What `vars` has, and also the slots, where a class may keep its fields instead."""
        state: Any = object.__getstate__(self)
        return vars(self) | (state[1] if isinstance(state, tuple) else {})

    def with_parameters(self, **values: Any) -> Self:
        """Return a copy with other values of some parameters.

        Args:
            **values: The new values, by name.

        Examples:
            >>> from dualgap.formulations import EpsilonSVR
            >>> EpsilonSVR(C=10).with_parameters(epsilon=0.5)
            EpsilonSVR(C=10, epsilon=0.5)
        """
        known, own = self._parameters(), vars(type(self)).get("__dataclass_fields__", ())
        if unknown := set(values) - set(known):
            listed = ", ".join(known) or "none"
            raise InputError(f"{self} has no parameter {unknown.pop()!r}; it has {listed}")
        if own and set(values) <= set(own):
            return replace(self, **values)  # type: ignore[type-var]
        return self._changed(values)

    def numeric(self) -> Self:
        """This formulation with each `cp.Parameter` replaced by its present value."""
        values = {
            name: each.value for name, each in self._attributes().items() if is_parameter(each)
        }
        if unset := [name for name, value in values.items() if value is None]:
            raise InputError(f"the cp.Parameter for {unset[0]} has no value")
        return self._changed({name: float(values[name]) for name in values}) if values else self

    def _changed(self, values: dict[str, Any]) -> Self:
        other = copy.copy(self)
        for name, value in values.items():
            object.__setattr__(other, name, value)  # it may be frozen
        other.__post_init__()
        return other

    def __post_init__(self) -> None:
        """Check the parameters."""

    def __repr__(self) -> str:
        settings = (
            f"{name}={value!r}" for name, value in self._attributes().items() if name[0] != "_"
        )
        return f"{type(self).__name__}({', '.join(settings)})"


class Wrapping(Parametrised):
    """A dataclass whose parameters, and whose attributes named in `_shared`, are its `base`'s."""

    base: Parametrised
    _shared: ClassVar[tuple[str, ...]]

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        base = root = own.get("base")  # None while it is being unpickled
        while isinstance(root, Wrapping):
            root = root.base
        if base is not None and (name in type(self)._shared or name in vars(root).keys() - own):
            return getattr(base, name)
        return object.__getattribute__(self, name)

    def _parameters(self) -> dict[str, Any]:
        return self.base._parameters()

    def with_parameters(self, **values: Any) -> Self:
        return self._changed({"base": self.base.with_parameters(**values)})

    def numeric(self) -> Self:
        return self._changed({"base": self.base.numeric()})
