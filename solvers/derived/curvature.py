"""Newton's system (c + WK) d = r for a risk with curvature W, solved with a low-rank K."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from dualgap._support.arrays import Floats
from dualgap._support.threads import blas_limit
from dualgap.derivation.derived import Derived
from dualgap.gram.nystrom import randomly_pivoted_cholesky, worthwhile_rank


class Preconditioner:
    def __init__(self, risk: Derived, memory_mb: float) -> None:
        self._risk, random = risk, np.random.default_rng(0)
        self._factors = [
            randomly_pivoted_cholesky(
                gram, worthwhile_rank(gram, memory_mb / 2), np.ones(gram.size), 0.0, random
            )
            for gram in risk.grams
        ]

    def at(self, c: Floats, W: Floats) -> Callable[[Floats], Floats]:
        """r → d, by Woodbury's formula. `c` has an entry for each model."""
        parts = []
        for model, _, entries in self._risk.functions:
            factor, _, residual = self._factors[model]
            diagonal = c[model] + W[entries] * residual
            scaled = factor * np.sqrt(W[entries] / diagonal)
            with blas_limit():
                core = scaled @ scaled.T
            core.flat[:: len(core) + 1] += 1 + 1e-14 * core.trace()
            parts.append((entries, factor, diagonal, linalg.cho_factor(core)))

        def solve(r: Floats) -> Floats:
            d = np.empty_like(r)
            with blas_limit(1):
                for entries, factor, diagonal, core in parts:
                    inner = linalg.cho_solve(core, factor @ (r[entries] / diagonal)) @ factor
                    d[entries] = (r[entries] - W[entries] * inner) / diagonal
            return d

        return solve
