"""The parts of the benchmark on many rows. Each figure is one run, in a process of its own."""

import pickle
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from measure import isolated, megabytes

LIMIT = 1200  # seconds
TEST_ROWS = 500_000
BOARD_GAMMA = 2.0


def _timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _solve(formulation, X, y, gamma, **settings):
    """The solution and its figures, after a small warm-up."""
    from dualgap import solve
    from dualgap.kernels import RBF

    few = slice(None, None, 1 + len(y) // 3000)
    solve(formulation, X[few], y[few], kernel=RBF(gamma), **settings)
    found, seconds = _timed(lambda: solve(formulation, X, y, kernel=RBF(gamma), **settings))
    return found, _figures(found, seconds)


def _figures(found, seconds):
    return {
        "rows": len(found.coef),
        "seconds": seconds,
        "peak MB": megabytes("VmHWM"),
        "gap": found.certificate.relative_gap,
        "steps": found.iterations,
        "support vectors": len(found.support),
    }


def _test_error(predict):
    from workloads import board

    X, y = board(TEST_ROWS, seed=1)
    wrong = [(predict(X[at::10]) != y[at::10]).mean() for at in range(10)]
    return f"{100 * np.mean(wrong):.2f}%"


def _least_squares(workload, solver):
    from dualgap.formulations import LSSVM, LSSVR

    kind, params = LSSVR if workload.estimator == "LSSVR" else LSSVM, workload.params
    given = workload.X, workload.y, params["gamma"]
    figures = _solve(kind(params["C"]), *given, solver=solver, gap=1e-8)[1]
    del figures["support vectors"]
    return {"data": workload.name, "solver": solver, **figures}


def _cross_check(formulation, X, y, gamma):
    from dualgap import cross_check
    from dualgap.kernels import RBF

    began = time.perf_counter()
    report = cross_check(formulation, X, y, kernel=RBF(gamma))
    seconds = time.perf_counter() - began
    certified = ", ".join(each.route for each in report.routes if each.status == "certified")
    return {
        "s": seconds,
        "peak MB": megabytes("VmHWM"),
        "verdict": report.verdict.split(":")[0],
        "certified": certified,
    }


def cross_check_part(folder, out):
    import workloads

    from dualgap import formulations as F

    main = {each.name: each for each in workloads.main_workloads(folder)}
    first = next(iter(main.values()))
    adult, houses = (main.get(name, first).first(8000) for name in ("a9a", "cadata"))
    problems = [(each, adult) for each in (F.CSVM(), F.NuSVM(0.4), F.OneClass(0.3), F.LSSVM())]
    problems += [(each, houses) for each in (F.EpsilonSVR(10), F.NuSVR(10), F.LPSVR())]
    for name in ("a9a", "w8a", "cadata", "skin") if folder else ():
        problems.append(
            ((F.EpsilonSVR if name == "cadata" else F.CSVM)(main[name].params["C"]), main[name])
        )
    table = []
    for formulation, data in problems:
        found = isolated(_cross_check, formulation, data.X, data.y, data.params["gamma"], limit=200)
        row = {"formulation": type(formulation).__name__, "data": data.name, "rows": len(data.y)}
        table.append(row | (found or {"verdict": "stopped"}))
        click.echo(f"  {table[-1]}", err=True)
    return [table]


def cg_part(folder, out):
    import workloads

    main = workloads.main_workloads(folder)
    sets = [main[0].but(main[0].name, "LSSVC", **main[0].params)]
    if folder is not None:
        sets.append(main[6].but("cadata", "LSSVR", C=10, gamma=0.1))
    table = [
        isolated(_least_squares, each.first(rows), "cg")
        for each in sets
        for rows in (len(each.y) // 10, len(each.y))
    ]
    dense = isolated(_least_squares, sets[-1], "direct", limit=LIMIT)
    return [
        [row | {"÷ cg": ""} for row in table]
        + [dense | {"÷ cg": dense["seconds"] / table[-1]["seconds"]}]
    ]


def _exact(rows, warm):
    from workloads import board

    from dualgap import solve
    from dualgap.formulations import CSVM

    X, y = board(rows)
    if not warm:
        found, figures = _solve(CSVM(), X, y, BOARD_GAMMA, gap=1e-4)
    else:
        start, figures = _solve(CSVM(), X, y, BOARD_GAMMA, solver="low-rank", gap=1e-6)
        found, seconds = _timed(
            lambda: solve(CSVM(), X, y, kernel=start.kernel, warm_start=start, gap=1e-4)
        )
        figures = _figures(found, figures["seconds"] + seconds)
    return {
        "start": "low-rank" if warm else "zero",
        **figures,
        "test error": _test_error(found.predict),
    }


def exact_part(folder, out):
    runs = (25_000, False), (250_000, False), (250_000, True)
    return [[isolated(_exact, *run, limit=LIMIT) for run in runs]]


def _low_rank(rows):
    """From a file, with a budget of a quarter of its size."""
    from workloads import board

    from dualgap import audit
    from dualgap.formulations import CSVM

    with tempfile.TemporaryDirectory() as folder:
        (X, y), path = board(rows), Path(folder) / "X.npy"
        np.save(path, X)
        X = np.load(path, mmap_mode="r")
        settings = {"solver": "low-rank", "gap": 1e-3, "memory_mb": X.nbytes / 2**20 / 4}
        found, figures = _solve(CSVM(), X, y, BOARD_GAMMA, **settings)
        sampled, seconds = _timed(lambda: audit(found, X, y, sample=1000))
        return figures | {
            "rank": found.certificate.rank,
            "test error": _test_error(found.predict),
            "exact gap, sampled": sampled.relative_gap,
            "its standard error": sampled.standard_error / sampled.scale,
            "its seconds": seconds,
        }


def low_rank_part(folder, out):
    return [[isolated(_low_rank, rows, limit=LIMIT) for rows in (500_000, 5_000_000)]]


def _on_features(program, rank):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC
    from workloads import board

    from dualgap.svm import LSSVC, SVC

    X, y = board(300_000)
    features = Nystroem(gamma=BOARD_GAMMA, n_components=rank, random_state=0)
    model = {
        "SVC": SVC(gamma=BOARD_GAMMA, rank=rank, gap=1e-3),
        "LSSVC": LSSVC(gamma=BOARD_GAMMA, rank=rank, gap=1e-3),
        "LinearSVC": make_pipeline(features, LinearSVC()),
        "LinearSVC, tol=0.1": make_pipeline(features, LinearSVC(tol=0.1)),
        "LinearSVC, hinge, tol=0.1": make_pipeline(
            features, LinearSVC(loss="hinge", tol=0.1, max_iter=100, random_state=0)
        ),
    }[program]
    model.fit(X[:3000], y[:3000])
    _, seconds = _timed(lambda: model.fit(X, y))
    figures = {"seconds": seconds, "peak MB": megabytes("VmHWM")}
    return {"program": program, "rank": rank, **figures, "test error": _test_error(model.predict)}


def nystroem_part(folder, out):
    """The peer at its defaults, which take minutes beyond rank 100, and stopped early."""
    table, quick = [], ["SVC", "LSSVC", "LinearSVC, hinge, tol=0.1", "LinearSVC, tol=0.1"]
    for rank, programs in ((100, [*quick, "LinearSVC"]), (200, quick)):
        rows = [isolated(_on_features, program, rank, limit=LIMIT) for program in programs]
        table += [row | {"÷ SVC": row["seconds"] / rows[0]["seconds"]} for row in rows]
    return [table]


def dask_part(folder, out):
    """Two workers on this machine, with the bytes of the jobs and results that pass the client."""
    import workloads
    from distributed import Client, LocalCluster

    from dualgap.formulations import CSVM
    from dualgap.partitions.cluster import ClusterRows

    trips, run, advance, table = [], ClusterRows._run, ClusterRows.advance, []

    def counted(jobs, results):
        trips.append(
            (sum(len(pickle.dumps(job)) for job in jobs.values()), len(pickle.dumps(results)))
        )
        return results

    def advanced(self, jobs, states):
        states, results = advance(self, jobs, states)
        return states, counted(jobs, results)

    sets = {"board": (*workloads.board(100_000), BOARD_GAMMA)}
    if folder is not None:
        sets["a9a"] = *workloads.read(folder, "a9a"), 1 / 123
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    ClusterRows._run = lambda self, jobs: counted(jobs, run(self, jobs))
    ClusterRows.advance = advanced
    try:
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
            Client(cluster) as client,
        ):
            for name, (X, y, gamma) in sets.items():
                alone = _solve(CSVM(), X, y, gamma, gap=1e-4)[1]
                _solve(CSVM(), X[:3000], y[:3000], gamma, gap=1e-4, client=client)
                found, seconds = _on_cluster(X, y, gamma, client, trips)
                rounds, (sent, received) = len(found.history), np.sum(trips, axis=0) / 1e6
                table.append({
                    "data": name, "rows": len(y), "one process s": alone["seconds"], "two workers s": seconds,
                    "rounds": rounds, "trips in all": len(trips),
                    "MB out": sent, "MB back": received,
                    "idle trip ms": _idle_trip(X, client),
                })  # fmt: skip
    finally:
        ClusterRows._run, ClusterRows.advance = run, advance
    return [table]


def _on_cluster(X, y, gamma, client, trips):
    from dualgap import solve
    from dualgap.formulations import CSVM
    from dualgap.kernels import RBF

    trips.clear()
    return _timed(lambda: solve(CSVM(), X, y, kernel=RBF(gamma), gap=1e-4, client=client))


def _idle_trip(X, client):
    from dualgap.partitions.cluster import ClusterRows

    rows, ends = ClusterRows.of_local(X, client), np.array([0, X.shape[0] - 1])
    return 1e3 * float(np.median([_timed(lambda: rows[ends])[1] for _ in range(30)]))
