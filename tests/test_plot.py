import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from sklearn.neighbors import KNeighborsClassifier
from support import LINEAR, QUADRATIC, sample

from dualgap import InputError, plot, solve
from dualgap.analysis import sensitivity
from dualgap.formulations import CSVM, NuSVM, NuSVR
from dualgap.kernels import RBF
from dualgap.selection import SVCCV
from dualgap.svm import SVC

X, y, _ = sample(features=2)


def marks(ax, label):
    return next(each for each in ax.collections if each.get_label() == label)


def marked(ax, label):
    return marks(ax, label).get_offsets()


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def pixels(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[..., :3] / 255


def pixels_changed_by(ax, artist):
    """The colours that the artist gives to the pixels where it clearly shows."""
    shown = pixels(ax)
    ax.figure.set_layout_engine("none")
    artist.set_visible(False)
    changed = np.abs(shown - pixels(ax)).max(axis=2) > 0.25
    artist.set_visible(True)
    return shown[changed]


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
    assert key(ax) == [r"\$\oops\$", " _low", "boundary"]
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
    assert key(ax) == ["tried", "best"]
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


@pytest.mark.parametrize(("classes", "inches", "dpi"), [(4, 2.5, 72), (4, 5, 100), (20, 4, 100)])
def test_each_class_leaves_visible_points_in_its_own_colour(classes, inches, dpi):
    points = np.mgrid[:20, :20].reshape(2, -1).T
    labels = np.arange(400) * classes // 400
    ax = plt.subplots(figsize=(inches, inches), dpi=dpi)[1]
    plot.regions(KNeighborsClassifier(1).fit(points, labels), points, labels, ax=ax)
    colours = [to_rgb(marks(ax, str(label)).get_facecolor()[0]) for label in range(classes)]
    for label, colour in enumerate(colours):
        seen = pixels_changed_by(ax, marks(ax, str(label)))
        in_colour = np.abs(seen - colour).max(axis=1) < 0.15
        assert in_colour.sum() >= np.sum(labels == label), label
    assert len(set(colours)) == classes
    assert key(ax) == [*map(str, range(classes)), "boundary"]


def test_a_rare_class_is_not_buried_under_a_common_one():
    points = np.vstack([[0.5, 0.5], np.random.default_rng(0).normal(0.5, 0.01, (500, 2)), [0, 1]])
    labels = np.minimum(np.arange(502), 1)
    ax = plot.regions(KNeighborsClassifier().fit(points, labels), points, labels)
    assert len(pixels_changed_by(ax, marks(ax, "0"))) >= 4


def test_a_region_whose_class_has_no_rows_is_named():
    rows, labels, _ = sample(features=2, classes=3)
    model = KNeighborsClassifier(1).fit(rows, labels)
    ax = plot.regions(model, rows[labels > 0], labels[labels > 0])
    assert key(ax) == ["1", "2", "0 (no rows)", "boundary"]
    with pytest.raises(InputError, match="a label in y for each"):
        plot.regions(model, rows, labels[:5])


def test_points_at_the_bound_are_easy_to_see():
    solution = solve(CSVM(0.3), X, y, kernel=RBF(0.5))
    ax = plot.boundary(solution, X, y)
    assert len(pixels_changed_by(ax, marks(ax, "at the bound"))) > 25 * len(solution.bounded) > 0


def test_every_mark_is_in_the_legend_and_the_legend_is_clear_of_the_label():
    x, target, _ = sample("regression", features=1)
    classifier = solve(CSVM(3.0), X, y, kernel=RBF(0.5))
    regressor = solve(NuSVR(3.0, 0.41), x, target, kernel=RBF(0.5))
    found = sensitivity(classifier, X, y, at=X[:1])
    support = {"free", "at the bound"}
    for ax, expected in (
        (plot.boundary(classifier, X, y), {"0", "1", "boundary", "margin", *support}),
        (plot.tube(regressor, x, target), {"rows", "prediction", "slack", *support}),
        (plot.kkt(classifier, X, y), {"margin", "not a support vector", *support}),
        (plot.kkt(regressor, x, target), {"edge of the tube", *support}),
        (plot.convergence(classifier), {"final dual value"}),
        (plot.influence(found, count=60), {"raises f", "lowers f"}),
    ):
        assert expected <= set(key(ax))
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        ax.figure.canvas.draw()
        box = ax.get_legend().get_window_extent()
        assert 0 <= box.y0 < box.y1 <= ax.xaxis.label.get_window_extent().y0


def test_axes_take_the_names_of_columns_as_text():
    table = pd.DataFrame(X, columns=[r"$\oops$", "age"])
    solution = solve(CSVM(), table, y)
    for ax in (plot.boundary(solution, table, y), plot.regions(SVC().fit(table, y), table, y)):
        ax.figure.canvas.draw()
        assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$\oops\$", "age")
    age, pay = table[["age"]], pd.Series(X[:, 0], name="pay")
    ax = plot.tube(solve(NuSVR(), age, pay), age, pay)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "pay")
    ax = plot.boundary(solution, X, y, ax=plt.figure().add_subplot(xlabel="mine"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mine", "feature 2")
