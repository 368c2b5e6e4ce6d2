"""Feature scaling by the training data's range, as `svm-scale` does it."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from dualgap._support.arrays import Floats, Rows
from dualgap._support.resources import require_memory
from dualgap.errors import InputError
from dualgap.inputs.checks import as_rows
from dualgap.inputs.scales import column_ranges


class RangeScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scales each feature linearly onto the interval from `lower` to `upper`, as `svm-scale` does.

    A feature that is constant in training becomes 0. Sparse rows stay sparse if zero maps to zero,
    as it does when `lower` is 0 and each feature's least value is 0.

    See the guide `estimators.md`.

    Args:
        lower: What each feature's least training value becomes.
        upper: What each feature's greatest training value becomes.

    Attributes:
        data_min_: Each feature's least training value.
        data_max_: Each feature's greatest training value.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.

    Examples:
        >>> from dualgap.svm import RangeScaler
        >>> RangeScaler().fit_transform([[0], [5], [20]]).ravel().tolist()
        [-1.0, -0.5, 1.0]
    """

    def __init__(self, lower: float = -1.0, upper: float = 1.0) -> None:
        self.lower, self.upper = lower, upper

    def _rows(self, X: Rows, *, reset: bool) -> Rows:
        return as_rows(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=reset))

    def fit(self, X: Rows, y: ArrayLike | None = None) -> Self:
        """Learn each feature's range.

        Args:
            X: The training rows: an array, a sparse matrix or a DataFrame.
            y: Not used. It is there for scikit-learn's pipelines.

        Returns:
            This scaler.
        """
        if not self.lower < self.upper:
            raise InputError(f"lower must be below upper, got {self.lower} and {self.upper}")
        self.data_min_, self.data_max_ = column_ranges(self._rows(X, reset=True))
        return self

    def _scaled(self, values: Floats, features: Any) -> Floats:
        least, greatest = self.data_min_[features], self.data_max_[features]
        span = np.where(least < greatest, greatest - least, np.inf)
        scaled = self.lower + (self.upper - self.lower) * (values - least) / span
        return np.where(values == greatest, self.upper, scaled) * (least < greatest)

    def transform(self, X: Rows) -> Rows:
        """The scaled rows. A value outside the training range lands beyond `lower` or `upper`.

        Args:
            X: The rows, with the same columns as in training.
        """
        check_is_fitted(self)
        rows, every = self._rows(X, reset=False), slice(None)
        if sparse.issparse(rows):
            if not self._scaled(np.zeros(rows.shape[1]), every).any():
                values = self._scaled(rows.data, rows.indices)
                return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
            what = f"scaling {rows.shape[0]:,} x {rows.shape[1]:,} sparse values into dense ones"
            require_memory(
                32.0 * rows.shape[0] * rows.shape[1], what, "a lower limit of 0 keeps them sparse"
            )
            rows = rows.toarray()
        return self._scaled(rows, every)

    def _unfitted_peer(self) -> Any:
        from sklearn.preprocessing import MinMaxScaler  # slow to import

        return MinMaxScaler((self.lower, self.upper))

    def as_sklearn(self) -> BaseEstimator:
        """The same map, as scikit-learn's fitted scaler. That takes dense rows only."""
        from sklearn.pipeline import make_pipeline  # slow to import
        from sklearn.preprocessing import StandardScaler

        check_is_fitted(self)
        peer = self._unfitted_peer()
        least, span = self.data_min_, self.data_max_ - self.data_min_
        # That computes x·scale + shift, which loses a range that is tiny beside its offset.
        shifted = bool(((span > 0) & (span < 1e-8 * np.abs(least))).any())
        start = 0 * least if shifted else least
        peer.fit([start, start + span])
        peer.scale_ = (self.upper - self.lower) / np.where(span > 0, span, np.inf)
        peer.min_ = (self.lower - start * peer.scale_) * (span > 0)
        first = StandardScaler(with_std=False).fit([least]) if shifted else peer
        if hasattr(self, "feature_names_in_"):
            first.feature_names_in_ = self.feature_names_in_
        return make_pipeline(first, peer) if shifted else peer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def scaler_for(rows: Rows) -> RangeScaler:
    """Onto [−1, 1]; but wide sparse rows go onto [0, 1], which keeps them sparse."""
    return RangeScaler(lower=0.0 if sparse.issparse(rows) and rows.shape[1] > 1000 else -1.0)
