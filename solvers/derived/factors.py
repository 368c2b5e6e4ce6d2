"""A thin F for each model, if its kernel has one on these rows."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg, sparse

from dualgap._support.arrays import Indices, Rows, dense
from dualgap._support.threads import blas_limit
from dualgap.functionals import Extension
from dualgap.gram import Gram
from dualgap.gram.nystrom import PartialCholesky, randomly_pivoted_cholesky
from dualgap.proof.kernel_risk import KernelRisk
from dualgap.solvers.derived.basis import singular_factor

# The multiply-adds that one step may take, about half a second's; and the values in one F.
_MOST_WORK, _MOST_VALUES = 1.5e10, 3e7
_FIRST_PROBE = 256
#: The most unknowns in a step's dense system.
WIDEST_SYSTEM = 4200
# No other solver is good with the entries of w, so then X may be this large as a dense array.
_MOST_VALUES_OF_X = 2e8

_known: WeakKeyDictionary[Gram, tuple[object, list[Factor] | None]] = WeakKeyDictionary()


class Factor(NamedTuple):
    """K ≈ FFᵀ. The function Fw has the coefficients `to_coef` @ w on the rows `centres`.

    An F that is wider than the data are long is kept sparse.
    """

    F: Rows
    centres: Indices
    to_coef: Rows

    @property
    def rank(self) -> int:
        return self.F.shape[1]


def thin_factors(risk: KernelRisk) -> list[Factor] | None:
    """Each model's; or None if a step on them would take too long. They are found once."""
    if (first := risk.grams[0]) not in _known or _known[first][0] != _key(risk):
        _known[first] = _key(risk), _factors(risk)
    return _known[first][1]


def _key(risk: KernelRisk) -> tuple[int, list[Gram]]:
    """All else that the factors depend on. So a search finds them once for all its values of C."""
    return len(risk.functions), risk.grams[1:]


def _factors(risk: KernelRisk) -> list[Factor] | None:
    count, found = len(risk.functions), []
    pairs = count * (count + 1) / 2  # each takes a product FᵀDF
    for gram, extension in zip(risk.grams, risk.reading.extensions, strict=True):
        by_products = (_MOST_WORK / (pairs * gram.size)) ** (1 / 2)
        by_elimination = _MOST_WORK ** (1 / 3) / count
        most = int(min(by_products, by_elimination, _MOST_VALUES / gram.size))
        if extension and extension.has_coordinates:
            factor = _of_coordinates(extension, WIDEST_SYSTEM // count)
        elif gram.features is not None and gram.features.width <= min(most, gram.size):
            F, to_coef = singular_factor(gram.features)
            factor = Factor(F, np.arange(gram.size), to_coef)
        else:
            factor = _of_kernel(gram, most)
        if factor is None or not factor.rank:
            return None
        found.append(factor)
    return found


def _of_coordinates(extension: Extension, most: int) -> Factor | None:
    """The rows themselves, so that w is the model's own."""
    span, X = extension.spans[-1], extension.linear_rows
    count, width = span.start, span.stop - span.start
    if min(count, width) >= most or (width <= count and X.shape[0] * width > _MOST_VALUES_OF_X):
        return None
    F = sparse.csr_array(X) if width > count else dense(X)
    to_coef = sparse.diags_array(1 / extension.scales[span])
    return Factor(F, np.arange(span.start, span.stop), to_coef)


def _of_kernel(gram: Gram, most: int) -> Factor | None:
    """Pivoted Cholesky, until the diagonal that is left is 1e-9 of the kernel's."""
    random = np.random.default_rng(0)
    if gram.size > most and not _may_be_thin(gram, most, random):
        return None
    found = randomly_pivoted_cholesky(gram, most + 1, np.ones(gram.size), 0.0, random)
    return None if len(found.pivots) > most else as_factor(found)


def as_factor(found: PartialCholesky) -> Factor:
    F = np.ascontiguousarray(found.factor.T)
    # F = K[:, pivots] L⁻ᵀ, where L is its own rows at the pivots.
    to_coef = linalg.solve_triangular(F[found.pivots], np.eye(F.shape[1]), trans="T", lower=True)
    return Factor(F, found.pivots, to_coef)


def _may_be_thin(gram: Gram, most: int, random: np.random.Generator) -> bool:
    """The rank of a sample of rows tells at a small share of the cost."""
    count = _FIRST_PROBE
    while True:
        rows = random.choice(gram.size, min(count, most), replace=False)
        block = gram.block(rows, rows)
        size = block.diagonal().max()
        with blas_limit(1):
            factor, _, rank, _ = linalg.lapack.dpstrf(block, tol=1e-9 * size, lower=True)
        if rank < 0.9 * len(rows):
            return True
        # On two features or more, the k-th pivot's logarithm falls no faster than √k.
        last = factor[rank - 1, rank - 1] ** 2 / size
        if count >= most or last ** np.sqrt(most / count) > 1e-9:
            return False
        count *= 2
