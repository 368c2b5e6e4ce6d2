import numpy as np


def dual_value(alpha, X, y):
    w = X.T @ (alpha * y)
    return alpha.sum() - w @ w / 2


def intercept(alpha, X, y, C):
    free = (alpha > 1e-8 * C) & (alpha < (1 - 1e-8) * C)
    return np.mean(y[free] - X[free] @ X.T @ (alpha * y))
