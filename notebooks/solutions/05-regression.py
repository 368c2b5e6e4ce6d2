"""Paste these into 05-regression.ipynb, whose names they use."""


def chosen_epsilon(solution, X, y):
    return np.abs(y - solution.predict(X))[solution.free].mean()


def pushed_out(solution, y):
    moved = y.copy()
    moved[solution.bounded] += 100 * np.sign(solution.coef[solution.bounded])
    return moved
