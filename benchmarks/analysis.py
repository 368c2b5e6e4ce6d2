"""The part of the benchmark on `dualgap.analysis`: derivatives beside a fit, and compression."""

import time

import click
import numpy as np
from measure import best_time, isolated

from dualgap import solve, svm
from dualgap.analysis import compress, sensitivity
from dualgap.formulations import CSVM
from dualgap.kernels import RBF
from dualgap.selection import leave_one_out


def _split(workload):
    """A quarter of the rows are held out."""
    order = np.random.default_rng(0).permutation(len(workload.y))
    return [(workload.X[at], workload.y[at]) for at in np.split(order, [3 * len(order) // 4])]


def _compressed(workload, share):
    (X, y), (new, labels) = _split(workload)
    model = svm.SVC(**workload.params).fit(X, y)
    began = time.perf_counter()
    small = compress(model, X, size=len(model.support_) // share)
    seconds, report = time.perf_counter() - began, small.compression_
    turns = [[best_time(lambda m=m: m.predict(new), 0.5) for m in (model, small)] for _ in range(4)]
    before, after = np.min(turns, axis=0)
    return {
        "data": workload.name, "centres": report.before, "kept": report.after, "s": seconds,
        "accuracy %": 100 * model.score(new, labels),
        "points lost": 100 * (model.score(new, labels) - small.score(new, labels)),
        "‖w − w̃‖ / ‖w‖": report.distance / report.norms[0], "predict ×": before / after,
    }  # fmt: skip


def _differentiated(workload):
    model, X, y = svm.SVC(**workload.params), workload.X, workload.y
    fit = best_time(lambda: model.fit(X, y))
    parameters = best_time(lambda: sensitivity(model, X, y, at=X[:100]))
    weights = best_time(lambda: sensitivity(model, X, y, at=X[:100]).weights)
    return {
        "data": workload.name, "fit s": fit, "parameters, in fits": parameters / fit,
        "with 100 rows of weights": weights / fit,
    }  # fmt: skip


def _left_out(workload):
    """The estimate of leave-one-out, beside a refit without each support vector."""
    X, y, params = workload.X, workload.y, workload.params
    formulation, kernel = CSVM(params["C"]), RBF(params["gamma"])
    solution, began = solve(formulation, X, y, kernel=kernel), time.perf_counter()
    estimate = sensitivity(solution, X, y, at=X[:1]).leave_one_out()
    middle = time.perf_counter()
    exact = leave_one_out(formulation, X, y, kernel=kernel)
    return {
        "data": workload.name, "rows": len(y), "exact error %": 100 * exact.error[0],
        "estimate %": 100 * estimate.error[0], "×": (time.perf_counter() - middle) / (middle - began),
    }  # fmt: skip


def analysis_part(folder, out):
    from workloads import Workload, main_workloads, read

    sets = {each.name: each for each in main_workloads(folder)}
    first = next(iter(sets))
    jobs = [(first, 10), (first, 50)]
    if folder:
        sets["svmguide1"] = Workload(
            "svmguide1", "SVC", *read(folder, "svmguide1", True), {"C": 2, "gamma": 2}
        )
        jobs += [(name, 10) for name in ("w8a", "svmguide1", "skin", "letter-halves")]
    table = []
    for name, share in jobs:
        table.append(isolated(_compressed, sets[name], share))
        click.echo(f"  {table[-1]}", err=True)
    left_out = [isolated(_left_out, sets[name].first(1000)) for name in dict(jobs)]
    return [[isolated(_differentiated, sets[first])], left_out, table]
