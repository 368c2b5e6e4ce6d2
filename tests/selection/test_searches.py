import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import sample

from dualgap import InputError, load, save, svm
from dualgap.formulations import LPSVR, NuSVM
from dualgap.machines.training import Trainer
from dualgap.selection import LSSVCCV, LSSVRCV, SVCCV, SVRCV, FormulationCV, folds
from dualgap.solvers.smo.finishing import Finisher

GRID = {"C": [10.0, 0.1, 1000.0, 1.0], "gamma": [0.01, 0.1, 0.5, 2.0]}


def assert_same_search(ours, peer, atol=1e-12):
    assert ours.cv_results_["params"] == [
        {k.split("__")[-1]: v for k, v in p.items()} for p in peer.cv_results_["params"]
    ]
    for key in ("mean_test_score", "std_test_score", "split1_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], peer.cv_results_[key], atol=atol)
    assert ours.best_index_ == peer.best_index_
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=atol)


@pytest.mark.parametrize(
    ("classes", "features", "grid", "fixed", "search"),
    [
        (2, 4, GRID, {}, {}),
        (4, 4, GRID, {"class_weight": {0: 1.37, 1: 0.71, 2: 1.13}}, {"scoring": "f1_macro"}),
        (
            3,
            40,
            {**GRID, "gamma": [0.001, 0.01, 0.03]},
            {},
            {"cv": ShuffleSplit(3, test_size=0.3, random_state=0)},
        ),
        (
            3,
            4,
            {"C": [0.3, 3.0], "gamma": ["scale", 0.2], "kernel": ["linear", "poly", "rbf"]},
            {},
            {},
        ),
    ],
)
def test_scores_equal_grid_search_over_libsvm(classes, features, grid, fixed, search):
    X, y, _ = sample(rows=143, classes=classes, features=features)
    ours = SVCCV(**grid, **fixed, **search, tol=1e-6).fit(X, y)
    peer = GridSearchCV(peers.SVC(**fixed, tol=1e-6), grid, **search).fit(X, y)
    assert_same_search(ours, peer)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.score(X, y) == peer.score(X, y)


def test_machines_too_large_to_stack():
    X, y, _ = sample(rows=2400)
    grid = {"C": [0.01, 0.1, 1.0], "gamma": [0.3]}
    ours = SVCCV(**grid, cv=3, tol=1e-6).fit(sparse.csr_array(X), y)
    assert_same_search(ours, GridSearchCV(peers.SVC(tol=1e-6), grid, cv=3).fit(X, y))
    assert ours.cv_results_["max_gap"].max() < 1e-6


def test_regression_with_groups_weights_and_two_metrics():
    X, y, weights = sample("regression", rows=120)
    grid = {"C": [0.1, 3.0], "epsilon": [0.05, 0.4], "gamma": [0.1, 1.0]}
    search = {"cv": GroupKFold(3), "scoring": ["r2", "neg_mean_absolute_error"], "refit": "r2"}
    given = {"groups": np.arange(120) % 7, "sample_weight": weights + 0.5}
    ours = SVRCV(**grid, **search, tol=1e-7).fit(X, y, **given)
    peer = GridSearchCV(peers.SVR(tol=1e-7), grid, **search).fit(X, y, **given)
    for key in ("mean_test_r2", "mean_test_neg_mean_absolute_error"):
        np.testing.assert_allclose(ours.cv_results_[key], peer.cv_results_[key], atol=1e-5)
    assert ours.best_params_ == peer.best_params_


@pytest.mark.parametrize(
    ("search", "estimator", "task"),
    [(LSSVCCV, svm.LSSVC, "classification"), (LSSVRCV, svm.LSSVR, "regression")],
)
def test_least_squares_searches(search, estimator, task):
    X, y, _ = sample(task, classes=3)
    assert_same_search(search(**GRID).fit(X, y), GridSearchCV(estimator(), GRID).fit(X, y), 1e-9)


def test_scaling_is_fitted_inside_each_fold():
    X, y, _ = sample(rows=100)
    X[0, 0], X[:, 1] = 300, 1e4 * X[:, 1]  # only the fold that trains on row 0 may see it
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), peers.SVC(tol=1e-6))
    peer = GridSearchCV(pipeline, {f"svc__{k}": v for k, v in GRID.items()}).fit(X, y)
    assert_same_search(SVCCV(**GRID, scale=True, tol=1e-6).fit(X, y), peer)


def test_precomputed_kernels_are_split_both_ways():
    X, y, _ = sample(rows=100)
    K, grid = rbf_kernel(X, gamma=0.3), {"C": [0.3, 3.0]}
    peer = GridSearchCV(peers.SVC(kernel="precomputed", tol=1e-7), grid, scoring="roc_auc").fit(
        K, y
    )
    assert_same_search(
        SVCCV(kernel="precomputed", **grid, scoring="roc_auc", tol=1e-7).fit(K, y), peer
    )


def test_without_arguments_it_scales_and_refines(tmp_path):
    X, y, _ = sample(rows=150)
    X = X * [1, 1e4, 1e4, 1]
    search = SVCCV().fit(X, y)
    assert len(search.cv_results_["params"]) == 110 + 48
    assert search.best_score_ >= search.cv_results_["mean_test_score"][:110].max() > 0.8
    save(search, tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m").predict(X), search.predict(X))
    assert search.plot().get_xlabel() == "C"


def test_a_failing_setting_is_reported_and_passed_over():
    X, y, _ = sample(rows=103, classes=4)
    y = y == 0
    with pytest.warns(FitFailedWarning, match="1 of 3 settings failed.*infeasible"):
        search = FormulationCV(NuSVM(), {"nu": [0.3, 0.9, 0.4]}, gamma=0.5, tol=1e-7).fit(X, y)
    expected = [
        cross_val_score(peers.NuSVC(nu=nu, gamma=0.5, tol=1e-7), X, y).mean() for nu in (0.3, 0.4)
    ]
    np.testing.assert_allclose(
        search.cv_results_["mean_test_score"], [expected[0], np.nan, expected[1]]
    )
    with pytest.raises(InputError, match=r"every setting failed.*C must be"):
        SVCCV(C=[-1, 0], gamma=1.0).fit(X, y)


def test_any_formulation_can_be_searched():
    X, y, _ = sample("regression")
    ours = FormulationCV(LPSVR(), {"C": [0.5, 5.0]}, gamma=[0.3], gap=1e-9).fit(X, y)
    assert_same_search(
        ours, GridSearchCV(svm.LPSVR(gap=1e-9), {"C": [0.5, 5.0], "gamma": [0.3]}).fit(X, y), 1e-6
    )


def test_each_machine_gets_its_own_best_setting():
    X, y, _ = sample(rows=150, classes=3)
    X[y < 2] *= 0.2  # one pair lives on a finer scale, and wants another gamma
    folds = list(ShuffleSplit(4, test_size=0.3, random_state=0).split(X))
    search = SVCCV(**GRID, cv=folds, per_machine=True, tol=1e-6).fit(X, y)

    def errors(setting, pair):
        parts = [[rows[np.isin(y[rows], pair)] for rows in fold] for fold in folds]
        return sum(
            (peers.SVC(**setting, tol=1e-6).fit(X[a], y[a]).predict(X[b]) != y[b]).sum()
            for a, b in parts
        )

    assert len({chosen["gamma"] for chosen in search.machine_params_}) > 1
    for chosen, pair in zip(search.machine_params_, [(0, 1), (0, 2), (1, 2)], strict=True):
        assert errors(chosen, pair) == min(
            errors(setting, pair) for setting in search.cv_results_["params"]
        )
    assert search.best_score_ == pytest.approx(
        cross_val_score(search.best_estimator_, X, y, cv=folds).mean()
    )


def expected_failures(estimator):
    return dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "as the SVMs",
    )


@pytest.mark.filterwarnings("ignore::dualgap.errors.DualgapWarning")
@parametrize_with_checks(
    [kind(C=[1.0, 2.0], gamma="scale", cv=2) for kind in (SVCCV, SVRCV)],
    expected_failed_checks=expected_failures,
)
def test_estimator_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_on_which_pairs_crawl_is_finished_in_its_stack(classes, monkeypatch):
    random = np.random.default_rng(0)
    X, weights = random.uniform(0, 4, (400, 2)), random.uniform(0.5, 2, 400)
    y = (np.floor(X).sum(axis=1) + (random.random(400) < 0.2)) % classes
    grid = {"C": [1.0, 30.0, 1000.0, 30_000.0], "gamma": [1.0]}
    with monkeypatch.context() as patch:
        patch.setattr(folds, "stacks", lambda *_: False)
        singly = SVCCV(**grid, cv=3, refit=False).fit(X, y, sample_weight=weights)
    finished, finish = [], Finisher.finish
    monkeypatch.setattr(
        Finisher, "finish", lambda *all: finished.append(finish(*all)) or finished[-1]
    )
    monkeypatch.setattr(Trainer, "train", lambda *_: pytest.fail("a machine was trained alone"))
    stacked = SVCCV(**grid, cv=3, refit=False).fit(X, y, sample_weight=weights)
    assert finished
    assert_same_search(stacked, singly, atol=0.01)
