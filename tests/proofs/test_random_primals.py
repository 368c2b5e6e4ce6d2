"""Primals drawn from all of CVXPY's atoms, cones and attributes, by a generator that was written from
the manual. DUALGAP_PRIMALS=3000 makes the long run, with a tenth as many of the other checks.
"""

import os

import numpy as np
import pytest
from random_primals import draw, reference

from dualgap import InfeasibleError, SolverError, cross_check, solve

COUNT = int(os.environ.get("DUALGAP_PRIMALS", 60))
BATCH = min(COUNT, 200)
pytestmark = pytest.mark.filterwarnings("ignore")


def solved(case, **options):
    return solve(case.formulation, case.X, case.y, **case.options, **options)


def converges_with_true_bounds(seed):
    """None if the reference has no optimum to converge to."""
    case, expected = draw(seed, idle=seed % 3 == 1, respelt=seed % 4 == 1), reference(seed)
    has_flaw = any(each.startswith("flaw") for each in case.description)
    try:
        solution = solved(case)
    except InfeasibleError:
        assert has_flaw, seed
        return None
    except SolverError:
        return None if has_flaw else False
    if has_flaw or expected.status != "optimal":
        assert not (has_flaw and solution.converged), seed
        return None
    optimum = case.factor * expected.value
    slack = (3e-7 if expected.trusted else 1e-4) * abs(optimum) + 1e-8 * case.factor
    for bounds in (solution.certificate, *solution.history):
        # The entries of the history have had their rounding taken off. An answer that did not
        # converge states its own, which may be all of its value.
        stated = 0.0 if solution.converged else getattr(bounds, "rounding", 0.0)
        assert not bounds.dual - stated > optimum + slack, seed
        assert not bounds.primal + stated < optimum - slack, seed
    return solution.converged if abs(expected.value) > 1e-6 else None


@pytest.mark.timeout(0 if COUNT > BATCH else 600)
def test_no_bound_is_false_and_nearly_all_converge():
    outcomes = {seed: converges_with_true_bounds(seed) for seed in range(COUNT)}
    failed = [seed for seed, outcome in outcomes.items() if outcome is False]
    solvable = sum(outcome is not None for outcome in outcomes.values())
    print(f"{len(failed)} of {solvable} did not converge: {failed}")
    assert solvable >= 0.9 * COUNT
    assert len(failed) <= 0.005 * solvable


def solvable(seeds):
    return [s for s in seeds if not any("flaw" in each for each in draw(s).description)]


@pytest.mark.parametrize("seed", solvable(range(10_000, 10_000 + COUNT // 5)))
def test_units_an_idle_constraint_and_another_spelling_change_nothing(seed):
    changes = [{}, {"units": "raw"}, {"idle": True}, {"respelt": True}]
    cases = [draw(seed, **{"units": "standard"} | each) for each in changes]
    proofs = [solved(case).certificate for case in cases]
    lower, upper = np.array([[p.dual, p.primal] for p in proofs]).T / [
        case.factor for case in cases
    ]
    assert lower.max() <= upper.min() + 1e-7 * abs(upper.min())
    assert np.median(upper - lower) <= 1e-6 * abs(upper.min())


# Each has `matrix_frac` of a matrix that is singular at the optimum.
NEARLY_SINGULAR = [40_137, 40_184]
# Each has a quantum entropy, whose cones are a quadrature.
APPROXIMATED = [80_021, 80_059]


@pytest.mark.parametrize(
    "seed", solvable(range(20_000, 20_000 + COUNT // 10)) + NEARLY_SINGULAR + APPROXIMATED
)
def test_no_route_is_blamed(seed):
    case = draw(seed, units=["raw", "standard"][seed % 2])
    report = cross_check(case.formulation, case.X, case.y, **case.options)
    assert "DISAGREES" not in set(report.to_frame().status), report
