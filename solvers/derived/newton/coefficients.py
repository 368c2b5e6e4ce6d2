"""Newton's method in the coefficients, for any kernels. With the risk's Hessian RᵀR, the step is

    d = (r − Rᵀu)/c,   where   (I + R K Rᵀ/c) u = R K r/c.

u has an entry only for each row that bends: for a hinge, those near the margin.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy import linalg, sparse

from dualgap._support.arrays import Floats, dot
from dualgap._support.lazy import cached_property
from dualgap._support.threads import blas_limit
from dualgap.gram.nystrom import PartialCholesky, randomly_pivoted_cholesky, worthwhile_rank
from dualgap.gram.woodbury import Woodbury
from dualgap.proof.layered import LayeredRisk
from dualgap.solvers.derived.newton.space import Direction, Preconditioner, Root, Space
from dualgap.solvers.krylov import ConjugateGradients

# ξ is taken as one more linear model, whose ridge is this share of its curvature.
_RIDGE_OF_X = 1e-6
# The most entries of u that are solved for directly, and the multiply-adds of one Woodbury matrix.
_MOST_DIRECT, _WOODBURY_WORK = 1500, 3e9
_MOST_INNER, _INNER_ERROR = 100, 0.05


class Coefficients(Space):
    """p has the coefficients, and g = Kp. A slope in g is one in p, in the kernel's inner product."""

    sampled_rows, most_directions = np.inf, 25
    memory = most_directions

    def __init__(self, risk: LayeredRisk, memory_mb: float) -> None:
        self._risk, self._memory_mb, self.ridge = risk, memory_mb, risk.by_model(risk.curvature)
        self._last: tuple[Floats, Floats] = np.zeros(0), np.zeros(0)

    @cached_property
    def factors(self) -> list[PartialCholesky]:
        """Each model's K ≈ FFᵀ + diag(rest)."""
        random, found = np.random.default_rng(0), []
        for gram in self._risk.grams:
            # On few rows a pass is so cheap that a better preconditioner would not repay making it.
            rank = min(worthwhile_rank(gram, self._memory_mb / 2), 20 + gram.size // 10)
            found.append(randomly_pivoted_cholesky(gram, rank, np.ones(gram.size), 0.0, random))
        return found

    @cached_property
    def _stored(self) -> list[Floats] | None:
        """Each model's K, if all fit in the budget."""
        grams = self._risk.grams
        fits = sum(8 * each.size**2 for each in grams) <= self._memory_mb * 2**20
        is_near = not any(each.parts or each.features for each in grams)
        return [each.matrix() for each in grams] if fits and is_near else None

    def _product(self, coef: Floats) -> Floats:
        if self._stored is None:
            return self._risk.product(coef)
        values = np.empty(len(coef))
        for K, span in zip(self._stored, self._risk.spans, strict=True):
            own = coef[span].reshape(len(K), -1)
            values[span] = (K @ own[:, 0] if own.shape[1] == 1 else (own.T @ K).T).ravel()
        return values

    def _small_products(self) -> AbstractContextManager[None]:
        """Around BLAS calls between two passes, against which its idle threads would spin."""
        return blas_limit(1) if self._stored is None else nullcontext()

    def start(self, coef: Floats | None) -> tuple[Floats, Floats]:
        coef = np.zeros(self._risk.size) if coef is None else coef
        return coef, self._risk.outputs(coef)[0]

    def pulled(self, slopes: Floats) -> Floats:
        return slopes

    def paired(self, p: Floats, g: Floats) -> Floats:
        return g

    def misfit(self, gradient: Floats) -> float:
        self._last = -gradient, self._product(-gradient)
        return max(dot(self._last[0] / self.ridge, self._last[1]), 0.0) / 2

    def _approximately(self, coef: Floats) -> Floats:
        values = np.empty(len(coef))
        for model, _, entries in self._risk.functions:
            factor, _, rest = self.factors[model]
            with self._small_products():
                values[entries] = (factor @ coef[entries]) @ factor + rest * coef[entries]
        return values

    def preconditioner(self, root: Root, *, is_stiff: bool) -> Preconditioner:
        R, among_x = root.on_g, np.einsum("ij,ik->jk", root.on_x, root.on_x)
        of_x = _RIDGE_OF_X * among_x.diagonal() + root.damping
        of_x[of_x == 0] = of_x.max(initial=0.0) or 1.0
        X, among_x = root.on_x / np.sqrt(of_x), among_x + np.diag(of_x)
        direct = self._direct(R, X) if is_stiff else None
        inverse = direct or self._by_low_rank(R, X)

        def solve(r: Floats, r_x: Floats) -> Direction:
            # A stiff Hessian would magnify the error of an approximate Kr.
            if np.array_equal(r, self._last[0]):
                outputs = self._last[1]
            else:
                outputs = self._product(r) if is_stiff else self._approximately(r)
            sides = R @ (outputs / self.ridge) + dot(root.on_x, r_x / of_x)
            if is_stiff and direct is None:
                most_gain = (dot(r / self.ridge, outputs) + dot(r_x, r_x / of_x)) / 2
                u = self._refined(R, X, inverse, sides, most_gain)
            else:
                u = inverse(sides)
            g = self._product(step := (r - R.T @ u) / self.ridge)
            return Direction(step, g, np.linalg.solve(among_x, r_x - dot(root.on_x.T, R @ g)))

        return solve

    def _direct(self, R: sparse.csr_array, X: Floats) -> Callable[[Floats], Floats] | None:
        """None if that would take too long or too much memory."""
        most = min(_MOST_DIRECT, np.sqrt(self._memory_mb * 2**20 / 24))
        if len(X) > most:
            return None
        risk, matrix = self._risk, np.eye(len(X)) + X @ X.T
        for model, (gram, span) in enumerate(zip(risk.grams, risk.spans, strict=True)):
            own = [R[:, each.entries] for each in risk.functions if each.model == model]
            rows = np.unique(np.concatenate([each.indices for each in own]))
            if len(rows) > most:  # as for a constraint on a sum over the rows
                return None
            if not len(rows):
                continue
            K = gram.square(rows) if self._stored is None else self._stored[model][rows][:, rows]
            K /= self.ridge[span.start]
            for each in own:
                part = each[:, rows]
                matrix += part @ np.ascontiguousarray((part @ K).T)
        factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        return lambda sides: linalg.cho_solve(factor, sides, check_finite=False)

    def _by_low_rank(self, R: sparse.csr_array, X: Floats) -> Callable[[Floats], Floats]:
        risk, count = self._risk, max(len(X), 1)
        most = min(np.sqrt(_WOODBURY_WORK / count), self._memory_mb * 2**20 / 16 / count)
        rank = max(int(most / len(risk.functions)), 1)
        columns, diagonal = [X], np.ones(len(X))
        for model, _, entries in risk.functions:
            factor, _, rest = self.factors[model]
            own = R[:, entries] / np.sqrt(self.ridge[entries.start])
            # The part of the factor beyond `rank` counts only on the diagonal.
            rest = rest + np.einsum("ij,ij->j", factor[rank:], factor[rank:])
            columns.append(own @ factor[:rank].T)
            diagonal += own.power(2) @ rest
        return Woodbury(np.hstack(columns), diagonal, damping=1e-15)

    def _refined(
        self,
        R: sparse.csr_array,
        X: Floats,
        inverse: Callable[[Floats], Floats],
        sides: Floats,
        most_gain: float,
    ) -> Floats:
        """u by conjugate gradients with the exact kernel. The step gains `most_gain` less their gain."""
        system = ConjugateGradients(sides)
        for _ in range(_MOST_INNER):
            u = system.direction(inverse(system.residual))
            response = u + R @ self._product(R.T @ u / self.ridge) + dot(X, dot(X.T, u))
            if system.advance(response) is None:
                break
            # The step's error, in the Hessian's norm, is at most the residual's length.
            error = dot(system.residual, system.residual) / 2
            if error <= _INNER_ERROR * (most_gain - system.gain):
                break
        return system.solution + np.zeros(len(sides))

    def trusted(self, *, is_stiff: bool) -> float:
        return 0.05 if is_stiff else 1e-3

    def coefs(self, p: Floats, beta: Floats) -> Iterator[Floats]:
        if p[beta == 0].any():
            yield p * (beta != 0)
        yield p
