"""Measurements that each run in a process of their own, so that no program warms or slows another."""

import multiprocessing
import re
import signal
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

PREDICTED_ROWS = 5000
PEER_CACHE_MB = 2000
ADDRESS_SPACE = 16 * 2**30


def _child(connection, function, arguments):
    import resource

    with suppress(ValueError):  # a lower limit is already set
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    warnings.simplefilter("ignore")
    connection.send(function(*arguments))
    connection.poll(None)  # wait to be killed, with any workers


def isolated(function, *arguments, limit=600):
    """The function's result from a new process, or None if it takes over `limit` seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(limit) else None
    finally:
        for worker in psutil.Process(process.pid).children(
            recursive=True
        ):  # a peer's would outlive it
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        process.kill()


def best_time(work, patience=2.0, most=7):
    """The least of several runs, stopping once they have taken `patience` seconds."""
    times = []
    while sum(times) < patience and len(times) < most:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def estimator(program, workload, **extra):
    params = {**workload.params, **extra}
    if program == "dualgap":
        from dualgap import svm
    elif program == "LinearSVC":
        from sklearn.svm import LinearSVC

        return LinearSVC(C=params["C"], loss="hinge", max_iter=100_000)
    else:
        from sklearn import svm
        from sklearn.metrics.pairwise import laplacian_kernel

        if program == "intelex":
            from sklearnex import svm
        params["cache_size"] = PEER_CACHE_MB
        if params.get("kernel") == "laplacian":  # the peers take it only as a callable
            params["kernel"] = lambda A, B: laplacian_kernel(A, B, gamma=params["gamma"])
    return getattr(svm, workload.estimator)(**params)


def fit(program, workload, extra, dense=False, predict=False):
    """Times after a small warm-up fit, and the relative gap that `audit` finds in the answer."""
    X = workload.X.toarray() if dense and sparse.issparse(workload.X) else workload.X
    model, step = estimator(program, workload, **extra), 1 + len(workload.y) // 500
    model.fit(X[::step], workload.y[::step])
    before = megabytes("VmRSS")
    seconds = best_time(lambda: model.fit(X, workload.y, sample_weight=workload.weights))
    result = {"fit": seconds, "peak": megabytes("VmHWM"), "added": megabytes("VmHWM") - before}
    if predict:
        result["predict"] = best_time(lambda: model.predict(X[:PREDICTED_ROWS]), 1.0)
        result["one row"] = best_time(lambda: model.predict(X[:1]), 0.2, 200)
    result["gap"] = _gap(program, model, X, workload)
    if program == "dualgap" and predict and len(model.intercept_) == 1:
        result["floor"] = best_time(lambda: model.predict(X), 1.0)
    return result


def _gap(program, model, X, workload):
    from dualgap import audit

    if program == "LinearSVC":  # it solves another problem, and returns no multipliers
        return np.nan
    if program == "intelex" and sparse.issparse(X):  # its sparse copy is not the rows of support_
        model.support_vectors_ = X[model.support_]
    return audit(model, X, workload.y, workload.weights).relative_gap


def tight_and_default(workload):
    """Seconds to a gap of 1e-9 and at the default tol, in turns, so that both meet the same load."""
    models = estimator("dualgap", workload, gap=1e-9), estimator("dualgap", workload)
    turns = [
        [best_time(lambda m=m: m.fit(workload.X, workload.y), most=1) for m in models]
        for _ in range(3)
    ]
    return np.min(turns, axis=0).tolist()


def two_threads(workload):
    """Medians of turns with one thread and two. Prediction, all kernel values, shows the ceiling."""
    models = [estimator("dualgap", workload, n_jobs=n).fit(workload.X, workload.y) for n in (1, 2)]
    works = {
        "fit": lambda model: model.fit(workload.X, workload.y),
        "predict": lambda model: model.predict(workload.X),
    }
    table = []
    for name, work in works.items():
        one, two = np.transpose(
            [[best_time(partial(work, model), most=1) for model in models] for _ in range(21)]
        )
        low, middle, high = np.percentile(one / two, [25, 50, 75])
        table.append({
            workload.name: name, "1 thread s": np.median(one), "2 threads s": np.median(two),
            "×": middle, "quartiles": f"{low:.2f} to {high:.2f}",
        })  # fmt: skip
    return table


def small_fits(program, workloads):
    models = [(estimator(program, each), each) for each in workloads]
    for model, workload in models:
        model.fit(workload.X, workload.y)
    return [best_time(lambda m=m, w=w: m.fit(w.X, w.y), 0.5, 30) for m, w in models]


def linear_program(solver, X, y):
    from dualgap import solve
    from dualgap.formulations import LPSVR
    from dualgap.kernels import RBF

    problem, kernel = LPSVR(C=10, epsilon=0.5), RBF(1.0)
    solve(problem, X[:50], y[:50], kernel=kernel, solver=solver)
    return solve(problem, X, y, kernel=kernel, solver=solver).seconds


def search(program, X, y, patience):
    """The practical guide's grid with five folds: seconds, and each setting's score.

    A search stopped after `patience` seconds has that time, a lower bound, and no scores.
    """
    from sklearn.model_selection import GridSearchCV

    def searcher(grid):
        if program == "dualgap":
            from dualgap.selection import SVCCV

            return SVCCV(**grid)
        from sklearn.svm import SVC

        if program == "intelex":
            from sklearnex.svm import SVC
        return GridSearchCV(SVC(), grid, n_jobs=-1)

    searcher({"C": [1.0, 1e4], "gamma": [0.1, 1.0]}).fit(X[::3], y[::3])  # starts any workers
    model = searcher({"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)})
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(patience)
    try:
        return best_time(lambda: model.fit(X, y), 4.0), model.cv_results_["mean_test_score"]
    except KeyboardInterrupt:
        return patience, None
    finally:
        signal.alarm(0)
