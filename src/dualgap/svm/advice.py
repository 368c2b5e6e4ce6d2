"""The usual reasons for a poor SVM, spotted before training."""

import numpy as np
from scipy import sparse

from dualgap.core.dataset import Dataset
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid
from dualgap.svm.scaling import column_ranges

_RANGE_RATIO = 100
_PROBES, _SAMPLED_ROWS = 16, 2000
_SCALE = "scale them first, with make_pipeline(RangeScaler(), ...) or `dualgap train --scale`"


def advice(data: Dataset) -> str | None:
    """The one thing most worth fixing, if there is any."""
    if not isinstance(data.kernel, Linear | Polynomial | RBF | Laplacian | Sigmoid):
        return None
    return _on_scales(data) or _on_gamma(data)


def _on_scales(data: Dataset) -> str | None:
    rows = data.rows[:: 1 + data.size // _SAMPLED_ROWS]
    if sparse.issparse(rows) and rows.shape[1] > rows.nnz:
        return None  # counts of rare words differ in range by nature
    least, greatest = column_ranges(rows)
    spans = np.sort((greatest - least)[least < greatest])
    if len(spans) < 2 or spans[-1] <= max(_RANGE_RATIO * spans[(len(spans) - 1) // 4], 10):
        return None
    return (
        f"the features are unscaled: their ranges run from {spans[0]:.3g} to {spans[-1]:.3g}, "
        f"so the widest drown out the rest; {_SCALE}"
    )


def _on_gamma(data: Dataset) -> str | None:
    if not isinstance(data.kernel, RBF | Laplacian) or data.size < 10:
        return None
    probes = np.arange(0, data.size, -(-data.size // _PROBES))
    others = np.arange(0, data.size, 1 + data.size // (10 * _SAMPLED_ROWS))
    values, gamma = data.gram.block(probes, others), data.kernel.gamma
    if values.min() > 1 - 1e-4:
        return (
            f"gamma={gamma:g} is so small that the Gram matrix is nearly constant, and the model "
            'can hardly tell rows apart; raise gamma or use gamma="scale"'
        )
    same = values > 1 - 1e-9
    nearest = np.sort(np.where(same, 0.0, values).max(axis=1))
    if nearest[3 * len(nearest) // 4] < 1e-3 and np.count_nonzero(same) < 2 * len(probes):
        return (
            f"gamma={gamma:g} is so large that the Gram matrix is nearly the identity, and the model "
            'only memorises its rows; lower gamma, use gamma="scale", or scale the features'
        )
    return None
