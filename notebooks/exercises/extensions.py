"""The checks of notebooks 10 to 13: strings, spheres, losses, constraints and sensitivity."""

import cvxpy as cp
import numpy as np
from scipy import optimize

from dualgap import constraints, program, solve
from dualgap.analysis import sensitivity
from dualgap.formulations import CSVM, SVDD, Logistic
from dualgap.strings import Spectrum
from exercises.marking import Case, exercise
from exercises.samples import KERNELS, classifiers, labelled


@exercise("Count pairs of positions, one in each string, at which the substrings are equal.")
def spectrum():
    for a, b, length in (
        ("banana", "ananas", 2),
        ("banana", "ananas", 3),
        ("ab", "abc", 3),
        ("aaaa", "aaa", 2),
        ("xyz", "zx", 1),
        ("cat", "concatenate a cat", 2),
        ("abababab", "babab", 4),
    ):
        kernel = Spectrum(length, normalised=False)
        first, second = ([s[i : i + length] for i in range(len(s) - length + 1)] for s in (a, b))
        slips = {
            "The last substring of each was missed.": kernel([a[:-1]], [b[:-1]])[0, 0],
            "A substring counts as often as it occurs.": len(set(first) & set(second)),
            "Occurrences that overlap all count, and `str.count` skips them.": sum(
                map(b.count, first)
            ),
        }
        about = f"{a!r}, {b!r} and length {length}"
        yield Case(about, (a, b, length), kernel([a], [b])[0, 0], slips)


@exercise("The centre is a weighted mean of the rows, with weights that sum to 1.", tolerance=1e-4)
def centre():
    for seed, nu in enumerate((0.1, 0.3, 0.5)):
        X, c, radius2 = labelled(seed, features=2 + seed)[0], cp.Variable(2 + seed), cp.Variable()
        outside = cp.pos(cp.sum(cp.square(X - c[None]), axis=1) - radius2)
        cp.Problem(cp.Minimize(radius2 + cp.mean(outside) / nu)).solve(
            "CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11
        )
        solution = solve(SVDD(nu), X, solver="direct")
        slips = {
            "Divide by the sum of the coefficients.": solution.coef @ X,
            "That is the plain mean.": X.mean(axis=0),
        }
        yield Case(f"ν = {nu}", (solution, X), c.value, slips)


@exercise("α is −C times the slope of the loss, at the margin y f.", tolerance=1e-3)
def logistic_multipliers():
    for about, X, y, C, _ in classifiers():
        solution = solve(Logistic(C), X, y, gap=1e-10)
        alpha = y * solution.dual_point
        slips = {
            "The factor C is missing.": alpha / C,
            "The margin has the wrong sign.": C - alpha,
            "That is β.": y * alpha,
        }
        yield Case(about, (solution.decision_function(X), y, C), alpha, slips)


@exercise("Set the slope of exp(−m) + a m to zero, and put that m back in.")
def exponential_conjugate():
    for a in (np.array([0.2, 0.7]), np.array([1.0, 2.5, 9.0]), np.array([30, 0.01, 4, 0.5])):
        least = np.array(
            [optimize.minimize_scalar(lambda m, p=p: np.exp(-m) + p * m).fun for p in a]
        )
        slips = {
            "The loss's own value at that m is missing.": least - a,
            "The term a m has the wrong sign.": 2 * a - least,
        }
        yield Case(f"a = {a}", (a,), least, slips)


def _fair_solutions():
    # The last limit is too loose to bind, so its price is zero.
    for seed, (C, limit) in enumerate(((1.0, 0.02), (0.4, 0.1), (3.0, 0.05), (1.0, 5.0))):
        X, y = labelled(seed, 0.7)
        group = X[:, 0] > np.quantile(X[:, 0], 0.3 + 0.1 * seed)
        c = (group - group.mean()) / len(y)
        fair = CSVM(C).subject_to(lambda f, c, limit=limit: {"fair": c @ f <= limit})
        stated = program(fair, X, y, given={"c": c})
        stated.solve("CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11)
        yield limit, solve(fair, X, y, given={"c": c}, gap=1e-10), stated, y, c


@exercise(
    'Follow the tangent: start at the optimal value, with the slope −solution.multipliers["fair"].',
    tolerance=1e-4,
)
def least_value():
    new_limits = (0.2, 0.0, 0.15, 4.0)
    for (limit, solution, stated, *_), new in zip(_fair_solutions(), new_limits, strict=True):
        fall = constraints(stated)["fair"].dual_value * (new - limit)
        slips = {
            "A looser limit lowers the optimum.": stated.value + fall,
            "Add the optimal value itself.": -fall,
        }
        yield Case(
            f"a limit going from {limit} to {new}",
            (solution, limit, new),
            stated.value - fall,
            slips,
        )


@exercise("Solve β = αy − λc for α.", tolerance=1e-3)
def margin_multipliers():
    for limit, solution, stated, y, c in _fair_solutions():
        alpha, plain = constraints(stated)["margin"].dual_value, y * solution.dual_point
        slips = {
            "The constraint's part of β is still in there.": plain,
            "Check the sign of λc.": 2 * plain - alpha,
        }
        yield Case(f"a limit of {limit}", (solution, y, c), alpha, slips)


@exercise("See the first exercise on paper.")
def value_slope():
    for about, X, y, C, solution in classifiers(KERNELS):
        slope = sensitivity(solution, X, y).objective.parameters["C"]
        slips = {
            "The factor C goes when you differentiate.": C * slope,
            "A slack is never negative.": np.sum(1 - y * solution.decision_function(X)),
        }
        yield Case(about, (solution, X, y), slope, slips)


@exercise("Expand the square into three sums of kernel values, and take the root.")
def distance():
    for seed, kernel in enumerate(KERNELS):
        random = np.random.default_rng(seed)
        X, Z = random.normal(size=(9, 2)), random.normal(size=(3 + seed, 2))
        beta, a = random.normal(size=len(X)), random.normal(size=len(Z))
        # With features for all the points, w and its approximation are plain vectors.
        values, vectors = np.linalg.eigh(kernel(np.vstack([X, Z])))
        F = vectors * np.sqrt(values.clip(0))
        w, near = beta @ F[: len(X)], a @ F[len(X) :]
        length = np.linalg.norm(w - near)
        slips = {
            "That is its square.": length**2,
            "The cross term is subtracted.": np.linalg.norm(w + near),
        }
        yield Case(f"{kernel} and {len(Z)} centres", (kernel, X, beta, Z, a), length, slips)
