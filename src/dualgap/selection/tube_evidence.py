"""C and ε for SVR, by iterative updates of an approximate evidence. Derived in docs/selection.md."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from dualgap._support.arrays import Floats, Rows, dot
from dualgap._support.resources import require_memory
from dualgap._support.threads import interruptible
from dualgap.core.goal import Goal
from dualgap.core.solution import Solution
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.formulations import EpsilonSVR
from dualgap.inputs.checks import check_number
from dualgap.kernels import KernelLike
from dualgap.solvers import SMO
from dualgap.solving import pose, run


@dataclass(frozen=True, eq=False)
class TubeEvidence:
    """The result of `svr_evidence`: an ε-SVR, with the C and ε that were chosen for it.

    See the guide `selection.md`.

    Attributes:
        C: The chosen price of the loss.
        epsilon: The chosen half-width ε of the tube, in the units of y.
        noise_rate: The rate c at which the noise's density falls outside the tube. The density of a
            residual r is exp(−c max(0, |r| − ε)) / (2ε + 2/c).
        log_evidence: The logarithm of the approximate evidence. Use it to compare kernels on the
            same data: larger is better.
        solution: The `Solution` of the SVR with this C and ε.
        history: The tuple (C, epsilon, log_evidence) of each fit, in order.
        converged: Whether the updates settled within `max_iter` fits.
    """

    C: float
    epsilon: float
    noise_rate: float
    log_evidence: float
    solution: Solution
    history: tuple[tuple[float, float, float], ...]
    converged: bool


def _expected_loss(residual: Floats, spread: Floats, epsilon: float) -> float:
    """Σ E(|r| − ε)₊ for r ~ N(residual, spread²)."""
    t = np.concatenate([residual - epsilon, -residual - epsilon]) / np.tile(spread, 2)
    return dot(
        np.tile(spread, 2), t * special.ndtr(t) + np.exp(-t * t / 2) / math.sqrt(2 * math.pi)
    )


def _fit_noise(residual: Floats, spread: Floats) -> tuple[float, float]:
    """The c and ε that maximise the expected log-likelihood of the residuals."""
    n = len(residual)

    def rate_and_cost(epsilon: float) -> tuple[float, float]:
        loss = max(_expected_loss(residual, spread, epsilon), 1e-300)
        rate = 2 * n / (loss + math.sqrt(loss * loss + 4 * n * epsilon * loss))
        return rate, rate * loss + n * math.log(2 * (epsilon + 1 / rate))

    widest = float(np.quantile(np.abs(residual), 0.95) + spread.mean())
    options = {"xatol": 1e-6 * widest}
    epsilon = optimize.minimize_scalar(
        lambda e: rate_and_cost(e)[1], bounds=(0, widest), options=options
    ).x
    return rate_and_cost(epsilon)[0], float(epsilon)


def svr_evidence(
    X: Rows,
    y: ArrayLike | None,
    *,
    kernel: KernelLike = None,
    max_iter: int = 100,
    rtol: float = 1e-2,
) -> TubeEvidence:
    """Choose C and ε for support vector regression, without held-out rows.

    It fits the SVR, updates C and ε from an approximation of the evidence (the marginal likelihood
    of y), and repeats until they settle. The kernel stays as given.

    See the guide `selection.md`.

    Args:
        X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed kernel,
            their Gram matrix.
        y: Each row's target.
        kernel: A kernel object, or a function that returns the kernel matrix of two sets of rows.
            It must be positive semidefinite. None is `Linear()`.
        max_iter: The most fits to make.
        rtol: The updates have settled once C changes by less than this share of itself, and ε by
            less than this share of the noise's scale, 1 / `noise_rate`.

    Returns:
        The chosen C and ε, and the SVR that has them.

    Examples:
        >>> import numpy as np
        >>> from dualgap.kernels import RBF
        >>> from dualgap.selection import svr_evidence
        >>> X = np.linspace(-3, 3, 60)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=60)
        >>> tuned = svr_evidence(X, y, kernel=RBF(0.3))
        >>> tuned.converged, round(tuned.epsilon, 1)
        (True, 0.2)
    """
    check_number("max_iter", max_iter, 1, closed="[")
    check_number("rtol", rtol)
    instance = pose(EpsilonSVR(), X, y, kernel, None)
    n, targets = instance.size, instance.y
    if not instance.convex or not np.ptp(targets):
        raise InputError("the evidence needs a positive semidefinite kernel, and targets that vary")
    require_memory(40.0 * n**2, f"the evidence on {n:,} rows", "use a sample of the rows, or SVRCV")
    K = instance.gram.matrix()
    K = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()  # b is free, so centre
    eigenvalues, vectors = interruptible(lambda: np.linalg.eigh(K))
    eigenvalues, shares = np.maximum(eigenvalues, 0), vectors**2

    deviation = float(targets.std())
    amplitude, rate, epsilon = (
        deviation**2 / (eigenvalues.mean() or 1.0),
        3 / deviation,
        deviation / 10,
    )
    history: list[tuple[float, float, float]] = []
    start, converged = None, False
    while len(history) < max_iter and not converged:
        C = amplitude * rate
        outcome = run(instance.under(EpsilonSVR(C, epsilon)), SMO(), Goal(), start)
        start, outputs = outcome.start, outcome.assessment.outputs
        curvature = rate**2 / (1 + epsilon * rate)
        signal = curvature * amplitude * eigenvalues
        log_evidence = (
            -outcome.certificate.primal / amplitude
            - n * math.log(2 * (epsilon + 1 / rate))
            - (np.log1p(signal).sum() + math.log(n * curvature / (2 * math.pi))) / 2
        )
        history.append((C, epsilon, float(log_evidence)))
        fitted_rate, determined = rate, signal / (1 + signal)
        spread = np.sqrt((shares @ determined + 1 / n) / curvature)
        rate, epsilon = _fit_noise(targets - outputs - outcome.answer.intercept, spread)
        amplitude = max(
            dot(outcome.answer.coef, outputs) / max(determined.sum(), 1e-12), amplitude / 10
        )
        # With no signal, or no noise, C heads for 0 or infinity and the model no longer changes.
        degenerate = determined.sum() < 1e-3 or rate * deviation > 1e5
        converged = bool(degenerate) or bool(
            abs(math.log(amplitude * rate / C)) < rtol
            and abs(epsilon - history[-1][1]) < rtol / rate
        )
    if complaint := outcome.complaint or (
        not converged and f"C and epsilon still change after {max_iter} fits"
    ):
        warnings.warn(complaint, ConvergenceWarning, stacklevel=2)
    C, epsilon, log_evidence = history[-1]
    return TubeEvidence(
        C, epsilon, fitted_rate, log_evidence, outcome.solution(), tuple(history), converged
    )
