"""Newton's method in w, for one model with explicit features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import linalg, sparse

from dualgap._support.arrays import Floats, Indices, dot
from dualgap._support.threads import blas_limit
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.proof.layered import LayeredRisk
from dualgap.solvers.derived.newton.features import (
    LONG_SUM,
    Explicit,
    Stored,
    Streamed,
    with_one_blas_thread_each,
)
from dualgap.solvers.derived.newton.space import Direction, Preconditioner, Root, Space

#: With more unknowns than this, the Hessian is not formed.
NARROW = 1500
# The sample for a Hessian takes about so many multiply-adds, within these rows for each unknown.
_SAMPLE_WORK, _ROWS_FOR_EACH = 3e8, (8, 100)
# Where every product computes the features again, a larger sample is the cheaper.
_ROWS_FOR_EACH_STREAMED = 40
_MOST_SUMS = 8
# As shares of the diagonal. The first keeps a variable with no curvature from being singular.
_FLOOR, _DAMPING = 1e-8, 1e-13


class Weights(Space):
    """p is w, with a column for each output."""

    def __init__(
        self, risk: LayeredRisk, features: Explicit, landmarks: Indices | None = None
    ) -> None:
        self._risk, self.features, self.landmarks = risk, features, landmarks
        self._outputs = len(risk.functions)
        self._unknowns = features.width * self._outputs
        self.ridge = np.full(self._unknowns, risk.curvature[0])
        self.is_narrow = self._unknowns <= NARROW or not isinstance(features, Stored)
        self.looks_ahead = self.is_narrow
        for_each = np.clip(_SAMPLE_WORK / self._unknowns**3, *_ROWS_FOR_EACH)
        if isinstance(features, Streamed):
            for_each = max(for_each, min(_ROWS_FOR_EACH_STREAMED, risk.rows / 50 / features.width))
        self.sampled_rows = for_each * self._unknowns if self.is_narrow else np.inf
        self.most_directions = 20 if self.is_narrow else 100

    def outputs(self, p: Floats) -> Floats:
        return self.features.times(p.reshape(-1, self._outputs)).ravel()

    def start(self, coef: Floats | None) -> tuple[Floats, Floats]:
        if coef is None:
            return np.zeros(self._unknowns), np.zeros(self._risk.size)
        return (p := self.pulled(coef)), self.outputs(p)

    def pulled(self, slopes: Floats) -> Floats:
        return self.features.transposed(slopes.reshape(-1, self._outputs)).ravel()

    def pulled_through(self, on_g: sparse.csr_array) -> Callable[[Floats], Floats]:
        """A sum over the rows is pulled once, or its slope would change every row's at each step."""
        sums = np.flatnonzero(np.diff(on_g.indptr) > LONG_SUM)
        if not (isinstance(self.features, Streamed) and 0 < len(sums) <= _MOST_SUMS):
            return super().pulled_through(on_g)
        lines = np.column_stack([self.pulled(on_g[[row]].toarray()[0]) for row in sums])
        to_g = on_g.T

        def pulled(slopes: Floats) -> Floats:
            others = slopes.copy()
            others[sums] = 0.0
            return self.pulled(to_g @ others) + dot(lines, slopes[sums])

        return pulled

    def paired(self, p: Floats, g: Floats) -> Floats:
        return p

    def misfit(self, gradient: Floats) -> float:
        return dot(gradient, gradient) / 2 / (self.ridge[0] or np.inf)

    def _lines(self, on_g: sparse.csr_array) -> Floats:
        """Rows over g, as dense rows over w."""
        if self._outputs == 1:
            return self.features.combined(on_g)
        # Each row is taken apart into one for each output.
        entries, count = on_g.tocoo(), on_g.shape[0]
        places = (
            entries.row * self._outputs + entries.col % self._outputs,
            entries.col // self._outputs,
        )
        shape = count * self._outputs, on_g.shape[1] // self._outputs
        lines = self.features.combined(sparse.csr_array((entries.data, places), shape))
        return lines.reshape(count, self._outputs, -1).transpose(0, 2, 1).reshape(count, -1)

    def _hessian(self, root: Root) -> Floats:
        size, count = self._unknowns + root.on_x.shape[1], len(root.on_x)

        def stripe(parts: list[slice]) -> Floats:
            total = np.zeros((size, size))
            for rows in parts:
                on_g = root.on_g if len(parts) == 1 and rows == slice(0, count) else root.on_g[rows]
                lines = np.hstack([self._lines(on_g), root.on_x[rows]])
                total += lines.T @ lines
            return total

        parts = list(slices(count, TILE_VALUES // 4 // size))
        stripes = [parts[::2], parts[1::2]] if len(parts) > 1 else [parts]
        return np.sum(with_one_blas_thread_each(stripe, stripes), axis=0)

    def preconditioner(self, root: Root, *, is_stiff: bool) -> Preconditioner:
        ridge = np.append(self.ridge, root.damping)
        if self.is_narrow:
            hessian = self._hessian(root)
            diagonal = _with_floor(hessian.diagonal() + ridge)
            np.fill_diagonal(hessian, diagonal * (1 + _DAMPING * len(diagonal)))
            with blas_limit(1):
                factor = linalg.cho_factor(hessian, overwrite_a=True, check_finite=False)
            inverse = partial(linalg.cho_solve, factor, check_finite=False)
        else:
            assert isinstance(self.features, Stored)
            of_rows = root.on_g.power(2).sum(axis=0).reshape(-1, self._outputs)
            of_w = self.features.squared.transposed(of_rows).ravel()
            diagonal = _with_floor(np.append(of_w, (root.on_x**2).sum(axis=0)) + ridge)
            inverse = partial(np.multiply, 1 / diagonal)

        def solve(of_p: Floats, of_x: Floats) -> Direction:
            with blas_limit(1):
                step = inverse(np.append(of_p, of_x))
            return Direction(step[: len(of_p)], self.outputs(step[: len(of_p)]), step[len(of_p) :])

        return solve

    def trusted(self, *, is_stiff: bool) -> float:
        return 0.2 if self.is_narrow else 0.0

    def coefs(self, p: Floats, beta: Floats) -> Iterator[Floats]:
        w, coordinates = p.reshape(-1, self._outputs), self._risk.coordinates
        if (coef := self.features.coef(w)) is not None:
            yield coef.ravel()
        elif (extension := self._risk.reading.extensions[0]) and extension.has_coordinates:
            coef = np.zeros(len(beta))
            coef[coordinates] = (w / extension.scales[extension.spans[-1], None]).ravel()
            yield coef
        else:
            coef = (beta / self.ridge[0]).reshape(-1, self._outputs)
            yield (coef + self._correction(coef, w) if self.is_narrow else coef).ravel()

    def _correction(self, coef: Floats, w: Floats) -> Floats:
        """The least change on some support vectors that gives Fᵀcoef = w. At the optimum it is zero."""
        width, support = self.features.width, np.flatnonzero(coef.any(axis=1))
        rows, change = support[:: 1 + len(support) // (20 * width)], np.zeros(coef.shape)
        chosen = np.ones(len(rows)), rows, np.arange(len(rows) + 1)
        F = self.features.combined(sparse.csr_array(chosen, (len(rows), len(coef))))
        missing = w - self.features.transposed(coef)
        with blas_limit(1):
            inner = F.T @ F
            np.fill_diagonal(inner, _with_floor(inner.diagonal()) * (1 + 1e-10))
            change[rows] = F @ np.linalg.solve(inner, missing)
        return change


def _with_floor(diagonal: Floats) -> Floats:
    return np.where(diagonal > 0, diagonal, _FLOOR * diagonal.max() or 1.0)
