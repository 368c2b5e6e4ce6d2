"""`save` and `load`."""

from typing import Any

from sklearn.pipeline import Pipeline

from dualgap._support.storage import PathLike, atomic_write, read_text, write_text
from dualgap.errors import InputError
from dualgap.files import archive, libsvm_model
from dualgap.svm.base import KernelMachine


def final_step(model: Any) -> Any:
    """The SVM at the end of a pipeline, or the model itself."""
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def save(model: Any, path: PathLike, *, format: str = "dualgap") -> None:
    """Write a fitted estimator, or a pipeline of scalers that ends in one, atomically.

    `format="libsvm"` writes a file for `svm-predict`, which holds no scaling, names or certificate.
    """
    if format not in ("dualgap", "libsvm"):
        raise InputError(f'format must be "dualgap" or "libsvm", got {format!r}')
    model = getattr(model, "best_estimator_", model)
    machine = final_step(model)
    if not isinstance(machine, KernelMachine):
        raise InputError(
            f"save takes an estimator from dualgap.svm, or a pipeline that ends in one; got {type(machine).__name__}"
        )
    if not machine.__sklearn_is_fitted__():
        raise InputError("the estimator is not fitted yet, so there is nothing to save")
    if format == "libsvm":
        write_text(path, libsvm_model.to_text(model))
    else:
        with atomic_write(path) as file:
            archive.write(model, file)


def load(path: PathLike) -> Any:
    """Read a model that `save` or LIBSVM's `svm-train` wrote. No code in the file is ever run."""
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
    return archive.read(path) if is_archive else libsvm_model.from_text(read_text(path), str(path))
