"""Pickles hold module paths, so a module that has moved still answers to its released one."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOMES = {
    **{name: f"_support.{name}" for name in ["arrays", "compiled", "inputs", "lazy", "progress", "storage", "threads"]},
    **{name: f"core.{name}" for name in ("checkpoint", "instance", "solution", "task")},
    "auditing": "checking.audit",
    "certificate": "core.assessment",
    "contract": "core.formulation",
    "core.bounds": "core.assessment",
    "core.certificate": "core.assessment",
    "core.constrained": "core.formulation",
    "core.dataset": "core.instance",
    "core.outcome": "core.solution",
    "crosscheck": "checking.routes",
    "dataset": "core.instance",
    "expansion": "gram.expansion",
    "parted": "partitions",
    "report": "checking.report",
}  # fmt: skip


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        old = path if path in _HOMES else path.partition(".")[0]
        if package != "dualgap" or old not in _HOMES:
            return None
        home = f"{package}.{_HOMES[old]}{path.removeprefix(old)}"
        return ModuleSpec(name, self, loader_state=home)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, because it is replaced."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
