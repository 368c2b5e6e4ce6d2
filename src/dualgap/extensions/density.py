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
    """The density Σ weights[j] N(x; centres[j], bandwidth² I).

    Attributes:
        centres: The rows that kept a weight.
        weights: Those weights, which are positive and sum to one.
        bandwidth: The standard deviation of each Gaussian.
        solution: The solved program, with its certificate.
    """

    centres: Rows
    weights: Floats
    bandwidth: float
    solution: Solution

    def pdf(self, X: Rows) -> Floats:
        """The density at each row.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
        """
        height = (2 * math.pi * self.bandwidth**2) ** (-self.centres.shape[1] / 2)
        return height * RBF(0.5 / self.bandwidth**2)(X, self.centres) @ self.weights


def density_problem(
    X: Rows, bandwidth: float, sample_weight: ArrayLike | None = None
) -> dict[str, Any]:
    """Arguments for `solve` or `cross_check`.

    K holds the overlaps ∫ of two components, and y the kernel density estimate at each row;
    both are divided by one component's overlap with itself.

    Args:
        X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
            values.
        bandwidth: The standard deviation of each Gaussian, in the units of X.
        sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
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
    """The sparse Gaussian mixture with the least estimated integrated squared error.

    Args:
        X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
            values.
        bandwidth: The standard deviation of each Gaussian, in the units of X.
        sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
        **options: Passed on to `solve`.

    Returns:
        A `Density`.
    """
    problem = density_problem(X, bandwidth, sample_weight)
    solution = solve(**problem, **options)
    used = np.flatnonzero(solution.coef > 0)
    return Density(
        problem["X"][used], solution.coef[used] / solution.coef[used].sum(), bandwidth, solution
    )
