"""The checks of notebook 15 accept right answers only, and their hints are true."""

import cvxpy as cp
import numpy as np
import pytest
from exercises import EXERCISES, verdict
from support import ROOT

SOLUTIONS = (ROOT / "notebooks/solutions/15-prior-knowledge.py").read_text(encoding="utf-8")
SLOPES = "2 * gamma * differences[:, :, feature] * K"
LAPLACIAN = "np.diag(joined.sum(axis=1)) - joined"
PRICE = "np.abs(beta @ X).max()"
# An exercise, a piece of its solution, a slip there, and a part of its hint. None stands for the
# exercise's general advice, which names no cause.
SLIPS = [
    ("slope_terms", "return 2 * gamma", "return -2 * gamma", "Differentiate by z"),
    ("slope_terms", "2 * gamma", "2", "γ is missing"),
    ("slope_terms", "2 * gamma", "gamma", "half of"),
    ("slope_terms", "] * K", "]", "k(x, z) is missing"),
    ("slope_terms", SLOPES, f"({SLOPES}).T", "transpose"),
    ("slope_terms", ":, feature]", ":, 0]", None),
    ("slope_terms", ":, feature]", ":, 1 % X.shape[1]]", None),
    ("slope_terms", "(differences**2).sum(axis=2)", "differences[:, :, feature] ** 2", None),
    ("slope_terms", "differences[:, :, feature]", "abs(differences[:, :, feature])", None),
    ("laplacian", LAPLACIAN, "joined", "only marks the edges"),
    ("laplacian", LAPLACIAN, "-joined", "diagonal is missing"),
    ("laplacian", ") - joined", ") + joined", "wrong sign"),
    ("laplacian", LAPLACIAN, f"2 * ({LAPLACIAN})", "twice too large"),
    ("laplacian", " = joined[k, j]", "", None),
    ("laplacian", "np.diag(joined.sum(axis=1))", "2 * np.eye(count)", None),
    ("laplacian", "(count, count)", "(edges.max() + 1,) * 2", None),
    ("emptying_price", "(y - y.mean())", "y", "intercept is missing"),
    ("emptying_price", "2 * (y", "(y", "half of"),
    ("emptying_price", PRICE, "(beta @ X).max()", "whatever its sign"),
    ("emptying_price", PRICE, "np.abs(beta @ X).min()", "take the largest"),
    ("emptying_price", PRICE, f"{PRICE} / len(y)", "not a mean"),
    ("emptying_price", PRICE, "-(beta @ X).min()", None),
    ("emptying_price", PRICE, "np.abs(beta @ X).sum()", None),
    ("emptying_price", "y.mean()", "np.median(y)", None),
]
REWRITTEN = [
    (
        "slope_terms",
        "differences[:, :, feature]",
        "np.subtract.outer(X[:, feature], Z[:, feature])",
    ),
    ("laplacian", LAPLACIAN, "(D := np.subtract(*np.eye(count)[edges.T])).T @ D"),
    ("emptying_price", PRICE, "2 * max(abs(y @ (X - X.mean(axis=0))))"),
]


def answer(name, old="", new=""):
    assert old in SOLUTIONS
    exec(SOLUTIONS.replace(old, new), names := {})
    return names[name]


@pytest.mark.parametrize(("name", "old", "new"), REWRITTEN)
def test_right_answers_pass_however_they_are_written(name, old, new):
    assert verdict(answer(name)).startswith("Correct")
    assert verdict(answer(name, old, new)).startswith("Correct")


@pytest.mark.parametrize(("name", "old", "new", "hint"), SLIPS)
def test_a_wrong_answer_is_refused_with_a_true_hint(name, old, new, hint):
    said = verdict(answer(name, old, new))
    assert said.startswith("Not yet. For")
    assert (hint or EXERCISES[name].hint) in said


def test_the_expected_price_is_where_the_lasso_empties():
    for case in EXERCISES["emptying_price"].cases():
        X, y = case.arguments
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        for factor, is_empty in ((0.99, False), (1.01, True)):
            value = factor * case.expected * cp.norm1(w) + cp.sum_squares(y - X @ w - b)
            cp.Problem(cp.Minimize(value)).solve(solver="CLARABEL")
            assert (np.abs(w.value).max() < 1e-4) == is_empty
