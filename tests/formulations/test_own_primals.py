"""A primal is all that a user writes. Plain CVXPY on explicit features gives the expected values."""

import os
import pickle
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import primals
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from support import LINEAR, QUADRATIC, sample

from dualgap import (
    ConvergenceWarning,
    InfeasibleError,
    InputError,
    cross_check,
    explain,
    program,
    solve,
)
from dualgap.formulations import (
    CSVM,
    SVDD,
    EpsilonSVR,
    Logistic,
    QuadraticFormulation,
    SparseMixture,
    linear_model,
    named,
)
from dualgap.kernels import RBF, Linear
from dualgap.selection import FormulationCV, learn_kernel, path
from dualgap.solvers import Subspace
from dualgap.svm import FormulationRegressor

TRIALS = int(os.environ.get("DUALGAP_TRIALS", 400)) // 10


class Written(QuadraticFormulation):
    """`terms(w, f, y, s)` gives the whole objective and the constraints."""

    def __init__(self, terms, task="classification", **model):
        self.task, self._terms, self._model = task, terms, model

    def primal(self, F, y, s):
        w, f, model = linear_model(F, **self._model)
        value, rules = self._terms(w, f, y, s)
        return cp.Problem(cp.Minimize(value), [model, *rules])


def half(w):
    return cp.sum_squares(w) / 2


def by_plain_cvxpy(formulation, X, y, s, kernel, **given):
    F = (
        X
        if kernel == Linear()
        else np.linalg.cholesky(rbf_kernel(X, gamma=kernel.gamma) + 1e-13 * np.eye(len(X)))
    )
    problem = formulation.primal(F, y, s, **given)
    try:
        tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)
        return problem.solve("CLARABEL", max_step_fraction=0.9, **tight)
    except cp.SolverError:  # it stalls on a few exponential cones
        return problem.solve("SCS", eps=1e-9, max_iters=200_000)


def check(formulation, X, y, s, kernel, **given):
    expected = by_plain_cvxpy(formulation, X, y, s, kernel, **given)
    if np.isinf(expected):
        with pytest.raises(InfeasibleError, match="infeasible" if expected > 0 else "unbounded"):
            solve(formulation, X, y, kernel=kernel, sample_weight=s, given=given)
        return
    with warnings.catch_warnings():
        if abs(expected) < 1e-7:  # no gap is small relative to zero
            warnings.simplefilter("ignore", ConvergenceWarning)
        found = solve(formulation, X, y, kernel=kernel, sample_weight=s, given=given).certificate
    slack = 2e-7 * max(abs(expected), 1)
    assert found.dual - slack <= expected <= found.primal + slack


@pytest.mark.parametrize("name", primals.TERMS)
def test_risks_of_every_kind(name):
    formulation = primals.Primal(name)
    X, y, z = primals.noisy(formulation.task, 50)
    check(formulation, X, y, np.linspace(0.5, 2, 50), RBF(0.2), z=z)
    dual = program(formulation, X, y, kernel=RBF(0.2), given={"z": z}, side="dual").solve(
        "CLARABEL"
    )
    assert dual == pytest.approx(
        by_plain_cvxpy(formulation, X, y, np.ones(50), RBF(0.2), z=z), rel=1e-5
    )


def composed(seed):
    """One or two losses, a penalty, and up to two constraints."""
    random = np.random.default_rng(seed)
    X, target, _ = sample("regression", int(random.integers(12, 45)), seed=seed)
    task, n = random.choice(["classification", "regression"]), len(X)
    y = target if task == "regression" else np.where(target > np.median(target), 1.0, -1.0)
    a, c, z, some = (
        random.uniform(0.1, 0.9),
        10 ** random.uniform(-1, 1.3),
        random.normal(size=n),
        random.permutation(n)[:4],
    )
    picks = (
        random.choice(16, random.integers(1, 3)),
        random.integers(8),
        random.choice(11, random.integers(3), False),
    )

    def terms(w, f, y, s):
        r = y - f if task == "regression" else 1 - cp.multiply(y, f)
        xi, shared = cp.Variable(n), cp.Variable()
        losses = [
            lambda: (s @ cp.pos(r), []),
            lambda: (s @ cp.abs(r), []),
            lambda: (s @ cp.square(r), []),
            lambda: (s @ cp.huber(r, a), []),
            lambda: (s @ cp.maximum(r, -a * r, 3 * r - 2, -2 * r - 3), []),
            lambda: (s @ cp.square(cp.pos(cp.abs(r) - a)), []),
            lambda: (s @ xi, [xi >= r - a, xi >= -r, xi >= 0]),
            lambda: (s @ cp.square(xi), [xi == r]),
            lambda: (s @ cp.pos(cp.abs(r) - shared) + a * s.sum() * shared, []),
            lambda: (s @ cp.logistic(r) + s @ cp.logistic(-r), []),
            lambda: (5 * cp.norm(cp.multiply(s, r)), []),
            lambda: (5 * cp.max(cp.abs(r)), []),
            lambda: (cp.sum_largest(cp.abs(r), 5), []),
            lambda: (s @ cp.pos(cp.abs(r) + a / 10 * cp.norm(w) - 0.2), []),
            lambda: (s @ cp.abs(r) + a * cp.norm1(cp.diff(f)), []),
            lambda: (s @ cp.pos(r) + cp.quad_form(f, np.eye(n) / 5 + np.outer(z, z) / n), []),
        ]
        rules = [
            lambda: cp.abs(z @ f) <= a,
            lambda: z @ f == a,
            lambda: cp.sum(f) >= a * n,
            lambda: f[some[0]] == 0.3,
            lambda: f[some[:2]] >= f[some[2:]] + 0.1,
            lambda: cp.abs(f) <= 1 + a,
            lambda: cp.norm(w) <= 1 + 3 * a,
            lambda: cp.sum_squares(w) <= 2 + 9 * a,
            lambda: s @ cp.pos(r) <= a * s.sum(),
            lambda: cp.sum_squares(r) <= (a + 0.2) * n,
            lambda: r <= 2 * a,
        ]
        chosen = [losses[k]() for k in set(picks[0])]
        penalty = {0: cp.norm(w), 1: a * cp.sum(cp.square(w)), 2: cp.norm(w) ** 2 + cp.norm(w)}.get(
            picks[1], half(w)
        )
        own = [rule for _, its in chosen for rule in its]
        return penalty + c * sum(loss for loss, _ in chosen), own + [rules[k]() for k in picks[2]]

    kernel = Linear() if random.random() < 0.25 else RBF(random.uniform(0.2, 1))
    return (
        Written(terms, task, intercept=bool(random.random() < 0.8)),
        X,
        y,
        random.uniform(0.5, 2, n),
        kernel,
    )


@pytest.mark.parametrize("seed", range(TRIALS))
def test_random_risks_and_constraints_equal_plain_cvxpy(seed):
    check(*composed(seed))


@pytest.mark.parametrize(
    "formulation", [*QUADRATIC, *LINEAR, CSVM(np.inf), SVDD(0.3), SparseMixture()], ids=repr
)
def test_the_classic_forms_as_a_primal_alone(formulation):
    X, y, weights = sample(formulation.task)
    options, bare = {"kernel": RBF(1.0), "sample_weight": weights}, primals.alone(formulation)
    expected, found = (solve(each, X, y, **options, gap=1e-7) for each in (formulation, bare))
    assert found.certificate.primal == pytest.approx(expected.certificate.primal, rel=3e-7)
    assert np.setxor1d(found.bounded, expected.bounded).size <= 1
    assert cross_check(bare, X, y, **options).agree


def test_several_outputs():
    X, y, _ = sample("regression")
    both = Written(
        lambda w, f, y, s: (half(w) + cp.sum(cp.pos(cp.abs(y - f) - 0.1)), []),
        "regression",
        outputs=2,
    )
    targets = np.column_stack([y, X[:, 1]])
    apart = [
        solve(EpsilonSVR(), X, each, kernel=RBF(0.5), gap=1e-9).predict(X) for each in targets.T
    ]
    together = solve(both, X, targets, kernel=RBF(0.5), gap=1e-9).predict(X)
    np.testing.assert_allclose(together, np.transpose(apart), atol=1e-3)
    np.testing.assert_allclose(
        FormulationRegressor(both, gamma=0.5).fit(X, targets).predict(X), together, atol=1e-2
    )

    def bands(w, f, y, s):
        r = y[:, None] - f
        return half(w) + cp.sum(cp.abs(r) + r @ np.diag([-0.6, 0.6])), [f[:, 0] + 0.5 <= f[:, 1]]

    check(Written(bands, "regression", outputs=2), X, y, np.ones(60), RBF(0.5))


def test_softmax_on_three_classes():
    from sklearn.linear_model import LogisticRegression

    def softmax(w, f, y, s):
        return half(w) + cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(
            cp.multiply(np.eye(3)[y.astype(int)], f)
        ), []

    X, y, _ = sample(classes=3)
    solution, peer = (
        solve(Written(softmax, outputs=3), X, y, gap=1e-9),
        LogisticRegression(tol=1e-10).fit(X, y),
    )
    np.testing.assert_allclose(
        np.diff(solution.decision_function(X)), np.diff(peer.decision_function(X)), atol=1e-3
    )
    np.testing.assert_array_equal(solution.predict(X), peer.predict(X))


def mean_of_one(f):
    return {"mean": cp.sum(f) >= f.size}


def test_subject_to():
    X, y, _ = sample()
    formulation, options = CSVM(1.0).subject_to(mean_of_one), {"kernel": RBF(1.0)}
    solution = pickle.loads(pickle.dumps(solve(formulation, X, y, **options)))
    same = Written(lambda w, f, y, s: (half(w) + cp.sum(primals.hinge(y, f)), [cp.sum(f) >= 60]))
    expected = by_plain_cvxpy(same, X, 2.0 * y - 1, np.ones(60), RBF(1.0))
    assert solution.certificate.primal == pytest.approx(expected, rel=1e-6)
    assert solution.multipliers["mean"] > 0
    assert solution.decision_function(X).mean() >= 1 - 1e-8
    assert cross_check(formulation, X, y, **options).agree
    assert path(formulation, X, y, **options, C=[0.5, 1.0]).objective[1] == pytest.approx(
        expected, rel=1e-6
    )
    twice = Logistic().subject_to(lambda f, z: z @ f == 0).subject_to(lambda b: b >= 0.5)
    solution = solve(twice, X, y, **options, given={"z": X[:, 0]})
    assert solution.intercept >= 0.5 - 1e-8
    assert solution.decision_function(X) @ X[:, 0] == pytest.approx(0, abs=1e-6)
    assert (
        FormulationCV(twice, {"C": [1, 2]}, gamma=1.0, cv=2).fit(X, y, z=X[:, 0]).best_score_ > 0.3
    )


def test_a_plain_class_has_a_path():
    class Plain(QuadraticFormulation):
        task = "classification"

        def __init__(self, cost=1.0):
            self.cost = cost

        def primal(self, F, y, s):
            w, _, _ = linear_model(F, intercept=False)
            return cp.Problem(cp.Minimize(half(w) + self.cost * s @ primals.hinge(y, F @ w)), [])

    X, y, _ = sample()
    found = path(Plain(), X, y, kernel=RBF(1.0), cost=[1.0, 3.0])
    expected = path(CSVM(intercept=False), X, y, kernel=RBF(1.0), C=[1.0, 3.0])
    np.testing.assert_allclose(found.objective, expected.objective, rtol=2e-6)
    assert cross_check(Plain(), X, y, kernel=RBF(1.0)).agree
    assert "Plain(cost=3.0)" in repr(found.solutions[1])


def test_kernels_are_learned_for_a_derived_dual():
    X, y, _ = sample()
    kernels = [RBF(0.1), RBF(3.0)]
    expected = learn_kernel(CSVM(), X, y, kernels=kernels).certificate.primal
    for solver in ("smo", "clarabel"):
        found = learn_kernel(primals.alone(CSVM()), X, y, kernels=kernels, solver=solver, gap=1e-5)
        assert found.certificate.primal == pytest.approx(expected, rel=2e-5)


def unbounded(w, f, y, s):
    rho = cp.Variable(name="rho")
    return half(w) + s @ cp.pos(rho - cp.multiply(y, f)) - 2 * s.sum() * rho, []


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        (lambda w, f, y, s: (half(w) - cp.sum(cp.abs(f)), []), InputError, r"not convex.*abs\(f\)"),
        (lambda w, f, y, s: (half(w) + cp.sum(cp.sqrt(cp.abs(f))), []), InputError, r"not convex.*abs\(f\)"),
        (lambda w, f, y, s: (half(w), named(far=cp.norm(f) >= 1)), InputError, "not convex.*far"),
        (lambda w, f, y, s: (cp.norm1(w) + cp.sum_squares(f), []), InputError, r"norm1\(w\).*cannot express"),
        (lambda w, f, y, s: (half(w), [w >= 0]), InputError, "0.0 <= w.*cannot express"),
        (lambda w, f, y, s: (half(w), named(high=f >= 1, low=f <= 0, idle=f <= 9)), InfeasibleError,
         "infeasible.*high, low$"),
        (lambda w, f, y, s: (half(w), named(margin=cp.multiply(y, f) >= 1)), InfeasibleError, "infeasible.*margin"),
        (unbounded, InfeasibleError, "unbounded.*rho"),
    ],
)  # fmt: skip
def test_a_primal_that_cannot_be_solved_is_told_which_term(terms, error, message):
    X, y, _ = sample(rows=200)
    kernel = RBF(0.5) if "cannot express" in message else None  # the linear kernel can
    with pytest.raises(error, match=message):
        solve(Written(terms), X, y, kernel=kernel)


def test_given_columns_are_checked_and_sliced():
    formulation = primals.Primal("hinge, three moments")
    X, y, z = primals.noisy("classification", 60)
    for given, message in (
        ({}, "needs the column 'z'"),
        ({"z": z[1:]}, "'z' must have a row"),
        ({"z": z, "u": z}, "no given column 'u'"),
        ({"z": z * np.nan}, "NaN"),
    ):
        with pytest.raises(InputError, match=message):
            solve(formulation, X, y, given=given)
    weights = np.arange(60) % 3 > 0
    whole = solve(formulation, X, y, given={"z": z}, sample_weight=weights)
    part = solve(formulation, X[weights], y[weights], given={"z": z[weights]})
    assert whole.certificate.primal == part.certificate.primal
    assert solve(CSVM(), X, y, given={}).converged


def test_a_missing_column_is_named_though_the_primal_takes_any_others():
    class Grouped(Logistic):
        def primal(self, F, y, s, group, **others):
            return super().primal(F, y, s * group)

    X, y, _ = sample(rows=20)
    with pytest.raises(InputError, match="needs the column 'group'"):
        solve(Grouped(), X, y, given={"gruop": np.ones(20)})


@pytest.mark.parametrize("name", ["hinge, three moments", "exponential", "logistic, fair"])
def test_an_answer_cut_short_still_has_true_bounds(name, tmp_path):
    formulation = primals.Primal(name)
    X, y, z = primals.noisy(formulation.task, 150)
    options = {"kernel": RBF(0.2), "given": {"z": z}}
    optimum = solve(formulation, X, y, **options).certificate
    for limit in ({"max_iter": 1}, {"max_time": 0.0}):
        with pytest.warns(ConvergenceWarning, match="limit was reached"):
            found = solve(
                formulation, X, y, **options, **limit, checkpoint=tmp_path / "run"
            ).certificate
        assert found.dual <= optimum.primal
        assert found.primal >= optimum.dual


@dataclass(frozen=True)
class Homework(QuadraticFormulation):
    """The squared hinge, whose dual has a ridge of ¼."""

    ridge: float
    task = "classification"

    def primal(self, F, y, s):
        w, f, model = linear_model(F)
        return cp.Problem(cp.Minimize(half(w) + s @ cp.square(primals.hinge(y, f))), [model])

    def dual(self, K, y, s):
        alpha = cp.Variable(len(y), name="alpha", nonneg=True)
        value = (
            cp.sum(alpha)
            - cp.quad_form(cp.multiply(y, alpha), K) / 2
            - self.ridge * cp.sum_squares(alpha)
        )
        return cp.Problem(cp.Maximize(value), named(balance=y @ alpha == 0))


def test_a_dual_by_hand_is_checked_against_the_derived_one():
    X, y, _ = sample()
    assert cross_check(Homework(0.25), X, y, kernel=RBF(1.0)).agree
    wrong = cross_check(Homework(0.5), X, y, kernel=RBF(1.0)).to_frame()
    assert set(wrong.index[wrong.status == "DISAGREES"]) == {"clarabel-dual", "osqp-dual"}
    shown = explain(Homework(0.5), X, y)
    assert shown.objective == "Σᵢ αᵢ − Σᵢ αᵢ²/(4sᵢ) − ½ βᵀKβ"
    assert shown.constraints == ("βᵢ = yᵢαᵢ", "αᵢ ≥ 0", "Σᵢ yᵢαᵢ = 0")
    assert shown.latex.isascii()


@pytest.mark.parametrize("name", ["hinge, three moments", "exponential", "logistic, fair"])
def test_a_checkpoint_holds_the_answer_and_is_resumed_from(name, tmp_path):
    formulation, file = primals.Primal(name), tmp_path / "run"
    X, y, z = primals.noisy(formulation.task, 150)
    options = {"kernel": RBF(0.2), "given": {"z": z}, "checkpoint": file}
    first = solve(formulation, X, y, **options)
    with np.load(file) as stored:
        np.testing.assert_array_equal(stored["coef"], first.coef[first.coef != 0])
    starts = []

    def resumed(task):
        starts.append(task.start)
        return Subspace()(task)

    assert solve(formulation, X, y, **options, solver=resumed).converged
    np.testing.assert_array_equal(starts[0], first.coef)
