"""Reads a data file of either format."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dualgap._support.arrays import Rows
from dualgap._support.storage import PathLike, inner_suffix, read_text
from dualgap.errors import InputError
from dualgap.files import libsvm_data
from dualgap.files.cells import is_arff, split
from dualgap.files.headers import LABEL_NAMES, LABEL_WORDS
from dualgap.files.tables import Table, as_table

_LIBSVM_ROW = re.compile(r"^[ \t]*[^\s\"]\S*[ \t]+(qid|-?\d+):[^\s:]+(\s|$)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Samples:
    """`y` is None for a table without labels. The names are known only for a table."""

    X: Rows
    y: Any
    features: list[str] | None = None
    target: str | None = None
    #: The features that hold text. If there are any, X is an array of objects.
    text: tuple[int, ...] = ()
    #: For some of the rows of a precomputed kernel: which they are, from 0.
    serials: Any = None
    #: For LIBSVM text: the index that X's first column had there.
    first_index: int | None = None


def _is_table(path: PathLike, text: str) -> bool:
    if inner_suffix(path) in (".csv", ".tsv") or is_arff(text):
        return True
    opening = re.sub("#.*", "", text[:100_000])
    if _LIBSVM_ROW.search(opening) or libsvm_data.SEVERAL_LABELS.search(opening):
        return False
    return bool(re.search(r"[,;\t|]|\S +\S", opening))


def read_data(
    path: PathLike,
    *,
    target: str | None = None,
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    header: bool | None = None,
    features: Sequence[str] | None = None,
    labelled: bool | None = True,
    precomputed: bool = False,
    encode: bool = False,
    impute: bool = False,
    categorical: Sequence[str | int] = (),
    width: int | None = None,
    known: Collection[str] = (),
    first_index: int | None = None,
) -> Samples:
    """Read LIBSVM text or a table, plain or compressed.

    Args:
        target: A table's label column, by name or by number from 1. By default it is the column
            called label, target, class or y, or else the last.
        ignore: Columns that are neither features nor the label.
        decimal: "." or ",", for a table whose numbers can be read either way.
        header: Whether a table's first row names its columns. None finds out.
        features: Take exactly these columns, by name and in this order.
        labelled: Whether a table has labels. None means that it does if `target` is there, or if
            it has more columns than `width`.
        precomputed: The rows are kernel values, which LIBSVM text precedes with `0:serial`.
        encode: Keep the columns that hold text, as text.
        impute: Keep missing cells, as NaN.
        categorical: Columns to keep as text whatever they hold: named as `target` is, or by their
            place among the features.
        width: The number of features of a model that matches them by position.
        known: The categories and labels that a model knows, by which a first row is told to be data.
        first_index: The index that LIBSVM text begins with, 0 or 1. None finds out.
    """
    text, source = read_text(path), str(path)
    if not _is_table(path, text):
        if ignore or categorical or (target is not None and labelled):
            raise InputError(f"{path} is LIBSVM text, which has no columns to name")
        if precomputed:
            first_index = 0
        elif first_index is None:
            first_index = 0 if libsvm_data.counts_from_zero(text) else 1
        rows, labels = libsvm_data.parse(text, source, first_index=first_index)
        if not len(labels):
            raise InputError(f"{path} has no data")
        return Samples(rows, labels, first_index=None if precomputed else first_index)

    given = [
        each for each in (target, *ignore, *categorical, *(features or ())) if isinstance(each, str)
    ]
    header = True if features and header is None else header  # they can be found by nothing else
    read = partial(as_table, split(text, source), source, header=header, names=given, known=known)
    table = read()
    if labelled is None and features is None and width and len(table.names) - len(ignore) > width:
        labelled = True
    chosen, label = _columns(table, target, ignore, features, labelled)
    if impute and label is None and labelled is None:  # each row is owed its prediction
        table = read(gaps=True)
    named = {
        _column(table, each) if isinstance(each, str) else chosen[each % len(chosen)]
        for each in categorical
    }
    texts = [n for n in chosen if n in named or (encode and table.is_text(n))]
    numeric = [n for n in chosen if n not in texts]
    numeric += [label] if label is not None and table.has_numeric_labels(label) else []
    mark = decimal or table.decimal_mark(numeric)
    columns = [
        table.texts(n, gaps=impute) if n in texts else table.numbers(n, mark, gaps=impute)
        for n in chosen
    ]
    if label is None:
        y = None
    elif label in numeric:
        y = table.numbers(label, mark, label=True)
    else:
        y = table.texts(label, gaps=False, what="label").astype(str)
    return Samples(
        np.column_stack(columns),
        y,
        [table.names[n] for n in chosen] if table.named else None,
        None if label is None else table.names[label],
        tuple(map(chosen.index, texts)),
    )


def _column(table: Table, name: str) -> int:
    found = table.find(name)
    if found is None and name.isdecimal() and 1 <= int(name) <= len(table.names):
        found = int(name) - 1
    if found is None:
        shown = ", ".join(table.names[:30]) if table.named else "unnamed, as there is no header"
        raise InputError(f"{table.source} has no column {name!r}; its columns are {shown}")
    return found


def _label_column(table: Table, target: str | None, candidates: list[int]) -> int:
    if target is not None:
        return _column(table, target)
    usual = [n for n in candidates if table.names[n].casefold() in LABEL_NAMES]
    usual = [n for n in usual if table.names[n].casefold() != "y"] or usual
    if len(usual) > 1:
        names = " and ".join(repr(table.names[n]) for n in usual)
        raise InputError(
            f"{table.source}: either of {names} could be the label; say which with --target"
        )
    if (
        usual
        and table.names[usual[0]].casefold() == "y"
        and table.find("x") is not None
        and usual[0] != candidates[-1]
    ):
        raise InputError(
            f"{table.source}: 'y' could be the label or a coordinate; name the label with --target"
        )
    return usual[0] if usual else candidates[-1]


def _columns(
    table: Table,
    target: str | None,
    ignore: Sequence[str],
    features: Sequence[str] | None,
    labelled: bool | None,
) -> tuple[list[int], int | None]:
    """The features' columns, and the label's."""
    ignored = {_column(table, name) for name in ignore}
    candidates = [n for n in range(len(table.names)) if n not in ignored]
    label = None
    if labelled and candidates:
        label = _label_column(table, target, candidates)
    elif target is not None and labelled is False:
        label = _column(table, target)
    elif target is not None:
        label = table.find(target) if table.named else None
    elif labelled is False:  # a one-class model has no use for labels, but they are no feature
        label = next((n for n in candidates if table.names[n].casefold() in LABEL_WORDS), None)
    if features is None:
        chosen = [n for n in candidates if n != label]
    else:
        if missing := [name for name in features if table.find(name) is None]:
            header = " (it has no header that names them)" * (len(missing) == len(features))
            raise InputError(
                f"{table.source} lacks the model's columns {', '.join(missing[:10])}{header}"
            )
        chosen = [_column(table, name) for name in features]
    if not chosen:
        raise InputError(
            f"{table.source} has no feature columns; separate columns with commas, semicolons, tabs or spaces"
        )
    return chosen, label
