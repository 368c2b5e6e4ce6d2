"""What scikit-learn's fitted transformers have learnt, in the forms that an export needs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer

from dualgap._support.arrays import Floats, Indices
from dualgap.files.onnx.graph import Tensor
from dualgap.svm.encoding import column_numbers, is_missing

ENCODERS = preprocessing.OneHotEncoder | preprocessing.OrdinalEncoder | preprocessing.TargetEncoder


class Function(NamedTuple):
    formula: Callable[[Tensor], Tensor]
    inverse: Callable[[Floats], Floats]


#: Those that a `FunctionTransformer` may hold.
FUNCTIONS: dict[Any, Function] = {
    np.log: Function(lambda x: x.apply("Log"), np.exp),
    np.log1p: Function(lambda x: (1 + x).apply("Log"), np.expm1),
    np.sqrt: Function(lambda x: x.apply("Sqrt"), np.square),
}


class Branch(NamedTuple):
    """A step that takes the `columns` of these numbers, and whose result is multiplied by `weight`."""

    step: Any
    columns: list[int]
    weight: float


def branches(step: Any) -> Iterator[Branch]:
    """Those of a `ColumnTransformer` or a `FeatureUnion` that give any output."""
    if isinstance(step, ColumnTransformer):
        parts = [(name, each, column_numbers(step, own)) for name, each, own in step.transformers_]
    else:
        every = list(range(step.n_features_in_))
        parts = [(name, each, every) for name, each in step.transformer_list]
    for name, each, columns in parts:
        if columns and each != "drop":
            yield Branch(each, columns, float((step.transformer_weights or {}).get(name, 1)))


def filled_columns(imputer: Any) -> Indices:
    """A column that had no values in training is dropped, unless the imputer is told to keep it."""
    return np.flatnonzero([not is_missing(each) for each in imputer.statistics_])


def text_columns(rows: Any) -> list[int]:
    if rows.dtype != object:
        return []
    return [n for n, column in enumerate(rows.T) if any(isinstance(each, str) for each in column)]


def as_input(step: Any, rows: Any) -> Any:
    """The rows, under the names of the columns that the step was fitted on."""
    names, texts = getattr(step, "feature_names_in_", None), text_columns(rows)
    if not texts:
        numbers = rows.astype(float)
        return numbers if names is None else pd.DataFrame(numbers, columns=names)
    if names is None:
        return rows
    # Text stays as objects, since pandas's own type for it would turn None into NaN.
    kinds = {name: object if n in texts else float for n, name in enumerate(names)}
    return pd.DataFrame(rows, columns=names, dtype=object).astype(kinds)


def as_array(rows: Any) -> Any:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


class Codes(NamedTuple):
    """Category k of one column gives `table[k]`, in the `outputs` of these numbers.

    A further row is for any unknown category, unless the encoder refuses those.
    """

    categories: list[Any]
    outputs: Indices
    table: Floats


def code_tables(encoder: Any) -> list[Codes]:
    """Found by asking the encoder, so its options for rare, dropped and missing values all carry over."""
    usual = np.array([each.tolist()[0] for each in encoder.categories_], object)
    tables = []
    for place, categories in enumerate(encoder.categories_):
        tried = categories.tolist()
        if getattr(encoder, "handle_unknown", None) != "error":
            tried.append(_unknown(tried))
        rows = np.tile(usual, (len(tried), 1))
        rows[:, place] = tried
        tables.append(as_array(encoder.transform(as_input(encoder, rows))).astype(float))
    # An output belongs to the column that changes it. The first column takes the constant ones.
    changes = [~np.isclose(each, each[0], 0, 0, equal_nan=True).all(axis=0) for each in tables]
    owners = np.argmax(changes, axis=0)
    return [
        Codes(categories.tolist(), np.flatnonzero(owners == place), table[:, owners == place])
        for place, (categories, table) in enumerate(zip(encoder.categories_, tables, strict=True))
    ]


def _unknown(categories: list[Any]) -> Any:
    known = [each for each in categories if not is_missing(each)]
    if any(isinstance(each, str) for each in known):
        return max(known, key=len) + "?"
    return 2 * max(map(abs, known), default=0) + 2
