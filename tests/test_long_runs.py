"""Checkpoints and time limits."""

import itertools
import shutil
import subprocess
import sys
import threading
import time

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.metrics.pairwise import rbf_kernel
from support import ROOT, board, sample

from dualgap import ConvergenceWarning, InputError, audit, load, save, solve, solving
from dualgap._support import threads
from dualgap.core import checkpoint, task
from dualgap.formulations import (
    CSVM,
    LPSVR,
    LSSVM,
    LSSVR,
    EpsilonSVR,
    Huber,
    Logistic,
    NuLPSVR,
    OneNormSVM,
    linear_model,
)
from dualgap.gram.native import NativeGram
from dualgap.kernels import RBF
from dualgap.solvers import CG, SMO, LowRank, Newton
from dualgap.strings import Spectrum
from dualgap.svm import LSSVC, SVC

X, y = board(3000)
KERNEL = RBF(2.0)
ITERATIVE = [(CSVM(), "smo"), (LSSVM(), CG(5)), (CSVM(), LowRank(100))]

# It writes at every chance, and hangs inside the eighth write until it is killed.
HANGING = """
import itertools, os, sys, time
from support import board
from dualgap import solve
from dualgap.core import checkpoint
from dualgap.formulations import *
from dualgap.kernels import RBF
from dualgap.solvers import CG, LowRank
checkpoint._LEAST_INTERVAL = checkpoint._INTERVAL_PER_WRITE = 0
writes = itertools.count(1)
os.fsync = lambda _: next(writes) == 8 and (print("writing", flush=True), time.sleep(600))
solve({!r}, *board(3000), kernel=RBF(2.0), solver={!r}, checkpoint=sys.argv[1])
"""


@pytest.mark.parametrize(("formulation", "solver"), ITERATIVE, ids=str)
def test_a_run_killed_while_writing_resumes_to_the_same_optimum(formulation, solver, tmp_path):
    path = tmp_path / "run.checkpoint"
    command = [sys.executable, "-c", HANGING.format(formulation, solver), path]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "writing\n"
        child.kill()
    given = {"kernel": KERNEL, "solver": solver, "gap": 1e-8}
    whole, resumed = (solve(formulation, X, y, checkpoint=p, **given) for p in (None, path))
    assert resumed.certificate.dual == pytest.approx(whole.certificate.dual, rel=1e-8)
    with np.load(path) as stored:
        np.testing.assert_array_equal(stored["coef"], resumed.dual_point[stored["rows"]])
    assert 0 < resumed.iterations < whole.iterations


def test_a_low_rank_run_goes_on_from_where_it_stopped(tmp_path):
    given = {"kernel": KERNEL, "rank": 100}
    steps = solve(CSVM(100), X, y, **given).iterations
    with pytest.warns(ConvergenceWarning):
        solve(CSVM(100), X, y, max_iter=2 * steps // 3, checkpoint=tmp_path / "run", **given)
    assert solve(CSVM(100), X, y, checkpoint=tmp_path / "run", **given).iterations < 2 * steps / 3


def test_a_finished_run_is_only_certified_again(tmp_path):
    given = {"kernel": KERNEL, "checkpoint": tmp_path / "run"}
    given["checkpoint"].touch()
    first = solve(CSVM(1.0), X, y, **given)
    again = solve(CSVM(1), sparse.csr_array(X), np.where(y > 0, "b", "a"), **given)
    assert (again.iterations, first.iterations > 0) == (0, True)
    np.testing.assert_allclose(again.coef, first.coef)


def nudged(values, at):
    values = values.copy()
    values[at] = np.nextafter(values[at], 9)
    return values


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"X": nudged(X[:200], (150, 1))}, "the rows X differ"),
        ({"X": X[:200, ::-1]}, "the rows X differ"),
        ({"X": X[:199], "y": y[:199]}, "the rows X differ"),
        ({"y": -y[:200]}, "labels or weights differ"),
        ({"sample_weight": 2}, "labels or weights differ"),
        ({"formulation": CSVM(2)}, r"it has CSVM\(C=1\), not CSVM\(C=2\)"),
        ({"formulation": LSSVM()}, "not LSSVM"),
        ({"kernel": RBF(2.001)}, r"not RBF\(gamma=2.001\)"),
        ({"rank": 30}, "it has exact, not rank=30"),
    ],
)
def test_another_problem_is_refused_and_the_file_kept(change, cause, tmp_path):
    path = tmp_path / "run"
    problem = {"formulation": CSVM(), "X": X[:200], "y": y[:200], "kernel": KERNEL}
    solve(**problem, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        solve(**problem | change, checkpoint=path)
    assert path.read_bytes() == before


def test_callables_and_strings_are_told_apart(tmp_path):
    def run(gamma):
        return solve(
            CSVM(), X[:99], y[:99], kernel=lambda A, B: rbf_kernel(A, B, gamma=gamma),
            checkpoint=tmp_path / "function",
        )  # fmt: skip

    assert run(1.0).iterations > run(1.0).iterations == 0
    with pytest.raises(InputError, match="other values"):
        run(2.0)
    given = {"y": [0, 1, 1], "kernel": Spectrum(2), "checkpoint": tmp_path / "strings"}
    solve(CSVM(), ["abab", "bbba", "aabb"], **given)
    assert solve(CSVM(), ["abab", "bbba", "aabb"], **given).iterations == 0
    with pytest.raises(InputError, match="rows X differ"):
        solve(CSVM(), ["abab", "bbba", "aaba"], **given)


def test_other_files_are_never_overwritten(tmp_path, monkeypatch):
    good, path = tmp_path / "good", tmp_path / "other"
    solve(CSVM(), X[:99], y[:99], checkpoint=good)
    whole, model = good.read_bytes(), (ROOT / "tests/stored/v1-regressor.dualgap").read_bytes()
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    for content in (b"1 1:0.5\n", whole[:-40], flipped, model):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged, or is not a dualgap checkpoint"):
            solve(CSVM(), X[:99], y[:99], checkpoint=path)
        assert path.read_bytes() == content
    with pytest.raises(InputError, match="missing or read-only"):
        solve(CSVM(), X, y, checkpoint=tmp_path / "no" / "folder")
    monkeypatch.setattr(checkpoint, "VERSION", 0)
    with pytest.raises(InputError, match="later release"):
        solve(CSVM(), X[:99], y[:99], checkpoint=good)


def test_a_stored_checkpoint_still_resumes(tmp_path):
    """The file stays for good. It holds the optimum, which scikit-learn finds again."""
    rows = np.random.RandomState(0).rand(40, 3)
    path = shutil.copy(ROOT / "tests/stored/v1.checkpoint", tmp_path)
    model = SVC(C=5, gamma=0.5, checkpoint=path).fit(rows, rows.argmax(axis=1))
    peer = peers.SVC(C=5, gamma=0.5, tol=1e-9).fit(rows, rows.argmax(axis=1))
    assert not model.n_iter_.any()
    np.testing.assert_allclose(model.dual_coef_, peer.dual_coef_, atol=1e-4)


@pytest.mark.parametrize("model", [SVC(), LSSVC(solver=CG(5), multiclass="ovr")], ids=str)
def test_one_file_serves_every_machine(model, tmp_path):
    rows, labels, _ = sample(rows=400, classes=4)
    whole = model.set_params(gap=1e-9).fit(rows, labels).decision_function(rows)
    with pytest.warns(ConvergenceWarning):
        model.set_params(checkpoint=tmp_path / "run", max_iter=5).fit(rows, labels)
    model.set_params(max_iter=-1).fit(rows, labels)
    np.testing.assert_allclose(model.decision_function(rows), whole, atol=1e-3)
    assert not model.set_params(gap=1e-8).fit(rows, labels).n_iter_.any()
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").checkpoint == str(tmp_path / "run")


def test_ctrl_c_keeps_the_machines_that_are_done(tmp_path):
    rows, labels, _ = sample(rows=90, classes=3)
    calls = itertools.count()

    def interrupted(task):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return SMO()(task)

    with pytest.raises(KeyboardInterrupt):
        SVC(solver=interrupted, checkpoint=tmp_path / "run").fit(rows, labels)
    assert np.count_nonzero(SVC(checkpoint=tmp_path / "run").fit(rows, labels).n_iter_) == 1


@pytest.fixture
def ticking(monkeypatch):
    """A solver's clock gains a second whenever it is read, so no test depends on real time."""
    monkeypatch.setattr(
        task, "time", type("Clock", (), {"perf_counter": itertools.count().__next__})
    )


@pytest.mark.usefixtures("ticking")
@pytest.mark.parametrize(
    ("formulation", "solver"),
    [*ITERATIVE, (EpsilonSVR(), "direct"), (CSVM(), "smo-textbook"), (LPSVR(), "generation")],
    ids=str,
)
def test_max_time_returns_the_best_so_far_with_its_true_gap(formulation, solver):
    rows, labels = (X, y) if solver != "generation" else (X[:400], y[:400])
    gaps = []
    for seconds in (1, 4 if solver == "generation" else 15):
        with pytest.warns(ConvergenceWarning, match="time limit"):
            found = solve(formulation, rows, labels, kernel=KERNEL, solver=solver, max_time=seconds)
        assert not found.converged
        assert audit(found, rows, labels).primal == pytest.approx(found.certificate.primal)
        gaps.append(found.certificate.gap)
    whole = solve(
        formulation,
        rows,
        labels,
        kernel=KERNEL,
        solver=solver if isinstance(solver, LowRank) else None,
    )
    assert found.certificate.dual <= whole.certificate.dual <= found.certificate.primal
    assert 0 < gaps[1] < gaps[0]


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "highs", "chunking"])
def test_outside_solvers_stop_too(solver):
    formulation = LPSVR() if solver == "highs" else CSVM(100)
    with pytest.warns(ConvergenceWarning, match="time limit"):
        found = solve(formulation, X[:300], y[:300], kernel=KERNEL, solver=solver, max_time=0)
    assert found.certificate.relative_gap > 1e-3


@pytest.mark.usefixtures("ticking")
def test_every_machine_gets_its_share_of_the_time():
    rows, labels, _ = sample(rows=6000, classes=3)
    with pytest.warns(ConvergenceWarning, match="3 of 3 machines.*time limit"):
        model = SVC(max_time=12, n_jobs=1).fit(rows, labels)
    assert model.n_iter_.all()


@pytest.mark.parametrize(("formulation", "solver"), ITERATIVE, ids=str)
def test_the_progress_bar_shows_the_gap(formulation, solver, capsys, monkeypatch):
    import tqdm.std

    monkeypatch.setattr(tqdm.std, "time", itertools.count(time.time()).__next__)
    solve(formulation, X, y, kernel=KERNEL, solver=solver, progress=True)
    assert "gap " in capsys.readouterr().err


def test_the_certificate_fits_within_the_time(monkeypatch):
    """The clock counts kernel values, and those in float64 twice."""
    spent, product = [0.0], NativeGram.product

    def counted(self, rows, cols, weights, precision=np.float64):
        spent[0] += len(rows) * len(cols) * np.dtype(precision).itemsize / 4e6
        return product(self, rows, cols, weights, precision)

    monkeypatch.setattr(NativeGram, "product", counted)
    monkeypatch.setattr(task, "time", type("Clock", (), {"perf_counter": lambda: spent[0]}))
    with pytest.warns(ConvergenceWarning, match="time limit"):
        solve(CSVM(), *board(30_000), kernel=KERNEL, max_time=300)
    assert 200 < spent[0] < 400


@pytest.mark.parametrize(
    ("formulation", "solver"),
    [(Logistic(30), "newton"), (Huber(30), "newton"), (LSSVM(30), "cg"), (LSSVM(30), "direct")],
    ids=str,
)
def test_a_step_of_many_passes_is_abandoned(monkeypatch, formulation, solver):
    """The clock counts passes over K. The limit may be overrun by the certificate's."""
    rows = np.random.default_rng(0).normal(size=(2900, 12))
    labels, spent, in_shares = np.sign(rows[:, 0] * rows[:, 1]), [0.0], NativeGram._in_shares

    def counted(self, sweep_rows, count, run):
        threads.raise_if_cancelled()
        spent[0] += count * (run.stop - run.start) / len(rows) ** 2
        in_shares(self, sweep_rows, count, run)

    monkeypatch.setattr(NativeGram, "_in_shares", counted)
    for module in (task, threads):
        monkeypatch.setattr(module, "time", type("Clock", (), {"perf_counter": lambda: spent[0]}))
    options = {"kernel": RBF(0.1), "solver": solver, "memory_mb": 10, "n_jobs": 1}
    limit = 0.2 if solver == "direct" else 1.5
    with pytest.warns(ConvergenceWarning, match="time limit"):
        found = solve(formulation, rows, labels, max_time=limit, **options).certificate
    assert spent[0] < limit + 3
    optimum = solve(formulation, rows, labels, kernel=RBF(0.1), gap=1e-3).certificate
    assert found.dual <= optimum.primal
    assert optimum.dual <= found.primal


@pytest.fixture
def stuck_clarabel(monkeypatch):
    """CVXPY takes an hour to state a problem. Gives the time, which only that moves."""
    now, released = [0.0], threading.Event()

    def state(*_, **__):
        now[0] += 3600
        released.wait(30)
        raise cp.SolverError

    monkeypatch.setattr(cp.Problem, "get_problem_data", state)
    for module in (task, threads):
        monkeypatch.setattr(module, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    yield now
    released.set()


@pytest.mark.parametrize("formulation", [CSVM(), Logistic()], ids=str)
def test_an_outside_solver_that_is_late_is_abandoned(stuck_clarabel, formulation):
    rows, labels = X[:60], y[:60]
    with pytest.warns(ConvergenceWarning, match="time limit"):
        found = solve(
            formulation, rows, labels, kernel=KERNEL, solver="clarabel-primal", max_time=9
        )
    assert stuck_clarabel == [3600]
    assert not found.coef.any()
    optimum = solve(formulation, rows, labels, kernel=KERNEL).certificate
    assert found.certificate.dual <= optimum.dual <= optimum.primal <= found.certificate.primal


@pytest.mark.parametrize("formulation", [CSVM(), Logistic()], ids=str)
def test_an_abandoned_solver_leaves_its_start(stuck_clarabel, formulation):
    posed = {"formulation": formulation, "X": X[:60], "y": y[:60], "kernel": KERNEL}
    first = solve(**posed)
    again = solve(**posed, solver="clarabel-primal", max_time=9, warm_start=first)
    assert stuck_clarabel == [3600]
    np.testing.assert_allclose(again.predict(X[:50]), first.predict(X[:50]))


@pytest.mark.parametrize("solver", ["clarabel", "highs", "osqp"])
def test_an_outside_solver_with_no_time_returns_nothing_worse_than_its_start(solver):
    posed = {"formulation": CSVM(), "X": X[:200], "y": y[:200], "kernel": KERNEL}
    first = solve(**posed)
    again = solve(**posed, solver=solver, max_time=0, warm_start=first)
    assert again.certificate.primal == pytest.approx(first.certificate.primal, rel=1e-9)


def skewed(formulation):
    random = np.random.default_rng(0)
    rows = random.normal(size=(700, 3))
    targets = rows[:, 0] * rows[:, 1] + random.exponential(size=700) - 1
    targets = np.sign(targets) if formulation.task == "classification" else targets
    return {"formulation": formulation, "X": rows, "y": targets, "kernel": RBF(0.3)}


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("formulation", [LPSVR(), NuLPSVR(nu=0.1), OneNormSVM()], ids=str)
def test_a_linear_program_with_no_time_keeps_the_model_that_it_starts_from(formulation, solver):
    first = solve(**skewed(formulation))
    with pytest.warns(ConvergenceWarning, match="time limit"):
        again = solve(**skewed(formulation), solver=solver, max_time=0, warm_start=first)
    assert again.certificate.primal == pytest.approx(first.certificate.primal, rel=1e-6)


def test_a_linear_program_that_is_cut_short_saves_only_progress(tmp_path):
    path = tmp_path / "run"

    def saved_after(rounds):
        with pytest.warns(ConvergenceWarning):
            solve(**skewed(LPSVR()), checkpoint=path, max_iter=rounds)
        return path.read_bytes()

    assert saved_after(1) != saved_after(3)
    solve(**skewed(LPSVR()), checkpoint=path)
    assert path.read_bytes() == saved_after(1)


def test_an_outside_solver_that_is_cut_short_spares_the_checkpoint(tmp_path):
    options = {"kernel": KERNEL, "checkpoint": tmp_path / "run"}
    solve(CSVM(), X[:200], y[:200], **options)
    saved = options["checkpoint"].read_bytes()
    with pytest.warns(ConvergenceWarning):
        solve(CSVM(), X[:200], y[:200], solver="clarabel", max_iter=2, **options)
    assert options["checkpoint"].read_bytes() == saved


ABANDONING = """
import time
from dualgap._support.threads import abandoned_after, interruptible

def slow():
    time.sleep(1)
    print("ended")

for _ in range(2):
    with abandoned_after(0):
        interruptible(slow)
print("left")
"""


def test_abandoned_calls_do_not_pile_up_and_end_before_python_does():
    run = subprocess.run(
        [sys.executable, "-c", ABANDONING], capture_output=True, text=True, check=True
    )
    assert sorted(run.stdout.split()) == ["ended", "left"]


def test_the_time_includes_reading_the_primal(monkeypatch):
    now, limits = [0.0], []

    class Slow(Logistic):
        def primal(self, F, y, s):
            now[0] = 7.0
            return super().primal(F, y, s)

    def spy(self, task):
        limits.append(task.goal.max_time)
        return solve_as_usual(self, task)

    solve_as_usual = Newton.__call__
    monkeypatch.setattr(Newton, "__call__", spy)
    monkeypatch.setattr(solving, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    assert solve(Slow(), X[:60], y[:60], kernel=KERNEL, max_time=100).converged
    assert limits == [93]


def test_an_abandoned_factorisation_returns_its_start():
    options = {"kernel": KERNEL, "solver": "direct"}
    first = solve(LSSVR(), X, y + 100, **options)
    again = solve(LSSVR(), X, y + 100, warm_start=first, max_time=0, **options)
    assert again.iterations == 0
    np.testing.assert_allclose(again.predict(X[:50]), first.predict(X[:50]))


def test_unsettled_corrections_are_no_worse_than_the_zero_model():
    class NoIntercept(Logistic):
        def primal(self, F, y, s):
            w, f, model = linear_model(F, intercept=False)
            loss = self.C * s @ cp.logistic(-cp.multiply(y, f))
            return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [model])

    rows = np.random.default_rng(0).normal(size=(3100, 12))
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        found = solve(NoIntercept(30), rows, rows[:, 0] > 0, kernel=RBF(0.1), max_iter=1)
    assert found.certificate.primal < 30 * len(rows) * np.log(2)
