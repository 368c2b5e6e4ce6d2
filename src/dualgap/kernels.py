"""Kernels, with the same parameters as in scikit-learn.

Pass one as `kernel=`. Kernels can be added, multiplied together, and multiplied by a positive
number, as in `2 * RBF(0.1) + Linear()`.

See the guide `formulations.md`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Rows, largest
from dualgap.errors import InputError
from dualgap.gram.base import TILE_VALUES, Definiteness, Gram, slices
from dualgap.gram.general import CallableGram, ProductGram, StoredGram, SumGram
from dualgap.gram.linear import LinearGram
from dualgap.gram.native import NativeGram
from dualgap.gram.tiles import EXP, INNER, MANHATTAN, POWER, SQUARED, TANH, Recipe
from dualgap.inputs.checks import as_rows, check_number

__all__ = [
    "ARD",
    "RBF",
    "Function",
    "Kernel",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
]

# A callable's matrix is computed once and kept, up to this many rows (72 MB).
_STORED_ROWS = 3000


class Basis(Protocol):
    """The functions k(·, cⱼ) for fixed centres c, ready to evaluate on new rows."""

    def against(self, new: Rows) -> Floats: ...

    def expand(self, new: Rows, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class _PlainBasis:
    kernel: "Kernel"
    centres: Rows

    def against(self, new: Rows) -> Floats:
        return self.kernel.matrix(new, self.centres)

    def expand(self, new: Rows, weights: Floats) -> Floats:
        result = np.zeros(new.shape[0])
        for part in slices(len(result), TILE_VALUES // len(weights)):
            result[part] = self.against(new[part]) @ weights
        return result


class Kernel(ABC):
    """The base class of kernels. To write your own, subclass it and define `matrix`.

    Call a kernel on two sets of rows, `kernel(A, B)`, to get the matrix of k(aᵢ, bⱼ). `kernel(A)`
    is the Gram matrix of A.

    Attributes:
        takes_objects: Whether X may be a list of arbitrary objects, such as strings.

    Examples:
        >>> from dualgap.kernels import RBF, Linear
        >>> (2 * RBF(gamma=1.0) + Linear())([[1], [2]]).round(3).tolist()
        [[3.0, 2.736], [2.736, 6.0]]
    """

    takes_objects: ClassVar[bool] = False

    def __call__(self, A: Rows, B: Rows = None) -> Floats:
        left = self.rows(A)
        right = left if B is None else self.rows(B)
        if left.shape[1:] != right.shape[1:]:
            raise InputError(f"the rows have different shapes: {left.shape} and {right.shape}")
        return self.matrix(left, right)

    @abstractmethod
    def matrix(self, A: Rows, B: Rows) -> Floats:
        """Return the matrix of k(aᵢ, bⱼ), for rows that have already been checked.

        Args:
            A: The rows aᵢ.
            B: The rows bⱼ, which have the same features.
        """

    @property
    def definiteness(self) -> Definiteness:
        """What is known, before seeing data, of the Gram matrix being positive semidefinite.

        It is "by construction", "indefinite", or "assumed" for a kernel of your own. A solve may
        then check it on the data, and `Certificate.definiteness` has the result.
        """
        return Definiteness.ASSUMED

    def rows(self, X: Rows) -> Rows:
        """X, checked and in the form that `matrix` takes.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
        """
        return as_rows(X, objects=self.takes_objects)

    def gram(self, rows: Rows) -> Gram:
        """The Gram matrix as an operator, which computes blocks and products on demand.

        Args:
            rows: The training rows, as the method `rows` returns them.
        """
        if rows.shape[0] <= _STORED_ROWS:
            return _symmetric(self.matrix(rows, rows), "the kernel function")
        _symmetric(self.matrix(rows[:500], rows[:500]), "the kernel function")
        return CallableGram(self.matrix, rows)

    def centres(self, rows: Rows, chosen: Indices) -> Rows:
        """What a model must keep of the chosen training rows.

        Args:
            rows: The checked training rows.
            chosen: The numbers of those that the model uses.
        """
        return rows[chosen]

    def basis(self, centres: Rows) -> Basis:
        """The functions k(·, c), ready to evaluate on new rows.

        Args:
            centres: The points c.
        """
        return _PlainBasis(self, centres)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, as_kernel(other)) if callable(other) else NotImplemented

    def __radd__(self, other: Any) -> "Kernel":
        return self if other == 0 else self + other  # 0 is where sum() starts

    def __mul__(self, other: Any) -> "Kernel":
        if isinstance(other, Real):
            return Scaled(float(other), self)
        return Product(self, as_kernel(other)) if callable(other) else NotImplemented

    __rmul__ = __mul__


#: What `kernel=` takes. None is the linear kernel.
KernelLike: TypeAlias = Kernel | Callable[[Rows, Rows], Floats] | None


def _symmetric(matrix: Floats, source: str) -> StoredGram:
    allowed = 1e-6 * max(float(matrix.max()), -float(matrix.min()))
    exact = True
    for part in slices(len(matrix), 256):
        difference = np.abs(matrix[part, part.start :] - matrix[part.start :, part].T)
        if (worst := largest(difference)) > allowed:
            i, j = np.add(np.unravel_index(difference.argmax(), difference.shape), part.start)
            raise InputError(
                f"the Gram matrix from {source} is not symmetric: "
                f"K[{i}, {j}] = {matrix[i, j]:g} but K[{j}, {i}] = {matrix[j, i]:g}"
            )
        exact = exact and worst <= 1e-8 * allowed
    return StoredGram(np.ascontiguousarray(matrix) if exact else (matrix + matrix.T) / 2)


class _Compiled(Kernel):
    @abstractmethod
    def _recipe(self) -> Recipe: ...

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.CONSTRUCTION

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return np.ascontiguousarray(self.gram(B).against(A))

    def gram(self, rows: Rows) -> NativeGram:
        return NativeGram(self._recipe(), rows)

    def basis(self, centres: Rows) -> Basis:
        return self.gram(centres)


@dataclass(frozen=True)
class Linear(_Compiled):
    """The linear kernel, k(x, z) = xᵀz.

    Examples:
        >>> from dualgap.kernels import Linear
        >>> Linear()([[1, 2]], [[3, 4]]).tolist()
        [[11.0]]
    """

    def _recipe(self) -> Recipe:
        return Recipe(INNER, POWER, 1.0)

    def gram(self, rows: Rows) -> NativeGram:
        return LinearGram(rows)


@dataclass(frozen=True)
class Polynomial(_Compiled):
    """The polynomial kernel, k(x, z) = (gamma · xᵀz + coef0)^degree.

    Args:
        degree: The power, a whole number.
        gamma: The factor on the inner product.
        coef0: The constant. A negative one makes the kernel indefinite.

    Examples:
        >>> from dualgap.kernels import Polynomial
        >>> Polynomial(degree=2)([[1, 2]], [[3, 4]]).round(3).tolist()
        [[144.0]]
    """

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        check_number("degree", self.degree, 0, 1000, closed="[]")
        if self.degree != int(self.degree):
            raise InputError(f"degree must be a whole number, got {self.degree!r}")
        check_number("gamma", self.gamma, closed="[")
        check_number("coef0", self.coef0, -math.inf)

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.CONSTRUCTION if self.coef0 >= 0 else Definiteness.INDEFINITE

    def _recipe(self) -> Recipe:
        return Recipe(INNER, POWER, float(self.gamma), float(self.coef0), int(self.degree))


@dataclass(frozen=True)
class RBF(_Compiled):
    """The Gaussian or radial basis function kernel, k(x, z) = exp(−gamma ‖x − z‖²).

    Args:
        gamma: The factor on the squared distance. A row's influence reaches about 1/√gamma.

    Examples:
        >>> from dualgap.kernels import RBF
        >>> RBF(gamma=0.25)([[0]], [[0], [2]]).round(3).tolist()
        [[1.0, 0.368]]
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma, closed="[")

    def _recipe(self) -> Recipe:
        return Recipe(SQUARED, EXP, -float(self.gamma))


@dataclass(frozen=True)
class ARD(Kernel):
    """An RBF kernel with a length scale for each feature (automatic relevance determination).

        k(x, z) = exp(−½ Σₖ ((xₖ − zₖ) / length_scales[k])²)

    Args:
        length_scales: A positive length for each feature. The longer it is, the less that feature
            matters.

    Examples:
        >>> from dualgap.kernels import ARD
        >>> ARD((1, 100))([[0, 0]], [[1, 0], [0, 1]]).round(3).tolist()
        [[0.607, 1.0]]
    """

    length_scales: tuple[float, ...]

    def __post_init__(self) -> None:
        for length in np.ravel(self.length_scales):
            check_number("a length scale", length)
        vars(self)["length_scales"] = tuple(np.ravel(self.length_scales).astype(float).tolist())

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.CONSTRUCTION

    def _stretched(self, rows: Rows, origin: Rows) -> Rows:
        """Measured from a row nearby, or scaling would round away what a large offset leaves."""
        if rows.shape[1] != len(self.length_scales):
            raise InputError(
                f"X has {rows.shape[1]} features, but the kernel has {len(self.length_scales)} length scales"
            )
        if not sparse.issparse(origin) or origin.shape[1] < 32:
            rows, origin = (
                each.toarray() if sparse.issparse(each) else each for each in (rows, origin)
            )
            rows = rows - origin.sum(axis=0)
        return as_rows(rows * (1 / np.array(self.length_scales)))

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return RBF(0.5).matrix(self._stretched(A, B[:1]), self._stretched(B, B[:1]))

    def gram(self, rows: Rows) -> Gram:
        return RBF(0.5).gram(self._stretched(rows, rows[:1]))


@dataclass(frozen=True)
class Laplacian(_Compiled):
    """The Laplacian kernel, k(x, z) = exp(−gamma ‖x − z‖₁).

    Args:
        gamma: The factor on the Manhattan distance.

    Examples:
        >>> from dualgap.kernels import Laplacian
        >>> Laplacian(gamma=0.5)([[0, 0]], [[1, 1]]).round(3).tolist()
        [[0.368]]
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma, closed="[")

    def _recipe(self) -> Recipe:
        return Recipe(MANHATTAN, EXP, -float(self.gamma))


@dataclass(frozen=True)
class Sigmoid(_Compiled):
    """The sigmoid kernel, k(x, z) = tanh(gamma · xᵀz + coef0).

    It is not positive semidefinite in general. A quadratic program is then not convex, and its
    certificate is no proof of an optimum.

    See the guide `certificate.md`.

    Args:
        gamma: The factor on the inner product.
        coef0: The constant.
    """

    gamma: float = 1.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma, closed="[")
        check_number("coef0", self.coef0, -math.inf)

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.INDEFINITE

    def _recipe(self) -> Recipe:
        return Recipe(INNER, TANH, float(self.gamma), float(self.coef0))


@dataclass(frozen=True)
class Precomputed(Kernel):
    """A kernel whose values you pass in the place of the rows.

    To train, X is the Gram matrix. To predict, X has k(new row, training row), with a column for
    every training row.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.formulations import CSVM
        >>> from dualgap.kernels import Precomputed
        >>> solution = solve(CSVM(), [[1, 0], [0, 1]], ["a", "b"], kernel=Precomputed())
        >>> solution.predict([[0.2, 0.9]]).tolist()
        ['b']
    """

    def __call__(self, A: Rows, B: Rows = None) -> Floats:
        return self.rows(A)

    def rows(self, X: Rows) -> Rows:
        rows = as_rows(X)
        return rows.toarray() if sparse.issparse(rows) else rows

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return A[:, B]

    def gram(self, rows: Rows) -> Gram:
        if rows.shape[0] != rows.shape[1]:
            raise InputError(f"a precomputed Gram matrix must be square, got shape {rows.shape}")
        return _symmetric(rows, "X")

    def centres(self, rows: Rows, chosen: Indices) -> Rows:
        return chosen


@dataclass(frozen=True)
class Function(Kernel):
    """A kernel computed by a function of yours.

    A function that is passed as `kernel=` is wrapped in this class for you.

    Args:
        function: It takes two sets of rows, or of any objects, and returns the matrix of k(aᵢ, bⱼ).

    Examples:
        >>> import numpy as np
        >>> from dualgap.kernels import Function
        >>> Function(lambda A, B: np.minimum(A, B.T))([[1.0], [2.0]]).tolist()
        [[1.0, 1.0], [1.0, 2.0]]
    """

    function: Callable[[Any, Any], Any]
    takes_objects = True

    def matrix(self, A: Rows, B: Rows) -> Floats:
        values = self.function(A, B)
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
        if values.shape != (A.shape[0], B.shape[0]):
            raise InputError(
                f"the kernel function must return a matrix of shape {(A.shape[0], B.shape[0])} "
                f"for two sets of rows, got shape {values.shape}"
            )
        if not np.isfinite(values).all():
            raise InputError("the kernel function returned NaN or infinity")
        return values


class _Combination(Kernel):
    @property
    def _parts(self) -> list[Kernel]:
        return [part for part in vars(self).values() if isinstance(part, Kernel)]

    def __post_init__(self) -> None:
        if any(isinstance(part, Precomputed) for part in self._parts):
            raise InputError("Precomputed cannot be combined: combine the matrices instead")

    @property
    def takes_objects(self) -> bool:  # type: ignore[override]
        """Whether rows may be any objects, such as strings."""
        return all(part.takes_objects for part in self._parts)

    @property
    def definiteness(self) -> Definiteness:
        return max((part.definiteness for part in self._parts), key=list(Definiteness).index)

    def rows(self, X: Rows) -> Rows:
        for part in self._parts:
            X = part.rows(X)
        return X


@dataclass(frozen=True)
class Sum(_Combination):
    """The sum of two kernels, which is what `left + right` gives.

    Args:
        left: A kernel.
        right: Another kernel.
    """

    left: Kernel
    right: Kernel

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return self.left.matrix(A, B) + self.right.matrix(A, B)

    def gram(self, rows: Rows) -> Gram:
        return SumGram((1.0, self.left.gram(rows)), (1.0, self.right.gram(rows)))


@dataclass(frozen=True)
class Product(_Combination):
    """The product of two kernels, value by value, which is what `left * right` gives.

    Args:
        left: A kernel.
        right: Another kernel.
    """

    left: Kernel
    right: Kernel

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return self.left.matrix(A, B) * self.right.matrix(A, B)

    def gram(self, rows: Rows) -> Gram:
        return ProductGram(self.left.gram(rows), self.right.gram(rows))


@dataclass(frozen=True)
class Scaled(_Combination):
    """A positive multiple of a kernel, which is what `factor * kernel` gives.

    Args:
        factor: A positive number.
        kernel: A kernel.
    """

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("a kernel's multiplier", self.factor)

    def matrix(self, A: Rows, B: Rows) -> Floats:
        return self.factor * self.kernel.matrix(A, B)

    def gram(self, rows: Rows) -> Gram:
        return SumGram((self.factor, self.kernel.gram(rows)))


def as_kernel(kernel: Any) -> Kernel:
    if kernel is None:
        return Linear()
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Function(kernel)
    raise InputError(
        f"kernel must be a kernel object such as RBF(gamma=0.1), or a callable; got {kernel!r}"
    )
