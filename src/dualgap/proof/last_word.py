"""The user's own `primal`, called again on features that contain the answer.

With Z the answer's coefficients, F = KZ(ZᵀKZ)^(−½) and w = (ZᵀKZ)^½ give its outputs and its norm.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, largest
from dualgap._support.lazy import Matrix, cp
from dualgap.errors import InputError
from dualgap.functionals import Extension, Functionals
from dualgap.proof.evaluation import Evaluation, StatedProblem
from dualgap.proof.models import LinearModel
from dualgap.proof.reading import Reading, padded, supplying, without_models
from dualgap.proof.statement import check_convex, stated
from dualgap.proof.trees import term

# The two evaluations differ only in the order of their sums.
_SAME = 1e-12


class Model(NamedTuple):
    """One model of an answer: its coefficients, and its outputs g = K coef."""

    coef: Floats
    g: Floats


def _features(model: Model, width: int | None, quadratic: bool) -> tuple[Matrix, Floats]:
    """F and w, with Fw = g. F has a column for each output, and then columns of zeros."""
    coef, g = (each.reshape(len(each), -1) for each in model)
    width = width or g.shape[1] + 1
    if quadratic:
        inner = np.einsum("ij,ik->jk", coef, g)
        values, rotation = np.linalg.eigh((inner + inner.T) / 2)
        lengths = np.sqrt(np.maximum(values, EPSILON**2 * abs(values[-1]))[::-1][:width])
        rotation = rotation[:, ::-1][:, :width]
    else:
        lengths, rotation = np.abs(coef).sum(axis=0), np.eye(g.shape[1])
    w = np.zeros((width, g.shape[1]))
    w[: len(lengths)] = lengths[:, None] * rotation.T
    F = g @ rotation / np.where(lengths > 0, lengths, np.inf)
    return padded(F, width), w.reshape(width, *model.g.shape[1:])


def _explicit_features(model: Model, extension: Extension) -> tuple[Matrix, Floats]:
    """A linear model's real features and coefficients."""
    span = extension.spans[-1]
    return extension.linear_rows, (model.g[span].T / extension.scales[span]).T


def _same_points(new: LinearModel, old: LinearModel) -> bool:
    def same(a: Functionals, b: Functionals) -> bool:
        if (a.partial, a.points.shape) != (b.partial, b.points.shape):
            return False
        differences = a.points != b.points
        return not (differences.nnz if sparse.issparse(differences) else differences.any())

    pairs = [(a.functionals, b.functionals) for a, b in zip(new.blocks, old.blocks, strict=False)]
    return len(new.blocks) == len(old.blocks) and all(same(*pair) for pair in pairs)


def _same_relations(new: Floats | None, old: Floats | None) -> bool:
    return new is old if new is None or old is None else np.allclose(new, old, rtol=0, atol=_SAME)


def _own_variables(problem: cp.Problem, excluded: list[cp.Variable | None]) -> list[cp.Variable]:
    ids = {each.id for each in excluded if each is not None}
    return [each for each in problem.variables() if each.id not in ids]


def difference(
    reading: Reading, read: Evaluation, room: Iterator[Evaluation], models: list[Model]
) -> str | None:
    """How the primal differs, at this answer, from the problem that was `read`; or None.

    `room` has that problem's values at points that differ from the answer only by rounding.
    """
    source = reading.source
    features = [
        _explicit_features(found, extension)
        if extension and extension.has_coordinates
        else _features(found, source.width(model), source.quadratic)
        for found, model, extension in zip(models, reading.models, reading.extensions, strict=True)
    ]
    supply = supplying([F for F, _ in features], reading.extensions)
    try:
        problem, again = stated(
            source.primal, supply(0, 0, source.rows, None), source.setting, supply
        )
    except InputError as error:
        return str(error)
    check_convex(problem, source.name)
    if [each.f.shape for each in again] != [each.f.shape for each in reading.models]:
        return "it has other models"
    if not all(map(_same_points, again, reading.models)):
        return "it has other points"
    problem, projectors = without_models(problem, again, source)
    if not all(map(_same_relations, projectors, reading.projectors)):
        return "it has other relations between the columns of w"

    values: dict[int, Any] = {}
    for model, old, found, (_, w) in zip(again, reading.models, models, features, strict=True):
        b = 0.0 if old.b is None else read(old.b)
        values |= {model.w.id: w, model.f.id: found.g[: model.f.shape[0]] + b}
        if model.b is not None:
            values[model.b.id] = np.zeros(model.b.shape) + b
    new = _own_variables(problem, [v for each in again for v in (each.w, each.f, each.b)])
    known = [*reading.g, *reading.t, *(v for each in reading.models for v in (each.f, each.b))]
    old_variables = _own_variables(reading.problem, known)
    if [each.shape for each in new] != [each.shape for each in old_variables]:
        return "it has other variables"
    values |= {a.id: read(b) for a, b in zip(new, old_variables, strict=True)}
    written = Evaluation(StatedProblem(problem), values)

    rules = reading.problem.constraints[: len(reading.problem.constraints) - reading.definitions]
    if [type(rule) for rule in rules] != [type(rule) for rule in problem.constraints]:
        return "it has other constraints"
    parts = [(problem.objective.expr, reading.problem.objective.expr, None)]
    for ours, theirs in zip(problem.constraints, rules, strict=True):
        parts += [(a, b, ours) for a, b in zip(ours.args, theirs.args, strict=True)]
    nearby: list[Evaluation] = []
    for ours, theirs, rule in parts:
        now, then = written.dense(ours), read.dense(theirs)
        if now.shape == then.shape and np.allclose(now, then, _SAME, 0.0, equal_nan=True):
            continue
        nearby = nearby or list(room)
        noise = max(largest(np.nan_to_num(each.dense(theirs) - then)) for each in nearby)
        if now.shape != then.shape or not np.allclose(now, then, _SAME, noise, equal_nan=True):
            if rule is None:
                return f"its objective is {written.objective:.10g}, and not {read.objective:.10g}"
            return f"its constraint {rule.label or term(rule)} has other values"
    return None
