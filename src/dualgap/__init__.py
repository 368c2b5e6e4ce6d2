"""Support vector machines as convex programs, each answer with its duality gap."""

import importlib
from typing import TYPE_CHECKING, Any

from dualgap import migrations
from dualgap.errors import (
    ConvergenceWarning,
    DataWarning,
    InfeasibleError,
    InputError,
    SolverError,
    TooLargeError,
)

if TYPE_CHECKING:
    from dualgap.checking.audit import audit
    from dualgap.checking.explanation import explain
    from dualgap.checking.report import Report
    from dualgap.checking.routes import cross_check
    from dualgap.core.solution import Solution
    from dualgap.files.models import load, save
    from dualgap.proof.certificate import Certificate
    from dualgap.solvers.general import constraints
    from dualgap.solving import certify, program, solve
    from dualgap.study.comparing import compare
    from dualgap.study.results import Study

migrations.register_released_modules()

__version__ = "0.1.0"
__all__ = [
    "Certificate",
    "ConvergenceWarning",
    "DataWarning",
    "InfeasibleError",
    "InputError",
    "Report",
    "Solution",
    "SolverError",
    "Study",
    "TooLargeError",
    "audit",
    "certify",
    "compare",
    "constraints",
    "cross_check",
    "explain",
    "load",
    "program",
    "save",
    "solve",
]

# Imported on first use, so that `import dualgap` and `dualgap --help` are immediate.
_HOMES = {
    "Certificate": "proof.certificate",
    "Report": "checking.report",
    "Solution": "core.solution",
    "audit": "checking.audit",
    "certify": "solving",
    "Study": "study.results",
    "compare": "study.comparing",
    "constraints": "solvers.general",
    "cross_check": "checking.routes",
    "explain": "checking.explanation",
    "load": "files.models",
    "program": "solving",
    "save": "files.models",
    "solve": "solving",
}
_SUBMODULES = (
    "analysis",
    "datasets",
    "extensions",
    "formulations",
    "kernels",
    "plot",
    "selection",
    "solvers",
    "strings",
    "svm",
)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"dualgap.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"dualgap.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'dualgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
