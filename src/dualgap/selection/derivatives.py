"""A kernel's positive parameters as one vector, and derivatives with respect to their logarithms."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Rows
from dualgap.kernels import (
    ARD,
    RBF,
    Kernel,
    Laplacian,
    Polynomial,
    Product,
    Scaled,
    Sum,
)


def parameters(kernel: Kernel) -> list[float]:
    """Other kernels have none to tune."""
    match kernel:
        case RBF() | Laplacian() if kernel.gamma > 0:
            return [kernel.gamma]
        case Polynomial() if kernel.gamma > 0 and kernel.degree > 0:
            return [kernel.gamma]
        case ARD():
            return list(kernel.length_scales)
        case Scaled():
            return [kernel.factor, *parameters(kernel.kernel)]
        case Sum() | Product():
            return parameters(kernel.left) + parameters(kernel.right)
    return []


def rebuilt(kernel: Any, values: Iterator[float]) -> Kernel:
    """The kernel with its `parameters` taken in turn from `values`."""
    match kernel:
        case ARD():
            return ARD(tuple(next(values) for _ in kernel.length_scales))
        case Scaled():
            return Scaled(next(values), rebuilt(kernel.kernel, values))
        case Sum() | Product():
            return type(kernel)(rebuilt(kernel.left, values), rebuilt(kernel.right, values))
    return replace(kernel, gamma=next(values)) if parameters(kernel) else kernel


def one_scale_each(kernel: Kernel, features: int) -> Kernel:
    """Each RBF in the kernel as the equal ARD."""
    match kernel:
        case RBF() if kernel.gamma > 0:
            return ARD(((2 * kernel.gamma) ** -0.5,) * features)
        case Scaled():
            return Scaled(kernel.factor, one_scale_each(kernel.kernel, features))
        case Sum() | Product():
            return type(kernel)(
                one_scale_each(kernel.left, features), one_scale_each(kernel.right, features)
            )
    return kernel


def weighted_derivatives(kernel: Kernel, rows: Rows, weights: Floats) -> list[float]:
    """Σᵢⱼ weights[i, j] ∂K[i, j] / ∂ log θ for each parameter θ. `weights` is symmetric."""
    if not parameters(kernel):
        return []
    match kernel:
        case Scaled():
            own = kernel.factor * np.vdot(weights, kernel.kernel.matrix(rows, rows))
            return [own, *weighted_derivatives(kernel.kernel, rows, kernel.factor * weights)]
        case Sum():
            return [
                d
                for part in (kernel.left, kernel.right)
                for d in weighted_derivatives(part, rows, weights)
            ]
        case Product():
            pairs = (kernel.left, kernel.right), (kernel.right, kernel.left)
            return [
                d
                for part, other in pairs
                for d in weighted_derivatives(part, rows, weights * other.matrix(rows, rows))
            ]
        case Polynomial():
            inner, lower = (
                replace(kernel, degree=1, coef0=0.0),
                replace(kernel, degree=kernel.degree - 1),
            )
            return [
                kernel.degree
                * np.vdot(weights, inner.matrix(rows, rows) * lower.matrix(rows, rows))
            ]
        case ARD():
            dense = rows.toarray() if sparse.issparse(rows) else rows
            scaled = (dense - dense.mean(axis=0)) / kernel.length_scales
            both = weights * kernel.matrix(rows, rows)
            return (
                2 * (both.sum(axis=1) @ scaled**2 - (scaled * (both @ scaled)).sum(axis=0))
            ).tolist()
    values = kernel.matrix(rows, rows)  # exp(−gamma d), so the derivative is K log K
    return [np.vdot(weights, values * np.log(np.maximum(values, 1e-300)))]
