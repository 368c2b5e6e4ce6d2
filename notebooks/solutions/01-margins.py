"""Paste these into 01-margins.ipynb, whose names they use."""


def soft_margin_value(X, y, C):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(y, X @ w + b))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(hinge))).solve()


def width(solution, X):
    return 2 / np.linalg.norm(solution.coef @ X)
