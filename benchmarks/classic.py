"""The part of the benchmark on what a course begins with: a first fit, and a grid on noisy rows."""

import os
import subprocess
import sys
import tempfile
import time

import click
import measure

_IRIS = """
from sklearn.datasets import load_iris
from {}.svm import SVC
X, y = load_iris(return_X_y=True)
SVC().fit(X, y).predict(X)
"""
_PATIENCE = 300  # seconds


def _fresh_process(package):
    """Seconds from starting Python to its exit, with nothing in Numba's cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command, start = [sys.executable, "-c", _IRIS.format(package)], time.perf_counter()
        subprocess.run(command, check=True, env=environment, capture_output=True)
        return time.perf_counter() - start


def cold_start():
    """The least of a few turns, so that Python's own bytecode is not being timed."""
    turns = [[_fresh_process(package) for package in ("dualgap", "sklearn")] for _ in range(4)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return [{"first fit on iris s": ours, "scikit-learn's s": theirs, "ratio": ours / theirs}]


def noisy_grids(rows=1000):
    """The practical guide's grid with five folds, beside `GridSearchCV` on all cores."""
    import primals
    import workloads

    sets = {"board": workloads.board(rows), "noisy": primals.noisy("classification", rows)[:2]}
    table = []
    for name, (X, y) in sets.items():
        (ours, scores), (theirs, their_scores) = (
            measure.isolated(measure.search, program, X, y, _PATIENCE)
            for program in ("dualgap", "scikit-learn")
        )
        difference = "" if their_scores is None else abs(scores - their_scores).max()
        table.append({
            "data": name, "search s": ours, "scikit-learn ×": theirs / ours,
            "largest score difference": difference,
        })  # fmt: skip
        click.echo(f"  {table[-1]}", err=True)
    return table


def classic_part(folder, out):
    return [cold_start(), noisy_grids()]
