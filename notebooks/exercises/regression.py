"""The checks of notebooks 5 and 6: tubes and least squares."""

import numpy as np

from dualgap import solve
from dualgap.formulations import LSSVR, EpsilonSVR, NuSVR
from exercises.marking import FORGOTTEN, Case, Unusable, as_array, exercise
from exercises.samples import curves


@exercise("A free support vector lies exactly on an edge of the tube.")
def chosen_epsilon():
    for (_, X, targets, C, kernel), nu in zip(curves(), (0.45, 0.6, 0.2), strict=True):
        for y in (targets, -targets):  # so that each free row is seen on both edges
            solution = solve(NuSVR(C / 10, nu), X, y, kernel=kernel, solver="direct")
            residuals = y - solution.predict(X)
            slips = {
                "Residuals on the two edges cancel: take their sizes.": np.mean(
                    residuals[solution.free]
                ),
                "Rows at the bound are outside the tube.": np.abs(
                    residuals[solution.support]
                ).mean(),
            }
            epsilon = solution.variables["epsilon"]
            yield Case(f"{kernel} and ν = {nu}", (solution, X, y), epsilon, slips)


@exercise("Only rows at the bound move. The sign of β says on which side each one is.")
def pushed_out():
    for about, X, y, C, kernel in curves():
        solution = solve(EpsilonSVR(C, 0.15), X, y, kernel=kernel, solver="direct")
        residuals = y - solution.predict(X)
        moves = 100 * np.sign(residuals) * (np.abs(residuals) > 0.15 + 1e-7)
        slips = {
            "Rows below the tube must go down.": y + np.abs(moves),
            "Free support vectors are not outside.": y + 100 * np.sign(solution.coef),
            "They moved towards the tube.": y - moves,
        }
        yield Case(about, (solution, y), y + moves, slips)


def _pair(answer, K, y, C):
    found = answer(K, y, C)
    if not (isinstance(found, tuple | list) and len(found) == 2):
        raise Unusable(FORGOTTEN if found is None else "a pair was expected: `return beta, b`.")
    return {"β": as_array(found[0]).squeeze(), "b": as_array(found[1]).squeeze()}


@exercise("Border K + I/C with ones, and put a zero in the corner. The last unknown is b.", _pair)
def least_squares():
    for about, X, y, C, kernel in curves():
        right, inverted = (
            solve(LSSVR(each), X, y, kernel=kernel, solver="direct") for each in (C, 1 / C)
        )
        slips = {"The ridge is 1/C, not C.": {"β": inverted.coef, "b": inverted.intercept}}
        yield Case(about, (kernel(X), y, C), {"β": right.coef, "b": right.intercept}, slips)


@exercise("It is one of the three stationarity conditions.")
def coefficients():
    for about, X, y, C, kernel in curves():
        solution = solve(LSSVR(C), X, y, kernel=kernel, solver="direct")
        slips = {"Multiply by C; do not divide.": solution.coef / C**2}
        yield Case(about, (y - solution.predict(X), C), solution.coef, slips)
