"""Virtual support vectors: teach an SVM an invariance by transforming the rows that matter."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from dualgap._support.arrays import Floats, Rows
from dualgap.errors import InputError
from dualgap.inputs.checks import as_rows


def image_shifts(
    shape: tuple[int, int], *, pixels: int = 1, fill: float = 0.0
) -> list[Callable[[Any], Floats]]:
    """Four transforms that shift flattened images up, down, left and right.

    Args:
        shape: An image's height and width.
        pixels: How far to shift.
        fill: The background's value.
    """

    def shifter(offset: tuple[int, int]) -> Callable[[Any], Floats]:
        def shift(X: Rows) -> Floats:
            rows = X.toarray() if sparse.issparse(X) else np.asarray(X)
            if rows.shape[1] != shape[0] * shape[1]:
                raise InputError(
                    f"rows of {rows.shape[1]} features are not images of shape {shape}"
                )
            return ndimage.shift(
                rows.reshape(-1, *shape), (0, *offset), order=0, cval=fill
            ).reshape(rows.shape)

        return shift

    return [shifter(offset) for offset in ((-pixels, 0), (pixels, 0), (0, -pixels), (0, pixels))]


def virtual_examples(
    fitted: Any, X: Rows, y: Any, transforms: Sequence[Callable[[Any], Any]]
) -> tuple[Any, Any]:
    """A model's support vectors, with a copy under each transform, to train on again.

    Args:
        fitted: A `Solution` or an estimator.
        X: The rows that it was fitted on.
        y: Each row's label or target. Novelty detection takes none.
        transforms: Functions that map rows to as many rows with the same labels.

    Returns:
        The new X and y.
    """
    support = fitted.support_ if hasattr(fitted, "support_") else fitted.support
    if hasattr(fitted, "_model") and fitted._model.dual_points is not None:
        support = np.unique(fitted._model.dual_points.indices)  # `support_` has the landmarks
    rows, labels = as_rows(X, objects=True), np.asarray(y)
    trained_on = fitted.shape_fit_[0] if hasattr(fitted, "support_") else fitted._size
    if not trained_on == rows.shape[0] == len(labels):
        raise InputError(f"the model was trained on {trained_on} rows: pass its training X and y")
    parts = [
        rows[support],
        *(as_rows(transform(rows[support]), objects=True) for transform in transforms),
    ]
    for part in parts:
        if part.shape != parts[0].shape:
            raise InputError(f"a transform turned rows of shape {parts[0].shape} into {part.shape}")
    stacked = (
        sparse.vstack([sparse.csr_array(part) for part in parts])
        if sparse.issparse(rows)
        else np.concatenate(parts)
    )
    return stacked, np.tile(labels[support], len(parts))
