"""Pickles hold module paths, so a module that has moved still answers to its released one."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOMES = {
    **{name: f"_support.{name}" for name in ["arrays", "compiled", "inputs", "lazy", "progress", "storage", "threads"]},
    **{name: f"core.{name}" for name in ("certificate", "checkpoint", "instance", "solution", "task")},
    "auditing": "checking.audit",
    "contract": "core.formulation",
    "core.bounds": "core.certificate",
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
        old = next((old for old in _HOMES if f"{name}.".startswith(f"dualgap.{old}.")), None)
        if old is None:
            return None
        home = name.replace(f"dualgap.{old}", f"dualgap.{_HOMES[old]}", 1)
        return ModuleSpec(name, self, loader_state=home)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, because it is replaced."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
