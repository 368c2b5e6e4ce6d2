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
    """A convex program for the model f(x) = Σᵢ βᵢ k(xᵢ, x) + b.

    To write your own, subclass `QuadraticFormulation` or `LinearFormulation`, set `task` and write
    `primal`. Every other method is optional, because the dual, the solver and the certificate are
    derived from the primal. If you do write one, `cross_check` compares it with what was derived.

    See the guide `extending.md`.

    Attributes:
        task: "classification", "regression" or "novelty". You must set it.
        labels: How a classifier's `primal` gets its labels. With "signs" they are ±1. With
            "classes" they are numbered from 0, the model has an output for each, and the largest
            output wins. With "levels" they are numbered from 0 in sorted order, and a variable that
            you name "thresholds" separates them.
        log_odds: Set it to True if f is the logarithm of the odds of the class +1, as it is under a
            logistic loss. The solution then has `predict_proba`.
        quadratic: True for a `QuadraticFormulation`, and False for a `LinearFormulation`.
        latex: The primal and dual, for a notebook to typeset. A subclass does not inherit it.
        zero_optimum: A sentence for the warning that is given if the optimum is zero.
        two_sided: Whether the loss grows as f leaves y in either direction, as in regression. If
            not, it grows only as yf falls, or as f falls in novelty detection.
    """

    task: ClassVar[Literal["classification", "regression", "novelty"]]
    labels: ClassVar[Coding] = "signs"
    log_odds: ClassVar[bool] = False
    quadratic: ClassVar[bool]
    latex: ClassVar[Any] = ""
    zero_optimum: ClassVar[str] = ""
    two_sided: ClassVar[bool] = False

    @abstractmethod
    def primal(self, F: Matrix, y: Floats, s: Floats, /, *given: Any, **named: Any) -> cp.Problem:
        """State the primal as a CVXPY problem, built on `linear_model`.

        Args:
            F: The training rows' features under the kernel, so that FFᵀ = K. Pass it only to
                `linear_model`. A `LinearFormulation` gets K itself.
            y: Each row's target. A classifier gets ±1 or class numbers, as `labels` says. Novelty
                detection gets zeros, unless it has a `self_similarity`.
            s: Each row's sample weight, which is positive. Rows of weight zero are left out.
            *given: Side data. Each further parameter of your method receives the entry of that name
                in the `given=` of `solve`.
            **named: The same, for parameters that are keywords.
        """

    def prediction(self, /, *needs: Any, **named: Any) -> Floats:
        """Compute what the model predicts, in NumPy. Write this only if that is not f itself.

        Args:
            *needs: The name of each parameter of your method says what it receives. That may be a
                model's values on the new rows, such as `f` or `f_v`, a variable of the primal, or
                side data for the new rows.
            **named: The same, for parameters that are keywords.
        """
        raise NotImplementedError

    def dual(self, K: Matrix, y: Floats, s: Floats, /) -> cp.Problem:
        """State the dual by hand, as a CVXPY problem.

        Name the constraint whose multiplier is the intercept "balance".

        Args:
            K: The Gram matrix.
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        raise NotImplementedError

    def primal_value(self, penalty: PerMachine, f: Floats, y: Floats, s: Floats, /) -> PerMachine:
        """The primal objective in NumPy.

        Args:
            penalty: ‖w‖² for a QP, and ‖β‖₁ for an LP.
            f: The model's value on each row.
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        raise NotImplementedError

    def repair(self, point: Floats, y: Floats, s: Floats, /) -> Floats:
        """Return a feasible dual point close to `point`, or `point` itself if it is feasible.

        Args:
            point: The dual point, which is β for a quadratic program and u for a linear one.
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        raise NotImplementedError

    def widths(self, f: Floats, y: Floats, s: Floats) -> dict[str, PerMachine]:
        """Return the margin "rho" or the tube's half-width "epsilon" that is best for f.

        This is for a primal in which that is a variable, as in the ν forms.

        Args:
            f: The model's value on each row.
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        return {}

    def intercept_price(self, s: Floats) -> float:
        """Return c, if the primal objective has a term c · b.

        The certificate adds that term to `primal_value`.

        Args:
            s: Each row's sample weight, which is positive.
        """
        return 0.0

    def self_similarity(self, s: Floats) -> float:
        """For novelty detection, return the number c that makes each row's target c · k(x, x).

        The decision function is then f(x) − c · k(x, x).

        Args:
            s: Each row's sample weight, which is positive.
        """
        return 0.0

    def check_data(self, y: Floats, s: Floats) -> None:
        """Raise `InfeasibleError` if the labels and weights alone rule out a solution.

        Args:
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """

    @property
    def may_be_unbounded(self) -> bool:
        """Whether the dual can be unbounded, which `check_dual_value` then detects."""
        return False

    def check_dual_value(self, dual: float, radius: float) -> None:
        """Raise `InfeasibleError` if a dual value is so large that the dual must be unbounded.

        Args:
            dual: A value that the dual objective has reached.
            radius: The square root of the largest k(x, x) among the training rows.
        """

    def subject_to(self, rule: Callable[..., Any]) -> Formulation:
        """Return this formulation with more constraints.

        Args:
            rule: A function that returns a constraint, a list of them, or a dict that names them.
                The name of each of its parameters says what it receives: `f`, `w`, `b` or another
                variable of the primal, the targets `y`, the weights `s`, or side data. Use a
                function and not a lambda if the result is to be pickled.

        Examples:
            >>> from dualgap import solve
            >>> from dualgap.formulations import LSSVR
            >>> capped = LSSVR(C=100).subject_to(lambda f: f <= 4)
            >>> solve(capped, [[-1], [1]], [0, 6]).predict([[1]]).round(2).tolist()
            [4.0]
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
            for name, value in self._attributes().items()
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
    """The base class for a primal in the weights w, which usually has the penalty ½‖w‖².

    Set `task` and write `primal`, which gets features F with FFᵀ = K. At the optimum
    w = Σᵢ βᵢφ(xᵢ), so the model's coefficients β are also the dual's variables.

    If you also write `dual`, name its variable "beta". Or name it "alpha", which means β = yα; or
    have "alpha" and "alpha_star", which mean β = α − α*.

    See the guide `extending.md`.

    Examples:
        >>> import cvxpy as cp
        >>> from dualgap import solve
        >>> from dualgap.formulations import QuadraticFormulation, linear_model, named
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
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        raise NotImplementedError

    def box_qp(self, y: Floats, s: Floats) -> BoxQP | None:
        """State the dual, negated, as a `BoxQP`, which is the form that SMO solves.

        Args:
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        return None

    def linear_system(self, y: Floats, s: Floats) -> LinearSystem | None:
        """State the optimality conditions as a `LinearSystem`, if they are linear.

        The solvers "direct" and "cg" can then solve that system.

        Args:
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        return None

    def settle_intercept(self, intercept: float, outputs: Floats, s: Floats) -> float:
        """Return the intercept that the model is to have, given a solver's estimate.

        Args:
            intercept: The solver's estimate of b.
            outputs: The model's values on the training rows without b, which are Kβ.
            s: Each row's sample weight, which is positive.
        """
        return intercept


class LinearFormulation(Formulation):
    """The base class for a primal that penalises ‖β‖₁, the size of the coefficients themselves.

    Set `task` and write `primal`, which gets the Gram matrix K in the place of features. The dual
    has its own variables u, one for each row, with the constraint ‖Ku‖∞ ≤ 1. If you write `repair`,
    it must meet every dual constraint but that one.

    See the guide `extending.md`.

    Examples:
        >>> import cvxpy as cp
        >>> from dualgap import solve
        >>> from dualgap.formulations import LinearFormulation, linear_model
        >>> class SparseMedian(LinearFormulation):
        ...     task = "regression"
        ...
        ...     def primal(self, K, y, s):
        ...         beta, f, model = linear_model(K, "beta")
        ...         return cp.Problem(cp.Minimize(cp.norm1(beta) + s @ cp.abs(y - f)), [model])
        >>> solve(SparseMedian(), [[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2).tolist()
        [5.0]
    """

    quadratic = False

    def dual_value(self, u: Floats, y: Floats, s: Floats, /) -> float:
        """The dual objective in NumPy.

        Args:
            u: A feasible dual point.
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
        """
        raise NotImplementedError

    def tube_lp(self, y: Floats, s: Floats) -> TubeLP:
        """State the primal as a `TubeLP`, the form that "generation" and "direct" solve.

        Args:
            y: Each row's target, as `primal` gets it.
            s: Each row's sample weight, which is positive.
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
