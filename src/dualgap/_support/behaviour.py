"""A digest of what a value is and does. A user's function is known by its instructions and by all
that it reads: defaults, closure, globals and, in turn, the functions among those.
"""

import dis
import hashlib
import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import _lru_cache_wrapper
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


class UnknownError(Exception):
    """The value holds something that cannot be told from another of its kind."""


def _is_users(namespace: dict[str, Any]) -> bool:
    """Whether a module with these globals may be edited, unlike an installed library."""
    name, file = namespace.get("__name__", ""), namespace.get("__file__")
    if name.partition(".")[0] in ("dualgap", *sys.builtin_module_names):
        return name == "builtins" and "__builtins__" in namespace  # as under `exec`
    if file == "frozen":
        return False
    return not file or not any(Path(file).is_relative_to(each) for each in _INSTALLED)


def _comes_from_user(value: Any) -> bool:
    return _is_users(vars(sys.modules.get(value.__module__, ModuleType(""))))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _parts_of_function(function: FunctionType) -> list[Any]:
    """A library's wrapper has the user's function in its closure, and its own globals do not change."""
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        closure,
        vars(function),
    ]
    if not _is_users(function.__globals__):
        return parts
    named = [each for each in _instructions(function.__code__) if each.opcode in dis.hasname]
    for name in (each.argval for each in named if each.opname == "IMPORT_NAME"):
        found = find_spec(name.partition(".")[0]) if name else None
        if found is None or _is_users({"__name__": name, "__file__": found.origin}):
            raise UnknownError(f"{function.__name__} imports {name} only when it is called")
    names = sorted({each.argval for each in named} & function.__globals__.keys())
    return [*parts, [function.__globals__[name] for name in names]]


def _parts_of_module(module: ModuleType) -> list[Any]:
    return [(name, each) for name, each in vars(module).items() if not name.startswith("__")]


def _parts_of_class(kind: type) -> list[Any]:
    own = (
        (name, each)
        for name, each in vars(kind).items()
        if inspect.isfunction(each) or not name.startswith(("__", "_abc_"))
    )
    return [kind.__bases__, *own]


class _Describer(pickle.Pickler):
    """Pickle walks through any object. This puts code in the place of the names that it would write."""

    def __init__(self, file: io.BytesIO, check: Callable[[Any], None]) -> None:
        super().__init__(file)
        self.fast = True  # so that it does not matter which equal values are one object
        self._check, self._seen = check, list[Any]()

    def persistent_id(self, value: Any) -> Any:
        self._check(value)
        match value:
            case CodeType():
                return [value.co_code, value.co_names, value.co_consts, value.co_exceptiontable]
            case set() | frozenset():
                return ["set", *sorted(value, key=repr)]
            case ModuleType():
                is_users = _is_users(vars(value))
                return self._once(value, _parts_of_module) if is_users else value.__name__
            case property():
                return [value.fget]
            case FunctionType() if _is_users(value.__globals__) or _comes_from_user(value):
                return self._once(value, _parts_of_function)
            case type() if _comes_from_user(value):
                return self._once(value, _parts_of_class)
            case staticmethod() | classmethod() | _lru_cache_wrapper():
                return [type(value).__name__, value.__wrapped__]
        return None

    def _once(self, value: Any, parts: Callable[[Any], list[Any]]) -> Any:
        """Code may refer to itself."""
        if value in self._seen:
            return self._seen.index(value)
        self._seen.append(value)
        return parts(value)


def behaviour_digest(value: Any, check: Callable[[Any], None] = lambda _: None) -> str:
    """`check` sees every part, and may raise `UnknownError`, as this does if a part has no digest."""
    try:
        _Describer(file := io.BytesIO(), check).dump(value)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UnknownError(str(error)) from None
    return hashlib.sha256(file.getvalue()).hexdigest()
