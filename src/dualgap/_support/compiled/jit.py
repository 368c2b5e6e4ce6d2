"""One way to compile: cached on disk, without the GIL, and announced."""

import pickle
import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices changes to a function's own file only, and loops inline these.
_INLINED = [Path(__file__).with_name(name) for name in ("simd.py", "rows.py")]
_INLINED_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _INLINED))
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


class _Allowance:
    """The seconds for which this process may still run loops uncompiled.

    Compiling a small fit takes ten seconds, and interpreting it a fraction of one. The allowance
    ends with the first machine code, so that a cache which is begun is also completed.
    """

    def __init__(self, seconds: float) -> None:
        self.left = seconds

    def end(self) -> None:
        self.left = 0.0

    def spend_on(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from dualgap._support.compiled.uncompiled import run_uncompiled

        before, began = self.left, time.thread_time()
        result = run_uncompiled(function, *arguments)
        # Not a subtraction, which would count a nested call twice.
        self.left = min(self.left, before - (time.thread_time() - began))
        return result


_allowance = _Allowance(3.0)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without importing Numba's compiler, which takes longer than a small fit."""

    def is_empty(self) -> bool:
        with suppress(Exception):  # a damaged index, which loading will replace
            return not self._cache_file._load_index()
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        _allowance.end()
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file can raise anything; a fresh index replaces it
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a full disk, or a damaged index
            super().save_overload(signature, compiled)


def _dispatcher(function: Function, **options: Any) -> Any:
    """Only `uncompiled.py` can run the vector loops in Python, so NUMBA_DISABLE_JIT is passed over.

    Left to itself, Numba compiles a callee again for each literal argument that it is given.
    """
    dispatcher = CPUDispatcher(function, targetoptions={"nopython": True, **_OPTIONS, **options})
    typed_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: typed_for(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return dispatcher


def compiled(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_INLINED_VERSION:x}"
    dispatcher = _dispatcher(function)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def compiled_when_repaid(microseconds: Callable[..., float]) -> Callable[[Function], Function]:
    """`compiled`, but on a fresh install Python runs the calls that fit in the allowance.

    `microseconds` estimates that from the arguments, which it takes by name. The source must mean
    the same to Python, where float32 times a literal is float32 and a literal cannot be divided by 0.
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = compiled(function)
        compile_for, names = dispatcher._compile_for_args, function.__code__.co_varnames

        # Numba asks only when it has no machine code for the arguments, so later calls pay nothing.
        def code_for(*arguments: Any) -> Any:
            cache, named = dispatcher._cache, dict(zip(names, arguments, strict=False))
            affordable = _allowance.left > 0 and microseconds(**named) < 1e6 * _allowance.left
            if affordable and (not isinstance(cache, _QuickCache) or cache.is_empty()):
                return partial(_allowance.spend_on, function)
            return compile_for(*arguments)

        dispatcher._compile_for_args = code_for
        return dispatcher

    return decorate


def helper(function: Function) -> Function:
    """Compile a function that allocates nothing, and that only compiled code calls: in the same
    file, unless it is in one of `_INLINED`.
    """
    return _dispatcher(function, no_cpython_wrapper=True, _nrt=False)


def summing_helper(function: Function) -> Function:
    """A `helper` whose sums may be reordered, so that they vectorise."""
    flags = {"reassoc", "contract"}
    return _dispatcher(function, no_cpython_wrapper=True, _nrt=False, fastmath=flags)


class _Compilation(event.Listener):  # type: ignore[misc]
    """Announces the first of ours, and lets Numba compile its own parts of them."""

    def __init__(self) -> None:
        self._announced, self._disabled = False, list[int]()

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        self._disabled.append(numba.config.DISABLE_JIT)
        if (dispatcher.py_func.__module__ or "").startswith("dualgap."):
            numba.config.DISABLE_JIT = 0
            _allowance.end()
            if not self._announced:
                kept = "; later runs reuse the result" * isinstance(dispatcher._cache, _QuickCache)
                # A notebook paints standard error red, as if something had gone wrong.
                stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
                print(f"dualgap: compiling for this CPU{kept}", file=stream)
            self._announced = True

    def on_end(self, ended: Any) -> None:
        numba.config.DISABLE_JIT = self._disabled.pop()


event.register("numba:compile", _Compilation())
