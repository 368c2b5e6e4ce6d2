"""The random streams, the training data, and kernels computed without the product."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from dualgap.kernels import RBF, Laplacian, Linear, Polynomial

ANCHOR_NORM = 0.5


class Dice:
    """A random stream. Each purpose has its own, so that a keyword changes no other choice."""

    PURPOSES = ("sample", "problem", "units", "spelling", "idle")

    def __init__(self, seed, purpose):
        self.rng = np.random.default_rng([seed, self.PURPOSES.index(purpose)])

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, options, shares=None):
        options = list(options)
        probabilities = None if shares is None else np.divide(shares, sum(shares))
        return options[self.rng.choice(len(options), p=probabilities)]

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def uniform(self, low, high, shape=None):
        return self.rng.uniform(low, high, shape)

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def size(self, low, high):
        """A log-uniform number of two digits."""
        return float(f"{np.exp(self.uniform(np.log(low), np.log(high))):.1e}")

    def subset(self, total, count):
        return np.sort(self.rng.choice(total, count, replace=False))


@dataclass(frozen=True)
class Kernel:
    """A kernel by its scikit-learn name."""

    name: str
    gamma: float = 1.0
    degree: int = 2

    @classmethod
    def draw(cls, dice):
        name = dice.pick(["linear", "rbf", "laplacian", "poly"], [4, 4, 1, 1])
        return cls(name, dice.size(0.1, 0.6), dice.integer(2, 3))

    def for_rows_in(self, unit):
        """The kernel with the same Gram matrix on rows in this unit, unless it is linear."""
        power = 1 if self.name == "laplacian" else 2
        return Kernel(self.name, self.gamma / unit**power, self.degree)

    def for_dualgap(self):
        if self.name == "linear":
            return Linear()
        if self.name == "poly":
            return Polynomial(self.degree, self.gamma, 1.0)
        return {"rbf": RBF, "laplacian": Laplacian}[self.name](self.gamma)

    def gram(self, rows):
        options = {"gamma": self.gamma, "degree": self.degree, "coef0": 1.0}
        return pairwise_kernels(rows, metric=self.name, filter_params=True, **options)

    def features(self, rows):
        if self.name == "linear":
            return rows
        values, vectors = np.linalg.eigh(self.gram(rows))
        kept = values > 1e-14 * values[-1]
        return vectors[:, kept] * np.sqrt(values[kept])


@dataclass(frozen=True)
class Sample:
    """Training data in standard units. `kind` is "binary", "classes" or "regression"."""

    kind: str
    outputs: int | None
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    kernel: Kernel
    anchor: np.ndarray  # the outputs of a model with no intercept and ‖w‖ = ANCHOR_NORM

    @classmethod
    def draw(cls, seed):
        dice = Dice(seed, "sample")
        kind = dice.pick(["binary", "classes", "regression"], [8, 1, 11])
        rows = dice.integer(8, 40)
        X = dice.normal(rows, dice.integer(2, 4))
        if dice.chance(0.1):
            X[-1] = X[0]
        signal = np.tanh(X @ dice.normal(X.shape[1], 3)) + 0.6 * dice.normal(rows, 3)
        outputs, y, target = _targets(dice, kind, signal)
        weights = dice.uniform(0.3, 2.0, rows) if dice.chance(0.5) else None
        kernel = Kernel.draw(dice)
        return cls(kind, outputs, X, y, weights, kernel, _rough_fit(kernel.gram(X), target))

    @property
    def s(self):
        return np.ones(len(self.X)) if self.weights is None else self.weights


def _targets(dice, kind, signal):
    """The number of outputs, y, and what the outputs should resemble."""
    if kind == "binary":
        y = np.where(signal[:, 0] > 0, 1.0, -1.0)
        y[:4] = [1, -1, 1, -1]  # both classes occur, and can seldom be separated
        return None, y, y
    if kind == "classes":
        y = signal.argmax(axis=1)
        y[:3] = [0, 1, 2]
        return 3, y, np.eye(3)[y] - 1 / 3
    outputs = dice.pick([None, 2, 3], [7, 2, 1])
    if outputs is None:
        return None, signal[:, 0], signal[:, 0]
    target = signal[:, :outputs]
    return outputs, (target if dice.chance(0.7) else signal[:, 0]), target


def _rough_fit(gram, target):
    coefficients = np.linalg.solve(gram + np.eye(len(gram)), target)
    fit = gram @ coefficients
    return fit * ANCHOR_NORM / np.sqrt(np.sum(coefficients * fit))
