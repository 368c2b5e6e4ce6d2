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


def first_steps(step: Any, width: int) -> Iterator[tuple[Any, list[int]]]:
    """The fitted transformers that see raw columns, perhaps imputed, and the numbers of those."""
    if isinstance(step, Pipeline):
        for _, each in step.steps:
            yield from first_steps(each, width)
            if not isinstance(each, SimpleImputer):
                return
    elif isinstance(step, ColumnTransformer):
        numbers = pd.Series(range(width), getattr(step, "feature_names_in_", None))
        for _, each, chosen in step.transformers_:
            by_name = any(isinstance(key, str) for key in np.ravel(np.array(chosen, object)))
            own = np.ravel((numbers.loc if by_name else numbers.iloc)[chosen])
            yield from ((inner, own[at].tolist()) for inner, at in first_steps(each, len(own)))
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
