"""LIBSVM's text format: `label index:value ...`, with indices from 1 or from 0."""

import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Rows
from dualgap.errors import InputError

LARGEST_INDEX = 2**31 - 1
#: A line of a multi-label file, such as `3,6 2:1 7:3`.
SEVERAL_LABELS = re.compile(r"^[ \t]*[-+]?\d+(?:, ?[-+]?\d+)+(?: +\d+:[^\s:,]+)+ *$", re.MULTILINE)


def counts_from_zero(text: str) -> bool:
    """Whether a feature has the index 0, or scikit-learn's comment says that one could."""
    says_so = "# Column indices are zero-based" in text[:1000]
    return says_so or bool(re.search(r"[ \t]0:", re.sub("#.*", "", text) if "#" in text else text))


def parse(
    text: str, source: str, *, first_index: int = 1, first_line: int = 1
) -> tuple[Any, Floats]:
    """CSR rows and labels. Column 0 is the feature whose index is `first_index`."""
    from sklearn.datasets import load_svmlight_file

    try:
        rows, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=first_index == 0)
        if not (np.isfinite(rows.data).all() and np.isfinite(labels).all()):
            raise ValueError("a value is not finite")
    except (ValueError, OverflowError) as error:
        for number, line in enumerate(text.split("\n"), first_line):
            if fault := _fault(line, first_index):
                raise InputError(f"{source}, line {number}: {fault}") from None
        raise InputError(f"{source}: {error}") from None
    return sparse.csr_array(rows), labels


def _number_fault(what: str, token: str) -> str | None:
    try:
        finite = math.isfinite(float(token.encode()))
    except ValueError:
        hint = "; use a decimal point, and spaces between entries" if "," in token else ""
        return f"the {what} {token[:40]!r} is not a number{hint}"
    return None if finite else f"the {what} is {token}; missing and infinite values are not allowed"


def _fault(line: str, first_index: int) -> str | None:
    tokens = [token.decode() for token in line.partition("#")[0].encode().split()]
    if not tokens:
        return None
    if SEVERAL_LABELS.match(" ".join(tokens)):
        return "the line has several labels, and an SVM takes one; train a model for each label"
    if ":" in tokens[0]:
        return f"the line begins with {tokens[0][:40]!r} and has no label"
    if fault := _number_fault("label", tokens[0]):
        return fault
    previous = first_index - 1
    for token in tokens[1:]:
        index, colon, value = token.partition(":")
        if index == "qid":
            continue
        if not colon or not index.removeprefix("-").isdecimal():
            return f"expected index:value, got {token[:40]!r}"
        if len(index) > 20 or int(index) > LARGEST_INDEX:
            return f"feature index {index[:40]} is above the limit of {LARGEST_INDEX}"
        if int(index) < first_index:
            why = ", as they did in training" if index == "0" else ""
            return f"feature index {index}: indices start at {first_index}{why}"
        if int(index) <= previous:
            return f"feature index {index} follows {previous}: indices must increase along a line"
        if fault := _number_fault(f"value of feature {index}", value):
            return fault
        previous = int(index)
    return None


def feature_lines(rows: Rows, style: str, first_index: int = 1) -> Iterator[str]:
    """Each row's non-zeros as `index:value `, in the given printf style."""
    csr = sparse.csr_array(rows)
    for begin, end in zip(csr.indptr[:-1], csr.indptr[1:], strict=True):
        entries = zip(csr.indices[begin:end].tolist(), csr.data[begin:end].tolist(), strict=True)
        yield "".join(
            f"{index + first_index}:{value:{style}} " for index, value in entries if value
        )
