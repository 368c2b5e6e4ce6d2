"""Sends rows to the GPU, and launches the loops of `device_tiles.cu` on them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cupy
import numpy as np

from dualgap._support.arrays import Floats, Indices, Precision
from dualgap._support.threads import outside_python, raise_if_cancelled
from dualgap.errors import TooLargeError
from dualgap.gram import tiles
from dualgap.gram.base import slices
from dualgap.gram.packed import Layout, Packed
from dualgap.gram.tiles import Recipe

_TILE, _THREADS = 64, 256
# Weights that share one pass over the kernel values, when there are several.
_OUTPUTS = 8
# With few rows the columns are split too, until there are this many blocks to keep a GPU busy.
_BUSY_BLOCKS, _MOST_SPLITS = 4096, 64
# The most multiply-adds between two chances to notice Ctrl-C.
_LAUNCH_WORK = 5e11
# The most values in a block, or in the panels of sparse columns, at one time (256 MB).
_HELD_VALUES = 1 << 25
# CUDA's limit on a grid's second axis.
_MOST_TILES = 65_535
_NAMES = "INNER", "SQUARED", "MANHATTAN", "EXPANDED", "POWER", "EXP", "TANH"
_RECIPE = np.dtype("f8, f8, i8, i8, i8")


def _tiles(count: int) -> int:
    return -(-count // _TILE)


@cache
def _program(single: bool, sparse: bool, measure: int, shape: int, outputs: int) -> Any:
    """Compiled on first use. CuPy keeps the result on disk."""
    macros = {name: getattr(tiles, name) for name in _NAMES} | {
        "Real": "float" if single else "double",
        "SPARSE": int(sparse),
        "MEASURE": measure,
        "SHAPE": shape,
        "OUTPUTS": outputs,
        "TILE": _TILE,
        "THREADS": _THREADS,
    }
    header = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    source = resources.files("dualgap.gram").joinpath("device_tiles.cu").read_text("utf-8")
    # CuPy may write the source to a file in the locale's encoding. Only comments go beyond ASCII.
    source = source.encode("ascii", "ignore").decode()
    return cupy.RawModule(code=header + source, options=("--std=c++17",))


class _Rows(NamedTuple):
    """`Packed.arrays` on the GPU, and the numbers of some of those rows."""

    arrays: tuple[Any, ...]
    chosen: Any

    def struct(self) -> Any:
        """CuPy passes a NumPy array of one item by value."""
        fields = [each.data.ptr for each in (*self.arrays, self.chosen)] + [len(self.chosen)]
        return np.array(fields, np.uint64).view(f"V{8 * len(fields)}")


def _sent(layout: Layout, packed: Packed, precision: Precision) -> tuple[Any, ...]:
    values, indices, indptr, norms = map(cupy.array, packed.arrays)
    if not layout.sparse:
        values = values.reshape(packed.count, len(layout.centre))
        values -= cupy.asarray(layout.centre)
    return values.astype(precision, copy=False), indices, indptr, norms


class _Pass:
    """One pass over some rows of K, which takes the columns a run at a time."""

    def __init__(
        self, recipe: Recipe, layout: Layout, rows: _Rows, precision: Precision, outputs: int = 1
    ) -> None:
        self._layout, self._rows, self._precision = layout, rows, precision
        # Only float32, which steers and proves nothing, lets dense rows' norms cancel.
        single = precision is np.float32
        measure = layout.measure if single else recipe.measure
        self._program = _program(single, layout.sparse, measure, recipe.shape, outputs)
        numbers = recipe.gamma, recipe.coef0, recipe.degree, layout.exact, len(layout.centre)
        self._recipe = np.array([numbers], _RECIPE)

    def runs(self, count: int, longest: float) -> Iterator[slice]:
        """Whole tiles of columns, and at least one."""
        if self._layout.sparse:
            longest = min(longest, _HELD_VALUES / len(self._layout.centre))
        for run in slices(count, _TILE * int(np.clip(longest / _TILE, 1, _MOST_TILES))):
            if run.start:
                cupy.cuda.Stream.null.synchronize()
                raise_if_cancelled()
            yield run

    def launch(self, name: str, grid: tuple[int, ...], *arguments: Any) -> None:
        self._program.get_function(name)(grid, (_THREADS,), arguments)

    def over(self, name: str, cols: _Rows, splits: int, *arguments: Any) -> None:
        """Launch a loop over the tiles of K[rows, cols]."""
        count, width = len(cols.chosen), len(self._layout.centre)
        size = _tiles(count) * width * _TILE if self._layout.sparse else 0
        panels = cupy.zeros(size, self._precision)
        if self._layout.sparse:
            self.launch("fill_panels", (count,), self._recipe, cols.struct(), panels)
        grid = _tiles(len(self._rows.chosen)), splits
        sides = self._rows.struct(), cols.struct()
        self.launch(name, grid, self._recipe, *sides, panels, *arguments)


class Device:
    """The first GPU. It keeps an operator's own rows for as long as the operator lives."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[Layout, dict[Precision, Any]] = WeakKeyDictionary()
        self._lock = threading.Lock()
        with self._turn():
            cupy.ones(1).get()  # fails unless there is a GPU that CuPy can compile for

    def release(self) -> None:
        self._kept.clear()
        with cupy.cuda.Device(0):
            cupy.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One thread at a time, so that the memory needed does not grow with the threads."""
        try:
            with outside_python(), self._lock, cupy.cuda.Device(0), cupy.cuda.Stream.null:
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise TooLargeError(
                f"the GPU has too little free memory ({error}); "
                "use fewer rows at a time, or leave out on_gpu()"
            ) from None

    def _rows(self, layout: Layout, packed: Packed, chosen: Indices, precision: Precision) -> _Rows:
        kept = self._kept.setdefault(layout, {}) if packed is layout.own else {}
        if precision not in kept:
            kept[precision] = _sent(layout, packed, precision)
        return _Rows(kept[precision], cupy.asarray(np.ascontiguousarray(chosen, np.int64)))

    def products(
        self,
        recipe: Recipe,
        layout: Layout,
        left: Packed,
        rows: Indices,
        cols: Indices,
        weights: Floats,
        precision: Precision,
    ) -> Floats:
        """k(left[rows], own[cols]) @ w for each row w of `weights`, in float64."""
        outputs = 1 if len(weights) == 1 else _OUTPUTS
        splits = min(-(-_BUSY_BLOCKS // _tiles(len(rows))), _tiles(len(cols)), _MOST_SPLITS)
        count, size = splits * _THREADS // _TILE, outputs * len(rows)
        longest = _LAUNCH_WORK / (len(rows) * (layout.cost + 30))  # an exp costs about 30
        result = np.empty((len(weights), len(rows)))
        with self._turn():
            down = self._rows(layout, left, rows, precision)
            across = self._rows(layout, layout.own, cols, precision)
            each = _Pass(recipe, layout, down, precision, outputs)
            for group in slices(len(weights), outputs):
                used = group.stop - group.start
                padded = np.zeros((_tiles(len(cols)) * _TILE, outputs), precision)
                padded[: len(cols), :used] = weights[group].T
                sent, shares = cupy.asarray(padded), cupy.zeros((count, size, 2))
                for run in each.runs(len(cols), longest):
                    some = across._replace(chosen=across.chosen[run])
                    each.over("multiply", some, splits, sent[run.start :], shares)
                totals, grid = cupy.empty((outputs, len(rows))), (-(-size // _THREADS),)
                each.launch("add_up", grid, shares, np.int64(count), np.int64(size), totals)
                totals[:used].get(out=result[group])
        return result

    def block(
        self,
        recipe: Recipe,
        layout: Layout,
        left: Packed,
        rows: Indices,
        cols: Indices,
        precision: Precision,
    ) -> Floats:
        """k(left[rows], own[cols])"""
        result = np.empty((len(rows), len(cols)), precision)
        with self._turn():
            across = self._rows(layout, layout.own, cols, precision)
            each = _Pass(recipe, layout, self._rows(layout, left, rows, precision), precision)
            for run in each.runs(len(cols), _HELD_VALUES / len(rows)):
                some = across._replace(chosen=across.chosen[run])
                values = cupy.empty((len(rows), len(some.chosen)), precision)
                each.over("store", some, _tiles(len(some.chosen)), values)
                if values.shape == result.shape:
                    values.get(out=result)
                else:
                    result[:, run] = values.get()
        return result
