import numpy as np


def slope_terms(X, Z, feature, gamma):
    differences = X[:, None, :] - Z[None, :, :]
    K = np.exp(-gamma * (differences**2).sum(axis=2))
    return 2 * gamma * differences[:, :, feature] * K


def laplacian(edges, count):
    joined = np.zeros((count, count))
    for j, k in edges:
        joined[j, k] = joined[k, j] = 1
    return np.diag(joined.sum(axis=1)) - joined


def emptying_price(X, y):
    beta = 2 * (y - y.mean())  # with w = 0, the best intercept is the mean
    return np.abs(beta @ X).max()
