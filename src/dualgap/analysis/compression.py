"""Reduced-set models (Burges, 1996): fewer centres, for nearly the same w."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dualgap._support.arrays import EPSILON, Floats, Indices, Rows, largest, row_dots
from dualgap._support.resources import require_memory
from dualgap.analysis.centres import RIDGE, can_move, nearer_labels, nearer_w, project
from dualgap.errors import InputError
from dualgap.gram.base import TILE_VALUES, Definiteness, slices
from dualgap.inputs.checks import check_count, check_number
from dualgap.kernels import Kernel, Linear, Precomputed
from dualgap.machines.model import Compression, Model
from dualgap.svm.base import machine_and_rows, with_model

_CANDIDATES, _BISECTIONS = 4000, 5
# The share of the labels on X that may change before those, and not w, become the aim.
_CHANGED_LABELS = 0.005
_LABELLED_ROWS, _LABELLED_VALUES = 20_000, 5 * 10**6


def compress(
    model: Any,
    X: Rows,
    *,
    size: int | None = None,
    tolerance: float | None = None,
    max_iter: int | None = None,
) -> Any:
    """Approximate a fitted estimator by one with fewer support vectors, which predicts faster.

    The points xⱼ in f(x) = Σ βⱼ k(xⱼ, x) + b are called centres. The new model's centres are picked
    among the support vectors so that its weights w̃ stay near the original's w. With an RBF, ARD or
    polynomial kernel they are then moved, to bring w̃ nearer still. All the machines of a
    classifier share the centres.

    If a classifier of the given `size` still changes over 0.5% of its labels on X, it is fitted to
    the original's decision values there instead, at some cost in ‖w − w̃‖.

    See the guide `analysis.md`.

    Args:
        model: A fitted estimator from `dualgap.svm`, alone or at the end of a pipeline, or a fitted
            search. All its machines must have the same kernel, which must be positive semidefinite
            and not precomputed.
        X: Rows like those that will be predicted, such as the training rows.
        size: The most centres to keep. Give either this or `tolerance`.
        tolerance: The most that a decision value may change, as `compression_.bound` measures it.
        max_iter: The most steps in each run of L-BFGS, which moves the centres. With 0 they are not
            moved. None allows from 20 to 400 steps, fewer as they cost more.

    Returns:
        A copy of the estimator, with a report in `compression_` and None for `certificate_`.

    Examples:
        >>> from dualgap import datasets, svm
        >>> from dualgap.analysis import compress
        >>> X, y = datasets.breast_cancer()
        >>> small = compress(svm.SVC().fit(X, y), X, size=10)
        >>> len(small.support_vectors_), round(small.score(X, y), 2)
        (10, 0.98)
        >>> small.compression_.change <= small.compression_.bound
        True
    """
    if (size is None) == (tolerance is None):
        raise InputError("give either size or tolerance")
    check_count("max_iter", max_iter or 0, least=0)
    check_count("size", size, least=1) if tolerance is None else check_number(
        "tolerance", tolerance
    )
    estimator, (rows,) = machine_and_rows(model, X)
    whole = estimator._model.as_kernel_sum("compress")
    reduction = _Reduction(whole, whole.kernels[0].rows(rows), max_iter)
    before = whole.values(rows)
    small = reduction.to_size(size) if size else reduction.to_tolerance(tolerance or 0.0)
    distances, bound = reduction.distances(small)
    change = np.abs(small.values(rows) - before)
    report = Compression(
        len(whole.support),
        len(small.support),
        largest(distances),
        distances,
        reduction.norms,
        bound,
        largest(change),
        float(np.sqrt(np.mean(change**2))),
    )
    return with_model(model, replace(small, compression=report))


class _Reduction:
    def __init__(self, whole: Model, rows: Rows, steps: int | None) -> None:
        kernel = whole.kernels[0]
        if any(each != kernel for each in whole.kernels) or isinstance(kernel, Precomputed):
            raise InputError(
                "compress needs one kernel for all machines, and not a precomputed one"
            )
        self._kernel: Kernel = kernel
        self._whole, self._rows, self._steps, self._coef = whole, rows, steps, whole.weights
        self._outputs = self._expand(whole.centres, whole.centres, whole.weights)
        squares = np.asarray(whole.weights.multiply(self._outputs.T).sum(axis=1)).ravel()
        verdict = whole.certificate.definiteness if whole.certificate else kernel.definiteness
        if verdict == Definiteness.INDEFINITE:
            raise InputError(f"the kernel {kernel} is indefinite, so it has no ‖w‖ to keep")
        self.norms, self._reach = np.sqrt(np.maximum(squares, 0)), self._radius(rows)

    def _radius(self, rows: Rows) -> float:
        return math.sqrt(largest(self._kernel.gram(rows).diagonal)) if rows.shape[0] else 0.0

    def _expand(self, rows: Rows, centres: Rows, weights: Any) -> Floats:
        """Each machine's wᵀφ(row), as columns."""
        values = np.zeros((rows.shape[0], weights.shape[0]))
        if len(values):
            basis = self._kernel.basis(centres)
            for part in slices(len(values), TILE_VALUES // centres.shape[0]):
                values[part] = (weights @ basis.against(rows[part]).T).T
        return values

    def distances(self, small: Model) -> tuple[Floats, float]:
        """‖w − w̃‖ for each machine; and the bound on f that follows, with room for rounding."""
        whole, coef = self._whole, small.weights
        mass = abs(coef).sum(axis=1) * self._radius(small.centres) + abs(self._coef).sum(
            axis=1
        ) * self._radius(whole.centres)
        if small.centres is whole.centres:
            return np.zeros(len(mass)), 0.0
        own, other = (
            self._expand(small.centres, each.centres, each.weights) for each in (small, whole)
        )
        squares = np.maximum(self.norms**2 + coef.multiply((own - 2 * other).T).sum(axis=1), 0)
        return np.sqrt(squares), math.sqrt(largest(squares + 16 * EPSILON * mass**2)) * self._reach

    def to_size(self, size: int) -> Model:
        whole = self._whole
        if size >= len(whole.support):
            return replace(
                whole.recentred(whole.centres, whole.weights, whole.support),
                labelling=whole.labelling,
            )
        if isinstance(self._kernel, Linear) and size >= len(whole.kernels):
            return replace(whole.as_normals(), certificate=None)
        small = self._on(self._greedy(size, max(_CANDIDATES, 3 * size), 0.0))
        if whole.labelling is None or self._steps == 0:
            return small
        most = min(_LABELLED_ROWS, _LABELLED_VALUES // len(whole.kernels))
        rows = self._rows[np.sort(np.random.default_rng(0).permutation(self._rows.shape[0])[:most])]
        before, after = (
            each.values(rows, whole.labelling.merits).argmax(axis=1) for each in (whole, small)
        )
        if np.count_nonzero(before != after) <= _CHANGED_LABELS * len(before):
            return small
        return nearer_labels(self._kernel, small, whole, rows, self._steps)

    def to_tolerance(self, tolerance: float) -> Model:
        count = len(self._whole.support)
        if count < 2 or isinstance(self._kernel, Linear):
            order, best = np.zeros(0, int), self.to_size(len(self._whole.kernels))
        else:
            order = self._greedy(count - 1, count, 0.99 * tolerance / (self._reach or 1.0))
            best = self._on(order, move=False)
        if self.distances(best)[1] > tolerance:
            best = self.to_size(count)
        low, high = 0, len(order)
        for _ in range(_BISECTIONS * self._moves):  # moved centres do with fewer
            if high - low > 1:
                size = min(max(round(math.sqrt(max(low, high / 16) * high)), low + 1), high - 1)
                trial = self._on(order[:size])
                low, high, best = (
                    (low, size, trial)
                    if self.distances(trial)[1] <= tolerance
                    else (size, high, best)
                )
        return best

    def _greedy(self, size: int, candidates: int, enough: float) -> Indices:
        """Pivoted Cholesky, in which each pivot is the centre that takes most from Σ‖w − w̃‖²."""
        count = len(self._whole.support)
        pool = np.sort(np.random.default_rng(0).permutation(count)[:candidates])
        require_memory(8.0 * size * len(pool), f"choosing {size:,} of {len(pool):,} centres")
        gram, every = self._kernel.gram(self._whole.centres[pool]), np.arange(len(pool))
        factor, chosen = np.empty((size, len(pool))), list[int]()
        left, residual, squares = gram.diagonal.copy(), self._outputs[pool], self.norms**2
        floor = RIDGE * largest(left) + 1e-300
        for n in range(size):
            gains = row_dots(residual, residual) / np.maximum(left, floor) * (left > floor)
            if n and (not gains.any() or squares.max() <= enough**2):
                break
            chosen.append(pivot := int(gains.argmax()))
            length = math.sqrt(max(left[pivot], floor))
            factor[n] = (
                gram.block(every[[pivot]], every)[0] - factor[:n, pivot] @ factor[:n]
            ) / length
            along = residual[pivot] / length
            residual -= np.outer(factor[n], along)
            left, squares = left - factor[n] ** 2, squares - along**2
        return pool[chosen]

    @property
    def _moves(self) -> bool:
        return self._steps != 0 and can_move(self._kernel, self._whole.centres)

    def _on(self, chosen: Indices, move: bool = True) -> Model:
        whole, kernel = self._whole, self._kernel
        centres, moves = whole.centres[chosen], move and self._moves
        if moves:
            centres = nearer_w(kernel, centres, whole, self.norms @ self.norms, self._steps)
        coef = project(kernel, centres, self._expand(centres, whole.centres, self._coef))[0]
        return whole.recentred(centres, coef.T, None if moves else whole.support[chosen])
