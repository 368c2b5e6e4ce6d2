"""The checks of the code exercises.

`marking.py` judges an answer. Every module in this folder is imported, so a new one registers a
check just by decorating a generator of `Case`s with `exercises.marking.exercise`.
"""

from importlib import import_module
from pkgutil import iter_modules

from exercises.marking import EXERCISES, verdict

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["EXERCISES", "verdict"]
