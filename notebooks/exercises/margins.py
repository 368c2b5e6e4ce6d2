"""The checks of notebooks 1 to 4: margins, duality, kernels and SMO."""

from itertools import islice

import numpy as np
from scipy import spatial

from dualgap import certify, solve
from dualgap.formulations import CSVM
from dualgap.kernels import RBF, Polynomial
from dualgap.solvers import smo_steps
from exercises.marking import Case, Unusable, as_array, exercise
from exercises.samples import KERNELS, PRICES, classifiers, labelled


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
    for seed, C in enumerate((np.inf, 0.05, 2.0)):
        X, y = labelled(seed, 3.0 / (1 + seed) ** 2, 2 + seed)
        solution, axes = solve(CSVM(C), X, y, solver="direct"), np.eye(X.shape[1])
        length = np.linalg.norm(solution.decision_function(axes) - solution.intercept)
        slips = {
            "That is from the boundary to one line.": 1 / length,
            "The norm should not be squared.": 2 / length**2,
        }
        yield Case(f"{len(y)} rows with C = {C}", (solution, X), 2 / length, slips)


@exercise("D is the sum of the α, less ½‖w‖², where w = Σ α y x.")
def dual_value():
    for number, (about, X, y, C, solution) in enumerate(classifiers()):
        # Shares that sum to 1 in each class are feasible, and far from optimal.
        shares = np.random.default_rng(number).uniform(size=len(y))
        shares /= np.where(y > 0, shares[y > 0].sum(), shares[y < 0].sum())
        alpha = y * solution.coef if number % 2 else C * shares
        value = certify(CSVM(C), X, y, coef=y * alpha).dual
        slips = {
            "The ½ before the quadratic term is missing.": 2 * value - alpha.sum(),
            "The quadratic term should be subtracted.": 2 * alpha.sum() - value,
            "The labels are missing from w.": alpha.sum() - np.sum((alpha @ X) ** 2) / 2,
        }
        yield Case(about, (alpha, X, y), value, slips)


def _free_in_one_class():
    """The lone row is at the bound, and two rows of the other class share its pull."""
    X, C = np.array([[-0.5, 0.2], [5.0, 0.0], [1.5, 1.0], [1.5, -1.0]]), 0.2
    for side in (1.0, -1.0):
        y = side * np.array([-1, 1, 1, 1])
        about = f"4 rows, of which the free ones all have y = {side:+.0f}"
        yield about, X, y, C, solve(CSVM(C), X, y, solver="direct")


@exercise("A free row has f = y exactly. Solve that for b.")
def intercept():
    at_bound = "Rows at the bound are not on the margin: leave them out."
    rounded = "An α that misses its bound only by rounding is not free."
    for about, X, y, C, solution in (*classifiers(), *_free_in_one_class()):
        alpha, b = y * solution.coef, solution.intercept
        offsets = y - X @ X.T @ solution.coef
        slips = {at_bound: offsets[solution.support].mean(), rounded: b}
        yield Case(about, (alpha, X, y, C), b, slips)
        blurred = np.clip(alpha, 1e-14 * C, (1 - 1e-14) * C)
        yield Case(f"{about}, and rounding in α", (blurred, X, y, C), b, {rounded: offsets.mean()})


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


def _grams_and_distances():
    for seed in range(2):
        F = labelled(seed, features=2 + seed)[0]
        squares = spatial.distance.cdist(F, F, "sqeuclidean")
        yield "the linear kernel", F @ F.T, squares
        yield "an RBF kernel", RBF(0.3)(F), 2 - 2 * np.exp(-0.3 * squares)
        products = np.array([np.outer(x, x).ravel() for x in F])
        squares = spatial.distance.cdist(products, products, "sqeuclidean")
        yield "a quadratic kernel", (F @ F.T) ** 2, squares


@exercise("Expand ‖a − b‖² into three inner products.")
def squared_distances():
    for about, K, squares in _grams_and_distances():
        slips = {
            "The cross term needs its 2.": squares + K,
            "They should stay squared.": np.sqrt(squares),
            "Not every kernel has ones on its diagonal.": 2 - 2 * K,
        }
        yield Case(f"{about} on {len(K)} rows", (K,), squares, slips)


def _steps():
    for seed, (C, kernel) in enumerate(zip(PRICES, KERNELS, strict=True)):
        X, y = labelled(seed, 0.5)
        K, qp, beta = kernel(X), CSVM(C).box_qp(y, np.ones(len(y))), 0 * y
        for number, step in enumerate(islice(smo_steps(K, qp), 25), 1):
            about = f"step {number} with {kernel} and C = {C}"
            yield about, beta, step, (K, y, qp.lower, qp.upper)
            beta = step.z


def _new_point(answer, beta, *rest):
    before = beta.copy()
    found = as_array(answer(beta, *rest))
    if not np.array_equal(beta, before):
        raise Unusable("it changed the β that it was given. Work on `beta.copy()`.")
    return found


@exercise("t is the least of three numbers. Add it to β[i], and take it from β[j].", _new_point)
def pair_step():
    for about, beta, step, (K, y, lower, upper) in _steps():
        i, j = step[:2]
        direction = np.eye(len(y))[i] - np.eye(len(y))[j]
        descent, eta = direction @ (y - K @ beta), direction @ K @ direction
        rise, fall = upper[i] - beta[i], beta[j] - lower[j]
        lengths = {
            "The step has left the box.": descent / eta,
            "β[j] has fallen below its bound.": min(descent / eta, rise),
            "β[i] has risen above its bound.": min(descent / eta, fall),
            "η = 2 − 2K[i, j] only if the diagonal of K is all ones.": min(
                descent / (2 - 2 * K[i, j]), rise, fall
            ),
            "It went the wrong way.": -min(descent / eta, rise, fall),
        }
        slips = {hint: beta + length * direction for hint, length in lengths.items()}
        yield Case(about, (beta, i, j, K, y, lower, upper), step.z, slips)


@exercise("Take the maximum of g where β > lower, less its minimum where β < upper.")
def violation():
    one_way = "A variable at a bound can move only one way."
    negative = "v is negative when every pair would make things worse."
    for about, beta, step, (K, y, lower, upper) in _steps():
        slips = {one_way: np.ptp(K @ beta - y), negative: step.violation}
        yield Case(about, (beta, K, y, lower, upper), step.violation, slips)
    # With K = I and β = y/4, the gradient is −¾ where β can fall and ¾ where it can rise.
    y = np.array([1.0, -1.0, -1.0, 1.0])
    arguments = (y / 4, np.eye(4), y, np.minimum(y / 4, 0), np.maximum(y / 4, 0))
    yield Case("an optimum with no free row", arguments, -1.5, {one_way: 1.5, negative: 0})
