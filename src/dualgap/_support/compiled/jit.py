"""One way to compile: cached on disk, without the GIL, and announced."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices changes to a function's own file only, and every loop inlines simd.py.
_SIMD_VERSION = zlib.crc32(Path(__file__).with_name("simd.py").read_bytes())
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without importing Numba's compiler, which takes longer than a small fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _dispatcher(function: Function, **options: Any) -> Any:
    """Left to itself, Numba compiles a callee again for each literal argument that it is given."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    typed_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: typed_for(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return dispatcher


def compiled(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_SIMD_VERSION:x}"
    dispatcher = _dispatcher(function)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only compiled code in the same file calls, and that allocates nothing."""
    return _dispatcher(function, no_cpython_wrapper=True, _nrt=False)


def summing_helper(function: Function) -> Function:
    """A `helper` whose sums may be reordered, so that they vectorise."""
    flags = {"reassoc", "contract"}
    return _dispatcher(function, no_cpython_wrapper=True, _nrt=False, fastmath=flags)


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("dualgap."):
            self.announced = True
            print("dualgap: compiling for this CPU; later runs reuse the result", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Only the start is of interest."""


event.register("numba:compile", _Announcer())
