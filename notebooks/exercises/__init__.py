"""The checks of the code exercises. `cases.py` has each one's inputs, and `marking.py` judges."""

from exercises import cases  # noqa: F401  (it fills the register)
from exercises.marking import EXERCISES, verdict

__all__ = ["EXERCISES", "verdict"]
