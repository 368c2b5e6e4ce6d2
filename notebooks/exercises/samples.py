"""The data that the checks share. They vary in whatever a wrong formula might take for granted."""

import numpy as np

from dualgap import solve
from dualgap.formulations import CSVM
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial

PRICES = (0.3, 2.0, 7.0)
# Only the first has k(x, x) = 1.
KERNELS = (RBF(0.5), Polynomial(2, 0.2), 3 * Laplacian(0.4))
LINEAR = (Linear(),) * len(PRICES)


def labelled(seed, apart=1.0, features=2):
    """One class is twice the other, and neither is centred. Odd seeds swap the sides of both."""
    random, side = np.random.default_rng(seed), (-1) ** seed
    y = side * np.resize([1.0, -1.0, 1.0], 25 + 3 * seed)
    return random.normal(size=(len(y), features)) + apart * y[:, None] + side, y


def curve(seed):
    """Most targets are positive for an even seed, and negative for an odd one."""
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, (24 + 5 * seed, 1))
    return x, np.sin(x[:, 0]) + 0.7 * (-1) ** seed + 0.3 * random.normal(size=len(x))


def classifiers(kernels=LINEAR):
    """Each sample comes with its labels both ways round, which gives b both signs."""
    for seed, (C, kernel) in enumerate(zip(PRICES, kernels, strict=True)):
        X, labels = labelled(seed, 0.6, 2 + seed)
        for y in (labels, -labels):
            about = f"{np.sum(y > 0)} positive rows of {len(y)}, with C = {C}"
            yield about, X, y, C, solve(CSVM(C), X, y, kernel=kernel, solver="direct")


def curves():
    for seed, (C, kernel) in enumerate(zip(PRICES, KERNELS, strict=True)):
        yield f"{kernel} and C = {C}", *curve(seed), C, kernel
