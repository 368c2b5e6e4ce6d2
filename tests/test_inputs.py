import numpy as np
import pytest
from scipy import sparse
from support import sample

from dualgap import InfeasibleError, InputError, TooLargeError, solve
from dualgap.formulations import CSVM, LPSVR, LSSVM, EpsilonSVR, NuSVM
from dualgap.kernels import RBF, Polynomial, Precomputed, Sigmoid

X, y, _ = sample(rows=50)
HOLED = np.where(np.arange(50)[:, None] == 7, np.nan, X)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: solve(CSVM(), HOLED, y), "NaN, first in row 7"),
        (lambda: solve(CSVM(), sparse.csr_array(HOLED), y), "NaN, first in row 7"),
        (lambda: solve(EpsilonSVR(), X, HOLED[:, 0]), "y contains NaN"),
        (lambda: solve(CSVM(), X * 1e200, y), "above 1e100"),
        (lambda: solve(CSVM(), X * 1e40, y, kernel=Polynomial(5)), "overflow"),
        (lambda: solve(CSVM(), X, 0 * y), "only one class"),
        (lambda: solve(CSVM(), X, y, sample_weight=y), "only one class has a positive"),
        (lambda: solve(CSVM(), X, np.arange(50)), "50 classes"),
        (lambda: solve(CSVM(), X, y[1:]), "each of the 50 rows"),
        (lambda: solve(CSVM(), X[:, 0], y), "reshape"),
        (lambda: solve(CSVM(), X[:0], y[:0]), "no rows"),
        (lambda: solve(CSVM(), [["a"]] * 50, y), "real numbers"),
        (lambda: solve(CSVM(), X), "needs targets"),
        (lambda: solve(CSVM, X, y), "expected a formulation"),
        (lambda: solve(CSVM(), X, y, sample_weight=-y), "negative"),
        (lambda: CSVM(0), "C must be"),
        (lambda: CSVM(np.nan), "C must be"),
        (lambda: NuSVM(1.5), "nu must be"),
        (lambda: EpsilonSVR(1, -0.1), "epsilon must be"),
        (lambda: solve(CSVM(), X, y, gap=-1), "gap must be"),
        (lambda: solve(CSVM(), X, y, kernel="rbf"), "kernel object"),
        (lambda: solve(CSVM(), X, y, kernel=lambda a, b: 1.0), "must return a matrix"),
        (lambda: solve(CSVM(), X, y, kernel=Precomputed()), "square"),
        (lambda: solve(CSVM(), np.triu(X @ X.T), y, kernel=Precomputed()), "not symmetric"),
        (lambda: solve(CSVM(), X, y, solver="fastest"), "unknown solver"),
        (lambda: solve(CSVM(), X, y, solver="smo", side="primal"), "only to the CVXPY"),
        (lambda: solve(LPSVR(), X, y, solver="smo"), "box QP"),
        (
            lambda: solve(CSVM(), X, y, kernel=Sigmoid(), solver="clarabel"),
            "Sigmoid.* is indefinite",
        ),
        (lambda: solve(CSVM(), X, y).predict(X[:, 1:]), "trained on rows of shape"),
    ],
)
def test_the_cause_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_infeasible_nu_is_refused_before_any_kernel_value():
    def kernel(A, B):
        raise AssertionError("the kernel was called")

    with pytest.raises(InfeasibleError, match=r"largest feasible nu is 0\.2,"):
        solve(NuSVM(0.4), X, np.arange(50) < 5, kernel=kernel)


@pytest.mark.parametrize("solver", ["smo", "smo-textbook", "clarabel-primal", "osqp", "direct"])
@pytest.mark.parametrize("kernel", [None, RBF(1.0)])
def test_a_hard_margin_on_inseparable_data_is_refused(solver, kernel):
    with pytest.raises(InfeasibleError, match="not separable"):
        solve(CSVM(np.inf), np.r_[X, X[:1]], np.r_[y, 1 - y[:1]], kernel=kernel, solver=solver)


@pytest.mark.parametrize("solver", ["direct", "clarabel", "smo-textbook"])
def test_a_matrix_that_cannot_fit_is_refused_with_its_size(solver):
    rows = np.arange(1e6)
    with pytest.raises(TooLargeError, match=r"GB is free.*default solver"):
        solve(LSSVM(), rows[:, None], rows % 2, kernel=RBF(), solver=solver)
