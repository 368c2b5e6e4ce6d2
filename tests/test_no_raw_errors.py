"""Whatever the input, the outcome is an answer, a warning or one of our errors.

For a long run: DUALGAP_DRAWS=3000 pytest tests/test_no_raw_errors.py
"""

import os
import traceback
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

from dualgap import (
    InputError,
    SolverError,
    analysis,
    audit,
    cross_check,
    load,
    save,
    selection,
    solve,
    svm,
)
from dualgap import formulations as F
from dualgap.cli import main
from dualgap.cli.options import FORMULATIONS
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid

DRAWS = range(int(os.environ.get("DUALGAP_DRAWS", 60)))
SOLVERS = [None] * 4 + [
    "smo", "linear", "smo-textbook", "chunking", "direct", "cg", "low-rank", "generation", "newton",
    "subspace", "clarabel", "clarabel-primal", "osqp", "scs", "highs",
]  # fmt: skip
KINDS = [
    F.CSVM, F.NuSVM, F.OneClass, F.SVDD, F.EpsilonSVR, F.NuSVR, F.LSSVM, F.LSSVR, F.LPSVR, F.NuLPSVR,
    F.OneNormSVM, F.SquaredHinge, F.Logistic, F.Quantile, F.Huber, F.Ordinal, F.CrammerSinger, F.RobustSVM,
]  # fmt: skip
ESTIMATORS = [getattr(svm, name) for name in svm.__all__ if name != "RangeScaler"]
ESTIMATORS += [selection.SVCCV, selection.SVRCV, analysis.GradientSVC, analysis.GradientSVR]


@contextmanager
def only_our_errors():
    """scikit-learn's validation of X, y and folds speaks for us, in the words that its users know."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, SolverError):
        pass
    except ValueError as error:
        if "sklearn" not in traceback.extract_tb(error.__traceback__)[-1].filename:
            raise


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, *options):
        return options[self.random.integers(len(options))]

    def rows(self):
        X = self.random.normal(size=(self(1, 2, 3, 7, 20, 20, 40, 40), self(1, 2, 5)))
        X = self(X, X, X.round(), 0 * X, X[self.random.integers(len(X), size=len(X))], X * (X > 1))
        return X * self(1, 1, 1, 1e-9, 1e4, 1e30) + self(0, 0, 0, 1e4, 1e9)

    def targets(self, X, regression):
        noise = self.random.normal(size=len(X))
        if regression:
            return self(noise, noise, X[:, 0], 0 * noise + 3, 1e12 * noise, 1e-12 * noise)
        return self(
            1 * (noise > 0),
            1 * (noise > 0),
            noise.round().astype(int),
            np.arange(len(X)) % 2,
            1 * (noise > 2),
        )

    def weights(self, X):
        return self(None, None, self.random.choice([0, 1, 1, 1e-8, 1e6], len(X)))

    def parameters(self):
        return {
            "C": self(1, 1, 1e-9, 100, 1e9, np.inf), "nu": self(0.5, 0.5, 1e-6, 1), "epsilon": self(0, 0.1, 1e6),
        }  # fmt: skip


@pytest.mark.parametrize("seed", DRAWS)
def test_solvers(seed):
    draw = Draw(seed)
    X, formulation, values = draw.rows(), draw(*KINDS)(), draw.parameters()
    y, given = draw.targets(X, formulation.task == "regression"), {"sample_weight": draw.weights(X)}
    kernel = draw(
        Linear(), RBF(1), RBF(1e-9), RBF(1e9), Polynomial(3, 1, 1), Laplacian(1), Sigmoid(1, -1)
    )
    X = draw(X, X, sparse.csr_array(X))
    with only_our_errors():
        formulation = formulation.with_parameters(
            **{n: v for n, v in values.items() if hasattr(formulation, n)}
        )
        if seed % 10 == 0:
            report = cross_check(formulation, X, y, kernel=kernel, **given)
            assert "DISAGREES" not in {route.status for route in report.routes}, report
        solution = solve(
            formulation, X, y, kernel=kernel, solver=draw(*SOLVERS), max_time=1, **given
        )
        assert len(solution.predict(X)) == len(y)
        assert repr(solution)
        if solution.converged:
            assert analysis.sensitivity(solution, X, y, **given).weights.shape[0] == len(y)


@pytest.mark.parametrize("seed", DRAWS)
def test_estimators(seed, tmp_path):
    draw = Draw(seed)
    X, model = draw.rows(), draw(*ESTIMATORS)()
    settings = draw.parameters() | {
        "kernel": draw("rbf", "rbf", "linear", "poly", "sigmoid", "laplacian"), "gamma": draw("scale", "auto", 0, 1e6),
        "solver": draw(*[None] * 20, *SOLVERS), "rank": draw(*[None] * 6, 3), "probability": draw(False, False, True),
        "multiclass": draw("ovo", "ovo", "ovr", "ecoc"), "class_weight": draw(None, None, "balanced"),
        "max_time": draw(1, 1, 1, 1e-9), "max_iter": draw(-1, -1, -1, 0, 3), "cv": 2, "max_evaluations": 2,
    }  # fmt: skip
    model.set_params(
        **{name: value for name, value in settings.items() if name in model.get_params()}
    )
    y, weights = (
        draw.targets(X, model.__sklearn_tags__().estimator_type == "regressor"),
        draw.weights(X),
    )
    X = draw(X, X, sparse.csr_matrix(X), pd.DataFrame(X).add_prefix("x"))
    with only_our_errors():
        predicted = model.fit(X, y, sample_weight=weights).predict(X)
        assert np.isfinite(predicted).all()
        for use in (
            lambda: (
                hasattr(model, "predict_proba")
                and np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
            ),
            lambda: (
                save(model, tmp_path / "m")
                or np.testing.assert_array_equal(load(tmp_path / "m").predict(X), predicted)
            ),
            lambda: save(model, tmp_path / "m", format=draw("libsvm", "onnx")),
            lambda: audit(model, X, y, weights),
            lambda: analysis.compress(model, X, **draw({"size": 2}, {"tolerance": 0.1})).predict(X),
        ):
            with only_our_errors():
                use()


@pytest.mark.parametrize("seed", DRAWS)
def test_commands(seed, tmp_path, monkeypatch):
    draw = Draw(seed)
    monkeypatch.chdir(tmp_path)
    X, name = draw.rows(), draw("t.csv", "t.csv", "t.txt")
    cells = (
        np.column_stack([draw.targets(X, draw(False, False, True)), X]).astype(str).astype(object)
    )
    if name == "t.csv":
        cells = (
            np.column_stack([cells, [draw("a", "b", "c d") for _ in X]]) if draw(0, 1) else cells
        )
        cells = np.vstack([["label", *(f"x{n}" for n in range(1, cells.shape[1]))], cells])
    else:
        cells[:, 1:] = [[f"{n}:{cell}" for n, cell in enumerate(row, 1)] for row in cells[:, 1:]]
    for _ in range(draw(0, 0, 0, 1, 4)):
        cells[draw(*range(len(cells))), draw(*range(cells.shape[1]))] = draw(
            "", "", "NaN", "inf", "?", '"', "1e999", "é", "0:1"
        )
    (tmp_path / name).write_text(
        "\n".join(map(("," if name == "t.csv" else " ").join, cells)), encoding="utf-8"
    )
    table, kind = (
        draw("", "--encode", "--impute", *["--encode --impute"] * 3),
        f"-s {draw(*FORMULATIONS)}",
    )
    flags = " ".join(
        draw(flag, "", "")
        for flag in ("--scale", f"-t {draw(0, 1, 3, 4)}", f"-c {draw(1e-9, 1e9)}")
    )
    more = draw("", "", "-b 1", "-v 3", "--rank 2", "--multiclass ovr", "-w1 0")
    lines = [
        f"train {table} {kind} {flags} {more} --max-time 1 {name} m", f"predict -b {draw(0, 0, 1)} {name} m out",
        f"certify {name} m", f"export m {draw('m.onnx', 'm.txt')}", f"scale {name}",
        *[f"check {table} {kind} {flags} {name}"] * (seed % 10 == 0), *[f"tune {table} -v 2 {name}"] * (seed % 10 == 1),
    ]  # fmt: skip
    for line in lines:
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code in (0, 1, 2), line
