"""How do time and memory grow with n, for general QP solvers, SMO and the direct solve?

Each solve has a process of its own. A route stops before it would take ten seconds. Without
--data the rows are a generated, noisy checkerboard, as no bundled set is large enough.
"""

import multiprocessing
import threading
import warnings

import numpy as np
import psutil
from common import Experiment, lines, panels
from tqdm import tqdm

from dualgap import TooLargeError, solve
from dualgap.formulations import CSVM, LSSVM, LSSVR, EpsilonSVR
from dualgap.kernels import RBF

PATIENCE = 10.0


def measure(formulation, solver, X, y):
    """Seconds, megabytes added, and the gap."""
    warnings.simplefilter("ignore")
    options = {"kernel": RBF(4 / X.shape[1]), "solver": solver}
    warm_up = np.argsort(y)[np.linspace(0, len(y) - 1, 1600 if solver == "smo" else 20).astype(int)]
    solve(formulation, X[warm_up], y[warm_up], **options, gap=1e-10)  # loads the compiled code
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    solution = solve(formulation, X, y, **options)
    done.set()
    return (
        solution.seconds,
        max(max(sizes) - sizes[0], 1e5) / 1e6,
        solution.certificate.relative_gap,
    )


def main():
    experiment = Experiment(__doc__, rows=32_000)

    def checkerboard():
        X = experiment.random.uniform(0, 4, (experiment.options.rows, 2))
        return X, (X.astype(int).sum(axis=1) % 2 == 0) ^ (experiment.random.random(len(X)) < 0.15)

    data = experiment.data(checkerboard)[0]
    classifying, rows = data.task == "classification", []
    y = data.two_classes() if classifying else data.y
    qp, least_squares = (
        (CSVM(1.0), LSSVM(1.0)) if classifying else (EpsilonSVR(1.0, 0.1), LSSVR(1.0))
    )
    sizes = sorted(len(y) >> k for k in range(8) if len(y) >> k >= min(100, len(y)))
    for formulation, solver in tqdm(
        [(qp, "smo"), (qp, "clarabel"), (qp, "osqp"), (least_squares, "direct")]
    ):
        for n in sizes:
            try:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, megabytes, gap = pool.apply(
                        measure, (formulation, solver, data.X[:n], y[:n])
                    )
            except TooLargeError:
                break
            route = f"{solver}, {type(formulation).__name__}"
            rows.append(
                {"route": route, "rows": n, "seconds": seconds, "MB added": megabytes, "gap": gap}
            )
            if seconds > PATIENCE / 2:  # doubling n at least doubles the time
                break
    figure, axes = panels(2)
    for ax, quantity in zip(axes, ("seconds", "MB added"), strict=True):
        lines(ax, rows, "route", "rows", quantity, xscale="log", yscale="log", title=data.name)
    experiment.finish(rows, figure)


if __name__ == "__main__":
    main()
