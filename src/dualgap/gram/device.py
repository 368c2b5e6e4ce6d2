"""Which of the built-in kernels' work goes to a GPU, inside `on_gpu`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from dualgap._support.arrays import Floats, Indices, Precision
from dualgap._support.threads import current_device, using_device
from dualgap.errors import InputError
from dualgap.gram.native import NativeGram
from dualgap.gram.packed import Packed

if TYPE_CHECKING:
    from dualgap.gram.device_tiles import Device

# Estimates, in multiply-adds on the CPU: what a trip to the GPU costs, and copying one number.
_TRIP_WORK, _COPY_WORK = 3e7, 200.0
# The GPU writes sparse columns out in full, 64 at a time: 256 MB at this width.
_WIDEST_SPARSE = 1 << 19


@contextmanager
def on_gpu() -> Iterator[None]:
    """Compute kernel values on an NVIDIA GPU, inside a `with` block.

    It serves training, certificates and prediction with the RBF, ARD, Laplacian, polynomial and
    sigmoid kernels. Work that is too small to repay the trip stays on the CPU. A model does not
    record where it was trained, and needs no GPU afterwards.

    It needs CuPy, which `pip install ".[gpu]"` installs from a clone.

    See the guide `large.md`.

    Raises:
        InputError: If CuPy is missing, or finds no GPU that it can use.
        TooLargeError: If the work inside the block does not fit in the GPU's memory.

    Examples:
        >>> from dualgap import datasets, on_gpu
        >>> from dualgap.svm import SVC
        >>> with on_gpu():  # doctest: +SKIP
        ...     model = SVC().fit(*datasets.breast_cancer())
    """
    if current_device() is not None:
        yield
        return
    device = _opened()
    try:
        with using_device(device):
            yield
    finally:
        device.release()


def _opened() -> Device:
    try:
        from dualgap.gram.device_tiles import Device
    except ImportError as error:
        raise InputError(
            f'on_gpu needs CuPy; in a clone of dualgap, run pip install ".[gpu]" ({error})'
        ) from error
    try:
        return Device()
    except InputError:
        raise
    except Exception as error:  # CuPy's errors for a driver, a device or a compiler share no base
        raise InputError(
            "on_gpu found no GPU that CuPy can use. It needs an NVIDIA GPU, a driver for CUDA 13, "
            f'and the libraries that pip install ".[gpu]" brings ({error})'
        ) from error


class DeviceGram(NativeGram):
    """Holds nothing of the GPU's, and asks at each call: an operator may outlive `on_gpu`.

    The choice rests on sizes alone, never on a clock, so that every run takes the same path.
    """

    def _device(self, left: Packed, rows: int, cols: int, returned: int = 1) -> Device | None:
        """The GPU, if it repays the trip for K[rows, cols], with `returned` numbers for each row."""
        if (device := current_device()) is None:
            return None
        width = len(self._layout.centre)
        if self._layout.sparse and width > min(rows * self.cost, _WIDEST_SPARSE):
            return None
        copied = rows * returned + (0 if left is self._own else left.arrays[0].size)
        return device if rows * cols * self.cost > _TRIP_WORK + _COPY_WORK * copied else None

    def _product(
        self, left: Packed, rows: Indices, cols: Indices, weights: Floats, precision: Precision
    ) -> Floats:
        if (device := self._device(left, len(rows), len(cols))) is None:
            return super()._product(left, rows, cols, weights, precision)
        several = weights[None]
        return device.products(self._recipe, self._layout, left, rows, cols, several, precision)[0]

    def products(self, rows: Indices, cols: Indices, weights: Floats) -> Floats:
        if (device := self._device(self._own, len(rows), len(cols))) is None:
            return super().products(rows, cols, weights)
        own = self._own
        return device.products(self._recipe, self._layout, own, rows, cols, weights, np.float64)

    def _block(
        self, left: Packed, rows: Indices, right: Packed, cols: Indices, precision: Precision
    ) -> Floats:
        device = self._device(left, len(rows), len(cols), returned=len(cols))
        if device is None or right is not self._own:
            return super()._block(left, rows, right, cols, precision)
        return device.block(self._recipe, self._layout, left, rows, cols, precision)

    def square(self, rows: Indices, precision: Precision = np.float64) -> Floats:
        # The CPU computes only half of it.
        if self._device(self._own, len(rows), len(rows) // 2, returned=len(rows)) is None:
            return super().square(rows, precision)
        return self.block(rows, rows, precision)
