"""Finds the candidates of a search that are a C-SVM, however their primal was written.

A fold's whole path of C can then be solved as one compiled stack.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap.core.instance import Instance
from dualgap.core.predicting import rule_of
from dualgap.formulations import CSVM
from dualgap.selection.multiples import Statement


def hinge_weights(instance: Instance) -> Floats | None:
    """s, if the primal's dual is the C-SVM's: maximise yᵀβ − ½βᵀKβ with 0 ≤ yβ ≤ s and Σβ = 0."""
    if not instance.prover.takes_witness or rule_of(instance.formulation):
        return None
    model, *others = instance.reading.models
    if others or model.kernel is not None or model.b is None or any(instance.reading.extensions):
        return None
    risk, y = instance.written_risk, instance.y
    if not risk.polyhedral or risk.size != len(y):
        return None
    qp = risk.reduction.qp
    if qp.size != len(y) or len(qp.e) != 1 or len(qp.limits.low):
        return None

    is_in_beta = not (qp.M - sparse.eye_array(len(y))).count_nonzero() and not qp.base.any()
    is_hinge = np.array_equal(qp.linear, -y) and not (qp.ridge.any() or qp.B.nnz)
    of_intercept = next(risk.intercepts(1.0 * (np.arange(len(risk.q)) == qp.owner[0]))) == 1
    is_balanced = of_intercept and (qp.E.toarray() == -1).all() and not qp.e.any()
    least, most = np.sort([y * qp.lower, y * qp.upper], axis=0)
    is_boxed = not least.any() and (most > 0).all() and np.isfinite(most).all()
    return most if is_in_beta and is_hinge and is_balanced and is_boxed else None


def weights_along(instances: Sequence[Instance]) -> Iterator[Floats | None]:
    """`hinge_weights` for each of some problems on the same rows.

    One that is the first with its risk weighed differently need not be read.
    """
    first, *others = instances
    yield (weights := hinge_weights(first))
    statement = Statement(first)
    for instance in others:
        is_comparable = weights is not None and not rule_of(instance.formulation)
        ratio = Statement(instance).multiple_of(statement) if is_comparable else None
        yield hinge_weights(instance) if weights is None or ratio is None else ratio * weights


def as_path(weights: Iterable[Floats | None]) -> tuple[list[CSVM], Floats] | None:
    """C-SVMs and the weights that they share, if these are rising multiples of one another."""
    first, costs = None, list[float]()
    for own in weights:
        if own is None:
            return None
        first = own if first is None else first
        costs.append(own.sum() / first.sum())
        if not np.allclose(own, costs[-1] * first, 1e-13, 0):
            return None
    assert first is not None
    return ([CSVM(each) for each in costs], first) if costs == sorted(costs) else None
