"""Makes an answer's `Predictor`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Rows, dense
from dualgap.core.added_terms import refusal_to_predict
from dualgap.core.assessment import Assessment
from dualgap.core.formulation import Formulation
from dualgap.errors import InputError
from dualgap.functionals import Extension, Functionals
from dualgap.gram.expansion import Expansion
from dualgap.inputs.given import missing, taken_by
from dualgap.kernels import Kernel, Linear
from dualgap.prediction import Function, Predictor
from dualgap.proof.models import LinearModel


def expansion_of(kernel: Kernel, rows: Rows, coef: Floats, intercept: Floats | float) -> Expansion:
    """Σ coef k(rows, ·) + intercept, without the rows whose coefficients are zero."""
    weights = coef.reshape(len(coef), -1).T
    used, intercepts = np.flatnonzero(weights.any(axis=0)), np.zeros(len(weights)) + intercept
    return Expansion(
        kernel, kernel.centres(rows, used), weights[:, used], intercepts, rows.shape[1:]
    )


def _function(
    kernel: Kernel, rows: Rows, extension: Extension | None, coef: Floats, intercept: Floats | float
) -> Function:
    """`coef` is for the rows, and then for the extension's functionals as they are stated."""
    count, blocks, weights = rows.shape[0], [], []
    for block in extension.blocks if extension else ():
        own = coef[count : (count := count + len(block))].reshape(len(block), -1)
        if len(used := np.flatnonzero(own.any(axis=1))):
            is_linear = isinstance(kernel, Linear)
            blocks.append(Functionals(block[used].as_linear_rows()) if is_linear else block[used])
            weights.append(own[used])
    expansion = expansion_of(kernel, rows, coef[: rows.shape[0]], intercept)
    return Function(expansion, tuple(blocks), tuple(weights), has_outputs=coef.ndim > 1)


def further_coefs(found: Assessment) -> dict[str, Floats]:
    """Each further model's coefficients, by the name of its w."""
    if found.witness is None:
        return {}
    risk, coefs = found.instance.risk_of(found.witness), {}
    written, reading = found.witness.coef * risk.entry_units, risk.reading
    for number in range(1, risk.models):
        coef, extension = (
            written[risk.spans[number]].reshape(reading.g[number].shape),
            reading.extensions[number],
        )
        coefs[reading.models[number].w.name()] = (
            (coef.T * extension.scales).T if extension else coef
        )
    return coefs


def rule_of(formulation: Formulation) -> Any:
    rule = formulation.prediction
    return None if getattr(rule, "__func__", None) is Formulation.prediction else rule


def predictor_of(found: Assessment) -> Predictor | None:
    """None if the model is f, and f is a sum over the training rows."""
    instance, answer = found.instance, found.answer
    rule = rule_of(instance.formulation)
    refusal = None if rule or found.witness is None else refusal_to_predict(instance)
    if not (rule or refusal or instance.extension):
        return None
    data, coef = instance.data, instance.on_all_rows(answer.coef)
    functions = {"f": _function(data.kernel, data.rows, instance.extension, coef, answer.intercept)}
    if rule is None:
        return Predictor(functions=functions, refusal=refusal, further_coef=coef[data.size :])

    models = instance.reading.models[1:] if found.witness else []
    variables = {"b": answer.intercept, **found.variables}
    known = dict.fromkeys(["f", *(model.f.name() for model in models), *variables, *data.given])
    for name in missing(rule, known, leading=0):
        raise InputError(
            f"the prediction of {instance.formulation} takes {name!r}, which is none of {', '.join(known)}"
        )
    wanted = taken_by(rule, known, leading=0)
    if clash := wanted.keys() & variables.keys() & data.given.keys():
        raise InputError(
            f"the prediction takes {clash.pop()!r}, which is both a variable and a column"
        )
    for number, model in enumerate(models, 1):
        if model.f.name() in wanted:
            functions[model.f.name()] = _further_function(found, number, model)
    columns = {name: own.shape[1:] for name, own in data.given.items() if name in wanted}
    if not (columns or wanted.keys() & functions.keys()):
        raise InputError(
            f"the prediction of {instance.formulation} takes no model's values, such as f"
        )
    return Predictor(
        functions={name: each for name, each in functions.items() if name in wanted},
        columns=columns,
        variables={name: each for name, each in variables.items() if name in wanted},
        rule=rule,
        further_coef=coef[data.size :],
    )


def _further_function(found: Assessment, number: int, model: LinearModel) -> Function:
    instance = found.instance
    assert found.witness is not None
    assert model.kernel is not None
    coef, extension = further_coefs(found)[model.w.name()], instance.reading.extensions[number]
    intercept = list(instance.risk_of(found.witness).intercepts(found.witness.x))[number]
    function = _function(model.kernel, model.rows, extension, coef, intercept)
    if model.on_X:
        return function
    names = [name for name, column in instance.given.items() if column is model.table] or [
        name
        for name, column in instance.given.items()
        if column.size == model.rows.size and _are_equal(column, model.rows)
    ]
    if len(names) == 1:
        return replace(function, column=names[0])
    raise InputError(
        f"the prediction takes {model.f.name()}, but that model's rows are neither F nor one given "
        "column as it was given, so it cannot be found on new rows"
    )


def _are_equal(column: Rows, rows: Rows) -> bool:
    return column.shape[0] == rows.shape[0] and np.array_equal(
        np.ravel(dense(column)), np.ravel(dense(rows))
    )
