"""From a fitted model and its data to the exact optimum."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Rows
from dualgap.analysis.local_model import check_expandable, settled
from dualgap.core.assessment import PrimalAssessment
from dualgap.core.dataset import Dataset
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.core.outcome import Outcome
from dualgap.core.predicting import rule_of
from dualgap.core.solution import Solution
from dualgap.derivation.active_set import ActiveSet
from dualgap.derivation.completion import witness_for
from dualgap.derivation.conditions import (
    Conditions,
    conditions_of_box,
    conditions_of_risk,
    point_of_box,
    point_of_risk,
)
from dualgap.errors import InputError
from dualgap.inputs.checks import as_weights
from dualgap.inputs.given import Given
from dualgap.solvers.choice import choose
from dualgap.solving import run
from dualgap.svm.base import machine_and_rows


class Optimum(NamedTuple):
    """An exact optimum, with what is needed to differentiate it.

    Attributes:
        conditions: Gives the optimality conditions of this problem, or of one with other data.
        error: How far from exact the optimum is, relatively.
        normalised: Whether values are divided by the margin.
        class_weight: Each row's factor on its weight.
    """

    instance: Instance
    active: ActiveSet
    conditions: Callable[[Instance], Conditions]
    error: float
    at: Rows
    normalised: bool
    class_weight: Floats


def has_exact_box(instance: Instance) -> bool:
    """Whether a box QP that is known to be the dual can spare the reading of the primal."""
    return instance.prover.vouched and instance.box_qp is not None


def _of_box(instance: Instance) -> Conditions:
    assert instance.box_qp is not None
    return conditions_of_box(instance.box_qp, instance.gram)


def _of_risk(instance: Instance) -> Conditions:
    return conditions_of_risk(instance.written_risk)


def _exact(outcome: Outcome) -> tuple[ActiveSet, Callable[[Instance], Conditions], float]:
    instance, answer, found = outcome.task.instance, outcome.answer, outcome.assessment
    if has_exact_box(instance):
        u = point_of_box(outcome.task.box_qp, answer.coef, found.outputs, answer.intercept)
        active = ActiveSet.settled(_of_box(instance), u, found.outputs)
        return active, _of_box, active.error
    risk = instance.written_risk
    if found.witness is None:
        point = witness_for(risk, answer.coef, answer.intercept, answer.dual_point)
    else:
        point = instance.risk.to_written(instance.for_cones(found.witness))
    if not risk.quadratic and not risk.lowering.curved:
        assert point.z is not None
        u = point_of_risk(risk, point.coef, point.x, point.z)
        active = ActiveSet.settled(_of_risk(instance), u, None)
        return active, _of_risk, active.error
    if point.z is not None:
        beta = risk.beta(point.z)
    else:  # Newton's method has no multipliers in the cones
        assert isinstance(found, PrimalAssessment)
        beta = found.bounds.beta
        point = replace(point, coef=beta / risk.by_model(risk.ridges))
    model, active, error = settled(instance, point.coef, point.x, beta)
    return active, model.conditions, error


def _check_is_sum_over_rows(instance: Instance) -> None:
    if instance.reading.goes_beyond_rows or rule_of(instance.formulation):
        raise InputError(
            f"sensitivity is for a prediction that is a sum over the training rows, but "
            f"{instance.formulation} has other points, derivatives, entries of w or its own prediction"
        )


def optimum_of(
    fitted: Any, X: Rows, y: Any, at: Rows, sample_weight: ArrayLike | None, given: Given
) -> Optimum:
    at, normalised, by_class = X if at is None else at, False, None
    if isinstance(fitted, Solution):
        formulation, kernel, start, claim = (
            fitted.formulation,
            fitted.kernel,
            fitted._start,
            fitted.certificate,
        )
        size = fitted._size
    else:
        estimator, (X, at) = machine_and_rows(fitted, X, at)
        model = estimator._model
        if len(model.kernels) > 1:
            raise InputError(
                f"sensitivity takes one machine, and this model has {len(model.kernels)}"
            )
        if model.certificate is None or model.training_shape is None or (model.support < 0).any():
            raise InputError(
                "the model has no record of its training, so there is no optimum to differentiate"
            )
        formulation, kernel, machine = estimator._formulation(), model.kernels[0], model.machine(0)
        size = model.training_shape[0]
        start, normalised = machine.as_start(size), machine.margin != 1
        by_class, claim = model.labelling, model.certificate
    data = Dataset(X, kernel, given)
    if data.size != size:
        raise InputError(f"the model was fitted on {size} rows, but X has {data.size}")
    factors, weights = np.ones(data.size), as_weights(sample_weight, data.size)
    if by_class is not None and np.shape(y) == (data.size,):
        factors = by_class.class_weight[(np.asarray(y) == by_class.classes[1]).astype(int)]
    instance, new = Instance.from_user(formulation, data, y, weights * factors), kernel.rows(at)
    if new.shape[1:] != data.rows.shape[1:]:
        raise InputError(f"at= has rows of shape {new.shape[1:]}, but X has {data.rows.shape[1:]}")
    if claim.rank is not None or not instance.convex or formulation.self_similarity(instance.s):
        raise InputError("sensitivity needs an exact, positive semidefinite kernel and f = Kβ + b")
    if not has_exact_box(instance):
        _check_is_sum_over_rows(instance)
        check_expandable(instance)
    if start.coef.shape[1:] != instance.shape[1:]:
        raise InputError("y has other classes or columns than the model was fitted on")
    outcome = run(instance, choose(None, instance), Goal(gap=1e-10), start)
    found = outcome.certificate
    slack = 1e-8 * abs(found.dual) + found.rounding + claim.rounding
    if found.dual > claim.primal + slack or found.primal < claim.dual - slack:
        raise InputError(
            f"on these data the optimum is {found.dual:.6g}, but the model's was {claim.dual:.6g}: "
            "pass the X, y, sample_weight and given that it was fitted with"
        )
    return Optimum(instance, *_exact(outcome), at=new, normalised=normalised, class_weight=factors)
