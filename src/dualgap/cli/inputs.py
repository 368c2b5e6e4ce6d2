"""From files and flags to the library's objects."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from dualgap import formulations
from dualgap._support.arrays import Rows
from dualgap._support.inputs import require_memory
from dualgap.core.formulation import Formulation
from dualgap.errors import InputError
from dualgap.files.data import Samples, read_data
from dualgap.files.models import final_step
from dualgap.kernels import Precomputed
from dualgap.machines.model import with_width

FORMULATION_TYPES: dict[str, Any] = {
    "c-svm": formulations.CSVM,
    "nu-svm": formulations.NuSVM,
    "one-class": formulations.OneClass,
    "epsilon-svr": formulations.EpsilonSVR,
    "nu-svr": formulations.NuSVR,
    "ls-svm": formulations.LSSVM,
    "ls-svr": formulations.LSSVR,
    "lp-svr": formulations.LPSVR,
    "nu-lp-svr": formulations.NuLPSVR,
}


def make_formulation(name: str, parameters: dict[str, float]) -> Formulation:
    """Parameters that this formulation lacks are passed over, as LIBSVM passes them over."""
    kind = FORMULATION_TYPES[name]
    return kind(
        **{f.name: parameters[f.name] for f in dataclasses.fields(kind) if f.name in parameters}
    )


def _kernel_values(samples: Samples, path: str, *, square: bool) -> Samples:
    """LIBSVM rows read `0:serial 1:K(x, x₁) ...`; in training the serial says which row x is."""
    if not sparse.issparse(samples.X):
        return samples
    count, width = samples.X.shape
    require_memory(
        16.0 * count * width, f"{count:,} x {width:,} kernel values", "check the indices"
    )
    table = with_width(samples.X, max(width, count + 1) if square else width).toarray()
    if square and not np.array_equal(np.sort(table[:, 0]), np.arange(1, count + 1)):
        raise InputError(
            f"{path}: each row of a precomputed kernel begins 0:serial, with the serials 1 to {count} once each"
        )
    if not square:
        return replace(samples, X=table[:, 1:])
    order = np.argsort(table[:, 0])
    return replace(samples, X=table[order, 1 : count + 1], y=samples.y[order])


def read_training(
    path: str,
    table: dict[str, Any],
    *,
    kernel: str = "rbf",
    task: str = "classification",
    quiet: bool = False,
) -> Samples:
    samples = read_data(
        path, **table, labelled=task != "novelty", precomputed=kernel == "precomputed"
    )
    if samples.target is not None and table["target"] is None and not quiet:
        click.echo(
            f"The label is column {samples.target!r}; choose another with --target.", err=True
        )
    if task == "regression" and samples.y.dtype.kind != "f":
        raise InputError(
            f"{path}: regression needs numbers, but column {samples.target!r} holds text such as {str(samples.y[0])!r}"
        )
    return _kernel_values(samples, path, square=True) if kernel == "precomputed" else samples


def as_input(samples: Samples) -> Any:
    """X for an estimator: with its column names, if it has any."""
    return (
        samples.X if samples.features is None else pd.DataFrame(samples.X, columns=samples.features)
    )


def read_for_model(
    path: str, model: Any, table: dict[str, Any], *, training: bool = False
) -> tuple[Any, Any]:
    """X and y, with the columns that the model was trained on. y is None if a table has no labels."""
    machine = final_step(model)
    names = getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    precomputed = isinstance(machine._model.kernels[0], Precomputed)
    samples = read_data(
        path,
        **{**table, "target": table["target"] or getattr(machine, "target_name_", None)},
        features=None if names is None else list(names),
        labelled=None,
        precomputed=precomputed,
    )
    if table["target"] and samples.y is None:
        samples = read_data(path, **table, features=None if names is None else list(names))
    if not sparse.issparse(samples.X) and names is None:  # a table, to be matched by position
        expected = width or machine._model.centres.shape[-1]
        if samples.X.shape[1] > expected and samples.y is None:
            samples = read_data(path, **table)
        if samples.X.shape[1] != expected and not precomputed:
            raise InputError(
                f"{path} has {samples.X.shape[1]} feature columns, but the model has {expected}"
            )
        return samples.X, samples.y
    if precomputed:
        samples = _kernel_values(samples, path, square=training)
    X = samples.X
    if sparse.issparse(X) and width is not None and X.shape[1] != width:
        X = _other_width(X, model, width)
    if names is not None and X.shape[1] == len(names):
        X = pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=names)
    return X, samples.y


def _other_width(X: Rows, model: Any, width: int) -> Rows:
    """Missing features are zero. Extra ones count in distances, unless scaling leaves them out."""
    if X.shape[1] < width or isinstance(model, Pipeline):
        return with_width(X, width)
    for name in ("n_features_in_", "feature_names_in_"):
        vars(model).pop(name, None)
    model._adopt(replace(model._model, training_shape=None))
    return X


def class_weights(flags: Sequence[str], labels: Any) -> dict[Any, float] | None:
    classes, weights = np.unique(labels), {}
    for flag in flags:
        label, _, weight = flag.rpartition("=")
        try:
            key, value = (float(label) if classes.dtype.kind in "fiu" else label), float(weight)
        except ValueError:
            raise InputError(
                f"a class weight is written -wLABEL W or --weight LABEL=W, got {flag!r}"
            ) from None
        if key in classes.tolist():
            weights[key] = value
        else:
            click.echo(f"Warning: the class {label}, given a weight, is not in the data", err=True)
    return weights or None


def check_labels(samples: Samples, path: str) -> None:
    """Refuse a numeric target that a classifier would take for very many classes."""
    labels = samples.y
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise InputError(
            f"{path}: the label {labels[(labels % 1).nonzero()[0][0]]:g} is not a whole number; "
            "for regression use --formulation epsilon-svr"
            + (
                ""
                if samples.target is None
                else f", or name a column other than {samples.target!r} with --target"
            )
        )
