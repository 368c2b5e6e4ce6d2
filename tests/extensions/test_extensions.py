from collections import Counter

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KernelDensity
from sklearn.preprocessing import KernelCenterer
from support import needs_shared, shared

from dualgap import InputError, cross_check, datasets, load, save, solve
from dualgap.extensions import (
    cross_check_boosting,
    density_problem,
    estimate_density,
    image_shifts,
    lp_boost,
    virtual_examples,
)
from dualgap.formulations import CSVM, LSSVR, SVDD, OneClass, OneNormSVM
from dualgap.kernels import RBF, Polynomial
from dualgap.strings import Spectrum, WeightedDegree
from dualgap.svm import SVC

_, CANCER, MALIGNANT = datasets.for_task("classification", 120)
PETALS = load_iris().data[:, 2:]


@pytest.mark.parametrize("kernel", [RBF(0.2), Polynomial(2, 0.1)], ids=repr)
@pytest.mark.parametrize("formulation", [SVDD(0.21), OneNormSVM(3.0)], ids=repr)
def test_every_route_agrees_on_real_data(formulation, kernel):
    report = cross_check(formulation, CANCER, MALIGNANT, kernel=kernel)
    assert {route.status for route in report.routes} == {"certified"}
    assert report.solutions["direct"].certificate.kkt_violation < 1e-8


def test_the_sphere_is_the_one_class_svm_for_the_rbf_kernel():
    sphere, plane = (
        solve(kind(0.21), CANCER, kernel=RBF(0.2), solver="direct") for kind in (SVDD, OneClass)
    )
    np.testing.assert_allclose(
        sphere.decision_function(0.9 * CANCER), plane.decision_function(0.9 * CANCER), atol=1e-9
    )


def test_the_smallest_circle_round_a_right_triangle():
    # Its diameter is the hypotenuse: centre (2, 1.5), radius 2.5. Here νS = 1.
    sphere = solve(SVDD(0.25), [[0.0, 0], [4, 0], [0, 3], [1, 1]], solver="direct")
    assert sphere.decision_function([[2, 1.5], [4.5, 1.5], [7, 1.5]]) == pytest.approx(
        [6.25 / 2, 0, (6.25 - 25) / 2], abs=1e-9
    )


def test_the_density_is_sparse_proper_and_close_to_the_kernel_estimate():
    assert cross_check(**density_problem(PETALS, 0.3)).agree
    x, grid = PETALS[:, :1], np.linspace(-3, 11, 2801)[:, None]
    density = estimate_density(x, 0.3)
    values, smooth = (
        density.pdf(grid),
        np.exp(KernelDensity(bandwidth=0.3).fit(x).score_samples(grid)),
    )
    assert len(density.weights) < 30
    assert values.min() >= 0
    assert np.trapezoid(values, grid[:, 0]) == pytest.approx(1, abs=1e-9)

    def error(pdf, at_data):  # ∫p² − 2 E p, by quadrature
        return np.trapezoid(pdf**2, grid[:, 0]) - 2 * at_data.mean()

    ours = error(values, density.pdf(x))
    assert ours < error(smooth, np.exp(KernelDensity(bandwidth=0.3).fit(x).score_samples(x)))
    assert ours == pytest.approx(
        -2 * density.solution.certificate.dual / np.sqrt(4 * np.pi * 0.09), rel=1e-6
    )


def test_boosting_reaches_the_whole_lp():
    assert cross_check_boosting(CANCER[:80, :8], MALIGNANT[:80], C=0.5).agree
    # One stump of weight 1 separates these with margin 1.
    model = lp_boost([[0.0], [1], [2], [3]], list("aabb"), C=10)
    assert (model.thresholds.tolist(), model.certificate.primal) == ([1.5], pytest.approx(1))
    assert model.predict([[1.4], [1.6]]).tolist() == ["a", "b"]


def test_least_squares_is_kernel_ridge_and_the_gaussian_process_mean():
    _, X, y = datasets.for_task("regression", 100)
    ours, K = (
        solve(LSSVR(4.0), X, y, kernel=RBF(0.5), solver="direct").predict(X),
        KernelCenterer().fit_transform(RBF(0.5)(X)),
    )
    ridge = KernelRidge(alpha=1 / 4, kernel="precomputed").fit(K, y - y.mean())
    np.testing.assert_allclose(ours, ridge.predict(K) + y.mean(), atol=1e-10)
    process = GaussianProcessRegressor(
        gp.RBF(1.0) + gp.ConstantKernel(1e6), alpha=1 / 4, optimizer=None
    )
    np.testing.assert_allclose(ours, process.fit(X, y).predict(X), atol=1e-5)


def test_virtual_support_vectors_teach_shifts():
    assert [shift(np.array([[1.0, 2, 3, 4]])).tolist() for shift in image_shifts((2, 2), fill=9)] == [
        [[3, 4, 9, 9]], [[9, 9, 1, 2]], [[2, 9, 4, 9]], [[9, 1, 9, 3]],
    ]  # fmt: skip
    X, digit = datasets.digits()
    X, y, shifts = X[np.isin(digit, (3, 8))], digit[np.isin(digit, (3, 8))], image_shifts((8, 8))
    plain = SVC(C=10).fit(X[:60], y[:60])
    more = virtual_examples(plain, X[:60], y[:60], shifts)
    assert len(more[1]) == 5 * len(plain.support_)
    assert (
        SVC(C=10).fit(*more).score(shifts[2](X[60:]), y[60:])
        > plain.score(shifts[2](X[60:]), y[60:]) + 0.05
    )
    assert cross_check(CSVM(10), *more, kernel=RBF(0.1)).agree


def test_string_kernels_count_what_their_definitions_say():
    random = np.random.default_rng(0)
    words = ["", "é", *("".join(random.choice(list("ACé"), n)) for n in (3, 7, 7, 12))]
    grams = [Counter(word[i : i + 2] for i in range(len(word) - 1)) for word in words]
    np.testing.assert_allclose(
        Spectrum(2, normalised=False)(words),
        [[sum(a[g] * b[g] for g in a) for b in grams] for a in grams],
    )

    def matches(a, b):
        return sum(
            (4 - d) / 6 * (a[i : i + d] == b[i : i + d])
            for d in (1, 2, 3)
            for i in range(min(len(a), len(b)) - d + 1)
        )

    np.testing.assert_allclose(
        WeightedDegree(3, normalised=False)(words, words[2:]),
        [[matches(a, b) for b in words[2:]] for a in words],
    )
    np.testing.assert_allclose(WeightedDegree(3)(words[1:]).diagonal(), 1)
    with pytest.raises(InputError, match="list of strings"):
        Spectrum()("ACGT")


def test_a_model_on_strings_is_saved(tmp_path):
    model = SVC(kernel=Spectrum(2) + WeightedDegree(2)).fit(
        ["aab", "abab", "xyz", "xxy", "mn"], [0, 0, 1, 1, 2]
    )
    save(model, tmp_path / "m")
    assert load(tmp_path / "m").predict(["bab", "xyx"]).tolist() == [0, 1]


@needs_shared
@pytest.mark.parametrize("kernel", [Spectrum(4), WeightedDegree(4)], ids=repr)
def test_string_kernels_on_splice_junctions(kernel):
    X, y = shared("dna", 180)
    sequences = [
        "".join(row)
        for row in np.array(list("TACG"))[(X[:150].reshape(-1, 60, 3) @ [1, 2, 3]).astype(int)]
    ]
    assert cross_check(CSVM(1.0), sequences, y[:150] == 3, kernel=kernel).agree
