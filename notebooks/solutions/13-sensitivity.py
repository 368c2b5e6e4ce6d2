import numpy as np


def value_slope(solution, X, y):
    return np.maximum(1 - y * solution.decision_function(X), 0).sum()


def distance(kernel, X, beta, Z, a):
    cross = a @ kernel(Z, X) @ beta
    return np.sqrt(beta @ kernel(X, X) @ beta - 2 * cross + a @ kernel(Z, Z) @ a)
