"""The LS-SVM as a Gaussian process: its exact marginal likelihood, and error bars.

The model is y ~ N(b, σ²(K + diag(1/Cs))), with a flat prior on b. See docs/selection.md.
"""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize

from dualgap._support.arrays import Floats, Rows
from dualgap._support.lazy import cached_property
from dualgap._support.resources import require_memory
from dualgap.core.formulation import Formulation
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.core.solution import Solution
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.formulations import LSSVM, LSSVR
from dualgap.gram.base import slices
from dualgap.kernel_derivatives import by_log_scales, one_scale_each, scales, with_scales
from dualgap.kernels import KernelLike, Precomputed
from dualgap.solvers import Direct
from dualgap.solving import pose, run

# How far the search may move a parameter's logarithm, and the most that C · K may reach.
_REACH, _WORST_CONDITION = math.log(1e8), 1e10


class Evidence:
    """A least-squares SVM read as a Gaussian process, with its evidence and its error bars.

    The evidence is the marginal likelihood of y. The model is that y has the distribution N(b,
    σ²H), where H = K + diag(1 / (C sᵢ)) and sᵢ is the weight of row i. The intercept b has a flat
    prior, and σ² takes the value that maximises the evidence. Get one from `evidence` or
    `maximise_evidence`.

    See the guide `selection.md`.

    Args:
        instance: The formulation with its data. `evidence` builds it for you.

    Attributes:
        log_evidence: The natural logarithm of the evidence. Larger is better.
        C: The formulation's C.
        kernel: The kernel.
        sigma2: The signal variance σ². The noise variance is σ² / C for a row of weight 1.
        evaluations: How many settings were tried to find this one.
    """

    def __init__(self, instance: Instance) -> None:
        if type(instance.formulation) not in (LSSVM, LSSVR):
            raise InputError("the exact evidence is for LSSVM and LSSVR; for SVR use svr_evidence")
        if not instance.convex:
            raise InputError(
                f"the kernel {instance.data.kernel} is indefinite, so it is no covariance"
            )
        if not np.ptp(instance.y):
            raise InputError("y is constant, so the evidence grows without bound as σ² falls")
        n = instance.size
        require_memory(48.0 * n**2, f"the evidence on {n:,} rows", "use a sample of the rows")
        self._instance, self.kernel, self.evaluations = instance, instance.data.kernel, 1
        self.C = float(instance.formulation.C)  # type: ignore[attr-defined]
        covariance = np.ascontiguousarray(instance.gram.matrix())
        covariance.flat[:: n + 1] += 1 / (self.C * instance.s)
        try:
            self._factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise InputError(
                f"1/C is lost in the rounding of K: lower C{instance.data.advice}"
            ) from None
        centred = instance.y - instance.y.mean()
        self._to_ones, to_targets = linalg.cho_solve(
            (self._factor, True), np.column_stack([np.ones(n), centred])
        ).T
        total = self._to_ones.sum()
        self._coef = to_targets - self._to_ones * to_targets.sum() / total
        self.sigma2 = float(centred @ self._coef / (n - 1))
        self.log_evidence = float(
            -(n - 1) / 2 * (math.log(2 * math.pi * self.sigma2) + 1)
            - np.log(self._factor.diagonal()).sum()
            - math.log(total) / 2
        )

    def __repr__(self) -> str:
        return (
            f"Evidence(log_evidence={self.log_evidence:.6g}, C={self.C:.6g}, kernel={self.kernel})"
        )

    @cached_property
    def gradient(self) -> Floats:
        """The gradient of `log_evidence` in the logarithms of C and of the kernel's parameters.

        C comes first. Then come each gamma, length scale and multiplier in the kernel.
        """
        instance = self._instance
        inverse = np.tril(linalg.lapack.dpotri(self._factor, lower=True)[0])
        inverse += (
            np.tril(inverse, -1).T - np.outer(self._to_ones, self._to_ones) / self._to_ones.sum()
        )
        weights = (np.outer(self._coef, self._coef) / self.sigma2 - inverse) / 2
        by_kernel = by_log_scales(self.kernel, instance.data.rows[instance.kept], weights)
        return np.array([-(weights.diagonal() / (self.C * instance.s)).sum(), *by_kernel])

    @cached_property
    def solution(self) -> Solution:
        """The certified LS-SVM at this setting, which is the posterior mean."""
        return run(self._instance, Direct(), Goal()).solution()

    def predict(self, X: Rows, *, noise: bool = True) -> tuple[Floats, Floats]:
        """Predict with error bars.

        Args:
            X: The rows, with the same columns as in training. A precomputed kernel is refused.
            noise: Whether the standard deviation is that of a new observation y, which includes the
                noise. Otherwise it is that of f(x).

        Returns:
            The posterior mean at each row, and the standard deviation at each row.
        """
        if isinstance(self.kernel, Precomputed):
            raise InputError(
                "error bars need k(x, x) for new rows, which a precomputed kernel lacks"
            )
        mean, rows = self.solution.decision_function(X), self.kernel.rows(X)
        basis = self.kernel.basis(self._instance.data.rows[self._instance.kept])
        variance = np.full(len(mean), noise / self.C)
        for part in slices(len(mean), 256):
            across = basis.against(rows[part])
            explained = (linalg.solve_triangular(self._factor, across.T, lower=True) ** 2).sum(
                axis=0
            )
            from_intercept = (1 - across @ self._to_ones) ** 2 / self._to_ones.sum()
            prior = self.kernel.matrix(rows[part], rows[part]).diagonal()
            variance[part] += np.maximum(prior - explained, 0) + from_intercept
        return mean, np.sqrt(self.sigma2 * variance)


def evidence(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
) -> Evidence:
    """The marginal likelihood of a least-squares SVM, at a given C and kernel.

    It compares settings without held-out rows. Its time grows as the cube of the number of rows.

    See the guide `selection.md`.

    Args:
        formulation: An `LSSVM` or an `LSSVR`.
        X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed kernel,
            their Gram matrix.
        y: Each row's label, of two classes, or its target.
        kernel: A kernel object, or a function that returns the kernel matrix of two sets of rows.
            It must be positive semidefinite. None is `Linear()`.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.

    Returns:
        The evidence, which also predicts with error bars.

    Examples:
        >>> import numpy as np
        >>> from dualgap.formulations import LSSVR
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import evidence
        >>> X = np.linspace(-3, 3, 60)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=60)
        >>> found = evidence(LSSVR(C=100), X, y, kernel=RBF(0.3))
        >>> round(found.log_evidence, 1)
        46.3
        >>> mean, deviation = found.predict([[0], [10]])  # among the rows, and far from them
        >>> deviation.round(1).tolist()
        [0.1, 0.9]
    """
    return Evidence(pose(formulation, X, y, kernel, sample_weight))


def maximise_evidence(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None,
    *,
    kernel: KernelLike = None,
    sample_weight: ArrayLike | None = None,
    per_feature: bool = False,
) -> Evidence:
    """Choose a least-squares SVM's C and kernel parameters by maximising the evidence.

    The search starts from the values given, and moves C and each gamma, length scale and multiplier
    in the kernel. The maximum that it finds is a local one.

    See the guide `selection.md`.

    Args:
        formulation: An `LSSVM` or an `LSSVR`, whose C is the starting value.
        X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed kernel,
            their Gram matrix.
        y: Each row's label, of two classes, or its target.
        kernel: A kernel object, or a function that returns the kernel matrix of two sets of rows.
            It must be positive semidefinite. None is `Linear()`.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.
        per_feature: Whether to go on and learn a length scale for each feature. Each `RBF` in the
            kernel then becomes an `ARD`, and there must be at least one.

    Returns:
        The evidence at the maximum, with its `C`, `kernel` and `solution`.

    Examples:
        >>> import numpy as np
        >>> from dualgap.formulations import LSSVR
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import maximise_evidence
        >>> X = np.linspace(-3, 3, 60)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=60)
        >>> best = maximise_evidence(LSSVR(), X, y, kernel=RBF(1.0))
        >>> round((best.sigma2 / best.C) ** 0.5, 1)  # the noise's standard deviation
        0.1
    """
    best = _climb(evidence(formulation, X, y, kernel=kernel, sample_weight=sample_weight))
    if not per_feature:
        return best
    instance = best._instance
    stretched = one_scale_each(best.kernel, instance.data.rows.shape[-1])
    if stretched == best.kernel:
        raise InputError(
            f"per_feature needs an RBF kernel to give length scales to, got {best.kernel}"
        )
    start = Evidence(instance.under(instance.formulation, instance.data.with_kernel(stretched)))
    start.evaluations += best.evaluations
    return _climb(start)


def _climb(start: Evidence) -> Evidence:
    instance, best, count = start._instance, start, start.evaluations

    def descent(logs: Floats) -> tuple[float, Floats]:
        nonlocal best, count
        C, *values = np.exp(logs).tolist()
        data = (
            instance.data.with_kernel(with_scales(start.kernel, values))
            if values
            else instance.data
        )
        count += 1
        try:
            if C * instance.s.max() * data.gram.diagonal.max() > max(_WORST_CONDITION, opening):
                raise InputError("beyond float64")
            here = Evidence(instance.under(instance.formulation.with_parameters(C=C), data))
        except InputError:  # a wall, from which the line search backs away
            return -best.log_evidence / instance.size + 1, 0 * logs
        best = here if here.log_evidence > best.log_evidence else best
        return -here.log_evidence / instance.size, -here.gradient / instance.size

    opening = 1.001 * start.C * instance.s.max() * instance.data.gram.diagonal.max()
    logs = np.log([start.C, *(each.value for each in scales(start.kernel))])
    bounds = optimize.Bounds(logs - _REACH, logs + _REACH)
    options = {"maxiter": 300, "ftol": 1e-10, "gtol": 1e-6}
    if (
        optimize.minimize(
            descent, logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).status
        == 1
    ):
        warnings.warn(
            "the evidence was still rising after 300 steps", ConvergenceWarning, stacklevel=3
        )
    best.evaluations = count
    return best


def rank_kernels(
    formulation: Formulation,
    X: Rows,
    y: ArrayLike | None,
    *,
    kernels: Sequence[KernelLike],
    sample_weight: ArrayLike | None = None,
) -> list[Evidence]:
    """Maximise the evidence for each of several kernels, and sort them by it.

    See the guide `selection.md`.

    Args:
        formulation: An `LSSVM` or an `LSSVR`, whose C is the starting value.
        X: The training rows: an array, a sparse matrix or a DataFrame.
        y: Each row's label, of two classes, or its target.
        kernels: The kernels to compare. Their parameters are the starting values.
        sample_weight: A non-negative factor on each row's loss. None gives every row the weight 1.

    Returns:
        An `Evidence` for each kernel, best first.

    Examples:
        >>> import numpy as np
        >>> from dualgap.formulations import LSSVR
        >>> from dualgap.kernels import RBF, Linear
        >>> from dualgap.selection import rank_kernels
        >>> X = np.linspace(-3, 3, 60)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=60)
        >>> ranked = rank_kernels(LSSVR(), X, y, kernels=[Linear(), RBF(1.0)])
        >>> [type(each.kernel).__name__ for each in ranked]
        ['RBF', 'Linear']
    """
    found = [
        maximise_evidence(formulation, X, y, kernel=kernel, sample_weight=sample_weight)
        for kernel in kernels
    ]
    return sorted(found, key=lambda each: -each.log_evidence)
