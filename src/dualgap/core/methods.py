"""Which of a formulation's optional methods belong to its primal, and which need no checking."""

from typing import Any, TypeVar

from dualgap.core.formulation import Formulation, LinearFormulation, QuadraticFormulation

#: Statements of the problem for solvers, and the NumPy methods from which a certificate can be made.
FORMS = ("dual", "box_qp", "linear_system", "tube_lp")
VALUES = ("primal_value", "dual_value", "repair")
# Replacing one of these cannot change the primal, a certificate or a solver's running bounds.
_HARMLESS = {"dual", "check_data", "zero_optimum"}
_SETTINGS = ("task", "quadratic", "two_sided")
_BASES = (Formulation, QuadraticFormulation, LinearFormulation)

# For each classic formulation, its methods as they were when the class was made.
_VOUCHED: dict[type, dict[str, Any]] = {}

Classic = TypeVar("Classic", bound=type[Formulation])


def vouched(kind: Classic) -> Classic:
    """Marks a formulation whose hand-written methods dualgap's tests hold against its primal."""
    members = {
        name: getattr(kind, name) for name in dir(kind) if name[0] != "_" and name != "latex"
    }
    _VOUCHED[kind] = {
        name: member
        for name, member in members.items()
        if name in _SETTINGS or isinstance(member, property) or _is_function(member)
    }
    return kind


def _is_function(member: Any) -> bool:
    return callable(member) and not hasattr(member, "__self__")


def by_hand(formulation: Formulation) -> frozenset[str]:
    """The optional methods that were written beside this primal or after it, and not inherited."""
    if not formulation._by_hand:
        return frozenset()
    found: set[str] = set()
    for owner in (formulation, *type(formulation).__mro__):
        if any(owner is base for base in _BASES):
            break
        found |= vars(owner).keys() & {*FORMS, *VALUES, "settle_intercept"}
        if "primal" in vars(owner):
            break
    return frozenset(found)


def vouched_methods(formulation: Formulation) -> set[str]:
    """Those that are still the ones that were vouched for."""
    kind, own = type(formulation), vars(formulation)
    return {
        name
        for name, member in _originals(kind).items()
        if name not in own and getattr(kind, name) is member
    }


def is_vouched(formulation: Formulation) -> bool:
    """Whether its hand-written forms and values are known to be its primal's."""
    originals = _originals(type(formulation))
    replaced = originals.keys() - _HARMLESS - vouched_methods(formulation)
    return bool(originals) and not replaced and "primal_value" in by_hand(formulation)


def _originals(kind: type) -> dict[str, Any]:
    return next((_VOUCHED[each] for each in kind.__mro__ if each in _VOUCHED), {})
