"""A Gram operator on a dual's variables, so that SMO can take variables that touch several rows."""

from functools import cached_property

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, Precision
from dualgap.derivation.risk import Risk
from dualgap.gram import Gram

# A variable with more entries has its whole column of the operator computed once.
_FEW_ENTRIES = 16


def curvatures(risk: Risk, M: sparse.csc_array, weights: Floats) -> Floats:
    """About the diagonal of MᵀKM: exact unless a variable has a few entries in one function."""
    own = np.zeros(risk.size)
    for _, gram, entries in risk.functions:
        own[entries] = gram.diagonal
    result = M.power(2).T @ (own * weights)
    for k in np.flatnonzero(np.diff(M.indptr) > _FEW_ENTRIES)[:64]:
        line = M[:, [k]].toarray().ravel()
        result[k] = line @ risk.product(line * weights)
    return result


class VariableGram(Gram):
    """MᵀKM + BᵀB, where K is each function's Gram matrix times its `weights`.

    It is also its own `Outputs`, which carry on from the risk's.
    """

    twins = None

    def __init__(
        self,
        risk: Risk,
        weights: Floats,
        M: sparse.csc_array,
        base: Floats,
        B: sparse.csc_array,
        diagonal: Floats,
    ) -> None:
        self._risk, self._weights, self._M, self._base, self._B = risk, weights, M, base, B
        self.gram, self.size, self.diagonal = self, M.shape[1], diagonal + B.power(2).sum(axis=0)
        self.cost, self.roughness = 2 * risk.grams[0].cost, risk.grams[0].roughness
        self._wide = np.diff(M.indptr) > _FEW_ENTRIES
        self._narrow = sparse.csc_array(M @ sparse.diags_array(1.0 * ~self._wide))
        self._narrow.eliminate_zeros()
        self._function, self._row = np.zeros((2, risk.size), np.int64)
        for number, (_, gram, entries) in enumerate(risk.functions):
            self._function[entries], self._row[entries] = number, np.arange(gram.size)
        self._columns: dict[int, Floats] = {}
        self._live: tuple[Indices, sparse.csr_array, sparse.csr_array, list[Indices]] | None = None

    @cached_property
    def envelope(self) -> Floats:
        return np.sqrt(4 * self.diagonal)

    def __call__(self, v: Floats) -> Floats:
        """The exact product, with the base's part of β in it."""
        values, noise = self._risk.outputs((self._M @ v + self._base) * self._weights)
        self.noise = abs(self._M).T @ noise + EPSILON * (
            abs(self._B).T @ (abs(self._B) @ np.abs(v))
        )
        return self._M.T @ values + self._B.T @ (self._B @ v)

    def _column(self, k: int) -> Floats:
        if k not in self._columns:
            self._columns[k] = self._M.T @ self._risk.product(
                self._M[:, [k]].toarray().ravel() * self._weights
            )
        return self._columns[k]

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        if len(rows) == 1:
            return self.product(cols, rows, np.ones(1), precision)[None].astype(precision)
        left, right = self._narrow[:, rows].tocsr(), self._narrow[:, cols].tocsr()
        touched = [np.flatnonzero(np.diff(each.indptr)) for each in (left, right)]
        values = np.zeros((len(touched[0]), len(touched[1])))
        for number, (_, gram, entries) in enumerate(self._risk.functions):
            a, b = (np.flatnonzero(self._function[each] == number) for each in touched)
            if len(a) and len(b):
                own = (
                    gram.block(self._row[touched[0][a]], self._row[touched[1][b]])
                    * self._weights[entries.start]
                )
                values[np.ix_(a, b) if len(self._risk.functions) > 1 else ...] = own
        result = left[touched[0]].T @ (right[touched[1]].T @ values.T).T
        for place in np.flatnonzero(self._wide[rows]):
            result[place] = self._column(rows[place])[cols]
        for place in np.flatnonzero(self._wide[cols]):
            result[:, place] = self._column(cols[place])[rows]
        if self._B.nnz:
            result += (self._B[:, rows].T @ self._B[:, cols]).toarray()
        return result.astype(precision, copy=False)

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        if self._live is None or not np.array_equal(
            self._live[0], rows
        ):  # they change only on shrinking
            own = self._M[:, rows]
            touched = np.flatnonzero(np.bincount(own.indices, minlength=self._risk.size))
            parts = [
                touched[self._function[touched] == n] for n in range(len(self._risk.functions))
            ]
            self._live = rows, own.T, self._B[:, rows].T, parts
        _, M, B, parts = self._live
        coef, values = (self._narrow[:, cols] @ weights) * self._weights, np.zeros(self._risk.size)
        for (_, gram, entries), wanted in zip(self._risk.functions, parts, strict=True):
            if len(used := np.flatnonzero(own := coef[entries])) and len(wanted):
                values[wanted] = gram.product(self._row[wanted], used, own[used], precision)
        result = M @ values + B @ (self._B[:, cols] @ weights)
        for place in np.flatnonzero(self._wide[cols]):
            result += weights[place] * self._column(cols[place])[rows]
        return result
