"""The interior-point solver, with nothing to take over from it."""

import numpy as np
import pytest
from primals import TERMS, Primal, noisy
from support import Nothing

from dualgap import InfeasibleError, InputError, solve
from dualgap import formulations as F
from dualgap.kernels import RBF, Linear
from dualgap.solvers import Interior
from dualgap.solvers.derived.interior import barriers


@pytest.mark.parametrize("name", sorted(TERMS.keys() - {"power 1.5", "cubed hinge"}))
def test_it_meets_clarabel(name):
    X, y, z = noisy(Primal(name).task, 60)
    ours, theirs = (
        solve(Primal(name), X, y, kernel=RBF(0.2), given={"z": z}, solver=solver)
        for solver in (Interior(then=Nothing()), "clarabel-primal")
    )
    assert ours.converged
    assert ours.iterations < 30
    assert ours.certificate.primal == pytest.approx(theirs.certificate.primal, rel=2e-6)


def test_the_coefficients_are_on_the_support_vectors():
    formulation = Primal("hinge in a ball")
    X, y, z = noisy("classification", 1500)
    solution = solve(formulation, X, y, kernel=Linear(), given={"z": z})
    margins = y * solution.decision_function(X)
    assert solution.solver == "interior"
    # A gap of 1e-8 fixes the margins to about its square root.
    assert set(np.flatnonzero(margins < 1 - 1e-3)) <= set(solution.bounded)
    assert set(solution.support) <= set(np.flatnonzero(margins < 1 + 1e-3))
    np.testing.assert_array_equal(solution.support, np.flatnonzero(solution.coef))


@pytest.mark.parametrize("kind", barriers.SCALINGS.values())
def test_each_scaling_takes_the_slacks_to_the_multipliers(kind):
    size, random = 1 if kind is barriers.Nonnegative else 3, np.random.default_rng(0)
    s, z = kind.centre(size) + random.uniform(-0.2, 0.2, (2, 50, size))
    s[0] = z[0] = kind.centre(size)
    scaling = kind(s, z)
    np.testing.assert_allclose(barriers.times(scaling.diagonal, scaling.vectors, s), z, atol=1e-7)
    np.testing.assert_allclose((scaling.shadow * s).sum(axis=1), kind.degree)


def test_limits_and_refusals():
    X, y, z = noisy("regression", 300)
    options = {"kernel": Linear(), "given": {"z": z}, "solver": "interior"}
    with pytest.warns(UserWarning, match="max_iter"):
        assert solve(Primal("worst quarter"), X, y, max_iter=2, **options).iterations == 2
    with pytest.raises(InfeasibleError):
        solve(Primal("absolute, squared budget"), X, y, **options)
    with pytest.raises(InputError, match="power cones"):
        solve(Primal("power 1.5"), X, y, **options)
    X, y, _ = noisy("regression", 3000)
    with pytest.raises(InputError, match="rank"):
        solve(F.Quantile(), X, y, kernel=RBF(1.0), solver="interior")
