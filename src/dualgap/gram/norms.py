"""βᵀKβ for a dual point β that is not the model's own coefficients: low-rank, exact or sampled."""

import math
from typing import Any, NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, Indices, PerMachine, dot
from dualgap.gram.base import Gram
from dualgap.gram.nystrom import Span
from dualgap.gram.outputs import bounded_product

_MOST_EXTRA_LANDMARKS = 1000


class DualNorm(NamedTuple):
    """`distance` is ‖w − w(β)‖ for the model's w. `labels` are the certificate's fields to set."""

    norm2: PerMachine
    error: PerMachine
    distance: float = 0.0
    labels: dict[str, Any] = {}  # noqa: RUF012


def low_rank_norm(span: Span, beta: Floats, coef: Floats) -> DualNorm:
    normal, error = span.bounded_projection(beta)
    apart = normal - span.project(coef)
    return DualNorm(dot(normal, normal), error, math.sqrt(dot(apart, apart)), {"rank": span.rank})


def exact_norm(
    gram: Gram, beta: Floats, coef: Floats, outputs: Floats, sample: int | None = None
) -> DualNorm:
    """`outputs` is K coef. With `sample`, only that many rows of Kβ are computed."""
    used = np.flatnonzero(beta)
    if sample is None or sample >= len(used):
        values, noise = bounded_product(gram, used, beta)
        norm2, error, labels = dot(beta[used], values), dot(np.abs(beta[used]), noise), {}
    else:
        norm2, error, spread = _estimate(gram, beta, np.flatnonzero(coef), sample)
        labels = {"sampled_rows": sample, "standard_error": spread / 2}  # the dual has ½βᵀKβ
    distance2 = dot(coef - 2 * beta, outputs) + norm2
    return DualNorm(norm2, error, math.sqrt(max(distance2, 0.0)), labels)


def _estimate(
    gram: Gram, beta: Floats, landmarks: Indices, sample: int
) -> tuple[float, float, float]:
    """βᵀKβ, a bound on its rounding, and its standard error.

    The part in a span is exact, and only the rest is sampled. Terms of the rest nearly cancel, which
    makes a plain sample noisy. So up to half the rows widen the span instead.
    """
    used, random = np.flatnonzero(beta), np.random.default_rng(0)
    extra = random.choice(used, min(sample // 2, _MOST_EXTRA_LANDMARKS), replace=False)
    rows = random.choice(used, sample - len(extra), replace=False)
    span = Span(gram, np.union1d(landmarks, extra))
    normal, error = span.bounded_projection(beta)
    rest = gram.product(rows, used, beta[used]) - span.outputs(normal, rows)
    terms = len(used) * beta[rows] * rest
    spread = math.sqrt(terms.var(ddof=1) * (1 / len(rows) - 1 / len(used)))
    return dot(normal, normal) + max(float(terms.mean()), 0.0), error, spread
