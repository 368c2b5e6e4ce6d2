"""Support vector density estimation: a sparse mixture of Gaussians at the data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Rows
from dualgap.core.solution import Solution
from dualgap.errors import InputError
from dualgap.formulations import SparseMixture
from dualgap.inputs.checks import as_rows, as_weights, check_number
from dualgap.kernels import RBF
from dualgap.solving import solve

# y grows like 2^(d/2) against K, and beyond this the two no longer meet in float64.
MOST_FEATURES = 40


@dataclass(frozen=True, eq=False)
class Density:
    """The result of `estimate_density`: a mixture of Gaussians of the same width.

    The density is Σ `weights[j]` N(x; `centres[j]`, `bandwidth`² I).

    See the guide `extensions.md`.

    Attributes:
        centres: The Gaussians' means, which are some of the rows of X.
        weights: The weight of each Gaussian. They are positive and sum to one.
        bandwidth: The standard deviation of each Gaussian, in the units of X.
        solution: The `Solution` from which the weights come, with its certificate.
    """

    centres: Rows
    weights: Floats
    bandwidth: float
    solution: Solution

    def pdf(self, X: Rows) -> Floats:
        """The density at each row.

        Args:
            X: The rows, with as many columns as `centres`.
        """
        height = (2 * math.pi * self.bandwidth**2) ** (-self.centres.shape[1] / 2)
        return height * RBF(0.5 / self.bandwidth**2)(X, self.centres) @ self.weights


def density_problem(
    X: Rows, bandwidth: float, sample_weight: ArrayLike | None = None
) -> dict[str, Any]:
    """State the problem that `estimate_density` solves, to pass to `solve` or `cross_check`.

    The formulation is `SparseMixture`. The kernel value of two rows is the integral of the product
    of their Gaussians, and y is the ordinary kernel density estimate at each row. Both are divided
    by the integral of one Gaussian's square.

    See the guide `extensions.md`.

    Args:
        X: The sample: an array, a sparse matrix or a DataFrame, with at most 40 features.
        bandwidth: The standard deviation of each Gaussian, in the units of X.
        sample_weight: How much each row counts in the sample. None counts them equally.

    Returns:
        A dict of the arguments "formulation", "X", "y" and "kernel".

    Examples:
        >>> import numpy as np
        >>> from dualgap import cross_check
        >>> from dualgap.extensions import density_problem
        >>> X = np.random.default_rng(0).normal(size=(30, 2))
        >>> cross_check(**density_problem(X, bandwidth=0.5)).agree
        True
    """
    check_number("bandwidth", bandwidth)
    rows = as_rows(X)
    if rows.shape[1] > MOST_FEATURES:
        raise InputError(f"a density takes at most {MOST_FEATURES} features, got {rows.shape[1]}")
    weights = as_weights(sample_weight, rows.shape[0])
    estimate = RBF(0.5 / bandwidth**2).basis(rows).expand(rows, weights / weights.sum())
    y = 2 ** (rows.shape[1] / 2) * estimate
    return {"formulation": SparseMixture(), "X": rows, "y": y, "kernel": RBF(0.25 / bandwidth**2)}


def estimate_density(
    X: Rows, bandwidth: float, *, sample_weight: ArrayLike | None = None, **options: Any
) -> Density:
    """Estimate a density by a mixture of Gaussians that are centred on a few of the rows.

    The weights minimise an estimate of the integrated squared error. In few dimensions most of them
    are zero, so the mixture is much smaller than the ordinary kernel density estimate.

    See the guide `extensions.md`.

    Args:
        X: The sample: an array, a sparse matrix or a DataFrame, with at most 40 features.
        bandwidth: The standard deviation of each Gaussian, in the units of X.
        sample_weight: How much each row counts in the sample. None counts them equally.
        **options: Passed on to `dualgap.solve`, such as `solver` or `gap`.

    Returns:
        The mixture, whose `pdf` evaluates it.

    Examples:
        >>> import numpy as np
        >>> from dualgap.extensions import estimate_density
        >>> X = np.random.default_rng(0).normal(size=(300, 1))
        >>> density = estimate_density(X, bandwidth=0.5)
        >>> density.pdf([[0], [4]]).round(1).tolist(), len(density.centres) < 30
        ([0.4, 0.0], True)
    """
    problem = density_problem(X, bandwidth, sample_weight)
    solution = solve(**problem, **options)
    used = np.flatnonzero(solution.coef > 0)
    return Density(
        problem["X"][used], solution.coef[used] / solution.coef[used].sum(), bandwidth, solution
    )
