"""`compare`: every formulation on every data set, over the same repeated splits."""

import platform
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import type_of_target

from dualgap import __version__
from dualgap._support.arrays import Indices
from dualgap._support.lazy import Client
from dualgap._support.progress import bar
from dualgap._support.storage import PathLike
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.goal import DEFAULT_GAP
from dualgap.errors import ConvergenceWarning, InputError
from dualgap.inputs.checks import as_column, as_rows, check_count, check_number
from dualgap.kernels import KernelLike, as_kernel
from dualgap.partitions import cluster
from dualgap.solvers.choice import SolverLike
from dualgap.study.cache import Cache
from dualgap.study.results import Study
from dualgap.study.runs import Data, Measure, Run

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "cvxpy", "clarabel", "highspy", "numba")


def _data(name: str, parts: Sequence[Any], given: Mapping[str, Any]) -> Data:
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 4):
        raise InputError(f"the data set {name!r} must be (X, y), or (X, y, X_test, y_test)")
    rows = [as_rows(X, objects=True) for X in parts[::2]]
    targets = [
        np.zeros(X.shape[0]) if y is None else as_column("y", y, X.shape[0])
        for X, y in zip(rows, parts[1::2], strict=True)
    ]
    if rows[0].shape[1:] != rows[-1].shape[1:]:
        raise InputError(
            f"the test set of {name!r} has shape {rows[-1].shape}, and its training set {rows[0].shape}"
        )
    X = (
        sparse.csr_array(sparse.vstack(list(map(sparse.csr_array, rows))))
        if sparse.issparse(rows[0])
        else np.concatenate([each.toarray() if sparse.issparse(each) else each for each in rows])
    )
    columns = {key: as_column(key, each, rows[0].shape[0]) for key, each in given.items()}
    return Data(X, np.concatenate(targets), columns, rows[0].shape[0])


def _splits(
    name: str, data: Data, repeats: int, seed: int, test_size: float, train_size: int | None
) -> Iterator[tuple[Indices, Indices, int]]:
    """Training rows, test rows and a seed. They depend on the data set's name, and not on the others."""
    count, fixed = data.training, np.arange(data.training, len(data.y))
    discrete = (
        type_of_target(data.y) in ("binary", "multiclass") and len(np.unique(data.y)) <= count / 3
    )
    classes = (
        np.unique(data.y[:count], return_inverse=True)[1] if discrete else np.zeros(count, np.int64)
    )
    for repeat in range(1 if len(fixed) and (train_size or count) >= count else repeats):
        random = np.random.default_rng([seed, zlib.crc32(str(name).encode()), repeat])
        # Each class is spread evenly along the order, so that every stretch of it is stratified.
        order, sizes = np.lexsort((random.random(count), classes)), np.bincount(classes)
        place = np.arange(count) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        order = order[np.argsort((place + random.random(count)) / sizes[classes[order]])]
        held = 0 if len(fixed) else min(max(round(test_size * count), 1), count - 1)
        yield (
            np.sort(order[held:][:train_size]),
            fixed if len(fixed) else np.sort(order[:held]),
            int(random.integers(2**31)),
        )


def _for(name: str, setting: Any, names: Mapping[str, Any], what: str, default: Any) -> Any:
    """A setting for all, or a dict of them by name."""
    if not isinstance(setting, Mapping) or (
        what != "kernel" and not any(isinstance(v, Mapping) for v in setting.values())
    ):
        return default if setting is None else setting
    if unknown := setting.keys() - names.keys():
        raise InputError(
            f"{what} has an entry for {unknown.pop()!r}, which is none of {', '.join(map(str, names))}"
        )
    return setting.get(name, default)


def compare(
    formulations: Mapping[str, Formulation | BaseEstimator],
    datasets: Mapping[str, Sequence[Any]],
    *,
    kernel: KernelLike | Mapping[str, KernelLike] = None,
    repeats: int = 10,
    seed: int = 0,
    test_size: float = 0.3,
    train_size: int | None = None,
    solvers: Sequence[SolverLike] = (None,),
    grids: Mapping[str, Any] | None = None,
    folds: int = 3,
    scale: bool = False,
    given: Mapping[str, Any] | None = None,
    gap: float = DEFAULT_GAP,
    measures: Mapping[str, Measure] | None = None,
    cache: PathLike | None = None,
    client: Client | None = None,
    progress: bool = False,
) -> Study:
    """Run each formulation on each data set, over repeated splits that are the same for all.

    A run that fails becomes a row with its cause, and the rest go on.

    See the guide `studies.md`.

    Args:
        formulations: The models to compare, by name. A scikit-learn estimator may stand among
            them; it keeps its own kernel and solver.
        datasets: The data sets by name, each `(X, y)`, or `(X, y, X_test, y_test)` with a fixed
            test set.
        kernel: One kernel for all, or a dict of kernels by data set. None is `Linear()`.
        repeats: The number of splits. A fixed test set is used once, unless `train_size` is less
            than the number of training rows.
        seed: Decides every split and fold.
        test_size: The share of the rows that is held out, where there is no fixed test set.
        train_size: The most rows to train on. Each repeat draws its own.
        solvers: Every formulation is run with each of these, given as `solve` takes its `solver`.
            None is the default solver.
        grids: `{parameter: values}` to tune by cross-validation inside each split, or a dict of
            those by formulation. The parameters "kernel" and "gamma" set the kernel.
        folds: The number of folds of that cross-validation.
        scale: Whether to scale the features, by a scaler fitted on the training part.
        given: Side data as `{column: values}`, or a dict of those by data set. Each primal gets
            the columns that it takes.
        gap: The relative duality gap to which each formulation's final fit is solved.
        measures: Further columns by name, each a function of the fitted model and of the test
            part's X and y that returns a number.
        cache: A folder of finished runs, from which an interrupted study resumes.
        client: A Dask client, whose workers take the runs.
        progress: Whether to show a progress bar on standard error.

    Returns:
        A `Study`, which prints as tables of means with standard errors.

    Examples:
        >>> from dualgap import compare, datasets
        >>> from dualgap.formulations import CSVM, LSSVM
        >>> models = {"hinge": CSVM(), "square": LSSVM()}
        >>> study = compare(models, {"wine": datasets.wine()}, repeats=3, scale=True)
        >>> len(study.frame)
        6
    """
    for what, named in (("formulations", formulations), ("datasets", datasets)):
        if not isinstance(named, Mapping) or not named:
            raise InputError(f"{what} must be a dict with at least one entry, by name")
    for method in formulations.values():
        if not isinstance(method, BaseEstimator):
            checked_formulation(method)
    for name, count, least in (("repeats", repeats, 1), ("seed", seed, 0), ("folds", folds, 2)):
        check_count(name, count, least)
    check_count("train_size", 1 if train_size is None else train_size)
    check_number("test_size", test_size, 0, 1)
    cluster.check_client(client)
    loaded = {
        name: _data(name, parts, _for(name, given, datasets, "given", {}))
        for name, parts in datasets.items()
    }
    labels, runs = [], []
    for name, data in loaded.items():
        splits = enumerate(_splits(name, data, repeats, seed, test_size, train_size))
        own = as_kernel(_for(name, kernel, datasets, "kernel", None))
        for (repeat, split), (title, method), solver in product(
            splits, formulations.items(), [solvers] if isinstance(solvers, str) else solvers
        ):
            route = (
                solver or "default"
                if isinstance(solver, str | None)
                else getattr(solver, "name", getattr(solver, "__name__", str(solver)))
            )
            sizes = {"train_rows": len(split[0]), "test_rows": len(split[1])}
            labels.append(
                {"data": name, "formulation": title, "solver": route, "repeat": repeat, **sizes}
            )
            runs.append(
                Run(
                    method,
                    solver,
                    own,
                    _for(title, grids, formulations, "grids", {}),
                    name,
                    split[0],
                    split[1],
                    split[2],
                    folds,
                    scale,
                    gap,
                    measures or {},
                )
            )

    store = Cache(cache, loaded)
    files = [store.file(run) for run in runs]
    rows = [store.read(file) for file in files]
    waiting = [number for number, row in enumerate(rows) if row is None]
    jobs = [runs[number] for number in waiting]
    results = (
        cluster.spread(client, jobs, loaded)
        if client is not None
        else enumerate(job(loaded) for job in jobs)
    )
    with bar("compare", len(jobs), show=progress, unit=" runs") as display:
        for place, row in results:
            rows[waiting[place]] = row
            store.write(files[waiting[place]], row)
            display.update()

    frame = pd.DataFrame([label | (row or {}) for label, row in zip(labels, rows, strict=True)])
    if len(short := frame[frame.gap.abs() > gap][lambda table: table.warning != ""]):
        warnings.warn(
            f"{len(short)} of {len(frame)} runs fell short; the first: {short.warning.iloc[0]}",
            ConvergenceWarning,
            stacklevel=2,
        )
    versions = {"python": platform.python_version(), "dualgap": __version__} | {
        name: version(name) for name in _LIBRARIES
    }
    frame.attrs = {"seed": seed, "repeats": repeats, "versions": versions}
    return Study(frame, seed, versions, tuple(measures or ()))
