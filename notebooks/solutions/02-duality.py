"""Paste these into 02-duality.ipynb, whose names they use."""


def dual_value(alpha, X, y):
    w = (alpha * y) @ X
    return alpha.sum() - w @ w / 2


def intercept(alpha, X, y, C):
    free = (alpha > 0) & (alpha < C)
    return np.mean(y[free] - X[free] @ ((alpha * y) @ X))
