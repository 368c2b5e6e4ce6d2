"""What the classic SVMs can do, every formulation of the catalogue can."""

import pickle
import shutil
import threading
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from support import QUADRATIC, each_formulation, problem_for

from dualgap import ConvergenceWarning, audit, program, solve
from dualgap import formulations as F
from dualgap.analysis import sensitivity
from dualgap.core import checkpoint
from dualgap.core.outcome import Outcome
from dualgap.kernels import RBF
from dualgap.partitions.rows import MappedRows
from dualgap.selection import FormulationCV, path
from dualgap.solvers.smo import shards
from dualgap.svm import FormulationClassifier, FormulationRegressor

KERNEL = RBF(0.5)
CLASSIFIERS = [F.SquaredHinge(), F.Logistic(), F.FairSVM(), F.SVMPlus(), F.RobustSVM()]


def posed(formulation, rows):
    X, y, weights, given = problem_for(formulation, rows)
    if "query" in given:  # short queries, with each one's rows together
        given = {"query": np.arange(rows) // 6}
    return X, y, {"kernel": KERNEL, "sample_weight": weights, "given": given}


def estimator_for(formulation, **settings):
    kind = FormulationRegressor if formulation.task == "regression" else FormulationClassifier
    return kind(formulation, gamma=0.5, **settings)


def assert_low_rank_is_the_nystrom_problem(formulation, X, y, options):
    found = solve(formulation, X, y, rank=12, gap=1e-7, **options)
    landmarks = np.flatnonzero(found.coef.reshape(len(X), -1).any(axis=1))
    assert found.certificate.rank == len(landmarks) == 12
    assert "rank-12 approximation" in str(found.certificate)
    cross = KERNEL(X, X[landmarks])
    features = cross @ np.linalg.inv(np.linalg.cholesky(cross[landmarks])).T
    plain = program(formulation, features, y, **options | {"kernel": None}).solve("CLARABEL")
    assert [found.certificate.primal, found.certificate.dual] == pytest.approx([plain] * 2, 2e-6)

    exact = solve(formulation, X, y, **options).certificate
    side_data = {"sample_weight": options["sample_weight"], "given": options["given"]}
    audited = audit(found, X, y, **side_data)
    assert audited.rank is None
    assert audited.primal == pytest.approx(found.certificate.primal, rel=1e-7)
    assert -np.inf < audited.dual <= exact.dual < audited.primal
    estimate = audit(found, X, y, sample=60, **side_data)
    assert abs(estimate.dual - audited.dual) <= 6 * estimate.standard_error + 1e-6


@each_formulation
@pytest.mark.parametrize("memory_mb", [200, 0.01], ids=["stored", "recomputed"])
def test_rank(formulation, memory_mb):
    X, y, options = posed(formulation, 120)
    if memory_mb == 200:
        assert_low_rank_is_the_nystrom_problem(formulation, X, y, options)
        return
    stored, lean = (solve(formulation, X, y, rank=12, memory_mb=m, **options) for m in (200, 0.01))
    assert lean.certificate.primal == pytest.approx(stored.certificate.primal, rel=2e-6)


@pytest.mark.parametrize("formulation", [F.NuSVM(0.7), *QUADRATIC[2:5:2]], ids=repr)
def test_rank_for_the_nu_forms(formulation):
    assert_low_rank_is_the_nystrom_problem(formulation, *posed(formulation, 120))


@each_formulation
def test_an_estimator_at_low_rank_is_audited(formulation):
    X, y, options = posed(formulation, 90)
    model = estimator_for(formulation, rank=10).fit(X, y, **options["given"])
    audited = audit(model, X, y, given=options["given"])
    assert (model.certificate_.rank, len(model.support_), audited.rank) == (10, 10, None)
    assert audited.primal == pytest.approx(model.certificate_.primal, rel=1e-6)
    assert -np.inf < audited.dual < model.certificate_.dual


@each_formulation
def test_a_killed_run_resumes_from_the_middle_of_a_solve(formulation, tmp_path, monkeypatch):
    X, y, options = posed(formulation, 1300)
    monkeypatch.setattr(checkpoint, "_LEAST_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_INTERVAL_PER_WRITE", 0)
    write, copies = checkpoint.Checkpoint.write, []

    def copying(self):
        write(self)
        copies.append(shutil.copy(tmp_path / "run", tmp_path / f"killed-{len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "write", copying)
        whole = solve(formulation, X, y, checkpoint=tmp_path / "run", **options)
    assert len(copies) > len(whole.history) + 2  # it writes between its certificates too
    resumed = solve(formulation, X, y, checkpoint=copies[-3], **options)
    assert resumed.certificate.primal == pytest.approx(whole.certificate.primal, rel=2e-6)
    assert resumed.iterations < whole.iterations


@each_formulation
def test_warm_start(formulation):
    X, y, options = posed(formulation, 200)
    cold = solve(formulation, X, y, **options)
    again = solve(formulation, X, y, warm_start=pickle.loads(pickle.dumps(cold)), **options)
    assert again.iterations <= cold.iterations / 4
    from_coef = solve(formulation, X, y, warm_start=cold.coef, **options)
    assert from_coef.certificate.primal == pytest.approx(cold.certificate.primal, rel=2e-6)

    costs = formulation.C * np.array([1, 1.001, 1.002])
    along = path(formulation, X, y, C=costs, **options).solutions
    last = solve(replace(formulation, C=costs[2]), X, y, **options)
    assert along[2].certificate.primal == pytest.approx(last.certificate.primal, rel=2e-6)
    assert along[2].iterations < last.iterations

    model = estimator_for(formulation, warm_start=True).fit(X, y, **options["given"])
    first = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y, **options["given"]).n_iter_) <= first / 4


@pytest.fixture
def threads_seen(monkeypatch):
    """The threads that finish a solve. Each waits for a second one, for a while."""
    from dualgap._support.threads import outside_python, thread_count

    if thread_count() < 2:
        pytest.skip("there is only one core")
    seen, company, finish = set(), threading.Event(), Outcome.__init__

    def watched(*arguments):
        seen.add(threading.get_ident())
        if len(seen) > 1:
            company.set()
        with outside_python():
            company.wait(5)
        company.set()
        finish(*arguments)

    monkeypatch.setattr(Outcome, "__init__", watched)
    return seen


@each_formulation
def test_threads_in_a_search(formulation, threads_seen):
    X, y, options = posed(formulation, 60)
    settings = {"gamma": 0.5, "cv": 2, "refit": False}
    scores = [
        FormulationCV(formulation, {"C": [0.5, 2]}, n_jobs=n_jobs, **settings)
        .fit(X, y, **options["given"])
        .cv_results_["mean_test_score"]
        for n_jobs in (2, 1)
    ]
    assert len(threads_seen) == 2
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("formulation", CLASSIFIERS, ids=repr)
def test_threads_across_classes(formulation, threads_seen):
    X, _, options = posed(formulation, 60)
    y, given = np.digitize(X[:, 0] + X[:, 1] / 2, [-0.5, 0.5]), options["given"]
    models = [estimator_for(formulation, n_jobs=n_jobs).fit(X, y, **given) for n_jobs in (2, 1)]
    assert len(threads_seen) == 2
    np.testing.assert_allclose(*(each.decision_function(X) for each in models), atol=1e-3)


def refitted(formulation, X, y, options, at):
    """Values and objective by plain CVXPY, on features of the training rows and the new ones."""
    values, vectors = np.linalg.eigh(options["kernel"](np.vstack([X, at])))
    features = vectors * np.sqrt(values.clip(0))
    problem = program(formulation, features[: len(X)], y, **options | {"kernel": None})
    problem.solve("CLARABEL", tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13)
    b = problem.var_dict["b"].value if "b" in problem.var_dict else 0.0
    return np.append(features[len(X) :] @ problem.var_dict["w"].value + b, problem.value)


class Curved(F.QuadraticFormulation):
    """Curved terms within kinks and constraints, and a limit on ‖w‖."""

    task = "regression"
    C = 1.5

    def primal(self, features, y, s):
        w, f, model = F.linear_model(features)
        loss = s @ cp.maximum(cp.logistic(y - f), cp.exp(f - y) / 2) + cp.norm(y - f)
        rules = [model, cp.norm(w) <= 1.2, cp.sum_squares(f) <= 6]
        return cp.Problem(cp.Minimize(self.C * loss), rules)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("formulation", [*each_formulation.args[1], Curved()], ids=repr)
def test_sensitivity(formulation):
    X, y, options = posed(formulation, 36)
    at, weights = X[:3] + 0.3, options["sample_weight"] + 0.25
    options["sample_weight"] = weights
    side_data = {"sample_weight": weights, "given": options["given"]}
    found = sensitivity(solve(formulation, X, y, **options), X, y, at=at, **side_data)
    direction = np.random.default_rng(0).uniform(-1, 1, len(X))
    changes = {
        "C": lambda h: (formulation.with_parameters(C=formulation.C + h), options),
        "gamma": lambda h: (formulation, options | {"kernel": RBF(0.5 + h)}),
        "weights": lambda h: (formulation, options | {"sample_weight": weights + h * direction}),
    }

    def differences(changed):
        """No one step suits both a kink nearby and Clarabel's noise on exponential cones."""
        for step in (1e-4, 1e-5, 1e-3):
            (ahead, far), (behind, near) = changed(step), changed(-step)
            yield (refitted(ahead, X, y, far, at) - refitted(behind, X, y, near, at)) / (2 * step)

    for name, changed in changes.items():
        if name == "weights":
            ours = np.append(found.weights @ direction, found.objective.weights @ direction)
        else:
            ours = np.append(found.parameters[name], found.objective.parameters[name])
        assert any(np.allclose(ours, each, 5e-4, 5e-4) for each in differences(changed)), name


@each_formulation
def test_rows_in_parts_with_rounds_whose_traffic_does_not_grow(formulation, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "POOL", 160)
    advance, rounds = MappedRows.advance, []

    def measured(self, jobs, states):
        after, results = advance(self, jobs, states)
        if states:  # the first trip deals the variables out
            rounds[-1].append(len(pickle.dumps((jobs, results))))
        return after, results

    monkeypatch.setattr(MappedRows, "advance", measured)

    def on_disk(count, **settings):
        X, y, options = posed(formulation, count)
        np.save(tmp_path / f"{count}.npy", X)
        rows = np.load(tmp_path / f"{count}.npy", mmap_mode="r")
        rounds.append([])
        budget = 0.8 * X.nbytes / 2**20  # for five parts
        return solve(formulation, rows, y, memory_mb=budget, **options, **settings)

    X, y, options = posed(formulation, 200)
    found, whole = on_disk(200, gap=1e-4), solve(formulation, X, y, **options)
    assert found.certificate.primal == pytest.approx(whole.certificate.primal, rel=1e-4)
    if found.solver == "smo":
        with pytest.warns(ConvergenceWarning, match="iteration limit"):
            on_disk(2000, max_iter=1000)
    else:
        on_disk(2000, gap=0.1)
    if found.solver != "newton":  # its steps are passes over the rows, as those of "cg" are
        assert max(rounds[1]) < 1.5 * max(rounds[0])


@pytest.mark.parametrize("formulation", [F.CrammerSinger(), F.Ordinal()], ids=repr)
def test_probabilities_for_several_outputs(formulation):
    """The classes are drawn from known probabilities, which held-out calibration should find."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 2))
    odds = np.exp(2 * np.outer(X[:, 0], [-1, 0, 1]) + [0, 0.7, 0])
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = (random.random((len(X), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = FormulationClassifier(formulation, gamma=0.05, probability=True).fit(X[:600], y[:600])
    found = model.predict_proba(X[600:])
    np.testing.assert_allclose(found.sum(axis=1), 1.0)
    assert np.abs(found - truth[600:]).mean() < 0.06 < np.abs(1 / 3 - truth).mean() / 3


class Multinomial(F.QuadraticFormulation):
    task, labels, log_odds = "classification", "classes", True

    def primal(self, features, y, s):
        w, f, model = F.linear_model(features, outputs=3, intercept=False)
        loss = cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(np.eye(3)[y.astype(int)], f), axis=1)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + s @ loss), [model])


def test_large_log_odds_are_not_flattened():
    from sklearn.linear_model import LogisticRegression

    X, y, _ = posed(F.CrammerSinger(), 60)
    ours = FormulationClassifier(Multinomial(), kernel="linear", gap=1e-12).fit(X, y)
    theirs = LogisticRegression(fit_intercept=False, tol=1e-12, max_iter=999).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(80 * X), theirs.predict_proba(80 * X), atol=2e-3)


class ProportionalOdds(F.QuadraticFormulation):
    task, labels, log_odds = "classification", "levels", True

    def primal(self, features, y, s):
        w, f, model = F.linear_model(features, intercept=False)
        theta = cp.Variable(2, name="thresholds")
        sides = [np.where(y > j, 1.0, -1.0) for j in range(2)]
        loss = sum(s @ cp.logistic(cp.multiply(each, theta[j] - f)) for j, each in enumerate(sides))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [model])


def test_ordered_levels_with_no_signal_get_their_shares():
    X, y = np.zeros((10, 1)), np.repeat([0, 1, 2], [2, 5, 3])
    fitted = FormulationClassifier(ProportionalOdds(), kernel="linear").fit(X, y)
    for model in (fitted, solve(ProportionalOdds(), X, y)):
        np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.5, 0.3]], atol=1e-3)
