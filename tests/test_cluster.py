"""Dask, on worker processes that these tests start on this machine."""

import itertools
import os
import pickle
import signal
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from support import board, sample

from dualgap import InputError, audit, certify, load, save, solve
from dualgap.formulations import CSVM, LSSVM, EpsilonSVR, NuSVM
from dualgap.kernels import RBF, Laplacian, Linear
from dualgap.partitions.cluster import ClusterRows
from dualgap.selection import SVCCV, SVRCV
from dualgap.solvers import CG, SMO, LowRank
from dualgap.solvers.smo import shards
from dualgap.strings import Spectrum
from dualgap.svm import LSSVC, SVC, SVR, OneClassSVM

X, y = board(2500)
KERNEL = RBF(2.0)
ROWS, LABELS, WEIGHTS = sample(rows=300, classes=4)


@contextmanager
def two_workers():
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    with (
        LocalCluster(
            **settings,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def assert_same(found, expected, rows=X):
    assert found.converged
    assert found.certificate.dual == pytest.approx(expected.certificate.dual, rel=1e-9)
    np.testing.assert_allclose(
        found.decision_function(rows), expected.decision_function(rows), atol=1e-3
    )


@pytest.mark.parametrize(
    ("formulation", "kernel", "solver"),
    [
        (CSVM(), KERNEL, "smo"),
        (NuSVM(0.7), KERNEL, "smo"),
        (EpsilonSVR(0.1), Linear() + Laplacian(0.5), "smo"),
        (LSSVM(), KERNEL, "cg"),
        (CSVM(), KERNEL, LowRank(40)),
    ],
    ids=str,
)
def test_answers_equal_one_machines(client, formulation, kernel, solver):
    given = {"kernel": kernel, "solver": solver, "gap": 1e-9, "sample_weight": np.arange(2500) % 3}
    spread = da.from_array(X, chunks=(700, 1))
    found = solve(formulation, spread, da.from_array(y), client=client, **given)
    assert_same(found, solve(formulation, X, y, **given))
    np.testing.assert_allclose(
        found.decision_function(spread, client=client), found.decision_function(X), atol=1e-9
    )


def test_a_certificate_from_the_workers(client):
    found = solve(CSVM(), X, y, kernel=KERNEL, tol=0.1)
    given = {"kernel": KERNEL, "coef": found.coef, "intercept": found.intercept}
    spread = certify(CSVM(), da.from_array(X), y, client=client, **given)
    assert spread.gap == pytest.approx(found.certificate.gap, rel=1e-6)


@pytest.mark.parametrize(
    ("rows", "kernel"),
    [
        (sparse.random_array((300, 900), density=0.02, rng=0, format="csr"), RBF(0.1)),
        ([f"{n * n:b}" for n in range(300)], Spectrum(3)),
        (ROWS, lambda A, B: (1 + A @ B.T) ** 2),
    ],
    ids=["sparse", "strings", "callable"],
)
def test_rows_in_memory_are_sent_to_the_workers(client, rows, kernel):
    found, expected = (
        solve(CSVM(0.1), rows, LABELS > 1, kernel=kernel, gap=1e-9, client=c)
        for c in (client, None)
    )
    assert_same(found, expected, rows)


def test_the_rows_stay_on_the_workers(client, monkeypatch):
    """Wide rows are made on the workers. A trip moves 4 MB of them each way, and a few numbers a row."""
    spread = da.random.default_rng(0).normal(size=(20_000, 200), chunks=(5000, 200))
    labels = client.compute(spread[:, 0] > 0).result()
    sizes, run, advance = [], ClusterRows._run, ClusterRows.advance

    def counted(self, jobs):
        results = run(self, jobs)
        sizes.append(len(pickle.dumps((jobs, results))))
        assert (
            len({worker for where in client.who_has(self._parts).values() for worker in where}) == 2
        )
        return results

    def advanced(self, jobs, states):
        states, results = advance(self, jobs, states)
        sizes.append(len(pickle.dumps((jobs, results))))
        return states, results

    monkeypatch.setattr(ClusterRows, "_run", counted)
    monkeypatch.setattr(ClusterRows, "advance", advanced)
    with pytest.warns(match="iteration limit"):
        solve(CSVM(), spread, labels, kernel=RBF(0.005), client=client, max_iter=3000)
    assert len(sizes) > 5
    assert max(sizes) < 2 * 2**22 + 70 * 20_000 < spread.nbytes / 2


@pytest.mark.parametrize(
    "model",
    [
        SVC(gap=1e-9),
        SVR(gap=1e-9),
        OneClassSVM(gap=1e-10),
        LSSVC(solver="cg", multiclass="ovr", gap=1e-10),
    ],
    ids=str,
)
def test_estimators_on_a_dask_array(client, model, tmp_path):
    spread = da.from_array(ROWS.astype(np.float32), chunks=70)
    unknown_length = spread[spread[:, 0] < 99]
    expected = clone(model).fit(ROWS.astype(np.float32), LABELS)
    found = clone(clone(model).set_params(client=client)).fit(unknown_length, LABELS)
    assert found.client is client
    method = "predict" if isinstance(model, SVR) else "decision_function"
    values = getattr(found, method)(spread)
    np.testing.assert_allclose(values, getattr(expected, method)(ROWS), atol=1e-3)
    assert abs(audit(found, spread, LABELS).relative_gap) < 1e-8
    save(found, tmp_path / "model")
    for kept in (load(tmp_path / "model"), pickle.loads(pickle.dumps(found))):
        assert kept.client is None
        np.testing.assert_allclose(getattr(kept, method)(spread), values, atol=1e-9)


def on_a_worker():
    here = os.getpid()

    def solver(task):
        assert os.getpid() != here
        return SMO()(task)

    return solver


def test_machines_are_spread(client, tmp_path):
    settings = {"probability": True, "gap": 1e-9, "machine_params": {(0, 1): {"gamma": 2.0}}}
    expected = SVC(**settings).fit(ROWS, LABELS, sample_weight=WEIGHTS)
    found = SVC(**settings, client=client, solver=on_a_worker(), checkpoint=tmp_path / "run")
    found.fit(ROWS, LABELS, sample_weight=WEIGHTS)
    np.testing.assert_allclose(found.dual_coef_, expected.dual_coef_, atol=1e-9)
    np.testing.assert_allclose(found.predict_proba(ROWS), expected.predict_proba(ROWS), atol=1e-9)
    resumed = SVC(**settings, checkpoint=tmp_path / "run").fit(ROWS, LABELS, sample_weight=WEIGHTS)
    assert not resumed.n_iter_.any()
    scores = [cross_val_score(SVC(client=each), ROWS, LABELS) for each in (client, None)]
    np.testing.assert_allclose(*scores)


@pytest.mark.parametrize(
    ("search", "scoring"), [(SVCCV, None), (SVCCV, "f1_macro"), (SVRCV, None)], ids=str
)
def test_searches_are_spread(client, search, scoring):
    grid = {"C": [0.1, 3.0], "gamma": [0.1, 0.3, 1.0, 3.0], "gap": 1e-9, "scoring": scoring}
    expected = search(**grid).fit(ROWS, LABELS)
    found = search(**grid, solver=on_a_worker(), client=client, refit=False).fit(ROWS, LABELS)
    scores = (each.cv_results_["mean_test_score"] for each in (found, expected))
    np.testing.assert_allclose(*scores, atol=1e-5)
    refitted = search(**grid, client=client).fit(da.from_array(ROWS), LABELS)
    np.testing.assert_allclose(refitted.predict(ROWS), expected.predict(ROWS), atol=1e-3)


def test_bad_input(client):
    bad = X.copy()
    bad[2222, 0] = np.inf
    with pytest.raises(InputError, match="infinity, first in row 2222"):
        SVC(client=client).fit(da.from_array(bad, chunks=500), y)
    with pytest.raises(InputError, match="each of the 2500 rows"):
        SVC(client=client).fit(da.from_array(X), y[:-1])
    with pytest.raises(ValueError, match="2 features"):
        SVC(client=client).fit(ROWS, LABELS).predict(da.from_array(X))
    with pytest.raises(InputError, match=r"dask\.distributed\.Client"):
        solve(CSVM(), X, y, client="localhost")


def test_a_worker_is_killed_midway(monkeypatch, tmp_path):
    """Under SMO it takes a part's running gradient with it."""
    monkeypatch.setattr(shards, "POOL", 500)
    cases = (CSVM(), da.from_array(X), "smo", "advance", 4), (LSSVM(), X, CG(20), "_run", 12)
    with two_workers() as client:
        for formulation, rows, solver, method, when in cases:
            client.wait_for_workers(2)
            calls, victims, run = itertools.count(-when), [], getattr(ClusterRows, method)

            def fatal(self, *jobs, calls=calls, victims=victims, run=run):
                if next(calls) == 0:
                    (holder, *_) = client.who_has(self._parts)[self._parts[0].key]
                    victims.append(client.run(os.getpid, workers=[holder])[holder])
                    os.kill(victims[0], signal.SIGKILL)
                return run(self, *jobs)

            monkeypatch.setattr(ClusterRows, method, fatal)
            given = {"kernel": KERNEL, "solver": solver, "gap": 1e-9}
            found = solve(formulation, rows, y, client=client, **given)
            assert victims[0] not in client.run(os.getpid).values()
            assert_same(found, solve(formulation, X, y, **given))

        marker = tmp_path / "killed"

        def dies_once(task):
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return SMO()(task)

        found = SVC(solver=dies_once, client=client).fit(ROWS, LABELS)
        assert marker.exists()
        np.testing.assert_allclose(found.dual_coef_, SVC(solver="smo").fit(ROWS, LABELS).dual_coef_)
