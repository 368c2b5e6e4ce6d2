"""Each exercise's inputs, expected values and usual slips. Where it can, dualgap gives the value."""

from itertools import islice

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import linalg, optimize, spatial, stats

from dualgap import certify, constraints, program, solve
from dualgap.analysis import sensitivity
from dualgap.formulations import CSVM, LSSVR, SVDD, EpsilonSVR, Logistic, NuSVR, SquaredHinge
from dualgap.kernels import RBF, Polynomial
from dualgap.problems import BoxQP
from dualgap.selection import leave_one_out
from dualgap.solvers import smo_steps
from dualgap.strings import Spectrum
from dualgap.svm import SVC
from exercises.marking import FORGOTTEN, Case, Unusable, as_array, exercise

PRICES = (0.3, 2.0, 7.0)


def labelled(seed, apart=1.0, features=2):
    random, y = np.random.default_rng(seed), np.resize([1.0, -1.0, 1.0], 25 + 3 * seed)
    return random.normal(size=(len(y), features)) + apart * y[:, None] + 0.5, y


def curve(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, (24 + 5 * seed, 1))
    return x, np.sin(x[:, 0]) + 1 + 0.3 * random.normal(size=len(x))


def classifiers():
    for seed, C in enumerate(PRICES):
        X, y = labelled(seed, 0.6, 2 + seed)
        yield f"{len(y)} rows with C = {C}", X, y, C, solve(CSVM(C), X, y, solver="direct")


@exercise(
    "Check the ½ before the norm, the factor C, the intercept, and that no slack can be negative.",
    tolerance=1e-3,
)
def soft_margin_value():
    for about, X, y, C, solution in classifiers():
        slips = {
            "The ½ before ‖w‖² is missing.": 2 * solve(CSVM(C / 2), X, y).certificate.primal,
            "C is not used.": solve(CSVM(1.0), X, y).certificate.primal,
            "The intercept b is missing.": solve(CSVM(C, intercept=False), X, y).certificate.primal,
        }
        yield Case(about, (X, y, C), solution.certificate.primal, slips)


@exercise("Each dashed line is 1/‖w‖ from the boundary.")
def width():
    for seed in range(3):
        X, y = labelled(seed, 3.0, 2 + seed)
        solution = solve(CSVM(np.inf), X, y, solver="direct")
        length = np.sqrt(2 * solution.certificate.primal)
        slips = {
            "That is from the boundary to one line.": 1 / length,
            "The norm should not be squared.": 2 / length**2,
        }
        yield Case(f"{len(y)} separable rows", (solution, X), 2 / length, slips)


@exercise("D is the sum of the α, less ½‖w‖², where w = Σ α y x.")
def dual_value():
    for (about, X, y, C, solution), share in zip(classifiers(), (0.4, 1, 0.7), strict=True):
        alpha = share * y * solution.coef
        value = certify(CSVM(C), X, y, coef=y * alpha).dual
        slips = {
            "The ½ before the quadratic term is missing.": 2 * value - alpha.sum(),
            "The quadratic term should be subtracted.": 2 * alpha.sum() - value,
            "The labels are missing from w.": alpha.sum() - np.sum((alpha @ X) ** 2) / 2,
        }
        yield Case(about, (alpha, X, y), value, slips)


@exercise("A free row has f = y exactly. Solve that for b.")
def intercept():
    for about, X, y, C, solution in classifiers():
        offsets = y - X @ X.T @ solution.coef
        slips = {
            "Rows at the bound are not on the margin: leave them out.": offsets[
                solution.support
            ].mean()
        }
        yield Case(about, (y * solution.coef, X, y, C), solution.intercept, slips)


def _inner_products(answer, X):
    F = as_array(answer(X))
    if F.ndim != 2 or len(F) != len(X):
        raise Unusable(
            f"you gave shape {F.shape}, and a row of features for each of {len(X)} rows was expected."
        )
    return F @ F.T


@exercise(
    "Those are inner products. Expand (xᵀz + 1)²: each of its six terms is a feature.",
    _inner_products,
)
def quadratic_features():
    for seed in range(3):
        X = labelled(seed)[0]
        plain = np.column_stack([X**2, X.prod(axis=1), X, np.ones(len(X))])
        slips = {
            "A term with the coefficient 2 needs √2 in its feature.": plain @ plain.T,
            "The constant feature is missing.": Polynomial(2)(X) - 1,
            "That is (xᵀz)², without the + 1.": (X @ X.T) ** 2,
        }
        yield Case(f"{len(X)} rows", (X,), Polynomial(2)(X), slips)


@exercise("Expand ‖a − b‖² into three inner products.")
def squared_distances():
    for seed in range(3):
        F = labelled(seed, features=2 + seed)[0]
        squares, K = spatial.distance.cdist(F, F, "sqeuclidean"), F @ F.T
        slips = {
            "The cross term needs its 2.": squares + K,
            "They should stay squared.": np.sqrt(squares),
        }
        yield Case(f"a {len(K)} × {len(K)} matrix", (K,), squares, slips)


def _steps():
    for seed, C in enumerate(PRICES):
        X, y = labelled(seed, 0.5)
        K, qp, beta = RBF(0.5)(X), CSVM(C).box_qp(y, np.ones(len(y))), 0 * y
        for number, step in enumerate(islice(smo_steps(K, qp), 12), 1):
            yield f"step {number} with C = {C}", beta, step, (K, y, qp.lower, qp.upper)
            beta = step.z


@exercise("t is the least of three numbers. Add it to β[i], and take it from β[j].")
def pair_step():
    for about, beta, (i, j, length, _, after), problem in _steps():
        K, y = problem[:2]
        direction = (after - beta) / length
        unclipped = direction @ (y - K @ beta) / (direction @ K @ direction)
        slips = {
            "The step has left the box.": beta + unclipped * direction,
            "It went the wrong way.": 2 * beta - after,
        }
        yield Case(about, (beta, i, j, *problem), after, slips)


@exercise("Take the maximum of g where β > lower, less its minimum where β < upper.")
def violation():
    for about, beta, step, problem in _steps():
        slips = {
            "A variable at a bound can move only one way.": np.ptp(problem[0] @ beta - problem[1])
        }
        yield Case(about, (beta, *problem), step.violation, slips)


@exercise("A free support vector lies exactly on an edge of the tube.")
def chosen_epsilon():
    for seed, nu in enumerate((0.2, 0.45, 0.6)):
        X, y = curve(seed)
        solution = solve(NuSVR(2.0, nu), X, y, kernel=RBF(1.0), solver="direct")
        residuals = y - solution.predict(X)
        slips = {
            "Residuals on the two edges cancel: take their sizes.": residuals[solution.free].mean(),
            "Rows at the bound are outside the tube.": np.abs(residuals[solution.support]).mean(),
        }
        yield Case(f"ν = {nu}", (solution, X, y), solution.variables["epsilon"], slips)


@exercise("Only rows at the bound move. The sign of β says on which side each one is.")
def pushed_out():
    for seed, C in enumerate(PRICES):
        X, y = curve(seed)
        solution = solve(EpsilonSVR(C, 0.15), X, y, kernel=RBF(1.0), solver="direct")
        residuals = y - solution.predict(X)
        moves = 100 * np.sign(residuals) * (np.abs(residuals) > 0.15 + 1e-7)
        slips = {
            "Rows below the tube must go down.": y + np.abs(moves),
            "Free support vectors are not outside.": y + 100 * np.sign(solution.coef),
            "They moved towards the tube.": y - moves,
        }
        yield Case(f"C = {C}", (solution, y), y + moves, slips)


def _joined(answer, K, y, C):
    found = answer(K, y, C)
    if not (isinstance(found, tuple | list) and len(found) == 2):
        raise Unusable(FORGOTTEN if found is None else "a pair was expected: `return beta, b`.")
    return np.append(as_array(found[0]), as_array(found[1]))


@exercise("The last entry is b. Border K + I/C with ones, and put a zero in the corner.", _joined)
def least_squares():
    for seed, C in enumerate(PRICES):
        (X, y), kernel = curve(seed), RBF(1.0)
        right, inverted = (
            solve(LSSVR(each), X, y, kernel=kernel, solver="direct") for each in (C, 1 / C)
        )
        slips = {"The ridge is 1/C, not C.": np.append(inverted.coef, inverted.intercept)}
        yield Case(f"C = {C}", (kernel(X), y, C), np.append(right.coef, right.intercept), slips)


@exercise("It is one of the three stationarity conditions.")
def coefficients():
    for seed, C in enumerate(PRICES):
        X, y = curve(seed)
        solution = solve(LSSVR(C), X, y, kernel=RBF(1.0), solver="direct")
        slips = {"Multiply by C; do not divide.": solution.coef / C**2}
        yield Case(f"C = {C}", (y - solution.predict(X), C), solution.coef, slips)


@exercise("For each class, sum the hinge of code × value over the machines, and take the least.")
def decode():
    for classes in (4, 5, 6):
        X, y = np.random.default_rng(classes).normal(size=(90, 2)), np.arange(90) % classes
        model = SVC(C=1000, gamma=2, multiclass="ecoc", decision_function_shape="ovo").fit(X, y)
        X = np.random.default_rng(0).normal(size=(200, 2))
        values, code = model.decision_function(X), model.code_
        margins = values[:, None] * code
        slips = {
            "That is Hamming decoding.": (margins < 0).sum(axis=2).argmin(axis=1),
            "Take the least loss, not the greatest.": np.maximum(1 - margins, 0)
            .sum(axis=2)
            .argmax(axis=1),
        }
        yield Case(f"{classes} classes", (values, code), model.predict(X), slips)


@exercise("Find the least distance d between two different rows. It corrects ⌊(d − 1)/2⌋.")
def correctable():
    two = np.array([[1], [-1]])
    for about, code, distance, errors in (
        ("Hadamard's code of order 8", linalg.hadamard(8)[:, 1:], 4, 1),
        ("one against the rest", 2 * np.eye(5, dtype=int) - 1, 2, 0),
        ("one machine, said 3 times", np.tile(two, 3), 3, 1),
        ("one machine, said 7 times", np.tile(two, 7), 7, 3),
        (
            "three words, two of them near",
            np.array([[1] * 11, [-1] * 11, [1] * 3 + [-1] * 8]),
            3,
            1,
        ),
    ):
        slips = {
            "With d/2 wrong machines there can be a tie.": distance // 2,
            "That is right only for even d.": distance // 2 - 1,
            "A row's distance from itself does not count.": -1,
            "That is the distance itself.": distance,
        }
        yield Case(about, (code,), errors, slips)


@exercise("Train without row i, predict row i, and average the squared errors.", tolerance=2e-3)
def brute_force():
    for seed, C in enumerate(PRICES):
        (X, y), kernel = curve(seed), RBF(0.5 + seed)
        error = leave_one_out(LSSVR(C), X, y, kernel=kernel).error[0]
        slips = {
            "That is the training error: row i was not left out.": np.mean(
                (solve(LSSVR(C), X, y, kernel=kernel).predict(X) - y) ** 2
            ),
            "Take the mean, not the sum.": error * len(y),
            "Leave out the square root.": np.sqrt(error),
        }
        yield Case(f"C = {C}", (C, X, y, kernel), error, slips)


@exercise("Keep the settings that score at least the best less `slack`. They are not in order.")
def simplest_C():
    results = {
        "param_C": np.array([100, 1, 10, 0.1, 3]),
        "mean_test_score": np.array([0.9375, 0.875, 1, 0.5, 0.96875]),
    }
    for slack, C in ((0.07, 3), (0, 10), (0.2, 1), (1, 0.1)):
        yield Case(f"a slack of {slack}", (results, slack), C, {"That is the best score's C.": 10})


def _dual_optimum(answer, C, K, y, s):
    problem = answer(C).dual(cp.psd_wrap(K), y, s)
    if not isinstance(problem, cp.Problem):
        raise Unusable(FORGOTTEN if problem is None else "a `cp.Problem` was expected.")
    if not problem.is_dcp():
        raise Unusable(
            "it is not convex. A dual maximises, and its quadratic terms are subtracted."
        )
    if "alpha" not in problem.var_dict or "balance" not in constraints(problem):
        raise Unusable('name the variable "alpha", and write the equality as `named(balance=...)`.')
    return problem.solve("CLARABEL")


def _box_optimum(answer, C, K, y, s):
    qp = answer(C).box_qp(y, s)
    if not isinstance(qp, BoxQP):
        raise Unusable(FORGOTTEN if qp is None else "a `BoxQP` was expected.")
    beta, (low, high) = cp.Variable(len(y)), np.clip([qp.lower, qp.upper], -1e5, 1e5)
    value = cp.quad_form(beta, cp.psd_wrap(K)) / 2 + qp.ridge @ beta**2 / 2 + qp.linear @ beta
    return -cp.Problem(cp.Minimize(value), [cp.sum(beta) == 0, beta >= low, beta <= high]).solve(
        "CLARABEL"
    )


def _squared_hinges():
    for seed, C in enumerate(PRICES):
        (X, y), kernel = labelled(seed, 0.8), RBF(0.2)
        s = np.random.default_rng(seed).uniform(0.3, 3, len(y))

        def optimum(formulation, weights, X=X, y=y, kernel=kernel):
            return solve(
                formulation, X, y, kernel=kernel, sample_weight=weights, gap=1e-8
            ).certificate.primal

        slips = {
            "The term in α² is twice too large.": optimum(SquaredHinge(C / 2), s),
            "The term in α² is half of what it should be.": optimum(SquaredHinge(2 * C), s),
            "The sample weights s are missing.": optimum(SquaredHinge(C), None),
            "Divide by the sample weights; do not multiply.": optimum(SquaredHinge(C), 1 / s),
            "The ½ before βᵀKβ is missing.": optimum(SquaredHinge(2 * C), s) / 2,
            "That is the plain hinge's dual.": optimum(CSVM(C), s),
            "That is the least-squares SVM: the multipliers have lost their sign.": optimum(
                LSSVR(2 * C), s
            ),
        }
        yield Case(
            f"C = {C} and unequal weights", (C, kernel(X), y, s), optimum(SquaredHinge(C), s), slips
        )


_AGAINST_THE_PRIMAL = (
    "Those are your dual's optimum and the primal's. If yours is higher, it lacks a constraint or a "
    "penalty; if lower, it has too much of one."
)


@exercise(_AGAINST_THE_PRIMAL, _dual_optimum)
def WithDual():
    return _squared_hinges()


@exercise(_AGAINST_THE_PRIMAL, _box_optimum)
def WithBox():
    return _squared_hinges()


@exercise("Count pairs of positions, one in each string, at which the substrings are equal.")
def spectrum():
    for a, b, length in (
        ("banana", "ananas", 2),
        ("banana", "ananas", 3),
        ("ab", "abc", 3),
        ("aaaa", "aaa", 2),
        ("xyz", "zx", 1),
    ):
        kernel, pieces = (
            Spectrum(length, normalised=False),
            [{s[i : i + length] for i in range(len(s) - length + 1)} for s in (a, b)],
        )
        slips = {
            "The last substring of each was missed.": kernel([a[:-1]], [b[:-1]])[0, 0],
            "A substring counts as often as it occurs.": len(pieces[0] & pieces[1]),
        }
        yield Case(
            f"{a!r}, {b!r} and length {length}", (a, b, length), int(kernel([a], [b])[0, 0]), slips
        )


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
    for a in (np.array([0.2, 0.7]), np.array([1.0, 2.5, 9.0])):
        least = np.array(
            [optimize.minimize_scalar(lambda m, p=p: np.exp(-m) + p * m).fun for p in a]
        )
        slips = {
            "The loss's own value at that m is missing.": least - a,
            "Check the sign of m.": 2 * a - least,
        }
        yield Case(f"a = {a}", (a,), least, slips)


def _fair_solutions():
    for seed, limit in enumerate((0.02, 0.1, 0.05)):
        X, y = labelled(seed, 0.7)
        c = ((X[:, 0] > 0.5) - np.mean(X[:, 0] > 0.5)) / len(y)
        fair = CSVM(1.0).subject_to(lambda f, c, limit=limit: {"fair": c @ f <= limit})
        stated = program(fair, X, y, given={"c": c})
        stated.solve("CLARABEL", tol_gap_rel=1e-11, tol_gap_abs=1e-11)
        yield limit, solve(fair, X, y, given={"c": c}, gap=1e-10), stated, y, c


@exercise(
    'Follow the tangent: start at the optimal value, with the slope −solution.multipliers["fair"].',
    tolerance=1e-4,
)
def least_value():
    for (limit, solution, stated, *_), new in zip(_fair_solutions(), (0.3, 0.0, 0.15), strict=True):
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
    for about, X, y, C, solution in classifiers():
        slope = sensitivity(solution, X, y).objective.parameters["C"]
        slips = {
            "The factor C goes when you differentiate.": C * slope,
            "A slack is never negative.": np.sum(1 - y * solution.decision_function(X)),
        }
        yield Case(about, (solution, X, y), slope, slips)


@exercise("Expand the square into three sums of kernel values, and take the root.")
def distance():
    for seed in range(3):
        random = np.random.default_rng(seed)
        X, Z, beta, a = (
            random.normal(size=shape) for shape in ((9, 2), (3 + seed, 2), 9, 3 + seed)
        )
        # The quadratic kernel's features are the products of two inputs.
        length = np.linalg.norm((X.T * beta) @ X - (Z.T * a) @ Z)
        slips = {
            "That is its square.": length**2,
            "The cross term is subtracted.": np.linalg.norm((X.T * beta) @ X + (Z.T * a) @ Z),
        }
        yield Case(f"{len(Z)} centres", (Polynomial(2, 1.0, 0.0), X, beta, Z, a), length, slips)


@exercise(
    "Use the sample variance (ddof=1), the factor 1/J + test/train, and J − 1 degrees of freedom."
)
def corrected_p():
    for J, train, test, shift in ((5, 70, 30, 1), (12, 400, 100, -1), (8, 50, 50, 0.3)):
        d = np.random.default_rng(J).normal(shift, size=J) / 100
        naive = stats.ttest_1samp(d, 0)
        p = 2 * stats.t.sf(abs(naive.statistic) / np.sqrt(1 + J * test / train), J - 1)
        slips = {
            "That test takes the splits as independent.": naive.pvalue,
            "Count both tails.": p / 2,
            "Take the size of t.": 2 - p,
        }
        yield Case(f"{J} splits", (d, train, test), p, slips)


@exercise("Average over the runs first, and then choose.")
def sparsest():
    frame = pd.DataFrame({
        "formulation": ["dense", "middle", "tiny"] * 2,
        "test_error": [0.10, 0.09, 0.30, 0.10, 0.15, 0.10],
        "support": [200, 60, 9, 200, 70, 11],
    })  # fmt: skip
    for slack, name in ((0.05, "middle"), (0.0, "dense"), (0.5, "tiny")):
        slips = {"That is the most accurate.": "dense", "Its mean error is too high.": "tiny"}
        yield Case(f"a slack of {slack}", (frame, slack), name, slips)
