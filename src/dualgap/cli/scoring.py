"""Scores, printed in LIBSVM's words so that scripts which read them keep working."""

from typing import Any

import numpy as np

from dualgap._support.arrays import Floats
from dualgap.errors import InputError


def label_text(label: Any) -> str:
    return str(label) if isinstance(label, str) else f"{float(label):.17g}"


def correct(predicted: Any, y: Any) -> int:
    if (predicted.dtype.kind in "OU") != (y.dtype.kind in "OU"):
        predicted, y = (np.array([label_text(label) for label in each]) for each in (predicted, y))
    return int((predicted == y).sum())


def regression_lines(predicted: Floats, y: Floats) -> list[str]:
    a, b = predicted - predicted.mean(), y - y.mean()
    spread = (a @ a) * (b @ b)
    return [
        f"Mean squared error = {np.mean((predicted - y) ** 2):g}",
        f"Squared correlation coefficient = {(a @ b) ** 2 / spread if spread else np.nan:g}",
    ]


def noise_lines(scale: float) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={scale:g}"
    )


def test_lines(predicted: Any, y: Any, *, regression: bool) -> list[str]:
    if not regression:
        hits = correct(predicted, y)
        return [f"Accuracy = {100 * hits / len(y):g}% ({hits}/{len(y)}) (classification)"]
    if y.dtype.kind != "f":
        raise InputError("the model is a regression, but the test labels are text")
    return [f"{line} (regression)" for line in regression_lines(predicted, y)]
