"""A start for Newton's method on very many rows, from the same primal on a sample of them.

Most steps are taken while the bands are still wider than the sample's error, so the sample serves
for those, at a tenth of the cost.
"""

from __future__ import annotations

import numpy as np

from dualgap._support.arrays import Indices
from dualgap.core.instance import Instance
from dualgap.core.task import Task
from dualgap.gram.nystrom import Span
from dualgap.proof.layered import LayeredRisk
from dualgap.solvers.derived.newton.descent import Descent, stepped
from dualgap.solvers.derived.newton.features import Streamed
from dualgap.solvers.derived.newton.weights import Weights

_THINNING, _LEAST_ROWS_FOR_EACH_FEATURE, _MOST_STEPS = 10, 30, 60
# A sample of m rows misses the optimum by about rank/m. It is solved to this share of that.
_SHARE_OF_ERROR = 0.3


def from_a_sample(task: Task, risk: LayeredRisk, space: Weights, span: Span) -> Descent | None:
    """None if the rows are too few, or the primal is not of the same form on a sample."""
    instance, random = task.instance, np.random.default_rng(0)
    count = instance.size // _THINNING
    if count < _LEAST_ROWS_FOR_EACH_FEATURE * span.rank or risk.reading.goes_beyond_rows:
        return None
    rows = np.union1d(span.rows, random.choice(instance.size, count, replace=False))
    thin = _on_sample(instance, rows)
    if thin is None or _form(thin) != _form(risk):
        return None

    features = Streamed(Span(thin.grams[0], np.searchsorted(rows, span.rows)))
    descent = Descent(thin, Weights(thin, features), None, None, None)
    for _ in range(_MOST_STEPS):
        allowed = _SHARE_OF_ERROR * span.rank / count * abs(descent.primal)
        gap = descent.here.complementarity().sum() + descent.gain
        if gap <= allowed or task.out_of_time:
            coef = np.zeros((instance.size, len(risk.functions)))
            coef[rows] = features.coef(descent.p.reshape(features.width, -1))
            return Descent(risk, space, coef.ravel(), descent.written_x, None, like=descent)
        if not (descent.here.is_finite and stepped(descent, allowed, None)):
            break
    return None


def _on_sample(instance: Instance, rows: Indices) -> LayeredRisk | None:
    """With the weights raised, so that a sum over the rows keeps its size."""
    weights = instance.s[rows] * (instance.s.sum() / instance.s[rows].sum())
    posed = instance.formulation, instance.data, instance.kept[rows], instance.y[rows], weights
    try:
        return Instance(*posed, instance.classes).layered
    except Exception:  # a primal may hold arrays of its own with an entry for every row
        return None


def _form(risk: LayeredRisk) -> tuple[object, ...]:
    atoms = [type(layer.atom) for layer in risk.layers.layers]
    return atoms, len(risk.functions), len(risk.outline.origin), risk.is_ridge
