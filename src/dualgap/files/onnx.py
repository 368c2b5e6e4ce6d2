"""ONNX files, by way of scikit-learn's estimators and skl2onnx."""

import warnings
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from dualgap.errors import InputError
from dualgap.svm.base import as_sklearn


def to_bytes(model: Any) -> bytes:
    """The input is one float32 matrix X; or, with a `ColumnTransformer`, a matrix for each column."""
    try:
        from skl2onnx import to_onnx
        from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    except ImportError:
        raise InputError('writing ONNX needs skl2onnx: pip install "dualgap[onnx]"') from None
    from dualgap.svm.encoding import first_steps, known_texts

    peer = as_sklearn(model)
    last, width = peer[-1] if isinstance(peer, Pipeline) else peer, peer.n_features_in_
    inputs = [("X", FloatTensorType([None, width]))]
    if isinstance(peer, Pipeline) and isinstance(peer[0], ColumnTransformer):
        text, names = known_texts(peer), getattr(peer, "feature_names_in_", None)
        inputs = [
            (str(name), (StringTensorType if n in text else FloatTensorType)([None, 1]))
            for n, name in enumerate(
                [f"x{n + 1}" for n in range(width)] if names is None else names
            )
        ]
        for step, columns in first_steps(peer, width):
            if isinstance(step, SimpleImputer) and text.keys() & columns:
                step.missing_values = ""  # ONNX's strings have no NaN
    options = {id(last): {"zipmap": False}} if hasattr(last, "classes_") else None
    try:
        # skl2onnx reads attributes that scikit-learn has deprecated, which no user can help.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            converted = to_onnx(peer, initial_types=inputs, options=options, name="dualgap")
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"ONNX cannot express this model: {str(error)[:300]}") from None
    return bytes(converted.SerializeToString())
