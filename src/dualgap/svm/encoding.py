"""Text columns and missing cells, by scikit-learn's transformers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder


def encoder_for(width: int, text: Sequence[int], *, impute: bool) -> Any:
    """One-hot columns for `text`. A gap gets its column's median, or its commonest text."""
    numbers: Any = SimpleImputer(strategy="median", keep_empty_features=True)
    categories: Any = OneHotEncoder(handle_unknown="ignore")
    if impute:
        commonest = SimpleImputer(strategy="most_frequent", keep_empty_features=True)
        categories = make_pipeline(commonest, categories)
    rest = [n for n in range(width) if n not in text]
    parts = (
        ("numbers", numbers if impute else "passthrough", rest),
        ("text", categories, list(text)),
    )
    return ColumnTransformer([part for part in parts if part[2]])


def is_missing(value: Any) -> bool:
    return bool(pd.isna(value))


def column_numbers(step: ColumnTransformer, chosen: Any) -> list[int]:
    """The columns that a fitted branch takes, whether it has numbers, names, a mask or a slice."""
    numbers = pd.Series(range(step.n_features_in_), getattr(step, "feature_names_in_", None))
    keys = (
        [chosen.start, chosen.stop]
        if isinstance(chosen, slice)
        else np.ravel(np.array(chosen, object))
    )
    by_name = any(isinstance(key, str) for key in keys)
    chosen = chosen if isinstance(chosen, slice) or not np.ndim(chosen) else list(chosen)
    return np.ravel((numbers.loc if by_name else numbers.iloc)[chosen]).tolist()


def used_columns(step: Any) -> list[int]:
    """Those that the step does not drop."""
    if not isinstance(step, ColumnTransformer):
        return list(range(step.n_features_in_))
    kept = (column_numbers(step, own) for _, each, own in step.transformers_ if each != "drop")
    return sorted({number for numbers in kept for number in numbers})


def first_steps(step: Any, width: int) -> Iterator[tuple[Any, list[int]]]:
    """The fitted transformers that see raw columns, perhaps imputed, and the numbers of those."""
    if isinstance(step, Pipeline):
        for _, each in step.steps:
            yield from first_steps(each, width)
            if not isinstance(each, SimpleImputer):
                return
    elif isinstance(step, ColumnTransformer):
        for _, each, chosen in step.transformers_:
            own = column_numbers(step, chosen)
            for inner, places in first_steps(each, len(own)) if own else ():
                yield inner, [own[place] for place in places]
    else:
        yield step, list(range(width))


def known_texts(model: Any) -> dict[int, set[str]]:
    """For each column that a fitted model encodes as text, the categories that it has seen."""
    return {
        column: set(seen)
        for step, columns in first_steps(model, getattr(model, "n_features_in_", 0))
        for column, seen in zip(columns, getattr(step, "categories_", ()), strict=False)
        if any(isinstance(each, str) for each in seen)
    }


def imputes(model: Any) -> bool:
    steps = first_steps(model, getattr(model, "n_features_in_", 0))
    return any(hasattr(step, "missing_values") for step, _ in steps)
