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
    """Make four transforms for `virtual_examples`, which shift images by a few pixels.

    See the guide `extensions.md`.

    Args:
        shape: An image's height and width. Each row of X is one image, flattened row by row.
        pixels: How many pixels to shift by.
        fill: The value of the pixels that a shift uncovers.

    Returns:
        Four functions from rows to rows, which shift up, down, left and right.

    Examples:
        >>> from dualgap.extensions import image_shifts
        >>> up, down, left, right = image_shifts((2, 2))
        >>> right([[1, 2, 3, 4]]).tolist()
        [[0, 1, 0, 3]]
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
    """Make a training set of a model's support vectors and transformed copies of them.

    A model that is trained on this set learns that the transforms do not change a label.

    See the guide `extensions.md`.

    Args:
        fitted: A `Solution`, or a fitted estimator from `dualgap.svm`. It cannot be a pipeline or a
            search.
        X: The rows that it was fitted on.
        y: The labels or targets that it was fitted on.
        transforms: Functions that each take some rows, and return rows of the same shape that
            deserve the same labels.

    Returns:
        The new X and y, with the support vectors first and then each transform's copies.

    Examples:
        >>> from dualgap.extensions import virtual_examples
        >>> from dualgap.svm import SVC
        >>> X, y = [[-3, 1], [-1, 1], [1, 1], [3, 1]], [0, 0, 1, 1]
        >>> model = SVC(kernel="linear", C=10).fit(X, y)
        >>> rows, labels = virtual_examples(model, X, y, [lambda rows: rows * [1, -1]])
        >>> rows.tolist(), labels.tolist()
        ([[-1.0, 1.0], [1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]], [0, 1, 0, 1])
    """
    if not (hasattr(fitted, "support_") or hasattr(fitted, "support")):
        raise InputError(f"pass a fitted SVM or a solution, not this {type(fitted).__name__}")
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
