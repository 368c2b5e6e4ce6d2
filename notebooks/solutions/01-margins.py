import cvxpy as cp
import numpy as np


def soft_margin_value(X, y, C):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    rules = [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi)), rules).solve()


def width(solution, X):
    return 2 / np.linalg.norm(X.T @ solution.coef)
