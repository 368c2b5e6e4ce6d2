"""A kernel's derivatives: by its parameters, and by the rows that it is given."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Rows
from dualgap._support.compiled.jit import compiled
from dualgap.kernels import (
    ARD,
    RBF,
    Kernel,
    Laplacian,
    Linear,
    Polynomial,
    Product,
    Scaled,
    Sigmoid,
    Sum,
)

Path = tuple[str | int, ...]


class Parameter(NamedTuple):
    """`path` leads from the whole kernel to the value."""

    path: Path
    value: float

    @property
    def name(self) -> str:
        """The entries of a tuple share one."""
        return "__".join(key for key in self.path if isinstance(key, str) and key != "kernel")


def is_number(value: Any) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(np.isfinite(float(value)))


def parameters(kernel: Any, path: Path = ()) -> Iterator[Parameter]:
    """Every real parameter of any kernel that is a dataclass."""
    if isinstance(kernel, tuple):
        for place, value in enumerate(kernel):
            yield from parameters(value, (*path, place))
    elif is_dataclass(kernel):
        for field in fields(kernel):
            if field.type not in (int, "int"):
                yield from parameters(getattr(kernel, field.name), (*path, field.name))
    elif is_number(kernel):
        yield Parameter(path, kernel)


def with_value(kernel: Any, path: Path, value: float) -> Any:
    """The kernel with another value for one parameter."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        return (*kernel[:key], with_value(kernel[key], rest, value), *kernel[key + 1 :])
    return replace(kernel, **{key: with_value(getattr(kernel, key), rest, value)})


def scales(kernel: Kernel) -> list[Parameter]:
    """The positive parameters whose derivatives have a formula here."""
    match kernel:
        case Sum() | Product():
            parts = {"left": kernel.left, "right": kernel.right}
        case Scaled():
            parts = {"kernel": kernel.kernel}
        case _:
            is_known = isinstance(kernel, RBF | Laplacian | Polynomial | ARD)
            varies = is_known and getattr(kernel, "degree", 1) > 0
            own = parameters(kernel) if varies else ()
            return [each for each in own if each.value > 0 and each.name != "coef0"]
    factor = [Parameter(("factor",), kernel.factor)] if isinstance(kernel, Scaled) else []
    return factor + [
        each._replace(path=(name, *each.path)) for name in parts for each in scales(parts[name])
    ]


def with_scales(kernel: Kernel, values: Sequence[float]) -> Kernel:
    """The kernel with these values for its `scales`."""
    for scale, value in zip(scales(kernel), values, strict=True):
        kernel = with_value(kernel, scale.path, value)
    return kernel


def one_scale_each(kernel: Kernel, features: int) -> Kernel:
    """Each RBF in the kernel as the equal ARD."""
    match kernel:
        case RBF() if kernel.gamma > 0:
            return ARD(((2 * kernel.gamma) ** -0.5,) * features)
        case Scaled():
            return Scaled(kernel.factor, one_scale_each(kernel.kernel, features))
        case Sum() | Product():
            left, right = (one_scale_each(part, features) for part in (kernel.left, kernel.right))
            return type(kernel)(left, right)
    return kernel


def by_log_scales(kernel: Kernel, rows: Rows, weights: Floats) -> list[float]:
    """Σᵢⱼ weights[i, j] ∂K[i, j] / ∂ log θ, for each of its `scales` θ."""
    if not scales(kernel):
        return []

    def weighted(part: Kernel) -> Floats:
        return weights * part.matrix(rows, rows)

    match kernel:
        case Scaled():
            inner = by_log_scales(kernel.kernel, rows, kernel.factor * weights)
            return [weighted(kernel).sum(), *inner]
        case Sum():
            return [
                *by_log_scales(kernel.left, rows, weights),
                *by_log_scales(kernel.right, rows, weights),
            ]
        case Product():
            left = by_log_scales(kernel.left, rows, weighted(kernel.right))
            return [*left, *by_log_scales(kernel.right, rows, weighted(kernel.left))]
        case Polynomial():  # degree · gamma xᵀz · (gamma xᵀz + coef0)^(degree − 1)
            inner_products = replace(kernel, degree=1, coef0=0.0).matrix(rows, rows)
            return [kernel.degree * (inner_products * weighted(_one_degree_less(kernel))).sum()]
        case ARD():  # K (xₖ − zₖ)² / length²
            dense = rows.toarray() if sparse.issparse(rows) else rows
            scaled = (dense - dense.mean(axis=0)) / kernel.length_scales
            return squared_differences(weighted(kernel), scaled, scaled).tolist()
    values = kernel.matrix(rows, rows)  # exp(−gamma d), so the derivative is K log K
    return [np.vdot(weights, values * np.log(np.maximum(values, 1e-300)))]


def squared_differences(weights: Floats, A: Floats, B: Floats) -> Floats:
    """Σᵢⱼ weights[i, j] (aᵢₖ − bⱼₖ)² for each feature k. With K in the weights, this is how a
    Gaussian kernel's derivatives by its length scales are summed.
    """
    squares = weights.sum(axis=1) @ A**2 + weights.sum(axis=0) @ B**2
    return squares - 2 * (A * (weights @ B)).sum(axis=0)


def _one_degree_less(kernel: Polynomial) -> Polynomial:
    return replace(kernel, degree=kernel.degree - 1)


def has_slopes_in_rows(kernel: Kernel) -> bool:
    """Whether `slopes_in_rows` takes this kernel."""
    return type(kernel) in (RBF, ARD, Polynomial) and getattr(kernel, "degree", 1) > 0


class Slopes(NamedTuple):
    """∂k(aᵢ, bⱼ)/∂aᵢ = factors[i, j] (bⱼ − own · aᵢ) · per_feature"""

    factors: Floats
    own: float
    per_feature: Floats | float


def slopes_in_rows(kernel: Kernel, A: Rows, B: Rows, K: Floats) -> Slopes:
    """K is the kernel's matrix on these rows, and may come back as the factors."""
    if isinstance(kernel, Polynomial):
        return Slopes(_one_degree_less(kernel).matrix(A, B), 0.0, kernel.degree * kernel.gamma)
    if isinstance(kernel, ARD):
        return Slopes(K, 1.0, np.array(kernel.length_scales) ** -2)
    assert isinstance(kernel, RBF)
    return Slopes(K, 1.0, 2 * kernel.gamma)


class Partial(NamedTuple):
    """∂ᵒʳᵈᵉʳ/∂x[feature]ᵒʳᵈᵉʳ. Order 0 is the value itself."""

    feature: int = 0
    order: int = 0


def part_without_derivatives(kernel: Kernel) -> Kernel | None:
    """A part of the kernel that `by_rows` cannot differentiate, if it has one."""
    if type(kernel) in (Sum, Product, Scaled):
        parts = (part_without_derivatives(part) for part in kernel._parts)  # type: ignore[attr-defined]
        return next((part for part in parts if part is not None), None)
    return None if type(kernel) in (Linear, Polynomial, Sigmoid, RBF, ARD) else kernel


def by_rows(kernel: Kernel, A: Floats, left: Partial, B: Floats, right: Partial) -> Floats:
    """k(aᵢ, bⱼ), differentiated by `left` in a and by `right` in b. The rows are dense."""
    match kernel:
        case _ if not (left.order or right.order):
            return kernel.matrix(A, B)
        case Scaled():
            return kernel.factor * by_rows(kernel.kernel, A, left, B, right)
        case Sum():
            return by_rows(kernel.left, A, left, B, right) + by_rows(
                kernel.right, A, left, B, right
            )
        case Product():
            return _by_leibniz(kernel, A, left, B, right)
        case RBF() | ARD():
            return _of_gaussian(kernel, A, left, B, right)
    return _of_inner_product(kernel, A, left, B, right)


def _by_leibniz(kernel: Product, A: Floats, left: Partial, B: Floats, right: Partial) -> Floats:
    total = np.zeros((len(A), len(B)))
    for p, q in itertools.product(range(left.order + 1), range(right.order + 1)):
        first = by_rows(kernel.left, A, left._replace(order=p), B, right._replace(order=q))
        rest = left._replace(order=left.order - p), right._replace(order=right.order - q)
        second = by_rows(kernel.right, A, rest[0], B, rest[1])
        total += math.comb(left.order, p) * math.comb(right.order, q) * first * second
    return total


def _of_gaussian(kernel: RBF | ARD, A: Floats, left: Partial, B: Floats, right: Partial) -> Floats:
    """With d = (a − b)/length, ∂ⁿ exp(−d²/2)/∂bⁿ = Heₙ(d) exp(−d²/2)/lengthⁿ, and ∂/∂a = −∂/∂b."""
    orders = Counter({left.feature: left.order}) + Counter({right.feature: right.order})
    values, factor = np.ascontiguousarray(kernel.matrix(A, B)), (-1.0) ** left.order
    for feature, order in orders.items():
        is_ard = isinstance(kernel, ARD)
        rate = 1 / kernel.length_scales[feature] if is_ard else math.sqrt(2 * kernel.gamma)  # type: ignore[union-attr]
        ends = (
            np.ascontiguousarray(A[:, feature], float),
            np.ascontiguousarray(B[:, feature], float),
        )
        _times_hermite(values, *ends, rate, order, factor * rate**order)
        factor = 1.0
    return values


@compiled
def _times_hermite(
    values: Floats, a: Floats, b: Floats, rate: float, order: int, factor: float
) -> None:
    """Multiplies by factor · Heₙ(rate (aᵢ − bⱼ)), for n up to 4, in one pass."""
    # He₂ = d² − 1, He₃ = d (d² − 3) and He₄ = (d² − 6) d² + 3.
    fourth, second = 1.0 * (order == 4), (0.0, 0.0, 1.0, 1.0, -6.0)[order]
    constant, odd = (1.0, 1.0, -1.0, -3.0, 3.0)[order], order % 2
    for i in range(a.size):
        for j in range(b.size):
            d = rate * (a[i] - b[j])
            even = (fourth * d * d + second) * d * d + constant
            values[i, j] *= factor * even * (d if odd else 1.0)


def _of_inner_product(kernel: Any, A: Floats, left: Partial, B: Floats, right: Partial) -> Floats:
    """For h(γ aᵀb + c), by aᵢ p times and by bⱼ q times:

        Σᵣ C(p, r) C(q, r) r! bᵢ^(p − r) aⱼ^(q − r) γ^(p + q − r) h^(p + q − r),

    where r goes beyond 0 only if i = j.
    """
    (i, p), (j, q), total = left, right, np.zeros((len(A), len(B)))
    for r in range(1 + min(p, q) * (i == j)):
        ways = math.comb(p, r) * math.comb(q, r) * math.factorial(r)
        powers = np.outer(A[:, j] ** (q - r), B[:, i] ** (p - r))
        total += ways * powers * _by_inner_product(kernel, A, B, p + q - r)
    return total


def _by_inner_product(kernel: Any, A: Floats, B: Floats, order: int) -> Floats | float:
    """The kernel's derivative of this order by aᵀb."""
    if isinstance(kernel, Sigmoid):
        in_tanh = np.polynomial.Polynomial([0, 1])
        for _ in range(order):  # tanh′ = 1 − tanh²
            in_tanh = in_tanh.deriv() * np.polynomial.Polynomial([1, 0, -1])
        return kernel.gamma**order * in_tanh(kernel.matrix(A, B))
    kernel = Polynomial(1, 1.0, 0.0) if isinstance(kernel, Linear) else kernel
    if order > kernel.degree:
        return 0.0
    lowered = replace(kernel, degree=kernel.degree - order).matrix(A, B)
    return math.perm(int(kernel.degree), order) * kernel.gamma**order * lowered
