"""LIBSVM's packing of one-against-one coefficients, which scikit-learn's `dual_coef_` shares.

Classes come in some order, and machines in the order of pairs (i, j) with i < j, positive for i.
A support vector of class i has its coefficient in row j − 1, and one of class j in row i.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices
from dualgap.machines.codes import one_against_one
from dualgap.machines.labelling import Labelling
from dualgap.machines.model import Model


class PairLayout:
    """The layout for classes in `order`, given as class numbers."""

    def __init__(self, labelling: Labelling, order: Indices) -> None:
        rank, count = np.argsort(order), len(order)
        positive, negative = (rank[side] for side in labelling.pairs)
        self._first, self._second = np.minimum(positive, negative), np.maximum(positive, negative)
        self._support_rank, self._count = rank[labelling.support_class], count
        #: For each of our machines: its place in the layout, and −1 if its sides swap there.
        self.place = np.argsort(np.argsort(self._first * count + self._second))
        self.sign = np.where(positive < negative, 1.0, -1.0)

    def _row(self, machine: Indices, vector: Indices) -> Indices:
        first, second = self._first[machine], self._second[machine]
        return np.where(self._support_rank[vector] == first, second - 1, first)

    def pack(self, weights: Any) -> Floats:
        entries = weights.tocoo()
        packed = np.zeros((self._count - 1, weights.shape[1]))
        packed[self._row(entries.row, entries.col), entries.col] = (
            self.sign[entries.row] * entries.data
        )
        return packed

    def unpack(self, packed: Floats) -> Any:
        row, vector = np.nonzero(packed)
        own = self._support_rank[vector]
        between = np.zeros((self._count, self._count), np.int64)
        between[self._first, self._second] = between[self._second, self._first] = np.arange(
            len(self.sign)
        )
        machine = between[own, np.where(row >= own, row + 1, row)]
        values = self.sign[machine] * packed[row, vector]
        return sparse.csr_array((values, (machine, vector)), (len(self.sign), packed.shape[1]))


def _owners(labelling: Labelling, weights: Any) -> tuple[Any, Indices]:
    """The coefficients, and for each a class of its machine's pair: its centre's, if that is one."""
    entries = weights.tocoo()
    own, (positive, negative) = labelling.support_class[entries.col], labelling.pairs
    return entries, np.where(own == negative[entries.row], own, positive[entries.row])


def fits_pairs(labelling: Labelling, weights: Any) -> bool:
    """Whether each centre serves only the machines of its own class, as the layout needs."""
    entries, owners = _owners(labelling, weights)
    return np.array_equal(owners, labelling.support_class[entries.col])


def by_class(model: Model) -> Model:
    """The same one-against-one model, with a centre repeated for each class that needs it."""
    labelling, count = model.labelling, len(model.support)
    if labelling is None or fits_pairs(labelling, model.weights):
        return model
    entries, owners = _owners(labelling, model.weights)
    keys, columns = np.unique(owners * count + entries.col, return_inverse=True)
    return replace(
        model,
        support=model.support[keys % count],
        centres=model.centres[keys % count],
        weights=sparse.csr_array(
            (entries.data, (entries.row, columns)), (entries.shape[0], len(keys))
        ),
        labelling=replace(labelling, support_class=keys // count),
    )


def from_pair_layout(
    packed: Model, labels: Any, counts: Indices, sigmoids: Floats | None = None
) -> Model:
    """Our model from one whose weights, intercepts and sigmoids follow the layout for `labels`."""
    classes, priority = np.unique(labels, return_inverse=True)
    every, ones = np.ones(len(classes), bool), np.ones(len(classes))
    labelling = Labelling(
        classes,
        one_against_one(len(classes)),
        "vote",
        every,
        priority,
        np.repeat(priority, counts),
        ones,
    )
    layout, order = (
        PairLayout(labelling, priority),
        np.argsort(labelling.support_class, kind="stable"),
    )
    if sigmoids is not None:
        sigmoids = np.column_stack(
            [sigmoids[layout.place, 0], layout.sign * sigmoids[layout.place, 1]]
        )
    return replace(
        packed,
        support=packed.support[order],
        centres=packed.centres[order],
        weights=layout.unpack(packed.weights.toarray())[:, order],
        intercepts=layout.sign * packed.intercepts[layout.place],
        labelling=replace(
            labelling, support_class=labelling.support_class[order], sigmoids=sigmoids
        ),
    )
