"""A pipeline's transformers, as ONNX operators."""

from collections.abc import Sequence
from functools import singledispatch
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from sklearn import decomposition, impute, pipeline, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin

from dualgap._support.arrays import Floats
from dualgap.errors import InputError
from dualgap.files.onnx.fitted import ENCODERS, FUNCTIONS, branches, code_tables, filled_columns
from dualgap.files.onnx.graph import OPSETS, Tensor, beside
from dualgap.svm.encoding import is_missing
from dualgap.svm.scaling import RangeScaler


class Column(NamedTuple):
    """Column `place` of a matrix of numbers; or with `text`, of strings, where "" is missing."""

    matrix: Tensor
    place: int
    text: bool = False

    @property
    def values(self) -> Tensor:
        return self.matrix.take([self.place])


Table = Sequence[Column]


def columns_of(matrix: Tensor, width: int) -> Table:
    return [Column(matrix, place) for place in range(width)]


def as_matrix(table: Table) -> Tensor:
    if any(column.text for column in table):
        raise InputError("ONNX cannot express this model: a text column is used as a number")
    runs = groupby(table, lambda column: column.matrix)
    return beside([matrix.take([column.place for column in run]) for matrix, run in runs])


@singledispatch
def transformed(step: Any, table: Table) -> Table:
    """What a fitted step makes of these columns. One that has no formula here goes to skl2onnx."""
    if step in (None, "passthrough"):
        return table
    x = as_matrix(table)
    for dtype in (np.float64, np.float32):  # some converters have only the second
        ones = np.ones((1, len(table)), dtype)
        try:
            from skl2onnx import to_onnx

            content = to_onnx(step, ones, target_opset=OPSETS)
            session = onnxruntime.InferenceSession(content.SerializeToString())
            width = session.run(None, {content.graph.input[0].name: ones})[-1].shape[1]
        except Exception as error:  # each converter fails in a way of its own
            reason = f"{type(error).__name__}: {str(error)[:200]}"
        else:
            return columns_of(x.graph.inline(content, x.astype(dtype)).astype(float), width)
    raise InputError(
        f"ONNX cannot express the step {step}: dualgap has no formula for it, and skl2onnx gave {reason}"
    )


@transformed.register
def _in_turn(step: pipeline.Pipeline, table: Table) -> Table:
    for _, each in step.steps:
        table = transformed(each, table)
    return table


@transformed.register
def _side_by_side(step: ColumnTransformer | pipeline.FeatureUnion, table: Table) -> Table:
    columns: list[Column] = []
    for each, chosen, weight in branches(step):
        own = transformed(each, [table[place] for place in chosen])
        columns += own if weight == 1 else columns_of(as_matrix(own) * weight, len(own))
    return columns


@transformed.register
def _selected(step: SelectorMixin, table: Table) -> Table:
    return [table[place] for place in step.get_support(indices=True)]


@transformed.register
def _by_function(step: preprocessing.FunctionTransformer, table: Table) -> Table:
    if step.func is None:
        return table
    if step.func not in FUNCTIONS or step.kw_args:
        known = ", ".join(each.__name__ for each in FUNCTIONS)
        raise InputError(f"ONNX cannot express the function in {step}; it has NumPy's {known}")
    return columns_of(FUNCTIONS[step.func].formula(as_matrix(table)), len(table))


@transformed.register
def _by_range(step: RangeScaler, table: Table) -> Table:
    least, span = step.data_min_, step.data_max_ - step.data_min_
    stretched = float(step.upper - step.lower) * (as_matrix(table) - least)
    scaled = float(step.lower) + stretched / np.where(span > 0, span, np.inf)
    return columns_of(scaled * (1.0 * (span > 0)), len(table))


def _standardised(table: Table, centre: Any, scale: Any) -> Table:
    x = as_matrix(table) - np.asarray(0.0 if centre is None else centre, float)
    return columns_of(x / np.asarray(1.0 if scale is None else scale, float), len(table))


@transformed.register
def _by_moments(step: preprocessing.StandardScaler, table: Table) -> Table:
    return _standardised(table, step.mean_ if step.with_mean else None, step.scale_)


@transformed.register
def _by_quartiles(step: preprocessing.RobustScaler, table: Table) -> Table:
    return _standardised(table, step.center_, step.scale_)


@transformed.register
def _by_size(step: preprocessing.MaxAbsScaler, table: Table) -> Table:
    x = as_matrix(table) / step.scale_.astype(float)
    return columns_of(x.clip(-1.0, 1.0) if step.clip else x, len(table))


@transformed.register
def _by_limits(step: preprocessing.MinMaxScaler, table: Table) -> Table:
    x = as_matrix(table) * step.scale_.astype(float) + step.min_.astype(float)
    return columns_of(x.clip(*map(float, step.feature_range)) if step.clip else x, len(table))


@transformed.register
def _normalised(step: preprocessing.Normalizer, table: Table) -> Table:
    x = as_matrix(table)
    norm = {"l1": abs(x).sum(), "l2": (x * x).sum().apply("Sqrt"), "max": abs(x).max()}[step.norm]
    return columns_of(x / (norm > 0).where(norm, 1.0), len(table))


@transformed.register
def _binarised(step: preprocessing.Binarizer, table: Table) -> Table:
    x = as_matrix(table)
    return columns_of((x > float(step.threshold)).astype(float) + 0 * x, len(table))  # NaN stays


@transformed.register
def _powered(step: preprocessing.PowerTransformer, table: Table) -> Table:
    def box_cox(x: Tensor, power: Any) -> Tensor:
        """(xᵖ − 1) / p, which is log x at p = 0."""
        vanishes = np.abs(power) < 1e-8
        return x.graph.op("Where", vanishes, x.apply("Log"), (x**power - 1) / (power + vanishes))

    x, power = as_matrix(table), step.lambdas_.astype(float)
    if step.method == "box-cox":
        x = box_cox(x, power)
    else:
        x = (x >= 0).where(box_cox(1 + x, power), -box_cox(1 - x, 2 - power))
    powers = columns_of(x, len(table))
    return transformed(step._scaler, powers) if step.standardize else powers


@transformed.register
def _binned(step: preprocessing.KBinsDiscretizer, table: Table) -> Table:
    columns: list[Column] = []
    for column, edges in zip(table, step.bin_edges_, strict=True):
        x, inner = as_matrix([column]), np.append(edges[1:-1].astype(float), np.inf)
        number = (x >= inner).astype(float).sum() + 0 * x  # NaN stays
        if step.encode == "ordinal":
            columns += columns_of(number, 1)
        else:
            ones = number.apply("Equal", np.arange(len(inner), dtype=float)).astype(float)
            columns += columns_of(ones + 0 * x, len(inner))
    return columns


def _interpolated(x: Tensor, knots: Floats, values: Floats) -> Tensor:
    """`np.interp` on a column."""
    lengths = np.diff(knots)
    slopes = np.diff(values) / np.where(lengths > 0, lengths, np.inf)
    pieces = np.c_[np.r_[knots[0], knots], np.r_[values[0], values], np.r_[0, slopes, 0]]
    number = (x >= knots).astype(float).sum(keepdims=False).astype(np.int64)
    own = x.graph.op("Gather", pieces, number)
    return own.take([1]) + (x - own.take([0])) * own.take([2])


@transformed.register
def _by_ranks(step: preprocessing.QuantileTransformer, table: Table) -> Table:
    if step.output_distribution != "uniform":
        raise InputError(f"ONNX cannot express {step}, as it lacks the normal quantile function")
    columns, ranks = [], step.references_
    for column, knots in zip(table, step.quantiles_.T.astype(float), strict=True):
        x = as_matrix([column])
        # From both sides, so that a repeated value gets the middle of its ranks.
        rank = (_interpolated(x, knots, ranks) - _interpolated(-x, -knots[::-1], -ranks[::-1])) / 2
        rank = x.apply("Equal", knots[0]).where(0.0, x.apply("Equal", knots[-1]).where(1.0, rank))
        columns.append(Column(rank, 0))
    return columns


@transformed.register
def _monomials(step: preprocessing.PolynomialFeatures, table: Table) -> Table:
    x, width, degree = as_matrix(table), len(table), step.powers_.sum(axis=1).max()
    # Each monomial's factors, filled up with a column of ones.
    powers = np.column_stack([step.powers_, degree - step.powers_.sum(axis=1)])
    factors = np.array([np.repeat(np.arange(width + 1), each) for each in powers])
    padded, product = beside([x, x.filled([1.0])]), x.filled(np.ones(len(powers)))
    for places in factors.T:
        product = product * padded.take(places)
    return columns_of(product, len(powers))


@transformed.register
def _projected(
    step: decomposition.PCA | decomposition.IncrementalPCA | decomposition.TruncatedSVD,
    table: Table,
) -> Table:
    axes = step.components_.T.astype(float)
    if getattr(step, "whiten", False):
        axes = axes / np.maximum(np.sqrt(step.explained_variance_), np.finfo(float).eps)
    centred = as_matrix(table) - np.asarray(getattr(step, "mean_", 0.0), float)
    return columns_of(centred @ axes, axes.shape[1])


def _equals(column: Column, value: Any) -> Tensor:
    if column.text:
        return column.values.apply("Equal", np.array(["" if is_missing(value) else value], object))
    return (
        column.values.is_nan() if is_missing(value) else column.values.apply("Equal", float(value))
    )


@transformed.register
def _marked(step: impute.MissingIndicator, table: Table) -> Table:
    marks = (_equals(table[place], step.missing_values) for place in step.features_)
    return [Column(each.astype(float), 0) for each in marks]


@transformed.register
def _imputed(step: impute.SimpleImputer, table: Table) -> Table:
    columns = []
    for place in filled_columns(step):
        column, filling = table[place], step.statistics_[place]
        filling = np.array([filling], object) if column.text else float(filling)
        filled = _equals(column, step.missing_values).where(filling, column.values)
        columns.append(Column(filled, 0, column.text))
    return [*columns, *(transformed(step.indicator_, table) if step.add_indicator else ())]


@transformed.register
def _by_neighbours(step: impute.KNNImputer, table: Table) -> Table:
    if step.metric != "nan_euclidean" or step.weights not in ("uniform", "distance"):
        raise InputError(f"ONNX cannot express {step}, which holds a function")
    x, known = as_matrix(table), 1.0 - step._mask_fit_X
    gaps = beside([_equals(column, step.missing_values) for column in table])
    a, given, c = gaps.where(0.0, x), 1 - gaps.astype(float), np.where(known, step._fit_X, 0.0)
    # The root mean square difference, over the features that both rows have.
    shared = given @ known.T
    squares = ((a * a) @ known.T + a @ (-2 * c.T) + given @ np.square(c).T).apply("Max", 0.0)
    distances = (shared > 0).where((squares / shared).apply("Sqrt"), np.inf)
    columns = []
    for place in range(len(table)):
        donors = np.flatnonzero(known[:, place])
        if len(donors):
            filling = _mean_of_nearest(step, distances.take(donors), c[donors, place])
            columns.append(Column(gaps.take([place]).where(filling, x.take([place])), 0))
        elif step.keep_empty_features:
            columns.append(Column(x.filled([0.0]), 0))
    return [*columns, *(transformed(step.indicator_, table) if step.add_indicator else ())]


def _mean_of_nearest(step: impute.KNNImputer, distances: Tensor, values: Floats) -> Tensor:
    """Or of all the values, for a row that shares no feature with any donor."""
    near, places = distances.smallest(min(step.n_neighbors, len(values)))
    weights = (near >= np.inf).where(0.0, 1.0)
    if step.weights == "distance":  # a donor at no distance takes all the weight
        exact = near.apply("Equal", 0.0).astype(float)
        weights = (exact.sum() > 0).where(exact, weights / near)
    total = (weights * distances.graph.op("Gather", values, places)).sum()
    return (weights.sum() > 0).where(total / weights.sum(), values.mean())


@transformed.register(ENCODERS)
def _encoded(step: Any, table: Table) -> Table:
    columns: dict[int, Column] = {}
    for column, (categories, outputs, codes) in zip(table, code_tables(step), strict=True):
        x = column.values
        if column.text:
            names = np.array(["" if is_missing(each) else each for each in categories], object)
            if len(set(names)) < len(names):
                raise InputError(
                    f"ONNX has only the empty string for a missing text, but {step} tells several "
                    "kinds apart; use one of None, NaN and the empty string"
                )
            matches = x.apply("Equal", names)
        else:
            numbers = np.array([np.nan if is_missing(each) else each for each in categories], float)
            matches = x.apply("Equal", numbers).apply(
                "Or", x.is_nan().apply("And", np.isnan(numbers))
            )
        # With no match the first largest entry is the last, which stands for an unknown category.
        place = beside([matches.astype(float), x.filled([0.5])]).argmax()
        found = x.graph.lookup(codes, place, "a category is unknown")
        columns |= zip(outputs.tolist(), columns_of(found, len(outputs)), strict=True)
    return [columns[place] for place in sorted(columns)]
