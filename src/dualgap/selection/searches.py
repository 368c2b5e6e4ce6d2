"""Estimators that choose their own parameters by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap import svm
from dualgap.core.formulation import checked_formulation
from dualgap.selection.search import GUIDE_C, GUIDE_GAMMA, Search, listed

_KERNEL_AXES = ("kernel", "gamma", "degree", "coef0")


@dataclass(kw_only=True, repr=False, eq=False)
class _ClassifierSearch(Search):
    class_weight: Any = None
    multiclass: str = "ovo"
    code: Any = None
    decoding: str = "loss"
    per_machine: bool = False
    probability: bool = False
    random_state: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class SVCCV(_ClassifierSearch):
    """`SVC` with C, gamma and the kernel chosen by cross-validation.

    Each of `C`, `gamma`, `kernel`, `degree` and `coef0` takes a value or a list. C or gamma left
    out gets the practical guide's coarse grid and then a fine one. With both left out the features
    are scaled too, inside each fold. `per_machine` chooses a setting for each machine.
    """

    C: Any = None
    _kind = svm.SVC

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


class LSSVCCV(SVCCV):
    """`LSSVC`, searched as `SVCCV` searches."""

    _kind = svm.LSSVC


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVRCV(Search):
    """`LSSVR`, searched as `SVCCV` searches."""

    C: Any = None
    _kind = svm.LSSVR

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


@dataclass(kw_only=True, repr=False, eq=False)
class SVRCV(Search):
    """`SVR`, searched as `SVCCV` searches, and over a list of `epsilon` too.

    C and ε have the units of y. So the default ε is a tenth of y's standard deviation, and the
    default C is that deviation times the guide's grid up to 2⁹.
    """

    C: Any = None
    epsilon: Any = None
    _kind = svm.SVR

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {
            "C": self.C,
            "epsilon": float(np.std(y)) / 10 if self.epsilon is None else self.epsilon,
        }

    def _guide(self, name: str, y: Any) -> list[float]:
        return [float(np.std(y) or 1.0) * C for C in GUIDE_C[:8]] if name == "C" else GUIDE_GAMMA


@dataclass(repr=False, eq=False)
class FormulationCV(_ClassifierSearch):
    """Any classification or regression formulation, searched as `SVCCV` searches.

    `grid` maps its parameters to lists, such as `FormulationCV(NuSVM(), {"nu": [0.1, 0.3]})`.
    """

    formulation: Any
    grid: Any = None

    @property
    def _kind(self) -> Any:
        regression = getattr(self.formulation, "task", None) == "regression"
        return svm.FormulationRegressor if regression else svm.FormulationClassifier

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        checked_formulation(self.formulation).with_parameters(
            **{name: getattr(self.formulation, name, None) for name in self.grid or {}},
        )
        return {
            "formulation__" * (name in _KERNEL_AXES) + name: listed(values)
            for name, values in (self.grid or {}).items()
        }

    def _own_parameters(self, setting: dict[str, Any]) -> dict[str, Any]:
        # A formulation's own gamma or kernel is kept apart from the search's by a prefix.
        own = {
            name.removeprefix("formulation__"): v
            for name, v in setting.items()
            if name not in _KERNEL_AXES
        }
        shared = {name: value for name, value in setting.items() if name in _KERNEL_AXES}
        return {**shared, "formulation": self.formulation.with_parameters(**own)}
