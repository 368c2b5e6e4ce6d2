"""Reads a data file of either format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap._support.arrays import Rows
from dualgap._support.storage import PathLike, inner_suffix, read_text
from dualgap.errors import InputError
from dualgap.files import libsvm_data
from dualgap.files.tables import Table, read_table

_TARGET_NAMES = ("label", "target", "class", "y")
_LIBSVM_ROW = re.compile(r"^[ \t]*\S+[ \t]+(qid|-?\d+):[^\s:]+(\s|$)", re.MULTILINE)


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


def _is_table(path: PathLike, text: str) -> bool:
    if inner_suffix(path) in (".csv", ".tsv"):
        return True
    opening = re.sub("#.*", "", text[:100_000])
    return not _LIBSVM_ROW.search(opening) and any(mark in opening for mark in ",;\t|")


def read_data(
    path: PathLike,
    *,
    target: str | None = None,
    ignore: Sequence[str] = (),
    decimal: str | None = None,
    features: Sequence[str] | None = None,
    labelled: bool | None = True,
    precomputed: bool = False,
    encode: bool = False,
    impute: bool = False,
    categorical: Sequence[str | int] = (),
) -> Samples:
    """Read LIBSVM text or a CSV/TSV table, plain or compressed.

    Args:
        target: A table's label column, by name or by number from 1. By default it is the column
            called label, target, class or y, or else the last.
        ignore: Columns that are neither features nor the label.
        decimal: "." or ",", for a table whose numbers can be read either way.
        features: Take exactly these columns, by name and in this order.
        labelled: Whether a table has labels. None means that it does if `target` is there.
        precomputed: The rows are kernel values, which LIBSVM text precedes with `0:serial`.
        encode: Keep the columns that hold text, as text.
        impute: Keep missing cells, as NaN.
        categorical: Columns to keep as text whatever they hold: named as `target` is, or by their
            place among the features.
    """
    text = read_text(path)
    if _is_table(path, text):
        table = read_table(text, str(path), target, decimal)
        chosen, label = _columns(table, target, ignore, features, labelled)
        if impute and label is None and labelled is None:  # each row is owed its prediction
            table = read_table(text, str(path), target, decimal, gaps=True)
        named = {
            _column(table, each) if isinstance(each, str) else chosen[each % len(chosen)]
            for each in categorical
        }
        texts = [n for n in chosen if n in named or (encode and table.is_text(n))]
        return Samples(
            np.column_stack(
                [(table.texts if n in texts else table.numbers)(n, gaps=impute) for n in chosen]
            ),
            None if label is None else table.labels(label),
            [table.names[n] for n in chosen] if table.named else None,
            None if label is None else table.names[label],
            tuple(map(chosen.index, texts)),
        )
    if ignore or categorical or (target is not None and labelled):
        raise InputError(f"{path} is LIBSVM text, which has no columns to name")
    rows, labels = libsvm_data.parse(text, str(path), first_index=0 if precomputed else 1)
    if not len(labels):
        raise InputError(f"{path} has no data")
    return Samples(rows, labels)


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
    usual = [n for n in candidates if table.names[n].casefold() in _TARGET_NAMES]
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
    elif target is not None:
        label = _column(table, target) if labelled is False else table.find(target)
    elif labelled is False:  # a one-class model has no use for labels, but they are no feature
        label = next(
            (n for n in candidates if table.names[n].casefold() in _TARGET_NAMES[:3]), None
        )
    if features is None:
        chosen = [n for n in candidates if n != label]
    else:
        if missing := [name for name in features if table.find(name) is None]:
            header = "" if table.named else " (it has no header)"
            raise InputError(
                f"{table.source} lacks the model's columns {', '.join(missing[:10])}{header}"
            )
        chosen = [_column(table, name) for name in features]
    if not chosen:
        raise InputError(
            f"{table.source} has no feature columns; separate columns with commas, semicolons or tabs"
        )
    return chosen, label
