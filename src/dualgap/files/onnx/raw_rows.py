"""From the rows that a pipeline's SVM holds, back to rows like those that the pipeline was given.

They need only be typical: the export and the model are then compared on whatever comes out.
"""

from collections import defaultdict
from functools import singledispatch
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import impute, pipeline, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.metrics import pairwise_distances_argmin

from dualgap.errors import InputError
from dualgap.files.onnx.fitted import (
    ENCODERS,
    FUNCTIONS,
    as_array,
    branches,
    code_tables,
    filled_columns,
    text_columns,
)
from dualgap.svm.encoding import is_missing
from dualgap.svm.scaling import RangeScaler

# Each column that may have gaps gets one in every so many rows.
_ROWS_PER_GAP = 7


def _own_rows(step: Any) -> Any:
    """Training rows that a step keeps, or points among them."""
    kept = (getattr(step, name, None) for name in ("X_fit_", "_fit_X", "cluster_centers_"))
    return next((as_array(each).astype(float) for each in kept if each is not None), None)


def is_undone(step: Any) -> bool:
    """Whether `rows_before` gives typical rows, and not merely rows of the right width."""
    if isinstance(step, pipeline.Pipeline):
        return all(is_undone(each) for _, each in step.steps)
    if isinstance(step, ColumnTransformer | pipeline.FeatureUnion):
        return all(is_undone(each.step) for each in branches(step))
    has_rule = rows_before.dispatch(type(step)) is not rows_before.dispatch(object)
    is_plain = step in (None, "passthrough") or isinstance(step, preprocessing.Normalizer)
    return has_rule or is_plain or hasattr(step, "inverse_transform") or _own_rows(step) is not None


@singledispatch
def rows_before(step: Any, rows: Any) -> Any:
    """Rows that the step turns into about these. Text, if there is any, makes them objects."""
    if step in (None, "passthrough"):
        return rows
    if not hasattr(step, "n_features_in_"):
        raise InputError(f"ONNX cannot express the step {step}, which takes no columns")
    if (own := _own_rows(step)) is not None:
        return own[np.arange(len(rows)) % len(own)]
    if not hasattr(step, "inverse_transform"):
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
def _side_by_side(step: ColumnTransformer | pipeline.FeatureUnion, rows: Any) -> Any:
    """Branches that share a column take turns in it."""
    offers: dict[int, list[tuple[int, Any]]] = defaultdict(list)
    for (each, columns, weight), span in zip(branches(step), _spans(step), strict=True):
        found = rows_before(each, rows[:, span] if weight == 1 else rows[:, span] / weight)
        # An encoder's column must hold its categories, and a mark of gaps says nothing of values.
        rank = (
            1 if found.dtype == object else -1 if isinstance(each, impute.MissingIndicator) else 0
        )
        for column, values in zip(columns, found.T, strict=True):
            offers[column].append((rank, values))
    before = np.zeros((len(rows), step.n_features_in_), object)
    for column, own in offers.items():
        highest = max(rank for rank, _ in own)
        best = [values for rank, values in own if rank == highest]
        for turn, values in enumerate(best):
            before[turn :: len(best), column] = values[turn :: len(best)]
    return before if text_columns(before) else before.astype(float)


def _spans(step: ColumnTransformer | pipeline.FeatureUnion) -> list[slice]:
    """Each branch's columns in the step's output."""
    if isinstance(step, ColumnTransformer):
        spans = [each for each in step.output_indices_.values() if each.stop > each.start]
        return sorted(spans, key=lambda span: span.start)
    widths = [
        len(columns if each == "passthrough" else each.get_feature_names_out())
        for each, columns, _ in branches(step)
    ]
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]))]


@rows_before.register
def _by_function(step: preprocessing.FunctionTransformer, rows: Any) -> Any:
    return FUNCTIONS[step.func].inverse(rows.astype(float)) if step.func in FUNCTIONS else rows


@rows_before.register
def _by_range(step: RangeScaler, rows: Any) -> Any:
    shares = (rows - step.lower) / (step.upper - step.lower)
    return step.data_min_ + shares * (step.data_max_ - step.data_min_)


@rows_before.register
def _by_bins(step: preprocessing.KBinsDiscretizer, rows: Any) -> Any:
    """Values in the bins, and on their edges, which are often values of the data."""
    random, columns = np.random.default_rng(0), []
    for edges in step.bin_edges_:
        finite = np.nan_to_num(edges, neginf=0.0, posinf=0.0)
        values = random.uniform(finite[0], finite[-1], len(rows))
        on_edges = random.random(len(rows)) < 0.5
        values[on_edges] = np.resize(finite, on_edges.sum())
        columns.append(values)
    return np.column_stack(columns)


@rows_before.register
def _by_threshold(step: preprocessing.Binarizer, rows: Any) -> Any:
    """On the threshold, which may be a value of the data, and one above it."""
    return step.threshold + 1.0 * (rows > 0.5)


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
