"""From the rows that a pipeline's SVM holds, back to rows like those that the pipeline was given.

They need only be typical: the export and the model are then compared on whatever comes out.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from sklearn import impute, pipeline, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.metrics import pairwise_distances_argmin

from dualgap.files.onnx.fitted import (
    ENCODERS,
    FUNCTIONS,
    as_array,
    as_input,
    branches,
    code_tables,
    filled_columns,
)
from dualgap.svm.encoding import is_missing
from dualgap.svm.scaling import RangeScaler

# Each column that may have gaps gets one in every so many rows.
_ROWS_PER_GAP = 7


@singledispatch
def rows_before(step: Any, rows: Any) -> Any:
    """Rows that the step turns into about these. Text, if there is any, makes them objects."""
    if step in (None, "passthrough"):
        return rows
    if not hasattr(step, "inverse_transform") or not getattr(step, "fit_inverse_transform", True):
        return rows[:, np.arange(step.n_features_in_) % rows.shape[1]]
    numbers = rows.astype(float)
    gaps = np.isnan(numbers)
    found = as_array(step.inverse_transform(np.where(gaps, 0.0, numbers))).astype(float)
    found = np.where(np.isfinite(found), found, np.nanmedian(found, axis=0))
    return np.where(gaps, np.nan, found) if gaps.shape == found.shape else found


@rows_before.register
def _in_turn(step: pipeline.Pipeline, rows: Any) -> Any:
    for _, each in reversed(step.steps):
        rows = rows_before(each, rows)
    return rows


@rows_before.register
def _by_columns(step: ColumnTransformer, rows: Any) -> Any:
    before = np.zeros((len(rows), step.n_features_in_), object)
    spans = [each for each in step.output_indices_.values() if each.stop > each.start]
    spans.sort(key=lambda span: span.start)
    found = []
    for (each, columns, weight), span in zip(branches(step), spans, strict=True):
        own = rows[:, span] if weight == 1 else rows[:, span] / weight
        found.append((columns, rows_before(each, own)))
    # A column that is also encoded must hold its categories, so the objects go in last.
    for columns, values in sorted(found, key=lambda each: each[1].dtype == object):
        before[:, columns] = values
    return before


@rows_before.register
def _by_first_branch(step: pipeline.FeatureUnion, rows: Any) -> Any:
    first = next(branches(step))
    ones = as_input(step, np.ones((1, step.n_features_in_)))
    width = ones.shape[1] if first.step == "passthrough" else first.step.transform(ones).shape[1]
    return rows_before(first.step, rows[:, :width] / first.weight)


@rows_before.register
def _by_function(step: preprocessing.FunctionTransformer, rows: Any) -> Any:
    return FUNCTIONS[step.func].inverse(rows.astype(float)) if step.func in FUNCTIONS else rows


@rows_before.register
def _by_range(step: RangeScaler, rows: Any) -> Any:
    shares = (rows - step.lower) / (step.upper - step.lower)
    return step.data_min_ + shares * (step.data_max_ - step.data_min_)


@rows_before.register
def _by_bins(step: preprocessing.KBinsDiscretizer, rows: Any) -> Any:
    """Any value of a column's range does, as the rows say only which bin it was in."""
    random = np.random.default_rng(0)
    limits = [np.nan_to_num(edges[[0, -1]], neginf=0.0, posinf=0.0) for edges in step.bin_edges_]
    return np.column_stack([random.uniform(low, high, len(rows)) for low, high in limits])


@rows_before.register
def _by_linear_terms(step: preprocessing.PolynomialFeatures, rows: Any) -> Any:
    linear = np.flatnonzero(step.powers_.sum(axis=1) == 1)
    return rows[:, linear if len(linear) else np.arange(step.n_features_in_) % rows.shape[1]]


@rows_before.register
def _with_gaps(step: impute.SimpleImputer, rows: Any) -> Any:
    kept, width = filled_columns(step), step.n_features_in_
    before = np.zeros((len(rows), width), rows.dtype)
    before[:, kept] = rows[:, : len(kept)]
    gaps = np.add.outer(np.arange(len(rows)), np.arange(width)) % _ROWS_PER_GAP == 1
    gaps[0] = False
    if step.add_indicator:  # it refuses a gap in a column that had none
        gaps &= np.isin(np.arange(width), step.indicator_.features_)
    numeric = before.dtype != object and is_missing(step.missing_values)
    before[gaps] = np.nan if numeric else step.missing_values
    return before


@rows_before.register
def _by_marks(step: impute.MissingIndicator, rows: Any) -> Any:
    before = np.zeros((len(rows), step.n_features_in_))
    before[:, step.features_] = np.where(rows > 0.5, step.missing_values, 0.0)
    return before


@rows_before.register(ENCODERS)
def _by_nearest_category(step: Any, rows: Any) -> Any:
    before = np.empty((len(rows), step.n_features_in_), object)
    for place, (categories, outputs, table) in enumerate(code_tables(step)):
        nearest = np.zeros(len(rows), np.int64)
        if len(outputs):
            codes, found = table[: len(categories)], rows[:, outputs].astype(float)
            nearest = pairwise_distances_argmin(*(np.nan_to_num(a, nan=-1) for a in (found, codes)))
        nearest[0] = 0  # missing values come last, so this shows whether the column is text
        before[:, place] = np.array(categories, object)[nearest]
    return before
