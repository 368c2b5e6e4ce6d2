"""A formulation's own `prediction`, and the refusal to predict without one."""

import pickle
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from gallery.multiple_kernels import MultipleKernels
from gallery.semiparametric import Semiparametric
from sklearn.model_selection import KFold
from support import sample

import dualgap
from dualgap import InputError, plot, solve
from dualgap import formulations as F
from dualgap.kernels import RBF
from dualgap.selection import FormulationCV
from dualgap.svm import FormulationClassifier, FormulationRegressor

X, noisy, _ = sample("regression", features=2)
Z = np.random.default_rng(5).normal(size=(60, 2))
y, given = noisy + Z @ [4.0, -3.0], {"Z": Z}


class Undeclared(Semiparametric):
    prediction = F.QuadraticFormulation.prediction


class UndeclaredSum(MultipleKernels):
    prediction = F.QuadraticFormulation.prediction


class Clipped(Semiparametric):
    def prediction(self, f, theta, Z):
        return np.maximum(f + Z @ theta, 0)


def test_the_prediction_has_its_linear_part():
    K = RBF(0.5)(X, X)
    beta, b, theta = cp.Variable(60), cp.Variable(), cp.Variable(2)
    fitted = K @ beta + b + Z @ theta
    value = cp.quad_form(beta, cp.psd_wrap(K)) / 2 + cp.sum(cp.pos(cp.abs(y - fitted) - 0.1))
    cp.Problem(cp.Minimize(value)).solve("CLARABEL")
    solution = solve(Semiparametric(epsilon=0.1), X, y, kernel=RBF(0.5), given=given, gap=1e-9)
    np.testing.assert_allclose(solution.predict(X, given=given), fitted.value, atol=1e-3)
    model = FormulationRegressor(Semiparametric(epsilon=0.1), gamma=0.5).fit(X, y, Z=Z)
    np.testing.assert_allclose(model.predict(X, given=given), fitted.value, atol=1e-2)
    assert model.score(X, y, given=given) > 0.99


def test_the_prediction_of_several_models_has_the_primals_own_losses():
    labels = np.sign(noisy)
    solution = solve(MultipleKernels(3.0, 10.0), X, labels, kernel=RBF(0.1), gap=1e-8)
    coefs = [solution.coef, *solution.further_coefs.values()]
    grams = [RBF(gamma)(X, X) for gamma in (0.1, 3.0, 10.0)]
    norms = sum(np.sqrt(max(each @ K @ each, 0)) for each, K in zip(coefs, grams, strict=True))
    losses = np.maximum(1 - labels * solution.decision_function(X), 0).sum()
    assert norms**2 / 2 + losses == pytest.approx(solution.certificate.primal, rel=1e-7)


def test_without_a_prediction_the_line_to_add_is_given():
    solution = solve(Undeclared(), X, y, kernel=RBF(0.5), given=given)
    with pytest.raises(
        InputError, match=r"def prediction\(self, f, theta, Z\): return f \+ Z @ theta"
    ):
        solution.predict(X)
    model = FormulationClassifier(UndeclaredSum()).fit(X, noisy > 0)
    with pytest.raises(InputError, match=r"return f \+ f_v \+ f_u"):
        model.predict(X)


@pytest.mark.parametrize(
    "risk",
    [
        lambda f, e: (cp.sum_squares(y - f - e) + cp.sum_squares(f) / 1000, []),
        lambda f, e: (cp.norm1(y - f - e), [f <= 100]),
        lambda f, e: (cp.sum_squares(cp.diff(y - f - e)), []),
        lambda f, e: (cp.sum_squares(np.tri(60) @ (y - f - e)), []),
    ],
)
@pytest.mark.parametrize("addend", ["variable", "model", "varying"])
def test_an_addend_is_found_wherever_else_f_occurs(risk, addend):
    class Added(F.QuadraticFormulation):
        task = "regression"

        def primal(self, features, y, s, Z):
            w, f, model = F.linear_model(features)
            v, f_v, other = F.linear_model(features, "v", kernel=RBF(3.0), intercept=False)
            addends = {"variable": Z @ cp.Variable(2), "model": f_v}
            value, rules = risk(f, addends.get(addend, cp.multiply(Z[:, 0], f_v)))
            penalty = cp.sum_squares(w) + cp.sum_squares(v)
            return cp.Problem(cp.Minimize(penalty + value), [model, other, *rules])

    with pytest.raises(InputError, match="f alone is not its prediction"):
        solve(Added(), X, y, kernel=RBF(0.5), given=given, gap=1e-3).predict(X)


def _through_a_variable(f, y, Z):
    e = cp.Variable(len(y))
    return cp.sum_squares(y - f - e), [e == Z @ cp.Variable(2)]


def _with_risk(risk):
    class Written(F.QuadraticFormulation):
        task = "regression"

        def primal(self, features, y, s, Z):
            w, f, model = F.linear_model(features)
            value, rules = risk(f, y, Z)
            return cp.Problem(cp.Minimize(cp.sum_squares(w) + value), [model, *rules])

    return solve(Written(), X, np.abs(y), kernel=RBF(0.5), given={"Z": np.abs(Z)}, gap=1e-3)


@pytest.mark.parametrize(
    "risk",
    [
        _through_a_variable,
        lambda f, y, Z: (cp.sum_squares(y - f - 3 * Z[:, 0]), [f <= 100]),
        lambda f, y, Z: (cp.sum(cp.maximum(y - f - Z[:, 1], (f + Z[:, 1] - y) / 3)), []),
        lambda f, y, Z: (cp.sum(cp.exp(f + np.log(Z[:, 0]))) - y @ f, []),
    ],
)
def test_an_offset_or_a_term_behind_a_variable_is_found(risk):
    with pytest.raises(InputError, match="f alone is not its prediction"):
        _with_risk(risk).predict(X)


@pytest.mark.parametrize(
    "risk",
    [
        lambda f, y, Z: (cp.sum(cp.pos(cp.abs(y - f) - Z[:, 0])), []),
        lambda f, y, Z: (cp.sum(cp.pos(y - f - Z[:, 0]) + cp.pos(f - y - Z[:, 0])), []),
        lambda f, y, Z: (cp.sum_squares(y - f) + cp.sum_squares(Z[:, 0] - f), []),
        lambda f, y, Z: (cp.sum_squares((y + Z[:, 0]) / 2 - f), []),
        lambda f, y, Z: (cp.sum_squares(Z[:, 0] - f), []),
        lambda f, y, Z: (cp.sum_squares(y - f), [f >= Z[:, 0]]),
    ],
)
def test_a_column_of_widths_targets_or_limits_is_no_offset(risk):
    assert _with_risk(risk).predict(X).shape == (60,)


def test_a_model_of_the_tubes_width_is_no_part_of_the_prediction():
    class Tube(F.QuadraticFormulation):
        task = "regression"

        def primal(self, features, y, s, Z):
            w, f, model = F.linear_model(features)
            above, below = (np.abs(Z) @ cp.Variable(2) for _ in range(2))
            value = cp.sum_squares(w) + cp.sum(above + below)
            return cp.Problem(cp.Minimize(value), [model, y - f <= above, f - y <= below])

    assert solve(Tube(), X, y, kernel=RBF(0.5), given=given).predict(X).shape == (60,)


@pytest.mark.parametrize(
    "rule",
    [
        lambda self, f, Z: f + (Z[:, 0] == 170.5),
        lambda self, f, Z: np.where(np.asarray(Z)[:, 0] == 2, -f, f),
        lambda self, f, Z: f + np.isin(Z[:, 0], [1234]),
    ],
)
def test_a_test_of_a_column_is_not_taken_for_affine(rule, tmp_path):
    solution = solve(type("Own", (Semiparametric,), {"prediction": rule})(), X, y, given=given)
    with pytest.raises(InputError, match="not affine"):
        dualgap.save(solution, tmp_path / "model")


def test_a_further_model_follows_its_own_column():
    class OnB(F.QuadraticFormulation):
        task = "regression"

        def primal(self, features, y, s, A, B):
            w, f, model = F.linear_model(features)
            v, f_v, other = F.linear_model(B, "v", kernel=RBF(0.2))
            value = cp.sum_squares(w) + cp.sum_squares(v) + cp.sum_squares(y - f - f_v)
            return cp.Problem(cp.Minimize(value), [model, other])

        def prediction(self, f, f_v):
            return f + f_v

    solution = solve(OnB(), X, y, given={"A": Z, "B": Z.copy()})
    assert np.corrcoef(solution.predict(X, given={"A": 0 * Z, "B": Z}), y)[0, 1] > 0.9
    with pytest.raises(InputError, match="column 'B' has shape"):
        solution.predict(X, given={"B": Z[:, 0]})


def test_svm_plus_predicts_without_its_side_data():
    model = FormulationClassifier(F.SVMPlus()).fit(X, noisy > 0, privileged=Z)
    assert model.score(X, noisy > 0) > 0.7


@pytest.mark.parametrize(
    ("columns", "cause"),
    [(None, "needs the column 'Z'"), ({"Z": Z[:, :1]}, "shape"), ({"Z": Z[:5]}, "5")],
)
def test_wrong_columns(columns, cause):
    with pytest.raises(InputError, match=cause):
        solve(Semiparametric(), X, y, given=given).predict(X, given=columns)


def test_a_search_scores_the_prediction():
    folds, options = list(KFold(3).split(X)), {"gamma": [0.5], "scoring": "r2"}
    search = FormulationCV(Semiparametric(), {"C": [1.0]}, cv=folds, **options).fit(X, y, Z=Z)
    scores = [
        FormulationRegressor(Semiparametric(), gamma=0.5)
        .fit(X[train], y[train], Z=Z[train])
        .score(X[test], y[test], given={"Z": Z[test]})
        for train, test in folds
    ]
    assert search.best_score_ == pytest.approx(np.mean(scores), abs=1e-3)
    assert search.best_score_ > 0.9
    assert search.score(X, y, given=given) > 0.9


def test_an_affine_prediction_loads_without_its_class(tmp_path):
    model = FormulationRegressor(Semiparametric(), gamma=0.5).fit(X, y, Z=Z)
    dualgap.save(model, tmp_path / "model")
    code = (
        "import dualgap; print(dualgap.load('model').predict([[1, 2]], given={'Z': [[3, 4]]})[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert float(printed) == pytest.approx(model.predict([[1, 2]], given={"Z": [[3, 4]]})[0])


def test_any_other_prediction_is_pickled_but_not_saved(tmp_path):
    solution = solve(Clipped(), X, y, given=given)
    with pytest.raises(InputError, match="not affine"):
        dualgap.save(solution, tmp_path / "model")
    assert pickle.loads(pickle.dumps(solution)).predict(X, given=given).min() == 0


def test_a_stored_prediction_opens():
    """f + Z θ with f′ ≤ 0, fitted to −x + 2z. The values are those that it gave when it was saved."""
    model = dualgap.load(Path(__file__).parents[1] / "stored" / "v4-prediction.dualgap")
    found = model.predict([[-0.5], [0.5]], given={"Z": [[1.0], [0.0]]})
    np.testing.assert_allclose(found, [2.500915033300929, -0.5042428233091203], rtol=1e-10)


def test_a_picture_shows_the_prediction():
    x = X[:, :1]
    solution = solve(Semiparametric(), x, 9 * x[:, 0], kernel=RBF(1.0), given={"Z": x})
    curve = plot.tube(solution, x, 9 * x[:, 0], given=lambda rows: {"Z": rows}).lines[0]
    np.testing.assert_allclose(curve.get_ydata(), 9 * curve.get_xdata(), atol=0.6)
    with pytest.raises(InputError, match="must be a function"):
        plot.tube(solution, x, 9 * x[:, 0], given={"Z": x})
    plt.close("all")
