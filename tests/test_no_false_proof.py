"""Tiny problems at every scale: each answer is right or warns, and no cross-check cries wolf.

DUALGAP_TRIALS=5000 makes the long run, with a tenth as many cross-checks.
"""

import os
import warnings
from decimal import Decimal

import exact
import numpy as np
import primals
import pytest
from support import with_own_box

from dualgap import (
    ConvergenceWarning,
    InfeasibleError,
    InputError,
    SolverError,
    cross_check,
    kernels,
    solve,
)
from dualgap import formulations as F

TRIALS = int(os.environ.get("DUALGAP_TRIALS", 300))
KINDS = (
    "CSVM NuSVM EpsilonSVR NuSVR LSSVM LSSVR OneClass SVDD SparseMixture LPSVR NuLPSVR OneNormSVM"
)


def draw(seed):
    random = np.random.default_rng(seed)

    def size(chance=0.4):
        return 10 ** random.uniform(-6, 12) if random.random() < chance else random.uniform(0.5, 2)

    n, d = random.integers(3, 13), random.integers(1, 5)
    X = random.normal(size=(n, d)) * size(0.2) ** 0.5 + size(1) * (random.random() < 0.3)
    X[-1] = X[0] if random.random() < 0.2 else X[-1]
    kind = getattr(F, KINDS.split()[seed % 12])
    values = {
        "C": size(0.6),
        "nu": random.uniform(0.02, 0.7),
        "epsilon": random.choice([0, 0.1, 1]),
    }
    if kind is F.CSVM and random.random() < 0.15:
        values["C"] = np.inf
    formulation = kind(**{name: float(values[name]) for name in vars(kind())})
    y = random.normal(size=n) * size(0.2) ** 0.5 + size(1) * (random.random() < 0.2)
    if formulation.task == "classification":
        y = random.permutation(np.resize([-1.0, 1.0], n))
    s = (
        np.array([size(0.5) for _ in y])
        if random.random() < 0.2
        else size(0.2) * random.uniform(0.5, 2, n)
    )
    gamma = 10 ** random.uniform(-6, 2)
    choices = [
        kernels.Linear(),
        kernels.RBF(gamma),
        kernels.Laplacian(gamma),
        kernels.Polynomial(int(random.integers(2, 5)), gamma, 1.0),
        kernels.ARD(tuple(random.uniform(0.3, 3, d))),
        3 * kernels.RBF(gamma) + kernels.Linear() * kernels.Laplacian(1.0),
        kernels.Precomputed(),
        kernels.RBF(1.0) if formulation.quadratic else kernels.Sigmoid(gamma, -0.5),
    ]
    kernel = choices[random.integers(len(choices))]
    if kernel == kernels.Precomputed():
        X = kernels.Laplacian(1.0)(X) + np.eye(n) / 100
        X = (X + X.T) / 2
    return formulation, X, y, {"kernel": kernel, "sample_weight": s}


def audit_in_80_digits(seed):
    """The largest share of its stated rounding that a bound was off by; None if it was refused."""
    formulation, X, y, given = draw(seed)
    goal = [{}, {"tol": 1e-3}, {"gap": 1e-10}][seed // 12 % 3]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            solution = solve(formulation, X, y, **given, **goal, max_iter=20_000)
        except InfeasibleError:
            return None
    assert solution.converged or any(each.category is ConvergenceWarning for each in caught)
    point = formulation.repair(solution.dual_point, y, given["sample_weight"])
    K, s, y = exact.gram(given["kernel"], X), exact.exact(given["sample_weight"]), exact.exact(y)
    if formulation.task == "novelty":
        y = (
            K.diagonal()
            * s.sum()
            * exact.exact(formulation.nu)
            / 2
            * isinstance(formulation, F.SVDD)
        )
    upper = exact.primal(
        formulation, K, y, s, exact.exact(solution.coef), exact.exact(solution.intercept)
    )
    lower = exact.dual(formulation, K, y, s, exact.exact(point))
    found = solution.certificate
    if not np.isfinite([found.primal, found.rounding]).all():
        assert not solution.converged
        return 0.0
    error = abs(upper - Decimal(found.primal)) + max(Decimal(found.dual) - lower, 0)
    assert error <= found.rounding + 1e-60
    if solution.converged and found.scale:
        assert upper - lower <= goal.get("gap", 0.05 if goal else 1e-6) * found.scale
    assert not any(
        step.dual > float(upper) + found.rounding
        for step in solution.history[:-1]
        if np.isnan(step.primal)
    )
    return float(error) / (found.rounding or 1)


def batches(count, size):
    """Seeds in runs long enough to require that most of their draws are solved."""
    return [range(start, start + size) for start in range(0, count, size)]


# On the last three HiGHS gives no point.
@pytest.mark.parametrize("seeds", [*batches(TRIALS, 50), [1546, 1570, 1823]], ids=str)
def test_both_bounds_hold_in_80_digits(seeds):
    audited = [seed for seed in seeds if audit_in_80_digits(seed) is not None]
    assert len(audited) >= 0.8 * len(seeds)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seeds", [*batches(TRIALS // 5, 20), [152, 188, 887, 1402]], ids=str)
def test_derived_bounds_never_cross_those_written_by_hand(seeds):
    compared = set()
    for seed in seeds:
        formulation, X, y, given = draw(seed)
        for restate in [primals.alone, *[with_own_box] * formulation.quadratic]:
            try:
                known = solve(formulation, X, y, **given, gap=1e-12, max_iter=20_000).certificate
                found = solve(restate(formulation), X, y, **given, max_iter=20_000).certificate
            except (InputError, SolverError):
                continue
            compared.add(seed)
            assert not found.primal + found.rounding < known.dual - known.rounding, seed
            assert not found.dual - found.rounding > known.primal + known.rounding, seed
    assert len(compared) >= 0.7 * len(seeds)


@pytest.mark.parametrize(
    ("seeds", "alone"),
    [([10**6 + n for n in seeds], False) for seeds in batches(TRIALS // 10, 10)]
    + [([*seeds, 613], True) for seeds in batches(TRIALS // 25, 12)],
)
def test_no_route_is_blamed_for_the_data(seeds, alone):
    checked = 0
    for seed in seeds:
        formulation, X, y, given = draw(seed)
        try:
            report = cross_check(
                primals.alone(formulation) if alone else formulation, X, y, **given
            )
        except InputError:
            continue
        checked += 1
        assert "DISAGREES" not in {route.status for route in report.routes}, (seed, report)
    assert checked >= 0.6 * len(seeds)
