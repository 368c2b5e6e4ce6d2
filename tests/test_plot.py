import numpy as np
import pytest
from matplotlib.contour import ContourSet
from support import LINEAR, QUADRATIC, sample

from dualgap import InputError, plot, solve
from dualgap.analysis import sensitivity
from dualgap.formulations import CSVM, NuSVM, NuSVR
from dualgap.kernels import RBF
from dualgap.selection import SVCCV
from dualgap.svm import SVC

X, y, _ = sample(features=2)


def marked(ax, label):
    return next(each for each in ax.collections if each.get_label() == label).get_offsets()


@pytest.mark.parametrize("formulation", [CSVM(3.0), NuSVM(0.5)], ids=repr)
def test_the_margins_pass_through_the_free_support_vectors(formulation):
    solution = solve(formulation, X, y, kernel=RBF(0.5), gap=1e-10)
    ax = plot.boundary(solution, X, y)
    np.testing.assert_array_equal(marked(ax, "at the bound"), X[solution.bounded])
    lines = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    drawn = np.vstack([each.get_paths()[0].vertices for each in lines if each.levels[0]])
    assert max(np.linalg.norm(drawn - point, axis=1).min() for point in marked(ax, "free")) < 0.03
    assert np.ptp(marked(plot.kkt(solution, X, y), "free")[:, 0]) < 1e-6


def test_the_tube_passes_through_the_free_support_vectors():
    x, target, _ = sample("regression", features=1)
    solution = solve(NuSVR(3.0, 0.41), x, target, kernel=RBF(0.5), gap=1e-10)
    epsilon = np.abs(target - solution.predict(x))[solution.free].mean()
    assert f"ε = {epsilon:.3g}" in plot.tube(solution, x, target).get_legend_handles_labels()[1]


@pytest.mark.parametrize("formulation", QUADRATIC + LINEAR, ids=repr)
def test_every_formulation_is_drawn_and_typeset(formulation):
    rows, targets, _ = sample(formulation.task)
    solution, ax = solve(formulation, rows, targets, kernel=RBF(0.5)), plot.sparsity({})
    assert plot.sparsity(solution, ax=ax) is ax
    assert len(ax.lines[0].get_xdata()) == len(solution.support)
    assert (
        sum(len(each.get_offsets()) for each in plot.kkt(solution, rows, targets).collections) == 60
    )
    assert plot.convergence(solution).lines[1].get_ydata()[-1] == pytest.approx(
        solution.certificate.dual
    )
    assert formulation._repr_latex_().count("{") == formulation._repr_latex_().count("}") > 5


def test_labels_stay_text_and_wrong_data_are_refused():
    labels = np.array([r"$\oops$", "_low"])[y]
    ax = plot.regions(SVC().fit(X, labels), X, labels)
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2
    with pytest.raises(InputError, match="training data"):
        plot.boundary(solve(CSVM(), X, y), X[:9], y[:9])
    with pytest.raises(InputError, match="2 features"):
        plot.regions(SVC(), np.ones((3, 3)), [0, 1, 1])


def test_the_default_solver_shows_both_bounds_closing():
    solution = solve(CSVM(10.0), X, y, kernel=RBF(0.5))
    upper, lower = (line.get_ydata() for line in plot.convergence(solution).lines[:2])
    assert len(upper) > 4
    assert max(lower) <= min(upper)
    assert len(plot.sparsity([solution, solution]).lines) == 2


def test_a_coarse_and_a_fine_grid_share_true_axes_without_holes():
    search = SVCCV(cv=2).fit(X, y)
    ax = plot.search(search)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert not np.ma.is_masked(ax.collections[0].get_array())
    assert ax.lines[-1].get_xydata().tolist() == [
        [search.best_params_[name] for name in ("C", "gamma")]
    ]


def test_influence_has_the_largest_bar_on_top():
    found = sensitivity(solve(CSVM(), X, y), X, y, at=X[:1])
    widths = [bar.get_width() for bar in plot.influence(found, count=3, labels=y).patches]
    assert np.abs(widths).tolist() == pytest.approx(np.sort(np.abs(found.weights[0]))[:-4:-1])


def test_the_animation_has_a_frame_for_each_step():
    assert plot.smo_animation(CSVM(), X, y, steps=3).to_jshtml().count("data:image/png") == 3
