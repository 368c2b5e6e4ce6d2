"""`save` and `load`."""

import copy
from importlib import import_module
from types import ModuleType
from typing import Any

from sklearn.pipeline import Pipeline

from dualgap._support.storage import PathLike, atomic_write, read_text
from dualgap.core.solution import Solution
from dualgap.errors import InputError
from dualgap.files import archive, libsvm_model
from dualgap.svm.base import KernelMachine, with_model


def final_step(model: Any) -> Any:
    """The SVM at the end of a pipeline, or the model itself."""
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def _without_searches(model: Any) -> Any:
    """With the best estimator in the place of a search, be that the model or its last step."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        model = copy.copy(model)
        model.steps = [*model.steps[:-1], (name, _without_searches(last))]
    return model


def save(
    model: Any, path: PathLike, *, format: str = "dualgap", support_vectors: bool = True
) -> None:
    """Write a model to a file.

    The file is written whole or not at all. An export to LIBSVM's format or to ONNX is first
    checked to predict as the model does, and is refused with an `InputError` if it would not.

    See the guide `deploying.md`.

    Args:
        model: A `Solution`, or a fitted estimator from `dualgap.svm`. The estimator may end a
            pipeline of scikit-learn's usual scalers, imputers and encoders. Of a search, the best
            estimator is saved.
        path: The file to write.
        format: "dualgap", "libsvm" or "onnx". Only "dualgap" takes a `Solution`. "libsvm" is for
            `svm-predict`, and holds no pipeline, column names or certificate. "onnx" is for an ONNX
            runtime, and `load` does not read it.
        support_vectors: Whether to keep the support vectors. False, which needs an estimator with
            the linear kernel, keeps only w. That model predicts the same and has its certificate,
            but cannot be audited.

    Examples:
        >>> import dualgap
        >>> from dualgap import datasets, svm
        >>> X, y = datasets.wine()
        >>> dualgap.save(svm.SVC().fit(X, y), "wine.dualgap")
        >>> dualgap.load("wine.dualgap").predict(X[:3]).tolist()
        [0, 0, 0]
    """
    if format not in ("dualgap", "libsvm", "onnx"):
        raise InputError(f'format must be "dualgap", "libsvm" or "onnx", got {format!r}')
    model = _without_searches(model)
    machine = final_step(model)
    if isinstance(model, Solution):
        if format != "dualgap" or not support_vectors:
            raise InputError(
                "a Solution is saved whole, in dualgap's format; for any other, fit an estimator"
            )
    elif not isinstance(machine, KernelMachine):
        raise InputError(
            "save takes a Solution, an estimator from dualgap.svm, or a pipeline that ends in one; "
            f"got {type(machine).__name__}"
        )
    elif not machine.__sklearn_is_fitted__():
        raise InputError("the estimator is not fitted yet, so there is nothing to save")
    if not support_vectors:
        normals = with_model(model, machine._model.as_normals())
        model = model if format == "onnx" else normals  # that keeps only w anyway
    with atomic_write(path) as file:
        if format == "dualgap":
            archive.write(model, file)
        elif format == "libsvm":
            file.write(libsvm_model.to_text(model).encode())
        else:
            file.write(_onnx().to_bytes(model))


def _onnx() -> ModuleType:
    try:
        return import_module("dualgap.files.onnx.writing")
    except ImportError as error:
        raise InputError(
            f'writing ONNX needs onnx and onnxruntime ({error}): in a clone, pip install ".[onnx]"'
        ) from None


def load(path: PathLike) -> Any:
    """Read a model that `save` or LIBSVM's `svm-train` wrote.

    No code in the file is ever run. A formulation of your own therefore comes back only as its
    description: the model predicts, but needs the formulation again to be fitted or audited.

    See the guide `deploying.md`.

    Args:
        path: The file, in dualgap's format or LIBSVM's.

    Returns:
        The `Solution`, estimator or pipeline that the file holds.

    Examples:
        >>> import dualgap
        >>> from dualgap import datasets, svm
        >>> X, y = datasets.wine()
        >>> dualgap.save(svm.SVC().fit(X, y), "wine.model", format="libsvm")
        >>> dualgap.load("wine.model").predict(X[-3:]).tolist()
        [2, 2, 2]
    """
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
    return archive.read(path) if is_archive else libsvm_model.from_text(read_text(path), str(path))
