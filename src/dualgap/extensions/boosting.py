"""LPBoost: the 1-norm SVM whose features are all decision stumps."""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, Labels, Rows
from dualgap._support.resources import require_memory
from dualgap.checking.agreement import Entry, report
from dualgap.checking.report import Report
from dualgap.core.assessment import assess
from dualgap.core.goal import DEFAULT_GAP, Goal, Stop
from dualgap.core.instance import Operators
from dualgap.core.task import Answer
from dualgap.errors import ConvergenceWarning, InputError, SolverError
from dualgap.formulations import OneNormSVM
from dualgap.inputs.checks import as_rows
from dualgap.proof.certificate import Certificate
from dualgap.solvers import general, outside
from dualgap.solving import pose


def _dense(X: Rows) -> Floats:
    rows = as_rows(X)
    return rows.toarray() if sparse.issparse(rows) else rows


def _votes(rows: Floats, features: Indices, thresholds: Floats) -> Floats:
    return np.where(rows[:, features] > thresholds, 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class Boosted:
    """The result of `lp_boost`: a weighted vote of decision stumps.

    A stump looks at one feature. It votes 1 if that is above its threshold, and −1 otherwise.

    See the guide `extensions.md`.

    Attributes:
        features: The number of each stump's feature.
        thresholds: Each stump's threshold.
        weights: Each stump's weight in the vote. A negative weight reverses the stump.
        intercept: The constant that is added to the vote.
        certificate: Bounds on the optimum over all stumps, and not only those that were tried.
        classes: The two labels. A vote of zero or more predicts the second.
        n_features: The number of features in the training X.
        rounds: How many linear programs were solved.
        seconds: The time that the fit took.
    """

    features: Indices
    thresholds: Floats
    weights: Floats
    intercept: float
    certificate: Certificate
    classes: Labels
    n_features: int
    rounds: int
    seconds: float

    def decision_function(self, X: Rows) -> Floats:
        """The weighted vote f(x) of each row, with the intercept.

        Args:
            X: The rows, with the same columns as in training.
        """
        rows = _dense(X)
        if rows.shape[1] != self.n_features:
            raise InputError(f"X has {rows.shape[1]} features, but the model has {self.n_features}")
        return _votes(rows, self.features, self.thresholds) @ self.weights + self.intercept

    def predict(self, X: Rows) -> Labels:
        """The predicted label of each row.

        Args:
            X: The rows, with the same columns as in training.
        """
        return self.classes[(self.decision_function(X) >= 0).astype(int)]

    def margins(self, X: Rows, y: Any) -> Floats:
        """The margin of each row, from −1 to 1. It is positive where the vote is right.

        The margin is y f(x), with y = ±1, divided by the sum of the absolute values of the weights
        and the intercept.

        Args:
            X: The rows, with the same columns as in training.
            y: Their true labels.
        """
        total = np.abs(self.weights).sum() + abs(self.intercept)
        return (
            np.where(np.asarray(y) == self.classes[1], 1, -1)
            * self.decision_function(X)
            / (total or 1.0)
        )


class _Stumps:
    """Every split between two neighbouring values of a feature."""

    def __init__(self, rows: Floats) -> None:
        self._order = np.argsort(rows, axis=0)
        ordered = np.take_along_axis(rows, self._order, axis=0)
        self._places, self.features = np.nonzero(ordered[1:] > ordered[:-1])
        if not len(self.features):
            raise InputError("every feature is constant, so there is no stump")
        below, above = (
            ordered[self._places, self.features],
            ordered[self._places + 1, self.features],
        )
        self.thresholds = np.minimum((below + above) / 2, np.nextafter(above, below))

    def __call__(self, u: Floats) -> Floats:
        """Σ uᵢ h(xᵢ) for each stump h: the weak learner, by one cumulative sum for each feature."""
        self.noise = 2 * EPSILON * np.sqrt(len(u)) * np.abs(u).sum()
        return u.sum() - 2 * np.cumsum(u[self._order], axis=0)[self._places, self.features]

    def best_of_each_feature(self, edges: Floats) -> Indices:
        order = np.argsort(-np.abs(edges), kind="stable")
        return order[np.unique(self.features[order], return_index=True)[1]]


class _Ballot:
    """The outputs of weighted stumps, in the place of Kβ."""

    def __init__(self, rows: Floats, stumps: _Stumps) -> None:
        self._rows, self._stumps = rows, stumps

    def __call__(self, weights: Floats) -> Floats:
        used = np.flatnonzero(weights)
        self.noise = np.full(len(self._rows), EPSILON * len(used) * np.abs(weights).sum())
        return (
            _votes(self._rows, self._stumps.features[used], self._stumps.thresholds[used])
            @ weights[used]
        )


def lp_boost(
    X: Rows,
    y: Any,
    *,
    C: float = 1.0,
    sample_weight: ArrayLike | None = None,
    solver: str = "generation",
    gap: float = DEFAULT_GAP,
) -> Boosted:
    """Train LPBoost: the 1-norm SVM whose features are all the decision stumps.

    A stump h votes 1 if one feature is above a threshold, and −1 otherwise. The model is f(x) = Σ
    βⱼ hⱼ(x) + b. It minimises ‖β‖₁ + C Σ sᵢ max(0, 1 − yᵢ f(xᵢ)), where the labels yᵢ are ±1 and sᵢ
    is the weight of row i.

    See the guide `extensions.md`.

    Args:
        X: The training rows: an array, a DataFrame, or a sparse matrix, which is made dense.
        y: Each row's label. There must be exactly two classes.
        C: The price of the loss against ‖β‖₁. A larger C fits the training rows more closely.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        solver: "generation" starts with a few stumps, and in each round adds those whose dual
            constraints are most violated. The name of a CVXPY solver, such as "clarabel" or
            "highs", solves the dual with all the stumps at once, which takes far more memory.
        gap: The relative duality gap to reach.

    Returns:
        The stumps that have a weight, with a certificate that covers every stump.

    Examples:
        >>> from dualgap.extensions import lp_boost
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 1, 0, 0]
        >>> boosted = lp_boost(X, y, C=10)
        >>> sorted(boosted.thresholds.tolist()), boosted.predict([[0], [3.5], [9]]).tolist()
        ([2.5, 4.5], [0, 1, 0])
    """
    began, goal = time.perf_counter(), Goal(gap)
    instance = pose(OneNormSVM(C), _dense(X), y, None, sample_weight)
    formulation, rows, signs, s = (
        OneNormSVM(C),
        instance.data.rows[instance.kept],
        instance.y,
        instance.s,
    )
    stumps, whole = _Stumps(rows), solver != "generation"
    if whole and (reason := general.Cvxpy(solver).refusal(instance)):
        raise InputError(f'solver must be "generation" or a CVXPY solver, got {solver!r}: {reason}')
    chosen = (
        np.arange(len(stumps.features)) if whole else stumps.best_of_each_feature(stumps(signs * s))
    )
    instance = instance.using(
        Operators(outputs=_Ballot(rows, stumps), correlations=stumps, radius=1.0)
    )
    rounds = 0
    while True:
        rounds += 1
        require_memory(
            400.0 * len(rows) * len(chosen),
            f"an LP on {len(chosen):,} stumps",
            'use fewer rows, and solver="generation"',
        )
        votes = _votes(rows, stumps.features[chosen], stumps.thresholds[chosen])
        weights, intercept, point = _solve_lp(
            formulation, votes, signs, s, solver if whole else None
        )
        every = np.bincount(chosen, weights, len(stumps.features))
        certificate = assess(instance, Answer(every, intercept, dual_point=point)).certificate
        edges = np.abs(stumps(point))
        wanted = stumps.best_of_each_feature(edges)
        wanted = np.setdiff1d(wanted[edges[wanted] > 1], chosen)
        if goal.met_by(certificate) or not len(wanted):
            break
        chosen = np.append(chosen, wanted)
    if complaint := goal.complaint(certificate, Stop.STALLED):
        warnings.warn(complaint, ConvergenceWarning, stacklevel=2)
    used = chosen[weights != 0]
    return Boosted(
        stumps.features[used],
        stumps.thresholds[used],
        weights[weights != 0],
        intercept,
        certificate,
        np.asarray(instance.classes),
        rows.shape[1],
        rounds,
        time.perf_counter() - began,
    )


def _solve_lp(
    formulation: OneNormSVM, votes: Floats, y: Floats, s: Floats, dual_solver: str | None
) -> tuple[Floats, float, Floats]:
    """Weights, intercept and dual point."""
    problem = formulation.dual(votes.T, y, s) if dual_solver else formulation.primal(votes, y, s)
    if not outside.run(problem, (dual_solver or "highs").upper(), 1e-10):
        raise SolverError(f"the LP solver returned no point (status: {problem.status})")
    values, rules = problem.var_dict, general.constraints(problem)
    if dual_solver:
        return (
            rules["model"].dual_value,
            float(rules["balance"].dual_value),
            y * values["alpha"].value,
        )
    return values["beta"].value, float(values["b"].value), rules["model"].dual_value


def cross_check_boosting(
    X: Rows,
    y: Any,
    *,
    C: float = 1.0,
    sample_weight: ArrayLike | None = None,
    gap: float = DEFAULT_GAP,
) -> Report:
    """Run `lp_boost` with both "generation" and "clarabel", and compare the answers.

    See the guide `extensions.md`.

    Args:
        X: The training rows: an array, a DataFrame, or a sparse matrix, which is made dense.
        y: Each row's label. There must be exactly two classes.
        C: The price of the loss against ‖β‖₁. A larger C fits the training rows more closely.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        gap: The relative duality gap to reach.

    Returns:
        A report, whose `agree` says whether the two answers agree.

    Examples:
        >>> from dualgap.extensions import cross_check_boosting
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 1, 0, 0]
        >>> cross_check_boosting(X, y, C=10).agree
        True
    """
    found = {
        name: lp_boost(X, y, C=C, sample_weight=sample_weight, solver=name, gap=gap)
        for name in ("generation", "clarabel")
    }
    results = [
        Entry(
            name,
            each.certificate,
            each.decision_function(X),
            each.seconds,
            {name},
            note=f"{np.count_nonzero(np.abs(each.weights) > 1e-6)} stumps",
        )
        for name, each in found.items()
    ]
    return report(f"LPBoost(C={C:g}) on {len(y):,} rows", results, Goal(gap))
