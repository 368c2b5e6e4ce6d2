"""All that users' pickles need, beyond the public names.

A pickle finds a class by a module's name. Public classes give their public module. The others give
this one, which knows where their source is. Earlier releases gave the modules in `_RELEASED`.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_STORED = {
    "AffineRule": "dualgap.prediction",
    "Constrained": "dualgap.core.formulation",
    "Definiteness": "dualgap.gram.base",
    "Described": "dualgap.files.described",
    "Expansion": "dualgap.gram.expansion",
    "Explanation": "dualgap.checking.explanation",
    "Function": "dualgap.prediction",
    "Functionals": "dualgap.functionals",
    "Labelling": "dualgap.machines.labelling",
    "Model": "dualgap.machines.model",
    "Predictor": "dualgap.prediction",
    "Preparation": "dualgap.inputs.preparation",
    "Route": "dualgap.checking.report",
    "Section": "dualgap.checking.explanation",
    "Status": "dualgap.checking.report",
}

# For each module that is gone, the module that now has what a pickle may ask of it.
_RELEASED = {
    "dualgap.certificate": "dualgap",
    "dualgap.contract": "dualgap.formulations",
    "dualgap.core.certificate": "dualgap",
    "dualgap.core.constrained": __name__,
    "dualgap.derivation.models": "dualgap.formulations",
    "dualgap.expansion": __name__,
    "dualgap.report": "dualgap.checking.report",
    "dualgap.solution": "dualgap",
    "dualgap.solvers.smo.driver": "dualgap.solvers",
    "dualgap.task": "dualgap.solvers",
}


def __getattr__(name: str) -> Any:
    if name not in _STORED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_STORED[name]}:{name}")


def _member(home: str, name: str) -> Any:
    if name.startswith("_"):  # tools that look through all modules ask for __file__ and the like
        raise AttributeError(name)
    return resolve_name(f"{home}:{name}")


def register_released_modules() -> None:
    """Put a stand-in for each module that is gone where `pickle` will look. Nothing is imported yet."""
    for name, home in _RELEASED.items():
        stand_in = sys.modules[name] = ModuleType(name)
        stand_in.__getattr__ = partial(_member, home)  # type: ignore[method-assign]


def upgraded_solution(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled `Solution`'s fields, with those that its release did not have."""
    return {"variables": {}, "multipliers": {}, "further_coefs": {}} | state
