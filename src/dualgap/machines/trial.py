"""The rows on which an export is tried, and how near its results must be to the model's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Mask, Rows, largest
from dualgap._support.lazy import cached_property
from dualgap.kernels import Linear, Precomputed
from dualgap.machines.model import Model

#: An export's values may differ from the model's by this share of their range.
ACCURACY = 1e-5
# Fewer rows are tried where each would take long: about this many multiplications in all.
_MOST_ROWS, _FEWEST_ROWS, _WORK = 1000, 20, 1e8
#: What ends the refusal of an export that predicts otherwise.
ADVICE = "Terms that cancel can cause this; scale the features, or lower C"


def held_rows(model: Model) -> Rows:
    """The model's centres, and as many points between them."""
    random, kernel, centres = np.random.default_rng(0), model.kernels[0], model.centres
    if isinstance(kernel, Precomputed):  # it holds only the numbers of its rows
        return random.random((_FEWEST_ROWS, model.width))
    if not centres.shape[0]:
        return np.zeros((1, model.width))
    if isinstance(kernel, Linear) and (model.support < 0).all():
        centres = _on_the_margins(model)
    count = min(centres.shape[0], max(_FEWEST_ROWS, int(_WORK / max(centres.size, 1))), _MOST_ROWS)
    rows = centres[np.linspace(0, centres.shape[0] - 1, count).astype(np.int64)]
    # Not halfway: the mean of two whole numbers would hide what float32 does to other values.
    between = rows + (rows[random.permutation(count)] - rows) / np.pi
    return sparse.vstack([rows, between], "csr") if sparse.issparse(rows) else np.r_[rows, between]


def _on_the_margins(model: Model) -> Rows:
    """For a model that kept only w: the shortest x with wᵀx + b = ±1, for each machine."""
    w = sparse.csr_array(model.normals())
    squares = w.power(2).sum(axis=1)
    squares[squares == 0] = np.inf
    sides = [sparse.diags_array((f - model.intercepts) / squares) @ w for f in (-1, 1)]
    rows = sparse.vstack(sides, "csr")
    return rows if sparse.issparse(model.centres) else rows.toarray()


@dataclass(frozen=True, eq=False)
class Trial:
    """A model with its machines' `values` on some rows. Those of a `regression` have no threshold."""

    model: Model
    values: Floats
    regression: bool

    @cached_property
    def tolerance(self) -> Floats:
        """For each machine's values."""
        spread, size = np.ptp(self.values, axis=0), np.abs(self.values).max(axis=0)
        labelling = self.model.labelling
        if self.regression:
            return ACCURACY * np.where(spread > 1e-9 * size, spread, size)
        if labelling and labelling.rule in ("winner", "loss"):  # the least differences may decide
            return np.maximum(ACCURACY * spread, 1e-13 * size)
        return ACCURACY * np.maximum(spread, size)  # only signs matter, so zero is in the range

    @property
    def allowed(self) -> float:
        """How far an export's values may be off. It is never zero, which would mean labels."""
        return 2 * self.tolerance.max() + np.finfo(float).tiny

    @cached_property
    def decided(self) -> Mask:
        """The rows whose prediction no change within the tolerance could alter."""
        if self.regression:
            return np.ones(len(self.values), bool)
        varying, labelling = np.diff(self.model.weights.indptr) > 0, self.model.labelling
        decided: Any = (np.abs(self.values) > self.tolerance)[:, varying].all(axis=1)
        if labelling is not None and len(labelling.classes) > 1:
            second, best = np.sort(labelling.scores(self.values))[:, -2:].T
            reach = 2 * self.tolerance.sum()
            if labelling.rule in ("vote", "hamming"):  # values only break ties, by less than 2/3
                reach = min(reach, 2 / 3)
            decided &= best - second > reach
        return decided

    def accepts(self, values: Floats) -> bool:
        return bool((np.abs(values - self.values) <= self.tolerance).all())

    def difference(
        self,
        what: str,
        found: Any,
        expected: Any,
        allowed: float = 0.0,
        *,
        continuous: bool = False,
    ) -> str | None:
        """How results that were `found` differ from the model's. Labels are `allowed` no error.

        Results that jump at a threshold, and so are not `continuous`, count on decided rows only.
        """
        if np.shape(found) != np.shape(expected):
            return f"its {what} would have other columns"
        rows = slice(None) if continuous else self.decided
        found, expected = np.asarray(found)[rows], np.asarray(expected)[rows]
        if not allowed:
            wrong = int((found != expected).sum())
            return f"{wrong} of its {what} on {len(found)} rows would differ" if wrong else None
        error = largest(np.nan_to_num(found - expected, nan=np.inf))
        return f"its {what} would be off by up to {error:.3g}" if error > allowed else None
