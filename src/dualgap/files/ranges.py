"""The range files that `svm-scale` saves with -s and restores with -r."""

from dataclasses import dataclass

import numpy as np

from dualgap._support.resources import require_memory
from dualgap._support.storage import PathLike, read_text, write_text
from dualgap.errors import InputError
from dualgap.files.libsvm_data import LARGEST_INDEX
from dualgap.svm import RangeScaler


def _fitted(limits: list[float], least: list[float], greatest: list[float]) -> RangeScaler:
    scaler = RangeScaler(*limits)
    scaler.data_min_, scaler.data_max_ = np.array(least), np.array(greatest)
    scaler.n_features_in_ = len(least)
    return scaler


@dataclass(frozen=True)
class Ranges:
    features: RangeScaler
    target: RangeScaler | None = None
    #: The index of the first feature in LIBSVM text.
    first_index: int = 1

    def write(self, path: PathLike) -> None:
        lines = []
        if (target := self.target) is not None:
            lines += [
                "y",
                f"{target.lower:.17g} {target.upper:.17g}",
                f"{target.data_min_[0]:.17g} {target.data_max_[0]:.17g}",
            ]
        least, greatest = self.features.data_min_, self.features.data_max_
        listed = least < greatest
        listed[0] |= self.first_index == 0  # so that the file says where the indices begin
        lines += ["x", f"{self.features.lower:.17g} {self.features.upper:.17g}"]
        lines += [
            f"{n + self.first_index} {least[n]:.17g} {greatest[n]:.17g}"
            for n in np.flatnonzero(listed)
        ]
        write_text(path, "\n".join(lines) + "\n")

    @classmethod
    def read(cls, path: PathLike) -> "Ranges":
        lines = [
            (n, line.split())
            for n, line in enumerate(read_text(path).split("\n"), 1)
            if line.strip()
        ][::-1]

        def numbers(count: int) -> list[float]:
            number, words = lines.pop() if lines else ("the end", [])
            try:
                values = [float(word) for word in words]
            except ValueError:
                values = []
            sound = len(values) == count and np.isfinite(values).all() and values[-2] <= values[-1]
            if not sound or (
                count == 3 and not (0 <= values[0] <= LARGEST_INDEX and values[0].is_integer())
            ):
                expected = (
                    "a feature's index, least and greatest value"
                    if count == 3
                    else "a lower and an upper limit"
                )
                raise InputError(f"{path}, line {number}: expected {expected}")
            return values

        def section(name: str) -> bool:
            return bool(lines) and lines[-1][1] == [name] and bool(lines.pop())

        target = None
        if section("y"):
            limits, (least, greatest) = numbers(2), numbers(2)
            target = _fitted(limits, [least], [greatest])
        if not section("x"):
            raise InputError(f"{path} is not a range file: it has no line 'x'")
        limits, entries = (
            numbers(2),
            np.array([numbers(3) for _ in range(len(lines))]).reshape(-1, 3),
        )
        first_index = int(entries[:, 0].min(initial=1))
        width = int(entries[:, 0].max(initial=first_index)) + 1 - first_index
        require_memory(64.0 * width, f"the ranges of {width:,} features", "renumber them")
        bounds = np.zeros((2, width))
        bounds[:, entries[:, 0].astype(int) - first_index] = entries[:, 1:].T
        return cls(_fitted(limits, *bounds), target, first_index)
