"""The memory and the cores that this process may use, in a container too."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from dualgap.errors import TooLargeError

_CGROUP = Path("/sys/fs/cgroup")


@cache
def cores() -> int:
    from joblib import cpu_count  # it reads the affinity mask and a container's quota

    return int(cpu_count())


def threads_asked_for() -> int:
    """For a BLAS that does not reveal its limit, such as Apple's. joblib sets this variable too."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return (first.isdecimal() and int(first)) or cores()


def free_memory() -> int:
    """In bytes."""
    import psutil

    process, limits = psutil.Process(), [psutil.virtual_memory().available]
    used = process.memory_info()
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        limits.append(cap - used.vms)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int((_CGROUP / name).read_text()) - used.rss)
    return int(max(min(limits), 0))


def require_memory(needed: float, what: str, alternative: str = "") -> None:
    """Refuse work that needs more bytes than are free."""
    if needed >= 2**27 and needed > (free := free_memory()):
        advice = f"; {alternative}" if alternative else ""
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free{advice}"
        )
