"""Threads for compiled code that releases the GIL.

An ordinary pool is used, not Numba's, which can abort after a fork or when entered twice.
"""

import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar
from weakref import WeakSet

from dualgap._support.resources import cores, threads_asked_for
from dualgap.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    limit: int | None = None
    stop: threading.Event | None = None
    turn: Any = None
    deadline = math.inf


_state = _ThreadState()
# The threads of `interruptible` calls whose time was up.
_abandoned: WeakSet[threading.Thread] = WeakSet()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="dualgap")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Threads to use now. BLAS's limit is how threadpoolctl, joblib and OMP_NUM_THREADS reach us."""
    if _state.limit == 1:
        return 1
    # The largest, because a BLAS built without threads, such as the one in SCS, always says 1.
    limits = [library.num_threads for library in _blas().lib_controllers]
    return min(cores(), _state.limit or cores(), max(limits or [threads_asked_for()]))


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Use at most `n_jobs` threads inside the block. None or -1 is all cores, -2 all but one."""
    previous = _state.limit
    if n_jobs == 0:
        raise InputError("n_jobs must not be 0: use a thread count, or -1 for all cores")
    if n_jobs is not None:
        wanted = n_jobs if n_jobs > 0 else max(1, cores() + 1 + n_jobs)
        _state.limit = min(wanted, previous or wanted)
    try:
        yield
    finally:
        _state.limit = previous


class _BlasHold:
    """BLAS's limit is global: the first thread in sets it, and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._restore: Callable[[], None] = lambda: None

    @contextmanager
    def __call__(self, threads: int | None = None) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._restore = (
                    _blas().limit(limits=threads or thread_count()).restore_original_limits
                )
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restore()


#: Holds BLAS to a number of threads, by default our own limit.
blas_limit = _BlasHold()


class _TimeIsUp(BaseException):
    """Not an `Exception`, so that only `abandoned_after` catches it."""


@contextmanager
def abandoned_after(seconds: float | None) -> Iterator[None]:
    """Leave the block at its first `raise_if_cancelled` after this long. None is no limit.

    The limit of an enclosing block still holds, and leaves both.
    """
    previous = _state.deadline
    own = math.inf if seconds is None else time.perf_counter() + seconds
    _state.deadline = min(own, previous)
    try:
        yield
    except _TimeIsUp:
        if previous < own:
            raise
    finally:
        _state.deadline = previous


@contextmanager
def never_abandoned() -> Iterator[None]:
    """Finish the block, whatever limit encloses it."""
    previous, _state.deadline = _state.deadline, math.inf
    try:
        yield
    finally:
        _state.deadline = previous


def raise_if_cancelled() -> None:
    """End a job once another has failed, the user has pressed Ctrl-C, or its time is up."""
    if _state.stop is not None and _state.stop.is_set():
        raise CancelledError
    if time.perf_counter() > _state.deadline:
        raise _TimeIsUp


class outside_python:
    """Around a long native call: lets another of `parallel_map`'s whole jobs run Python meanwhile."""

    def __init__(self, worthwhile: bool = True) -> None:
        self._turn = _state.turn if worthwhile else None

    def __enter__(self) -> None:
        if self._turn:
            self._turn.release()

    def __exit__(self, *_: object) -> None:
        if self._turn:
            try:
                self._turn.acquire()
            except KeyboardInterrupt:  # the job still has to leave holding its turn
                self._turn.acquire()
                raise


def parallel_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    threaded: bool = True,
    uses_blas: bool = False,
    whole_jobs: bool = False,
) -> list[Result]:
    """`work` on each item, in order. The caller works too, and nested calls stay on their thread.

    `whole_jobs` mix Python with native calls. They take turns at Python, because NumPy hands the
    GIL over at every small operation, which costs more than a second thread gains.
    """
    threads = min(thread_count(), len(items)) if threaded and len(items) > 1 else 1
    if threads == 1:
        return [_unless_cancelled(work, item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    stop, turn = threading.Event(), threading.Lock() if whole_jobs else None

    def drain() -> None:
        previous = _state.limit, _state.stop, _state.turn
        _state.limit, _state.stop, _state.turn = 1, stop, turn
        try:
            with turn or nullcontext():
                for index in pending:
                    results[index] = _unless_cancelled(work, items[index])
        except CancelledError:
            pass
        except BaseException:
            stop.set()
            raise
        finally:
            _state.limit, _state.stop, _state.turn = previous

    with blas_limit(1) if uses_blas or whole_jobs else nullcontext():
        helpers = []
        with suppress(RuntimeError):  # once the main script has ended, the pool takes no work
            helpers = [_pool().submit(drain) for _ in range(threads - 1)]
        try:
            drain()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            stop.set()
    return results


def _unless_cancelled(work: Callable[[Item], Result], item: Item) -> Result:
    raise_if_cancelled()
    return work(item)


def interruptible(work: Callable[[], Result]) -> Result:
    """Run a long native call so that Ctrl-C returns at once. The call itself runs on, unwatched."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    if _state.deadline < math.inf:  # or calls that all run out of time would pile up in memory
        for earlier in list(_abandoned):
            _wait_for(earlier)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        _wait_for(thread)
    except _TimeIsUp:
        _abandoned.add(thread)
        raise
    return future.result()


def _wait_for(thread: threading.Thread) -> None:
    with outside_python():
        while thread.is_alive():
            thread.join(0.1)
            raise_if_cancelled()


@atexit.register
def _let_abandoned_calls_end() -> None:
    """Python aborts if it shuts down while one of them is inside Clarabel."""
    for thread in list(_abandoned):
        thread.join()
