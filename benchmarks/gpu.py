"""Whole fits and predictions inside `on_gpu`, beside every core of the same machine."""

from contextlib import nullcontext

import click
from measure import best_time

GAP = 1e-6


def problems():
    """Each as a name, a function that makes the rows and labels, a formulation and a kernel."""
    from workloads import board, dense, text

    from dualgap.formulations import CSVM, LSSVM, Logistic
    from dualgap.kernels import RBF, Laplacian

    return [
        ("C-SVM", lambda: board(2000), CSVM(), RBF(2.0)),
        ("C-SVM", lambda: board(20_000), CSVM(), RBF(2.0)),
        ("C-SVM", lambda: board(250_000), CSVM(), RBF(2.0)),
        ("C-SVM", lambda: dense(5000, 100), CSVM(), RBF(1.0)),
        ("C-SVM", lambda: dense(100_000, 100), CSVM(), RBF(1.0)),
        ("C-SVM", lambda: dense(40_000, 800), CSVM(), RBF(1.0)),
        ("C-SVM, Laplacian", lambda: dense(50_000, 100), CSVM(), Laplacian(0.1)),
        ("C-SVM, sparse text", lambda: text(50_000), CSVM(), RBF(1.0)),
        ("LS-SVM", lambda: dense(50_000, 20), LSSVM(), RBF(1.0)),
        ("logistic, a primal alone", lambda: dense(50_000, 20), Logistic(), RBF(1.0)),
    ]


def _timed(place, X, y, formulation, kernel):
    """Seconds to fit and to predict every row, and the solution. Each run sends the rows anew."""
    from dualgap import solve

    solutions = []

    def fit(rows=None):
        with place():
            solutions.append(solve(formulation, X[:rows], y[:rows], kernel=kernel, gap=GAP))

    def predict():
        with place():
            solutions[-1].predict(X)

    fit(6000)  # compiles what is needed
    return best_time(fit), best_time(predict, 0.5), solutions[-1]


def gpu_part(folder, out):
    """In this process, because CUDA reserves more address space than `isolated` allows."""
    from dualgap import InputError, on_gpu

    try:
        with on_gpu():
            pass
    except InputError as error:
        return [[{"GPU": f"nothing was timed: {error}"}]]
    table = []
    for name, make, *problem in problems():
        X, y = make()
        cpu_fit, cpu_predict, cpu = _timed(nullcontext, X, y, *problem)
        gpu_fit, gpu_predict, gpu = _timed(on_gpu, X, y, *problem)
        table.append({
            "problem": name, "rows": len(y), "features": X.shape[1],
            "CPU fit s": cpu_fit, "GPU fit s": gpu_fit, "fit ×": cpu_fit / gpu_fit,
            "CPU gap": cpu.certificate.relative_gap, "GPU gap": gpu.certificate.relative_gap,
            "objectives differ by": abs(gpu.certificate.primal / cpu.certificate.primal - 1),
            "CPU predict s": cpu_predict, "GPU predict s": gpu_predict,
            "predict ×": cpu_predict / gpu_predict,
        })  # fmt: skip
        click.echo(f"  {table[-1]}", err=True)
    return [table]
