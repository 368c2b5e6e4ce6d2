"""A solved problem, as the user gets it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from dualgap._public.names import pickled_in
from dualgap._support.arrays import Floats, Indices, Labels, PerMachine, Rows
from dualgap._support.display import labelled_lines, labelled_table
from dualgap._support.lazy import Client
from dualgap.core.formulation import Formulation
from dualgap.core.goal import DEFAULT_MEMORY_MB
from dualgap.core.start import Start
from dualgap.core.task import Step
from dualgap.errors import InputError
from dualgap.gram.expansion import Expansion
from dualgap.inputs.given import Given
from dualgap.inputs.labels import between_thresholds, decoded, probabilities
from dualgap.kernels import Kernel, Precomputed
from dualgap.migrations import upgraded_solution
from dualgap.partitions import evaluate, partitioned
from dualgap.prediction import Predictor
from dualgap.proof.certificate import Certificate


def _diagonal(kernel: Kernel, X: Rows) -> Floats:
    return kernel.gram(kernel.rows(X)).diagonal


@pickled_in("dualgap")
@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What `solve` returns: a model and its certificate.

    The model is f(x) = Σᵢ coefᵢ k(xᵢ, x) + intercept, where xᵢ are the training rows. If the primal
    uses other points or derivatives, f has a further term for each.

    See the guide `tutorial.md`.

    Attributes:
        formulation: The problem that was solved.
        kernel: The kernel k.
        intercept: The intercept, or one for each output.
        certificate: The two bounds on the optimum, recomputed from the data.
        coef: One coefficient for each training row, in a column for each output if there are
            several. After them comes one for each point of `f.at` and `f.derivative`, and one for
            each entry of w if the primal uses those entries.
        support: The numbers of the rows that are support vectors, as complementary slackness
            decides it.
        bounded: The numbers of the support vectors whose multiplier is at its upper bound.
        dual_point: The dual variables from which the lower bound was computed. They are `coef` for
            a quadratic program and u for a linear one. With `rank=` they are β on all the rows,
            while `coef` is zero except on the rows that were chosen as landmarks.
        converged: Whether the certificate meets the accuracy asked for.
        message: "converged", or a sentence that says why not.
        solver: The solver's name.
        iterations: The number of steps that the solver took.
        seconds: The time that the solver took.
        history: The solver's progress, as a tuple of `Step`.
        classes: A classifier's labels in sorted order, or None for other tasks. Of two labels, the
            first is −1 and the second is +1.
        variables: The values of the primal's other variables by name, such as "rho" or "epsilon".
        multipliers: The Lagrange multipliers of the primal's named constraints, by name. They are
            given only where the dual was derived, and not written by hand.
        further_coefs: If the primal has further models, the coefficients of each by the name of its
            weights.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> solution = solve(CSVM(C=10), [[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
        >>> solution.converged, solution.support.tolist(), round(solution.intercept, 2)
        (True, [1, 2], -2.0)
    """

    formulation: Formulation
    kernel: Kernel
    coef: Floats
    intercept: PerMachine
    certificate: Certificate
    support: Indices
    bounded: Indices
    dual_point: Floats
    converged: bool
    message: str
    solver: str
    iterations: int
    seconds: float
    history: tuple[Step, ...]
    classes: Labels | None
    variables: Mapping[str, PerMachine] = field(default_factory=dict)
    multipliers: Mapping[str, PerMachine] = field(default_factory=dict)
    further_coefs: Mapping[str, Floats] = field(default_factory=dict)
    _expansion: Expansion = field(kw_only=True)
    _predictor: Predictor | None = field(default=None, kw_only=True)
    _self_similarity: float = field(kw_only=True)
    _notes: Floats | None = field(default=None, kw_only=True, metadata={"saved": False})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded_solution(state))

    @property
    def free(self) -> Indices:
        """The support vectors that are not at their bound."""
        return np.setdiff1d(self.support, self.bounded)

    @property
    def _size(self) -> int:
        """The number of training rows."""
        further = None if self._predictor is None else self._predictor.further_coef
        return len(self.coef) - (0 if further is None else len(further))

    @property
    def _start(self) -> Start:
        return Start(self.coef if self.certificate.rank is None else self.dual_point, self._notes)

    def decision_function(
        self, X: Rows, *, client: Client | None = None, given: Given = None
    ) -> Floats:
        """Return f on each row, or the formulation's own `prediction` if it has one.

        Args:
            X: The new rows, with the same features as in training. With the kernel `Precomputed`, X
                has k(new row, training row) for every training row.
            client: A Dask client, on whose workers the kernel values are computed.
            given: The side data that the formulation's `prediction` takes, for these rows.
        """
        if self._self_similarity and isinstance(self.kernel, Precomputed):
            raise InputError(
                f"{self.formulation} needs k(x, x) for new rows, which Precomputed lacks"
            )
        rows = partitioned(X, self.kernel, client, DEFAULT_MEMORY_MB)
        if self._predictor is None:
            values = evaluate(self._expansion, rows)
            values = values if self.coef.ndim > 1 else values[:, 0]
        else:
            values = self._predictor(rows, given, evaluate)
        if self._self_similarity and len(values):
            values -= self._self_similarity * evaluate(partial(_diagonal, self.kernel), rows)
        return values

    def predict(self, X: Rows, *, client: Client | None = None, given: Given = None) -> Labels:
        """Return each row's label or value. Novelty detection gives +1 inside and −1 outside.

        Args:
            X: The new rows, with the same features as in training. With the kernel `Precomputed`, X
                has k(new row, training row) for every training row.
            client: A Dask client, on whose workers the kernel values are computed.
            given: The side data that the formulation's `prediction` takes, for these rows.
        """
        values = self.decision_function(X, client=client, given=given)
        if self.formulation.task == "regression":
            return values
        thresholds = self.variables.get("thresholds")
        return decoded(values, self.classes, self.formulation.labels, thresholds)

    @property
    def predict_proba(self) -> Callable[..., Floats]:
        """Call it as `predict_proba(X)`, for each row's probability of each of `classes`.

        It exists only if the formulation sets `log_odds`, as `Logistic` does. It takes the same
        arguments as `predict`.
        """
        if not self.formulation.log_odds:
            raise AttributeError(
                f"{self.formulation} gives no probabilities; use Logistic, or SVC(probability=True)"
            )
        return self._probabilities

    def _probabilities(
        self, X: Rows, *, client: Client | None = None, given: Given = None
    ) -> Floats:
        f = self.decision_function(X, client=client, given=given)
        if self.formulation.labels == "levels":
            return between_thresholds(special.expit(f[:, None] - self.variables["thresholds"]))
        return probabilities(f)

    def _rows(self) -> list[tuple[str, str]]:
        count = f"{len(self.support)} of {self._size} rows, {len(self.bounded)} at the bound"
        return [
            ("problem", f"{self.formulation} with {self.kernel}"),
            ("solver", f"{self.solver}: {self.message}"),
            ("support", count),
            *self.certificate.rows(),
        ]

    def __repr__(self) -> str:
        return labelled_lines(self._rows())

    def _repr_html_(self) -> str:
        return labelled_table(self._rows())
