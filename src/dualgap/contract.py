"""What a formulation provides. Solvers and the certificate know formulations only by these."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

from dualgap.arrays import Floats
from dualgap.errors import InputError
from dualgap.lazy import cp
from dualgap.problems import BoxQP, LinearSystem, TubeLP


def is_parameter(value: Any) -> bool:
    """Whether this is a `cp.Parameter`, found without importing CVXPY."""
    return type(value).__module__.startswith("cvxpy.")


class Formulation(ABC):
    """A convex program for the model f(x) = Σ βᵢ k(xᵢ, x) + b.

    Everywhere, `y` holds targets (±1 for classifiers) and `s` positive sample weights.
    Subclass `QuadraticFormulation` or `LinearFormulation`.
    """

    task: ClassVar[Literal["classification", "regression", "novelty"]]
    #: The primal and dual for notebooks to typeset. A subclass does not inherit it.
    latex: ClassVar[str] = ""

    @abstractmethod
    def primal(self, F: Any, y: Floats, s: Floats, /) -> cp.Problem:
        """The primal, built on `linear_model`. Its constraint "model" has the dual point."""

    @abstractmethod
    def dual(self, K: Any, y: Floats, s: Floats, /) -> cp.Problem:
        """The dual. Its constraint "balance" has the intercept as its multiplier."""

    @abstractmethod
    def primal_value(self, penalty: float, f: Floats, y: Floats, s: Floats, /) -> float:
        """The primal objective in NumPy. `penalty` is ‖w‖² for a QP and ‖β‖₁ for an LP."""

    @abstractmethod
    def repair(self, point: Floats, y: Floats, s: Floats, /) -> Floats:
        """A dual feasible point close to `point`, and `point` itself if that is feasible."""

    def intercept_price(self, s: Floats) -> float:
        """The factor of any term linear in b, which the certificate adds to `primal_value`."""
        return 0.0

    def self_similarity(self, s: Floats) -> float:
        """For novelty detection: the multiple of k(x, x) that is the target, which f must reach."""
        return 0.0

    def _repr_latex_(self) -> str | None:
        if "latex" not in vars(type(self)):
            return None
        numbers = {
            name: value for name, value in vars(self).items() if isinstance(value, int | float)
        }
        symbols = {"C": "C", "nu": r"\nu", "epsilon": r"\varepsilon"}
        setting = r",\ \ ".join(
            f"{symbols[name]}={value:g}" for name, value in numbers.items() if name in symbols
        )
        return rf"$$\begin{{gathered}}{self.latex}\\[4pt]{setting}\end{{gathered}}$$".replace(
            "=inf", r"=\infty"
        )

    def check_data(self, y: Floats, s: Floats) -> None:  # noqa: B027
        """Raise `InfeasibleError` if the labels and weights alone rule out a solution."""

    def numeric(self) -> Self:
        """This formulation with each `cp.Parameter` replaced by its present value."""
        parameters = {name: value for name, value in vars(self).items() if is_parameter(value)}
        if not parameters:
            return self
        plain = copy.copy(self)
        for name, parameter in parameters.items():
            if parameter.value is None:
                raise InputError(f"the cp.Parameter for {name} has no value")
            vars(plain)[name] = float(parameter.value)
        plain.__post_init__()
        return plain

    def __post_init__(self) -> None:  # noqa: B027
        """Check the parameters."""


class QuadraticFormulation(Formulation):
    """A formulation that penalises ½‖w‖², so that β is also the dual point.

    `primal` gets features F with FFᵀ = K. `dual` names its variables "beta"; or "alpha", for
    β = yα; or "alpha" and "alpha_star", for β = α − α*.
    """

    #: Why an optimum of zero arises, if that needs explaining.
    zero_optimum: ClassVar[str] = ""

    @abstractmethod
    def dual_value(self, beta: Floats, norm2: float, y: Floats, s: Floats, /) -> float:
        """The dual objective in NumPy at a feasible β, with norm2 = βᵀKβ."""

    def box_qp(self, y: Floats, s: Floats) -> BoxQP | None:
        """The negated dual, for the SMO family. Without it only the CVXPY routes apply."""
        return None

    def linear_system(self, y: Floats, s: Floats) -> LinearSystem | None:
        """The optimality conditions, if they are linear."""
        return None

    def settle_intercept(self, intercept: float, outputs: Floats, s: Floats) -> float:
        """The intercept to return, given a solver's estimate and outputs = Kβ."""
        return intercept

    @property
    def may_be_unbounded(self) -> bool:
        """Whether the dual can be unbounded, which `check_dual_value` then detects."""
        return False

    def check_dual_value(self, dual: float, radius: float) -> None:
        """Raise `InfeasibleError` if this dual value is past belief; radius² is max K[i, i]."""


class LinearFormulation(Formulation):
    """A formulation that penalises ‖β‖₁. Its dual point u is separate, with ‖Ku‖∞ ≤ 1.

    `primal` gets K itself. `repair` sees to every dual constraint except ‖Ku‖∞ ≤ 1.
    """

    @abstractmethod
    def dual_value(self, u: Floats, y: Floats, s: Floats, /) -> float:
        """The dual objective in NumPy at a feasible u."""

    @abstractmethod
    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        """The problem for the solvers that do not go through CVXPY."""


def has_box_qp(formulation: Formulation) -> bool:
    """Found without building it."""
    return getattr(type(formulation), "box_qp", None) not in (None, QuadraticFormulation.box_qp)
