import numpy as np


def chosen_epsilon(solution, X, y):
    return np.abs(y - solution.predict(X))[solution.free].mean()


def pushed_out(solution, y):
    # A refit does not change: these rows still pull with the force C, so the KKT conditions hold.
    moved = y.copy()
    moved[solution.bounded] += 100 * np.sign(solution.coef[solution.bounded])
    return moved
