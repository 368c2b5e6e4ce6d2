"""Progress bars on standard error. They appear only once work has taken a second."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dualgap.task import Step


def bar(description: str, total: int | None = None, *, show: bool = True, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(desc=description, total=total, disable=not show, delay=1.0, leave=False, **options)


@contextmanager
def gap_display(show: bool) -> Iterator[Callable[[Step], None] | None]:
    """An observer that shows a solver's steps and its shrinking gap."""
    if not show:
        yield None
        return
    with bar("solving", unit=" steps") as display:

        def observe(step: Step) -> None:
            if math.isfinite(step.primal) and (scale := max(abs(step.primal), abs(step.dual))):
                display.set_postfix_str(f"gap {(step.primal - step.dual) / scale:.1e}", refresh=False)
            display.update(step.iteration - display.n)

        yield observe
