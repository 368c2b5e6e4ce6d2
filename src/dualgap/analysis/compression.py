"""Reduced-set models (Burges, 1996): fewer centres, for nearly the same w."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from dualgap._support.arrays import EPSILON, Floats, Indices, Rows, largest
from dualgap._support.inputs import check_count, check_number
from dualgap._support.resources import require_memory
from dualgap.errors import InputError
from dualgap.gram.base import TILE_VALUES, Definiteness, slices
from dualgap.kernels import ARD, RBF, Kernel, Linear, OnGPU, Polynomial, Precomputed
from dualgap.machines.model import Compression, Model
from dualgap.svm.base import machine_and_rows, with_model

# A small ridge on the new coefficients keeps centres from meeting, and their weights from cancelling.
_RIDGE = 1e-8
_CANDIDATES, _BISECTIONS = 4000, 5
# Moved centres are dense, which would cost very sparse rows more than fewer centres save.
_SPARSEST = 0.01


def compress(
    model: Any,
    X: Rows,
    *,
    size: int | None = None,
    tolerance: float | None = None,
    max_iter: int = 150,
) -> Any:
    """A copy of a fitted estimator with fewer centres, chosen to keep ‖w − w̃‖ small.

    Centres are picked among the support vectors. In an RBF, ARD or polynomial kernel they are then
    moved. All machines share them, and keep their intercepts.

    Args:
        model: A fitted estimator, alone or ending a pipeline. Of a search, its best estimator.
        X: Rows on which to measure the change, such as the training rows.
        size: The most centres.
        tolerance: In place of `size`, the most that `compression_.bound` may be.
        max_iter: The most steps of L-BFGS that move the centres. With 0 they stay.

    Returns:
        An estimator of the same kind. Its `compression_` says what changed, and its `certificate_`
        is None: the original's was for another function.

    Examples:
        >>> from dualgap import datasets, svm
        >>> X, y = datasets.breast_cancer()
        >>> small = compress(svm.SVC().fit(X, y), X, size=10)
        >>> len(small.support_vectors_), small.compression_.change <= small.compression_.bound
        (10, True)
    """
    if (size is None) == (tolerance is None):
        raise InputError("give either size or tolerance")
    check_count("max_iter", max_iter, least=0)
    check_count("size", size, least=1) if tolerance is None else check_number(
        "tolerance", tolerance
    )
    estimator, (rows,) = machine_and_rows(model, X)
    whole = estimator._model
    reduction = _Reduction(whole, whole.kernels[0].rows(rows), max_iter)
    before = whole.values(rows)
    small = reduction.to_size(size) if size else reduction.to_tolerance(tolerance or 0.0)
    distances, bound = reduction.distances(small)
    change = np.abs(small.values(rows) - before)
    report = Compression(
        len(whole.support), len(small.support), largest(distances), distances, reduction.norms, bound,
        largest(change), float(np.sqrt(np.mean(change**2))),
    )  # fmt: skip
    return with_model(model, replace(small, compression=report))


def _dense(rows: Rows) -> Floats:
    return rows.toarray() if sparse.issparse(rows) else rows


class _Reduction:
    def __init__(self, whole: Model, rows: Rows, steps: int) -> None:
        kernel = whole.kernels[0]
        if any(each != kernel for each in whole.kernels) or isinstance(kernel, Precomputed):
            raise InputError(
                "compress needs one kernel for all machines, and not a precomputed one"
            )
        self._kernel: Kernel = kernel.kernel if isinstance(kernel, OnGPU) else kernel
        self._whole, self._steps, self._coef = whole, steps, whole.weights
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
        return self._on(self._greedy(size, max(_CANDIDATES, 3 * size), 0.0))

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
        floor = _RIDGE * largest(left) + 1e-300
        for n in range(size):
            gains = (
                np.einsum("ij,ij->i", residual, residual) / np.maximum(left, floor) * (left > floor)
            )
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
        centres = self._whole.centres
        smooth = (
            type(self._kernel) in (RBF, ARD, Polynomial) and getattr(self._kernel, "degree", 1) > 0
        )
        full = not sparse.issparse(centres) or centres.nnz > _SPARSEST * np.prod(centres.shape)
        return bool(smooth and full and self._steps)

    def _project(self, centres: Rows, outputs: Floats) -> tuple[Floats, Floats]:
        """The best coefficients on these centres, and their Gram matrix."""
        K = self._kernel.matrix(centres, centres)
        ridged = K + (_RIDGE * K.diagonal().mean() + 1e-300) * np.eye(len(K))
        return linalg.cho_solve(linalg.cho_factor(ridged, check_finite=False), outputs), K

    def _on(self, chosen: Indices, move: bool = True) -> Model:
        whole, support = self._whole, None
        if move and self._moves:
            centres = self._moved(_dense(whole.centres[chosen]))
            centres = sparse.csr_array(centres) if sparse.issparse(whole.centres) else centres
        else:
            centres, support = whole.centres[chosen], whole.support[chosen]
        coef = self._project(centres, self._expand(centres, whole.centres, self._coef))[0]
        return whole.recentred(centres, coef.T, support)

    def _moved(self, start: Floats) -> Floats:
        """L-BFGS on the centres, with the best coefficients at each step (variable projection)."""
        kernel, old = self._kernel, _dense(self._whole.centres)
        require_memory(24.0 * len(start) * len(old), f"moving {len(start):,} centres")
        if isinstance(kernel, Polynomial):
            unit, lowered = (
                np.sqrt(np.mean(old**2)) or 1.0,
                replace(kernel, degree=kernel.degree - 1),
            )
        else:
            unit = (
                np.array(kernel.length_scales)
                if isinstance(kernel, ARD)
                else (2 * kernel.gamma or 1.0) ** -0.5
            )  # type: ignore[attr-defined]
        basis, total = kernel.basis(old), self.norms @ self.norms or 1.0

        def pull(Z: Floats, others: Floats, K: Floats, own: Floats, theirs: Any) -> Floats:
            """The gradient by Z of Σ own[i]ᵀ theirs[j] k(Z[i], others[j]). It overwrites K."""
            if isinstance(kernel, Polynomial):
                K = kernel.degree * kernel.gamma * lowered.matrix(Z, others)
            if own.shape[1] == 1:
                weights = _dense(theirs)[0]
                sums, moments = (
                    own * (K @ weights)[:, None],
                    own * (K @ (weights[:, None] * others)),
                )
            else:
                K *= own @ theirs
                sums, moments = K.sum(axis=1, keepdims=True), K @ others
            return moments if isinstance(kernel, Polynomial) else (moments - sums * Z) / unit**2

        def loss(flat: Floats) -> tuple[float, Floats]:
            Z = start + flat.reshape(start.shape) * unit
            cross = basis.against(Z)
            outputs = (
                cross @ self._coef.toarray().T
                if self._coef.shape[0] == 1
                else (self._coef @ cross.T).T
            )
            coef, K = self._project(Z, outputs)
            left = max(total - np.vdot(coef, outputs), 16 * EPSILON * total)
            gradient = 2 * (pull(Z, Z, K, coef, coef.T) - pull(Z, old, cross, coef, self._coef))
            return math.log(left), (gradient * unit).ravel() / left

        options = {"maxiter": self._steps, "maxfun": 2 * self._steps, "ftol": 1e-5, "gtol": 0}
        found = optimize.minimize(
            loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
        return start + found.x.reshape(start.shape) * unit
