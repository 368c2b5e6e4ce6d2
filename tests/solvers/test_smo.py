import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from support import QUADRATIC, needs_shared, sample, shared

from dualgap import ConvergenceWarning, solve
from dualgap.formulations import CSVM, LSSVM, EpsilonSVR, NuSVR
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial, Precomputed
from dualgap.solvers import SMO


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("formulation", QUADRATIC, ids=repr)
def test_matches_clarabel_on_random_problems(formulation, seed):
    X, y, weights = sample(formulation.task, rows=40 + 9 * seed, features=2 + seed, seed=seed)
    X[:5] = X[5:10]
    kernel = [RBF(0.4), Polynomial(2, 0.5, 1.0), Laplacian(0.3)][seed % 3]
    ours, theirs = (
        solve(formulation, X, y, kernel=kernel, sample_weight=weights, solver=solver, gap=1e-8)
        for solver in ("smo", "clarabel")
    )
    assert ours.certificate.primal == pytest.approx(theirs.certificate.dual, rel=2e-8)


@pytest.mark.parametrize("formulation", QUADRATIC, ids=repr)
@pytest.mark.parametrize(
    "options", [{}, {"solver": SMO(shrinking=False)}, {"memory_mb": 0.5}], ids=str
)
def test_decomposition_with_duplicates_is_right_by_an_outside_gram_matrix(formulation, options):
    X, y, weights = sample(formulation.task, rows=2600, features=3)
    X, y = X.round(1), y.round(1)
    X[1300:], y[1500:] = X[:1300], y[200:1300]
    solution = solve(formulation, X, y, kernel=RBF(0.5), sample_weight=weights, **options)
    outputs = rbf_kernel(X, gamma=0.5) @ solution.coef
    kept, targets = weights > 0, y if formulation.task == "regression" else 2.0 * y - 1
    norm2, given = solution.coef @ outputs, (targets[kept], weights[kept])
    primal = formulation.primal_value(norm2, outputs[kept] + solution.intercept, *given)
    primal += formulation.intercept_price(weights) * solution.intercept
    dual = formulation.dual_value(solution.coef[kept], norm2, *given)
    assert solution.certificate.feasible
    assert abs(primal - dual) <= 1.001e-6 * abs(dual)


def test_threads_and_reruns_give_identical_answers():
    X, y, _ = sample(rows=6000, features=8)
    first, *others = (
        solve(CSVM(1.0), X, y, kernel=RBF(0.2), tol=1e-3, n_jobs=n).coef for n in (1, 2, 2)
    )
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_a_warm_start_saves_steps():
    X, y, _ = sample(rows=800)
    near = solve(CSVM(1.0), X, y, kernel=RBF(0.3))
    assert solve(CSVM(1.0), X, y, kernel=RBF(0.3), warm_start=near).iterations == 0
    cold, warm = (
        solve(CSVM(1.02), X, y, kernel=RBF(0.3), warm_start=start, tol=1e-2)
        for start in (None, near)
    )
    assert warm.iterations < cold.iterations
    assert solve(CSVM(1.0), X, y, kernel=RBF(0.3), warm_start=50 * X[:, 0]).converged


def test_memory_stays_within_the_budget():
    X, y, _ = sample("regression", rows=8000)
    solve(EpsilonSVR(10.0), X[:2000], y[:2000], kernel=RBF(1.0), gap=1e-10)
    tracemalloc.start()
    solve(EpsilonSVR(10.0), X, y, kernel=RBF(1.0), memory_mb=10, tol=1e-2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20 + 1000 * len(y)  # the Gram matrix would take 512 MB


def test_history_climbs_to_the_certificate():
    X, y, _ = sample(rows=4000)
    solution = solve(CSVM(1.0), X, y, kernel=RBF(0.3))
    duals = [step.dual for step in solution.history]
    assert len(duals) > 3
    assert np.diff(duals).min() > -1e-5 * duals[-1]
    assert duals[-1] == pytest.approx(solution.certificate.dual)


@needs_shared
@pytest.mark.parametrize(
    ("name", "change", "C", "kernel", "optimum", "digits"),
    [
        ("diabetes", None, 100, Linear(), 39570.47245, 1e-9),
        ("heart_scale", None, 1e5, Linear(), 8984309.148, 1e-9),
        ("synth", None, 1e6, RBF(0.1), 6.62326e7, 1e-6),
        (
            "heart_scale",
            lambda X, y: (np.r_[X, X[:50]], np.r_[y, -y[:50]]),
            1e4,
            RBF(0.1),
            1002502.784,
            1e-9,
        ),
        ("heart_scale", lambda X, y: (X + 1e8, y), 1, RBF(0.1), 98.17731, 1e-7),
    ],
)
def test_numerically_hard_cases(name, change, C, kernel, optimum, digits):
    X, y = change(*shared(name)) if change else shared(name)
    certificate = solve(CSVM(C), X, y, kernel=kernel).certificate
    assert certificate.relative_gap <= 1e-6
    assert certificate.dual - digits * optimum <= optimum <= certificate.primal + digits * optimum


def test_a_huge_constant_feature_ends_with_advice():
    X = np.column_stack([[0.1, -0.4, 0.7, 1.2], np.full(4, 3e5)])
    with pytest.warns(ConvergenceWarning, match="features are unscaled"):
        solve(CSVM(1.0), X, [0, 1, 0, 1], kernel=Polynomial(2, 1.0, 1.0))


def test_nearly_equal_rows_end_with_a_report():
    random = np.random.default_rng(0)
    X, y = 1000 + 1e-3 * random.normal(size=(200, 1)), random.integers(2, size=200)
    with pytest.warns(ConvergenceWarning, match="stalled|rounding"):
        assert not solve(CSVM(1e6), X, y, kernel=Polynomial(3, 1.0, 1.0)).converged


def test_heavy_tails_converge_and_show_progress():
    random = np.random.default_rng(0)
    solution = solve(CSVM(30.0), random.standard_t(2, size=(2000, 100)), random.random(2000) < 0.03)
    assert solution.certificate.relative_gap <= 1e-6
    assert len(solution.history) > 3


def test_a_singular_gram_matrix_solves_by_every_route():
    X, y, _ = sample(rows=150, features=3)
    X[100:] = X[:50]
    for formulation in (CSVM(1.0), LSSVM(1e4)):
        values = [
            solve(formulation, X @ X.T, y, kernel=Precomputed(), solver=s).certificate.dual
            for s in ("smo", "clarabel", "direct")
        ]
        assert values == pytest.approx([values[0]] * 3, rel=1e-6)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    ("solver", "rows"), [("smo", 400_000), ("clarabel", 2500), ("osqp", 1200), ("direct", 9000)]
)
def test_ctrl_c_stops_a_solve(solver, rows):
    # Each solve would run far longer than the timeout allows; the bound only tells stop from hang.
    script = f"""
import signal, numpy as np, dualgap
signal.signal(signal.SIGINT, signal.default_int_handler)
from dualgap.formulations import CSVM
from dualgap.kernels import RBF
random = np.random.default_rng(0)
X, y = random.normal(size=({rows}, 3)), random.random({rows}) < 0.5
dualgap.solve(CSVM(1.0), X[:50], y[:50], kernel=RBF(0.5), solver="{solver}")
print("ready", flush=True)
while True:
    dualgap.solve(CSVM(1e3), X, y, kernel=RBF(0.5), solver="{solver}", gap=1e-12)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(2)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("rows", [1, 7, 100, 1001])
def test_a_nu_regression_starts_where_no_kernel_pass_is_needed(rows):
    weights = np.random.default_rng(rows).uniform(0.5, 2, rows)
    qp = NuSVR(2.0, 0.4).box_qp(np.zeros(rows), weights)
    z = qp.start(None)
    assert np.abs(z).sum() == pytest.approx(2.0 * 0.4 * weights.sum())
    assert not qp.coef(z).any()
