"""One way to compile: cached on disk, without the GIL, and announced."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices changes to a function's own file only, and every loop inlines simd.py.
_SIMD_VERSION = zlib.crc32(Path(__file__).with_name("simd.py").read_bytes())
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_SIMD_VERSION:x}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher.enable_caching()
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only compiled code in the same file calls."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def summing_helper(function: Function) -> Function:
    """A `helper` whose sums may be reordered, so that they vectorise."""
    flags = {"reassoc", "contract"}
    return numba.njit(no_cpython_wrapper=True, fastmath=flags, **_OPTIONS)(function)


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
