"""LIBSVM's text format: `label index:value ...`, with indices from 1."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Rows
from dualgap.errors import InputError

LARGEST_INDEX = 2**31 - 1


def parse(
    text: str, source: str, *, first_index: int = 1, first_line: int = 1
) -> tuple[Any, Floats]:
    """CSR rows and labels. `first_index` is 0 for precomputed kernels, whose rows begin `0:serial`."""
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
            return f"feature index {index}: indices start at {first_index}"
        if int(index) <= previous:
            return f"feature index {index} follows {previous}: indices must increase along a line"
        if fault := _number_fault(f"value of feature {index}", value):
            return fault
        previous = int(index)
    return None


def feature_lines(rows: Rows, style: str) -> Iterator[str]:
    """Each row's non-zeros as `index:value `, in the given printf style."""
    csr = sparse.csr_array(rows)
    for begin, end in zip(csr.indptr[:-1], csr.indptr[1:], strict=True):
        entries = zip(csr.indices[begin:end].tolist(), csr.data[begin:end].tolist(), strict=True)
        yield "".join(f"{index + 1}:{value:{style}} " for index, value in entries if value)
