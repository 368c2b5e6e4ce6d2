"""Finds the candidates of a search that are a C-SVM, however their primal was written.

A fold's whole path of C can then be solved as one compiled stack.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap.core.instance import Instance
from dualgap.core.predicting import rule_of
from dualgap.formulations import CSVM
from dualgap.selection.multiples import PrimalTree
from dualgap.selection.separable import separated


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


class _Recognised(NamedTuple):
    tree: PrimalTree
    weights: Floats


class Recogniser:
    """`hinge_weights` for the problems of one search, of which it reads as few as it can."""

    def __init__(self) -> None:
        #: For each separable form, the weight of each kind of row that has been seen in it.
        self._weights = defaultdict[Hashable, dict[bytes, float]](dict)

    def weights_along(self, instances: Sequence[Instance]) -> Iterator[Floats | None]:
        """For problems on the same rows, as far as the first that is not a C-SVM."""
        first: _Recognised | None = None
        for instance in instances:
            tree = _tree(instance)
            weights = None if tree is None else self._weights_of(instance, tree, first)
            yield weights
            if tree is None or weights is None:
                return
            first = first or _Recognised(tree, weights)

    def _weights_of(
        self, instance: Instance, tree: PrimalTree, first: _Recognised | None
    ) -> Floats | None:
        """Recalled row by row; or else a multiple of the `first` problem's; or else read."""
        parts = separated(tree, instance.y)
        if parts is not None:
            known = self._weights.get(parts.form, {})
            if all(row in known for row in parts.rows):
                return np.array([known[row] for row in parts.rows])

        weights: Floats | None
        if first is not None and (ratio := tree.multiple_of(first.tree)):
            weights = ratio * first.weights
        else:
            weights = hinge_weights(instance)
        if parts is not None and weights is not None:
            self._weights[parts.form].update(zip(parts.rows, weights.tolist(), strict=True))
        return weights


def _tree(instance: Instance) -> PrimalTree | None:
    """None if the model is not all that predicts, or the primal fails on a placeholder."""
    try:
        return None if rule_of(instance.formulation) else PrimalTree(instance)
    except Exception:  # it is the user's code, and the candidate's own fit will say what is wrong
        return None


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
