"""How do time and memory grow with n, for general QP solvers, SMO and the direct solve?

Each solve has a process of its own, for its memory's sake, and each repeat draws its own rows. A
route stops before it would take four seconds. Without
--data the rows are a generated, noisy checkerboard, as no bundled set is large enough.
"""

import multiprocessing
import threading
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
from common import Experiment, curves, is_numeric, panels
from tqdm import tqdm

from dualgap import TooLargeError, solve
from dualgap.formulations import CSVM, LSSVM, LSSVR, EpsilonSVR
from dualgap.kernels import RBF
from dualgap.svm.scaling import scaler_for

PATIENCE = 4.0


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
    experiment = Experiment(__doc__, rows=32_000, repeats=3)

    def checkerboard():
        X = experiment.random.uniform(0, 4, (experiment.options.rows, 2))
        return X, (X.astype(int).sum(axis=1) % 2 == 0) ^ (experiment.random.random(len(X)) < 0.15)

    name, (X, y) = next(iter(experiment.data(checkerboard).items()))
    X, y, rows = scaler_for(X).fit_transform(X), y if is_numeric(y) else y == y[0], []
    qp, least_squares = (EpsilonSVR(), LSSVR()) if is_numeric(y) else (CSVM(), LSSVM())
    sizes = sorted(len(y) >> k for k in range(8) if len(y) >> k >= min(100, len(y)))
    for formulation, solver in tqdm(
        [(qp, "smo"), (qp, "clarabel"), (qp, "osqp"), (least_squares, "direct")]
    ):
        with (
            multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
            suppress(TooLargeError),
        ):
            for n in sizes:
                for _ in range(experiment.options.repeats):
                    own = experiment.random.permutation(len(y))[:n]
                    found = pool.apply(measure, (formulation, solver, X[own], y[own]))
                    rows.append((f"{solver}, {type(formulation).__name__}", n, *found))
                if found[0] > PATIENCE / 4:  # doubling n takes about four times as long
                    break
    frame = pd.DataFrame(rows, columns=["route", "rows", "seconds", "MB added", "gap"])
    figure, axes = panels(2)
    for ax, quantity in zip(axes, ("seconds", "MB added"), strict=True):
        curves(ax, frame, "route", "rows", "rows", quantity, xscale="log", yscale="log", title=name)
    experiment.finish(frame, figure)


if __name__ == "__main__":
    main()
