"""The cross-check on more rows than a Gram matrix would suit."""

import numpy as np
import primals
import pytest
from scipy import sparse
from sklearn.metrics import pairwise
from support import LINEAR, QUADRATIC, sample, with_own_box

from dualgap import cross_check, kernels, program, solve
from dualgap import formulations as F
from dualgap.checking.plain import plain_matrix
from dualgap.gram.tiles import EXP, SQUARED, Recipe
from dualgap.kernels import RBF
from dualgap.solvers import SMO, Answer

LARGE = sample(rows=8000)[:2]
SEEDED = {"clarabel-primal", "clarabel-dual"}


def with_status(report, status):
    return {route.route for route in report.routes if route.status == status}


@pytest.mark.parametrize(
    "formulation",
    [*QUADRATIC, *LINEAR, F.Logistic(), primals.alone(F.NuSVR())],
    ids=repr,
)
def test_every_formulation_agrees_when_seeded(formulation):
    X, y, weights = sample(formulation.task, rows=2400, features=2)
    X[-300:], y[-200:] = X[:300], y[100:300]
    routes = [None, *SEEDED]
    report = cross_check(formulation, X, y, kernel=RBF(1.0), sample_weight=weights, routes=routes)
    assert report.agree, report
    assert with_status(report, "certified") >= SEEDED
    assert f"seeded by {report.routes[0].route}" in repr(report)


def test_second_models_and_several_outputs_are_seeded():
    X, y, _ = sample(rows=2100, classes=3)
    assert cross_check(F.CrammerSinger(0.05), X, y, kernel=RBF(1.0), gap=1e-4).agree
    plus = F.SVMPlus(0.2, 1.0, RBF(1.0))
    assert cross_check(
        plus, X, y > 0, kernel=RBF(1.0), given={"privileged": X[:, :1]}, gap=1e-4
    ).agree


def test_the_usual_routes_agree():
    report = cross_check(F.CSVM(), *LARGE, kernel=RBF(0.5))
    assert report.agree
    assert with_status(report, "certified") == {"smo", *SEEDED}


@pytest.mark.parametrize(("part", "culprit"), [("dual", "clarabel-dual"), ("box_qp", "smo")])
def test_a_misprint_is_caught(part, culprit):
    planted = type("Planted", (F.CSVM,), {part: lambda self, *a: getattr(F.CSVM(0.95), part)(*a)})
    report = cross_check(planted(), *LARGE, kernel=RBF(0.5))
    assert with_status(report, "DISAGREES") == {culprit}, str(report)


def test_a_route_is_not_blamed_for_the_point_that_it_was_seeded_with():
    report = cross_check(with_own_box(F.CSVM(), 0.95), *sample(rows=2400)[:2], kernel=RBF(0.5))
    assert with_status(report, "DISAGREES") >= {"smo"}
    assert with_status(report, "not converged") >= SEEDED


def test_a_wrong_seed_is_caught():
    def careless(task):
        answer = SMO()(task)
        return Answer(0.9 * answer.coef, answer.intercept)

    report = cross_check(F.CSVM(), *LARGE, kernel=RBF(0.5), routes=[careless, *SEEDED])
    assert with_status(report, "DISAGREES") == {"careless"}
    assert not with_status(report, "certified")


@pytest.mark.filterwarnings("ignore")
def test_a_fault_in_the_compiled_kernel_is_caught(monkeypatch):
    monkeypatch.setattr(RBF, "_recipe", lambda self: Recipe(SQUARED, EXP, -1.02 * self.gamma))
    report = cross_check(F.CSVM(), *LARGE, kernel=RBF(0.5))
    assert "DISAGREEMENT" in report.verdict
    # The seeded routes are certified with the true kernel, and not with the faulty one.
    (X, y), found = LARGE, report.solutions["clarabel-primal"]
    used = np.flatnonzero(found.coef)
    outputs = pairwise.rbf_kernel(X, X[used], gamma=0.5) @ found.coef[used]
    hinge = np.maximum(1 - np.where(y == found.classes[1], 1, -1) * (outputs + found.intercept), 0)
    assert found.certificate.primal == pytest.approx(
        found.coef @ outputs / 2 + hinge.sum(), rel=1e-9
    )


@pytest.mark.parametrize("side", ["primal", "dual"])
def test_the_linear_kernel_uses_the_rows_themselves(side):
    X, y, _ = sample(rows=20_000, features=8)
    expected = solve(F.CSVM(0.01), X, y).certificate.primal
    assert program(F.CSVM(0.01), X, y, side=side).solve("CLARABEL") == pytest.approx(
        expected, rel=2e-6
    )


@pytest.mark.parametrize("width", [3, 40, 2000])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_plain_kernels_are_scikit_learns(width, layout):
    X = sparse.random_array((12, width), density=0.5, rng=0).toarray()
    gamma = 1 / width
    for kernel, expected in (
        (RBF(gamma), pairwise.rbf_kernel(X)),
        (kernels.ARD((np.sqrt(width / 2),) * width), pairwise.rbf_kernel(X)),
        (kernels.Sigmoid(gamma), pairwise.sigmoid_kernel(X)),
        (
            2 * kernels.Linear() + kernels.Polynomial(3, gamma) * kernels.Laplacian(gamma),
            2 * X @ X.T + pairwise.polynomial_kernel(X) * pairwise.laplacian_kernel(X),
        ),
    ):
        np.testing.assert_allclose(plain_matrix(kernel, layout(X), layout(X)), expected, rtol=1e-12)
