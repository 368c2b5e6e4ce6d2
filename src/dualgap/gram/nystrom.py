"""Low-rank views of a Gram matrix, through some of its rows: the landmarks."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dualgap._support.arrays import EPSILON, Floats, Indices, Precision, dot, largest
from dualgap._support.lazy import cached_property
from dualgap._support.threads import blas_limit, parallel_map, raise_if_cancelled
from dualgap.gram.base import TILE_VALUES, Gram, slices
from dualgap.gram.outputs import bounded_product, product_error

_CANDIDATES = 160
# As a share of the largest k(x, x). A smaller pivot would mostly magnify rounding.
_LEAST_PIVOT = 1e-10


class PartialCholesky(NamedTuple):
    """K ≈ factorᵀ factor, exactly so on the `pivots`. `residual` is the diagonal of what is left."""

    factor: Floats
    pivots: Indices
    residual: Floats


def worthwhile_rank(gram: Gram, memory_mb: float) -> int:
    """A factor that costs about as much as three passes do, and that fits with its work space."""
    fitting = 0.8 * memory_mb * 2**20 / (8 * gram.size)
    return int(max(min(math.sqrt(3 * gram.size * gram.cost) + 200, fitting), 1))


def randomly_pivoted_cholesky(
    gram: Gram, rank: int, weights: Floats, enough: float, random: np.random.Generator
) -> PartialCholesky:
    """Pivots are drawn in proportion to weights × residual, until that sums to `enough`.

    They are drawn in blocks, so that the work is matrix products, and thinned by rejection
    (Epperly, Tropp and Webber, "Embrace rejection", 2024).
    """
    every, residual = np.arange(gram.size), gram.diagonal.copy()
    factor, pivots = np.empty((min(rank, gram.size), gram.size)), every[:0]
    least = 10 * _LEAST_PIVOT * largest(residual)
    while len(pivots) < len(factor):
        raise_if_cancelled()
        chances = weights * residual * (residual > least)
        if chances.sum() <= enough:
            break
        done, known = len(pivots), factor[: len(pivots)]
        drawn = random.choice(gram.size, _CANDIDATES, p=chances / chances.sum())
        with blas_limit(1):
            explained = known[:, drawn].T @ known[:, drawn]
        bars = np.maximum(random.random(len(drawn)) * residual[drawn], least / 2)
        most = min(len(factor) - done, 8 + len(factor) // 10)  # bounds the work space
        corner, accepted = _thin(gram.block(drawn, drawn) - explained, bars, most)
        if not accepted:  # the kernel is less definite than it was assumed to be
            break
        new = drawn[accepted]
        lines = factor[done : done + len(new)]
        _extend(gram.block(new, every), known, new, corner, lines)
        residual = np.maximum(residual - np.einsum("ij,ij->j", lines, lines), 0.0)
        residual[new], pivots = 0.0, np.concatenate([pivots, new])
    return PartialCholesky(factor[: len(pivots)], pivots, residual)


def _thin(among: Floats, bars: Floats, most: int) -> tuple[Floats, list[int]]:
    """Cholesky on the candidates in turn, passing over any whose pivot has sunk below its bar."""
    lower, accepted, pivots = np.zeros((len(among), most)), list[int](), among.diagonal().copy()
    for k in range(len(among)):
        if pivots[k] > bars[k] and len(accepted) < most:
            column = (among[k] - np.einsum("ij,j->i", lower, lower[k])) / math.sqrt(pivots[k])
            lower[:, len(accepted)] = column
            pivots -= column * column
            accepted.append(k)
    return np.tril(lower[accepted, : len(accepted)]), accepted


def _extend(values: Floats, known: Floats, new: Indices, corner: Floats, lines: Floats) -> None:
    """Fill the factor's next `lines`, from the new pivots' kernel `values`."""
    with blas_limit(1):
        inverse, overlap = np.linalg.inv(corner), known[:, new].T.copy()

    def fill(part: slice) -> None:
        lines[:, part] = inverse @ (values[:, part] - overlap @ known[:, part])

    parallel_map(fill, list(slices(lines.shape[1], 1024)), uses_blas=True)


class Span:
    """The functions Σ cⱼ k(xⱼ, ·) over the landmarks, in orthonormal coordinates w.

    Row x has the Nyström features φ(x) = L⁻¹ K[landmarks, x], where LLᵀ is the landmarks' own
    Gram matrix. No product below forms them, so each costs one pass of rows × rank kernel values.
    """

    def __init__(self, gram: Gram, landmarks: Indices) -> None:
        own = gram.block(landmarks, landmarks)
        least = _LEAST_PIVOT * largest(own.diagonal())
        with blas_limit(1 if len(own) < 1000 else None):
            factor, order, rank, _ = linalg.lapack.dpstrf(own, tol=least, lower=True)
        self.gram, self._factor = gram, np.tril(factor[:rank, :rank])
        #: The landmarks, less any that depend on the others.
        self.rows, self.rank = landmarks[order[:rank] - 1], int(rank)

    def _solve(self, sides: Floats, transposed: str = "N") -> Floats:
        return linalg.solve_triangular(
            self._factor, sides, trans=transposed, lower=True, check_finite=False
        )

    def coefs(self, w: Floats) -> Floats:
        """c on the landmarks, for w or for each of its columns."""
        return self._solve(w, "T")

    def coef(self, w: Floats) -> Floats:
        """c, with an entry for every row."""
        coef = np.zeros(self.gram.size)
        coef[self.rows] = self.coefs(w)
        return coef

    def outputs(self, w: Floats, rows: Indices) -> Floats:
        """φ(x)ᵀw on the rows."""
        return self.gram.product(rows, self.rows, self.coefs(w))

    def project(self, coef: Floats) -> Floats:
        """Σ coefᵢ φ(xᵢ)."""
        used = np.flatnonzero(coef)
        return self._solve(self.gram.product(self.rows, used, coef[used]))

    def bounded_projection(self, coef: Floats) -> tuple[Floats, float]:
        """`project`, and a bound on the error of its squared norm.

        That is kᵀM⁻¹k, for k = K[landmarks] coef and the landmarks' matrix M. With c = M⁻¹k, errors
        in k and in M change it by 2cᵀδk − cᵀδM c. The factor and its solve count as errors in M.
        """
        values, noise = bounded_product(self.gram, self.rows, coef)
        w = self._solve(values)
        c = self.coefs(w)
        sizes = np.abs(c) * self.gram.envelope[self.rows]
        of_matrix = 2 * EPSILON * product_error(sizes, self.rank, run=1)[0] * sizes.sum()
        return w, 2 * dot(np.abs(c), noise) + of_matrix

    def features(self, rows: Indices) -> Floats:
        """φ(x), for each of the rows."""
        return self.gram.block(self.rows, rows).T @ self._inverse.T

    @cached_property
    def _inverse(self) -> Floats:
        return self._solve(np.eye(self.rank))


class NystromGram(Gram):
    """K̃ = φ(x)ᵀφ(x′) for a span's features, which are computed again whenever they are needed."""

    def __init__(self, span: Span) -> None:
        self._span, self.size = span, span.gram.size
        self.cost, self.envelope = span.rank, span.gram.envelope

    def block(self, rows: Indices, cols: Indices, precision: Precision = np.float64) -> Floats:
        if len(rows) > len(cols):
            return np.ascontiguousarray(self.block(cols, rows, precision).T)
        coefs = self._span.coefs(self._span.features(rows).T)
        block = np.empty((len(rows), len(cols)), precision)
        for part in slices(len(cols), TILE_VALUES // self._span.rank):
            block[:, part] = coefs.T @ self._span.gram.block(self._span.rows, cols[part])
        return block

    @cached_property
    def diagonal(self) -> Floats:
        every, parts = np.arange(self.size), slices(self.size, TILE_VALUES // self._span.rank)
        return np.concatenate([(self._span.features(every[at]) ** 2).sum(axis=1) for at in parts])

    def product(
        self, rows: Indices, cols: Indices, weights: Floats, precision: Precision = np.float64
    ) -> Floats:
        return self._span.outputs(self._span.project(np.bincount(cols, weights, self.size)), rows)

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        return np.array([self.product(rows, cols, each) for each in weights])
