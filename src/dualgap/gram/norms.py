"""βᵀKβ for a dual point β that is not the model's own coefficients: low-rank, exact or sampled."""

import math
from typing import Any, NamedTuple

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, PerMachine, dot
from dualgap.gram.base import Gram
from dualgap.gram.nystrom import Span
from dualgap.gram.outputs import shuffled, summed_error

_MOST_EXTRA_LANDMARKS = 1000


class DualNorm(NamedTuple):
    """`distance` is ‖w − w(β)‖ for the model's w. `labels` are the certificate's fields to set."""

    norm2: PerMachine
    error: PerMachine
    distance: float = 0.0
    labels: dict[str, Any] = {}  # noqa: RUF012


def _error(gram: Gram, beta: Floats) -> float:
    return EPSILON * summed_error(beta * gram.envelope) * dot(np.abs(beta), gram.envelope)


def low_rank_norm(span: Span, beta: Floats, coef: Floats) -> DualNorm:
    normal = span.project(beta)
    apart = normal - span.project(coef)
    return DualNorm(
        dot(normal, normal),
        _error(span.gram, beta),
        math.sqrt(dot(apart, apart)),
        {"rank": span.rank},
    )


def exact_norm(
    gram: Gram, beta: Floats, coef: Floats, outputs: Floats, sample: int | None = None
) -> DualNorm:
    """`outputs` is K coef. With `sample`, only that many rows of Kβ are computed."""
    used = np.flatnonzero(beta)
    used = used[shuffled(len(used))]
    if sample is None or sample >= len(used):
        norm2, labels = dot(beta[used], gram.product(used, used, beta[used])), {}
    else:
        norm2, error = _estimate(gram, beta, np.flatnonzero(coef), sample)
        labels = {"sampled_rows": sample, "standard_error": error / 2}  # the dual has ½βᵀKβ
    distance2 = dot(coef - 2 * beta, outputs) + norm2
    return DualNorm(norm2, _error(gram, beta), math.sqrt(max(distance2, 0.0)), labels)


def _estimate(gram: Gram, beta: Floats, landmarks: Indices, sample: int) -> tuple[float, float]:
    """βᵀKβ and its standard error. The part in a span is exact, and only the rest is sampled.

    Terms of the rest nearly cancel, which makes a plain sample noisy. So up to half the rows widen
    the span instead.
    """
    used, random = np.flatnonzero(beta), np.random.default_rng(0)
    extra = random.choice(used, min(sample // 2, _MOST_EXTRA_LANDMARKS), replace=False)
    rows = random.choice(used, sample - len(extra), replace=False)
    span = Span(gram, np.union1d(landmarks, extra))
    normal = span.project(beta)
    rest = gram.product(rows, used, beta[used]) - span.outputs(normal, rows)
    terms = len(used) * beta[rows] * rest
    error = math.sqrt(terms.var(ddof=1) * (1 / len(rows) - 1 / len(used)))
    return dot(normal, normal) + max(float(terms.mean()), 0.0), error
