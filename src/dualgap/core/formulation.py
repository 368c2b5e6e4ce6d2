"""What a formulation provides, and how much of it can be taken at its word."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from dualgap._public.names import stored
from dualgap._support.arrays import Floats, PerMachine, Rows
from dualgap._support.lazy import Matrix, cp
from dualgap.core.parameters import Parametrised, Wrapping
from dualgap.errors import InputError
from dualgap.inputs.given import with_given
from dualgap.inputs.labels import Coding
from dualgap.problems import BoxQP, LinearSystem, TubeLP
from dualgap.proof.models import with_rule


class Formulation(Parametrised, ABC):
    """A convex program for the model f(x) = Σ βᵢ k(xᵢ, x) + b.

    Subclass `QuadraticFormulation` or `LinearFormulation`, set `task` and write `primal`. Every
    other method is optional. `y` holds targets (±1 for classifiers) and `s` positive weights.
    """

    task: ClassVar[Literal["classification", "regression", "novelty"]]
    #: How a classifier gets its labels: as ±1; or numbered from 0, either as "classes", with an
    #: output for each, or as ordered "levels", which a variable named "thresholds" separates.
    labels: ClassVar[Coding] = "signs"
    #: Whether f is a log-odds, so that the model gives probabilities.
    log_odds: ClassVar[bool] = False
    #: Whether the penalty is ½‖w‖² and not ‖β‖₁.
    quadratic: ClassVar[bool]
    #: The primal and dual for notebooks to typeset. A subclass does not inherit it.
    latex: ClassVar[Any] = ""
    #: Why an optimum of zero arises, if that needs explaining.
    zero_optimum: ClassVar[str] = ""
    #: Whether the loss grows on both sides of y. If not, it grows as y f, or f, falls.
    two_sided: ClassVar[bool] = False

    @abstractmethod
    def primal(self, F: Matrix, y: Floats, s: Floats, /, *given: Any, **named: Any) -> cp.Problem:
        """The primal as a CVXPY problem, built on `linear_model`. It is all that you must write.

        Args:
            F: A row of features for each training row, with FFᵀ = K; for a linear program, K
                itself.
            y: Each row's target; for a classifier ±1, or a class number.
            s: Each row's weight, which is positive.
            *given: A further parameter of your method names a given column.
            **named: So does a keyword.
        """

    def prediction(self, /, *needs: Any, **named: Any) -> Floats:
        """What the model predicts, in NumPy, if that is not f.

        Args:
            *needs: Each parameter of your method names what it needs: a model's values on the new
                rows, such as `f` or `f_v`; a variable of the primal; or a given column.
            **named: So does a keyword.
        """
        raise NotImplementedError

    def dual(self, K: Matrix, y: Floats, s: Floats, /) -> cp.Problem:
        """The dual. Its constraint "balance" has the intercept as its multiplier.

        Args:
            K: The Gram matrix.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError

    def primal_value(self, penalty: PerMachine, f: Floats, y: Floats, s: Floats, /) -> PerMachine:
        """The primal objective in NumPy.

        Args:
            penalty: ‖w‖² for a QP, and ‖β‖₁ for an LP.
            f: The model's value on each row.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError

    def repair(self, point: Floats, y: Floats, s: Floats, /) -> Floats:
        """A dual feasible point close to `point`, and `point` itself if that is feasible.

        Args:
            point: β for a QP, and u for an LP.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError

    def widths(self, f: Floats, y: Floats, s: Floats) -> dict[str, PerMachine]:
        """The margin "rho" or the tube "epsilon" that is best for f, where the primal chooses it.

        Args:
            f: The model's value on each row.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        return {}

    def intercept_price(self, s: Floats) -> float:
        """The factor of any term linear in b, which the certificate adds to `primal_value`.

        Args:
            s: Each row's weight, which is positive.
        """
        return 0.0

    def self_similarity(self, s: Floats) -> float:
        """For novelty detection: the multiple of k(x, x) that is the target, which f must reach.

        Args:
            s: Each row's weight, which is positive.
        """
        return 0.0

    def check_data(self, y: Floats, s: Floats) -> None:
        """Raise `InfeasibleError` if the labels and weights alone rule out a solution.

        Args:
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """

    @property
    def may_be_unbounded(self) -> bool:
        """Whether the dual can be unbounded, which `check_dual_value` then detects."""
        return False

    def check_dual_value(self, dual: float, radius: float) -> None:
        """Raise `InfeasibleError` if a dual value is so large that the dual must be unbounded.

        Args:
            dual: The value.
            radius: The root of the largest k(x, x).
        """

    def subject_to(self, rule: Callable[..., Any]) -> Formulation:
        """This formulation with more constraints.

        Args:
            rule: Returns a constraint, or a list or dict of them. Its parameters say by name what
                it needs: `f`, `w`, `b` or another variable of the primal; `y`, `s`; or a given
                column.
        """
        if not callable(rule):
            raise InputError(f"the rule must be a function, such as lambda f: f >= 0; got {rule!r}")
        return Constrained(self, rule)

    def _without_loops(self) -> Formulation:
        """The same problem with an index in the place of any Python loop, for `explain` to write out."""
        return self

    def _not_parameters(self) -> set[str]:
        return {*vars(Formulation), "quadratic"}

    def _repr_latex_(self) -> str | None:
        if "latex" not in vars(type(self)) or not self.latex:
            return None
        symbols = {"C": "C", "nu": r"\nu", "epsilon": r"\varepsilon", "tau": r"\tau"}
        symbols |= {"delta": r"\delta", "gamma": r"\gamma", "limit": r"\mathrm{limit}"}
        symbols |= {"radius": r"\mathrm{radius}"}
        setting = r",\ \ ".join(
            f"{symbols[name]}={_in_latex(value)}"
            for name, value in vars(self).items()
            if name in symbols and isinstance(value, int | float)
        )
        return rf"$$\begin{{gathered}}{self.latex}\\[4pt]{setting}\end{{gathered}}$$"

    @property
    def _by_hand(self) -> bool:
        """False where a parameter gives a primal that the class's other methods do not cover."""
        return True


def _in_latex(number: float) -> str:
    digits, _, exponent = f"{number:g}".replace("inf", r"\infty").partition("e")
    return rf"{digits}\times10^{{{int(exponent)}}}" if exponent else digits


class QuadraticFormulation(Formulation):
    """A formulation that penalises ½‖w‖², so that β is also the dual point.

    `primal` gets features F with FFᵀ = K. `dual` names its variables "beta"; or "alpha", for
    β = yα; or "alpha" and "alpha_star", for β = α − α*.

    Examples:
        >>> import cvxpy as cp
        >>> from dualgap import solve
        >>> from dualgap.formulations import linear_model, named
        >>> class Median(QuadraticFormulation):
        ...     task = "regression"
        ...
        ...     def primal(self, F, y, s):
        ...         w, f, model = linear_model(F)
        ...         value = cp.sum_squares(w) / 2 + s @ cp.abs(y - f)
        ...         return cp.Problem(cp.Minimize(value), named(model=model))
        >>> round(solve(Median(), [[0], [0], [0]], [1, 2, 90]).intercept, 6)
        2.0
    """

    quadratic = True

    def dual_value(self, beta: Floats, norm2: PerMachine, y: Floats, s: Floats, /) -> PerMachine:
        """The dual objective in NumPy.

        Args:
            beta: Feasible coefficients.
            norm2: βᵀKβ.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError

    def box_qp(self, y: Floats, s: Floats) -> BoxQP | None:
        """The negated dual, for the SMO family.

        Args:
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        return None

    def linear_system(self, y: Floats, s: Floats) -> LinearSystem | None:
        """The optimality conditions, if they are linear.

        Args:
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        return None

    def settle_intercept(self, intercept: float, outputs: Floats, s: Floats) -> float:
        """The intercept to return, given a solver's estimate and outputs = Kβ.

        Args:
            intercept: The intercept b.
            outputs: Kβ.
            s: Each row's weight, which is positive.
        """
        return intercept


class LinearFormulation(Formulation):
    """A formulation that penalises ‖β‖₁. Its dual point u is separate, with ‖Ku‖∞ ≤ 1.

    `primal` gets K itself. `repair` sees to every dual constraint except ‖Ku‖∞ ≤ 1.
    """

    quadratic = False

    def dual_value(self, u: Floats, y: Floats, s: Floats, /) -> float:
        """The dual objective in NumPy.

        Args:
            u: A feasible dual point.
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError

    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        """The problem for the solvers that do not go through CVXPY.

        Args:
            y: Each row's label or target. Novelty detection takes none.
            s: Each row's weight, which is positive.
        """
        raise NotImplementedError


def checked_formulation(formulation: object, task: str | None = None) -> Formulation:
    if not isinstance(formulation, Formulation) or not hasattr(formulation, "quadratic"):
        raise InputError(f"expected a formulation such as CSVM(C=1.0), got {formulation!r}")
    if getattr(formulation, "task", None) not in ("classification", "regression", "novelty"):
        raise InputError(
            f'{formulation} must set task to "classification", "regression" or "novelty"'
        )
    if task not in (None, formulation.task):
        raise InputError(f"{formulation} is for {formulation.task}, not {task}")
    return formulation


@stored
@dataclass(frozen=True, repr=False)
class Constrained(Wrapping, Formulation):
    """What `base.subject_to(rule)` returns. The base's parameters are its own too."""

    base: Formulation
    rule: Callable[..., Any]
    _shared = (
        "task",
        "quadratic",
        "labels",
        "log_odds",
        "self_similarity",
        "check_data",
        "prediction",
    )

    def primal(self, F: Matrix, y: Floats, s: Floats, /, **given: Rows) -> cp.Problem:
        return with_rule(with_given(self.base.primal, given, F, y, s), self.rule, y, s, given)

    def __repr__(self) -> str:
        return f"{self.base}.subject_to({getattr(self.rule, '__name__', 'rule')})"
