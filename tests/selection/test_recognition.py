"""A search trains a primal as a C-SVM only if it is one."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from primals import alone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from dualgap.core.dataset import Dataset
from dualgap.core.instance import Instance
from dualgap.formulations import CSVM, QuadraticFormulation, linear_model
from dualgap.kernels import RBF
from dualgap.selection import FormulationCV, recognition
from dualgap.selection.multiples import PrimalTree
from dualgap.selection.recognition import Recogniser, as_path, hinge_weights

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = np.where(X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=120) > 0.2, 1.0, -1.0)


def hinge(f, y, margin=1.0):
    return cp.pos(margin - cp.multiply(y, f))


OBJECTIVES = {
    "plain": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * s @ hinge(f, y),
    "scaled": lambda C, w, f, y, s: 2 * cp.sum_squares(w) + 4 * C * s @ hinge(f, y),
    "by class": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * (s * (2 + y)) @ hinge(f, y),
    "wider": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * s @ hinge(f, y, 2.0),
    "squared": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * s @ hinge(f, y) ** 2,
    "norm": lambda C, w, f, y, s: cp.norm(w) + C * s @ hinge(f, y),
    "tilted": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * s @ hinge(f, y) + cp.sum(f) / 9,
    "doubled": lambda C, w, f, y, s: cp.sum_squares(w) / 2 + C * s @ hinge(f + f.intercept, y),
    "intercept": lambda C, w, f, y, s: (
        cp.sum_squares(w) / 2 + C * s @ hinge(f, y) + cp.square(f.intercept)
    ),
}


@dataclass(frozen=True)
class Own(QuadraticFormulation):
    C: float = 1.0
    kind: str = "plain"
    task = "classification"

    def primal(self, F, y, s):
        w, f, model = linear_model(F)
        return cp.Problem(cp.Minimize(OBJECTIVES[self.kind](self.C, w, f, y, s)), [model])


def weights_of(kind):
    return hinge_weights(Instance.from_user(Own(3.0, kind), Dataset(X, RBF(0.5)), y, None))


@pytest.mark.parametrize(
    ("kind", "expected"), [("plain", 3), ("scaled", 3), ("by class", 3 * (2 + y))]
)
def test_a_hinge_has_its_weights(kind, expected):
    np.testing.assert_allclose(weights_of(kind), np.broadcast_to(expected, y.shape))


@pytest.mark.parametrize("kind", ["wider", "squared", "norm", "tilted", "doubled", "intercept"])
def test_anything_else_has_none(kind):
    assert weights_of(kind) is None


def test_slack_variables_make_no_difference():
    instance = Instance.from_user(alone(CSVM(3.0)), Dataset(X, RBF(0.5)), y, None)
    np.testing.assert_allclose(hinge_weights(instance), 3)


def test_a_path_needs_rising_multiples():
    weights = 2 + y
    assert [each.C for each in as_path([weights, 3 * weights])[0]] == [1, 3]
    assert as_path([3 * weights, weights]) is None
    assert as_path([weights, weights + 1]) is None


def test_a_search_scores_as_scikit_learn_does():
    costs, widths, folds = [0.3, 3, 30], [0.2, 1.0], StratifiedKFold(4)
    ours = FormulationCV(Own(kind="by class"), {"C": costs}, gamma=widths, cv=folds).fit(X, y)
    peer = SVC(class_weight={1: 3, -1: 1})
    theirs = GridSearchCV(peer, {"C": costs, "gamma": widths}, cv=folds).fit(X, y)
    scores = (np.sort(each.cv_results_["mean_test_score"]) for each in (ours, theirs))
    np.testing.assert_allclose(*scores, atol=1e-12)


@dataclass(frozen=True, slots=True)
class Slotted(QuadraticFormulation):
    C: float = 1.0
    task = "classification"

    def primal(self, F, y, s, z):
        w, f, model = linear_model(F)
        value = cp.sum_squares(w) / 2 + self.C * ((s * z) @ hinge(f, y))
        return cp.Problem(cp.Minimize(value), [model])


def test_slots_and_given_weights():
    costs, z, folds = [0.01, 1, 100], np.linspace(1, 2, len(y)), StratifiedKFold(4)
    ours = FormulationCV(Slotted(), {"C": costs}, gamma=[0.5], cv=folds).fit(X, y, z=z)
    for C, score in zip(costs, ours.cv_results_["mean_test_score"], strict=True):
        scores = [
            SVC(C=C, gamma=0.5).fit(X[train], y[train], z[train]).score(X[test], y[test])
            for train, test in folds.split(X, y)
        ]
        assert score == pytest.approx(np.mean(scores))
    assert Slotted(3.0)._attributes() == {"C": 3.0}


def test_a_bad_setting_fails_alone():
    with pytest.warns(Warning, match="convex"):
        search = FormulationCV(Own(), {"C": [-1.0, 1.0]}, gamma=[0.5]).fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False]


def squares(w):
    return cp.sum_squares(w) / 2


def tied(C, w, f, y, s, F):
    """Part of the penalty is in a constraint, and C multiplies that part too."""
    t = cp.Variable()
    return squares(w) + C * (t + s @ hinge(f, y)), [squares(w) <= t]


# Each gives the objective and constraints, and r for C = 6 against C = 2, or None.
WEIGHED = {
    "cost": (lambda C, w, f, y, s, F: (squares(w) + C * s @ hinge(f, y), []), 3),
    "outside": (lambda C, w, f, y, s, F: (squares(w) + C * cp.sum(hinge(f, y)) / 7, []), 3),
    "lambda": (lambda C, w, f, y, s, F: (C * squares(w) + s @ hinge(f, y), []), 1 / 3),
    "divided": (lambda C, w, f, y, s, F: (squares(w) / C + C * s @ hinge(f, y), []), 9),
    "one class": (lambda C, w, f, y, s, F: (squares(w) + (s * C ** (y > 0)) @ hinge(f, y), []), None),
    "margin": (lambda C, w, f, y, s, F: (squares(w) + s @ hinge(f, y, C), []), None),
    "inside": (lambda C, w, f, y, s, F: (squares(w) + s @ hinge(C * f, y), []), None),
    "limit": (lambda C, w, f, y, s, F: (squares(w) + s @ hinge(f, y), [f <= C]), None),
    "half": (
        lambda C, w, f, y, s, F: (squares(w) + s @ hinge(f, y) + C * s @ hinge(f, y), []),
        None,
    ),
    "mixed": (
        lambda C, w, f, y, s, F: (2 * (squares(w) + s @ hinge(f, y)) + C * s @ hinge(f, y), []),
        None,
    ),
    "on features": (
        lambda C, w, f, y, s, F: (squares(w) + s @ hinge(F @ w, y) + C * s @ hinge(f, y), []),
        None,
    ),
    "branch": (
        lambda C, w, f, y, s, F: (squares(w) + C * s @ (hinge(f, y) if C < 3 else cp.abs(f - y)), []),
        None,
    ),
    "negative": (lambda C, w, f, y, s, F: (squares(w) + (3 - C) * s @ hinge(f, y), []), None),
    "tied": (tied, None),
}  # fmt: skip


class Weighed(Own):
    def primal(self, F, y, s):
        w, f, model = linear_model(F)
        value, rules = WEIGHED[self.kind][0](self.C, w, f, y, s, F)
        return cp.Problem(cp.Minimize(value), [model, *rules])


@pytest.mark.parametrize("kind", WEIGHED)
def test_only_a_reweighed_risk_is_a_multiple(kind):
    data, weights = Dataset(X, RBF(0.5)), np.linspace(0.1, 3, len(y))
    first, second = (
        PrimalTree(Instance.from_user(Weighed(C, kind), data, y, weights)) for C in (2.0, 6.0)
    )
    assert second.multiple_of(first) == pytest.approx(WEIGHED[kind][1])


def test_a_model_in_another_kernel_is_no_multiple():
    class Switched(Own):
        def primal(self, F, y, s):
            w, f, model = linear_model(F, kernel=RBF(self.C) if self.C else None)
            return cp.Problem(cp.Minimize(squares(w) + s @ hinge(f, y)), [model])

    data = Dataset(X, RBF(0.5))
    first, second = (PrimalTree(Instance.from_user(Switched(C), data, y, None)) for C in (0, 5))
    assert second.multiple_of(first) is None


def balanced(y):
    return len(y) / 2 / np.where(y > 0, (y > 0).sum(), (y < 0).sum())


# Each gives the risk; the weights on some other rows, or None; and whether those must be read.
ON_OTHER_ROWS = {
    "plain": (lambda f, y, s: 3 * s @ hinge(f, y), lambda y, s: 3 * s, False),
    "by class": (lambda f, y, s: cp.sum(cp.multiply(2 + y, hinge(f, y))), lambda y, s: 2 + y, False),
    "a mean": (lambda f, y, s: cp.mean(hinge(f, y)), lambda y, s: s**0 / len(y), True),
    "balanced": (lambda f, y, s: balanced(y) @ hinge(f, y), lambda y, s: balanced(y), True),
    "reversed": (lambda f, y, s: s @ hinge(f, y)[::-1], lambda y, s: s[::-1], True),
    "cancels on the first rows": (
        lambda f, y, s: s @ hinge(f, y) + y @ cp.promote(f.intercept, y.shape),
        lambda y, s: None,
        True,
    ),
    "another loss on fewer rows": (
        lambda f, y, s: s @ hinge(f, y, 1.0 if len(y) == 8 else 2.0),
        lambda y, s: None,
        True,
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", ON_OTHER_ROWS)
def test_other_rows_are_read_unless_each_has_been_seen(kind, monkeypatch):
    risk, expected, must_be_read = ON_OTHER_ROWS[kind]

    class Stated(Own):
        def primal(self, F, y, s):
            w, f, model = linear_model(F)
            return cp.Problem(cp.Minimize(squares(w) + risk(f, y, s)), [model])

    labels, weights = np.tile([1.0, -1.0], 4), np.tile([1.0, 1.0, 2.0, 2.0], 2)
    whole = Instance.from_user(Stated(), Dataset(X[:8], RBF(0.5)), labels, weights)
    recogniser, part, readings = Recogniser(), whole.part(slice(1, 6)), []
    assert next(recogniser.weights_along([whole])) is not None
    monkeypatch.setattr(
        recognition, "hinge_weights", lambda each: readings.append(each) or hinge_weights(each)
    )
    assert next(recogniser.weights_along([part])) == pytest.approx(expected(part.y, part.s))
    assert bool(readings) == must_be_read
