"""A digest of what a value is and does. A user's function is known by its instructions and by all
that it reads: defaults, closure, globals and, in turn, the functions among those.
"""

import hashlib
import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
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
    return not file or not any(Path(file).is_relative_to(each) for each in _INSTALLED)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _attributes(value: Any, names: list[str], above: tuple[Any, ...] = ()) -> Any:
    """Of a user's module, only what has one of these names."""
    if not isinstance(value, ModuleType) or not _is_users(vars(value)):
        return value
    read = (name for name in names if name in vars(value) and vars(value)[name] not in above)
    return {name: _attributes(vars(value)[name], names, (*above, value)) for name in read}


def _parts_of_function(function: FunctionType) -> list[Any]:
    names = sorted(set(_names(function.__code__)))
    read = [cell.cell_contents for cell in function.__closure__ or ()]
    read += [function.__globals__[name] for name in names if name in function.__globals__]
    read += [sys.modules[name] for name in names if name in sys.modules]  # it may import them
    defaults = function.__defaults__, function.__kwdefaults__
    return [function.__code__, defaults, [_attributes(each, names) for each in read]]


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
            case ModuleType() if not _is_users(vars(value)):
                return value.__name__
            case property():
                return [value.fget]
            case FunctionType() if _is_users(value.__globals__):
                return self._once(value, _parts_of_function)
            case type() if _is_users(vars(sys.modules.get(value.__module__, ModuleType("")))):
                return self._once(value, _parts_of_class)
            case FunctionType() | type():
                return None
        wrapped = getattr(value, "__wrapped__", None)  # as by `functools.cache`
        return None if wrapped is None else [type(value).__name__, wrapped]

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
