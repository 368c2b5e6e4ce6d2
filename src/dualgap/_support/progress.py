"""Progress bars on standard error. They appear only once work has taken a second."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dualgap.core.task import Step


class _Hidden(nullcontext[Any]):
    """Stands in for a bar without importing tqdm, which starts a thread and takes a lock."""

    def __enter__(self) -> "_Hidden":
        return self

    def update(self, *_: Any, **__: Any) -> None:
        """Nothing is shown."""

    set_postfix_str = update


def bar(description: str, total: int | None = None, *, show: bool = True, unit: str = "it") -> Any:
    if not show:
        return _Hidden()
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=unit, delay=1.0, leave=False)


@contextmanager
def gap_display(show: bool) -> Iterator[Callable[["Step"], None] | None]:
    """An observer that shows a solver's steps and its shrinking gap."""
    if not show:
        yield None
        return
    with bar("solving", unit=" steps") as display:

        def observe(step: "Step") -> None:
            if math.isfinite(step.primal - step.dual) and (
                scale := max(abs(step.primal), abs(step.dual))
            ):
                display.set_postfix_str(
                    f"gap {(step.primal - step.dual) / scale:.1e}", refresh=False
                )
            display.update(step.iteration - display.n)

        yield observe
