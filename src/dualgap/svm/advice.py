"""The usual reasons for a poor SVM, spotted before training."""

import numpy as np

from dualgap.core.dataset import Dataset
from dualgap.inputs.scales import SCALE_THEM, uneven
from dualgap.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid

_PROBES, _SAMPLED_ROWS = 16, 20_000


def advice(data: Dataset) -> str | None:
    """The one thing most worth fixing, if there is any."""
    if not isinstance(data.kernel, Linear | Polynomial | RBF | Laplacian | Sigmoid):
        return None
    if fault := uneven(data.rows):
        return f"the features are unscaled: {fault}; {SCALE_THEM}"
    return _on_gamma(data)


def _on_gamma(data: Dataset) -> str | None:
    if not isinstance(data.kernel, RBF | Laplacian) or data.size < 10:
        return None
    # Kernel values are then typically between 0.02 and 0.998, which saves a look at them.
    if 1e-3 < data.gram.scatter < 2:
        return None
    probes = np.arange(0, data.size, -(-data.size // _PROBES))
    others = np.arange(0, data.size, 1 + data.size // _SAMPLED_ROWS)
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
            f'only memorises its rows; lower gamma or use gamma="scale"{data.advice}'
        )
    return None
