"""Kernels on strings, for which X is a list of strings.

See the guide `extensions.md`.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Rows
from dualgap.errors import InputError
from dualgap.gram import Definiteness
from dualgap.inputs.checks import check_number
from dualgap.kernels import Kernel, Linear

__all__ = ["Spectrum", "WeightedDegree"]


def _words(strings: Rows, longest: int, *, by_position: bool) -> Iterator[tuple[Indices, Indices]]:
    """For each length from 1: the string that each substring is in, and a number for the substring."""
    lengths = np.array([len(each) for each in strings], np.int64)
    letters = np.array(list(map(ord, "".join(strings))), np.int64)
    owner = np.repeat(np.arange(len(strings)), lengths)
    position = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
    starts, numbers = np.arange(len(owner)), position * by_position
    for extra in range(longest):
        fits = position[starts] + extra < lengths[owner[starts]]
        starts = starts[fits]
        numbers = np.unique(
            numbers[fits] * 0x110000 + letters[starts + extra], return_inverse=True
        )[1]
        yield owner[starts], numbers


def _counts(owners: Indices, numbers: Indices, strings: int, weight: float = 1.0) -> Any:
    return sparse.csr_array(
        (np.full(len(owners), weight), (owners, numbers)), (strings, numbers.max(initial=0) + 1)
    )


class _StringKernel(Kernel):
    """The inner product of explicit, sparse features."""

    takes_objects = True
    normalised: bool

    @abstractmethod
    def _features(self, strings: Rows) -> Any: ...

    def __post_init__(self) -> None:
        name, length = next(iter(vars(self).items()))
        check_number(name, length, 1, 1000, closed="[]")
        if length != int(length):
            raise InputError(f"{name} must be a whole number, got {length!r}")

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.CONSTRUCTION

    def rows(self, X: Rows) -> Rows:
        if isinstance(X, str) or np.ndim(X) != 1 or not all(isinstance(each, str) for each in X):
            raise InputError(f"{self} needs X to be a list of strings")
        return np.fromiter(map(str, X), object, len(X))

    def _vectors(self, strings: Rows) -> Any:
        features = self._features(strings)
        norms = (
            np.sqrt((features * features).sum(axis=1)) if self.normalised else np.ones(len(strings))
        )
        return Linear().rows(sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ features)

    def matrix(self, A: Rows, B: Rows) -> Floats:
        both = self._vectors(np.concatenate([A, B]))
        return (both[: len(A)] @ both[len(A) :].T).toarray()

    def gram(self, rows: Rows) -> Any:
        return super().gram(rows) if len(rows) <= 3000 else Linear().gram(self._vectors(rows))


@dataclass(frozen=True)
class Spectrum(_StringKernel):
    """The spectrum kernel, which counts the pairs of equal substrings of two strings.

    The substrings may be anywhere in the strings (Leslie, Eskin and Noble, 2002).

    Args:
        k: The length of the substrings.
        normalised: Whether to scale each string's features, so that k(x, x) = 1.

    Examples:
        >>> from dualgap.strings import Spectrum
        >>> Spectrum(2, normalised=False)(["banana"], ["ananas"]).tolist()
        [[8.0]]
    """

    k: int = 3
    normalised: bool = True

    def _features(self, strings: Rows) -> Any:
        *_, last = _words(strings, int(self.k), by_position=False)
        return _counts(*last, len(strings))


@dataclass(frozen=True)
class WeightedDegree(_StringKernel):
    """The weighted degree kernel, which counts equal substrings at equal positions.

    A match of length d has the weight 2 (D − d + 1) / (D (D + 1)), for d from 1 to D.

    Args:
        degree: D, the greatest length of substring.
        normalised: Whether to scale each string's features, so that k(x, x) = 1.

    Examples:
        >>> from dualgap.strings import WeightedDegree
        >>> WeightedDegree(2, normalised=False)(["ACGT"], ["ACTT"]).round(3).tolist()
        [[2.333]]
    """

    degree: int = 3
    normalised: bool = True

    def _features(self, strings: Rows) -> Any:
        D = int(self.degree)
        weights = np.sqrt(2 * np.arange(D, 0, -1) / (D * (D + 1)))
        parts = zip(_words(strings, D, by_position=True), weights, strict=True)
        return sparse.hstack(
            [_counts(*words, len(strings), weight) for words, weight in parts], "csr"
        )
