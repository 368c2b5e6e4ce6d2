"""The checks of notebook 15, on prior knowledge as constraints."""

import numpy as np
from scipy.sparse import csgraph

from dualgap.kernels import RBF
from exercises.marking import Case, exercise


@exercise("By the chain rule, multiply k by the derivative of −γ‖x − z‖² by that feature of z.")
def slope_terms():
    random = np.random.default_rng(0)
    for rows, points, width, feature, gamma in (
        (5, 3, 3, 1, 0.3),
        (4, 4, 2, 0, 1.7),
        (3, 6, 4, 3, 0.15),
        (6, 2, 1, 0, 2.5),
    ):
        X, Z = random.normal(size=(rows, width)), random.normal(size=(points, width))
        kernel, nudge = RBF(gamma), 1e-5 * np.eye(width)[feature]
        expected = (kernel(X, Z + nudge) - kernel(X, Z - nudge)) / 2e-5
        slips = {
            "The sign is flipped, as in the derivative by x. Differentiate by z.": -expected,
            "The factor γ is missing.": expected / gamma,
            "The factor k(x, z) is missing.": expected / kernel(X, Z),
            "That is the transpose: give a row for each row of X.": expected.T,
        }
        about = f"{rows} rows, {points} points, feature {feature} and γ = {gamma}"
        yield Case(about, (X, Z, feature, gamma), expected, slips)


@exercise("Multiply one edge's square out, and see which four entries of L it adds to.")
def laplacian():
    for about, edges, count in (
        ("a triangle with a tail", [(0, 1), (2, 1), (0, 2), (2, 3)], 4),
        ("a star, and a last row with no edge", [(1, 0), (1, 2), (3, 1), (1, 4)], 6),
        ("two separate paths", [(4, 0), (0, 2), (1, 3), (5, 3), (6, 5)], 7),
    ):
        listed = np.zeros((count, count))
        listed[tuple(np.transpose(edges))] = 1
        joined = listed + listed.T
        expected = csgraph.laplacian(joined)
        slips = {
            "That only marks the edges. The squares also fill the diagonal.": joined,
            "The diagonal is missing: each edge adds 1 to it at both ends.": -joined,
            "The entries off the diagonal have the wrong sign.": np.abs(expected),
        }
        yield Case(about, (np.array(edges), count), expected, slips)


@exercise("With w = 0, find the best intercept, then β, and then the largest size of a pull.")
def emptying_price():
    random = np.random.default_rng(0)
    # The features are off centre, so that the intercept matters, and the strongest pulls either way.
    for rows, weights, offset in (
        (20, [0.5, -3.0, 1.0], 4.0),
        (31, [1.0, 0.0, -0.5, 0.0, 2.0], -2.0),
        (8, [-2.0, *[0.1] * 11], 1.0),
    ):
        X = random.normal(1.0, 1.5, (rows, len(weights)))
        y = X @ weights + offset + random.normal(size=rows)
        pulls = 2 * (rows - 1) * np.cov(X.T, y)[-1, :-1]
        slips = {
            "The intercept is missing: with w = 0 it is the mean of y.": np.abs(2 * y @ X).max(),
            "A pull counts by its size, whatever its sign.": pulls.max(),
            "Every pull must be within the price, so take the largest.": np.abs(pulls).min(),
            "The loss is a sum over the rows, and not a mean.": np.abs(pulls).max() / rows,
        }
        yield Case(f"{rows} rows of {len(weights)} features", (X, y), np.abs(pulls).max(), slips)
