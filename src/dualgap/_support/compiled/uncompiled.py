"""A compiled function's own source, run by Python, with the same result to the last bit.

Vectors are NumPy arrays. NumPy has no fused multiply-add, and its `exp` and its sums round in other
ways, so those come from `simd.py`'s own instructions, which LLVM alone compiles in milliseconds.
"""

import ctypes
import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from dualgap._support.arrays import Floats, Indices
from dualgap._support.compiled import simd


def _lanewise(operation: Callable[[Any, Any], Any]) -> Callable[["_Vector", Any], "_Vector"]:
    return lambda self, other: _Vector(operation(self.lanes, self.like(other)))


class _Vector:
    """A scalar is rounded to the lanes' precision, where NumPy would widen the lanes."""

    __slots__ = ("lanes",)
    __array_ufunc__ = None

    def __init__(self, lanes: Floats) -> None:
        self.lanes = lanes

    def like(self, other: Any) -> Any:
        return other.lanes if type(other) is _Vector else self.lanes.dtype.type(other)

    def bytes_of(self, other: Any) -> bytes:
        if type(other) is _Vector:
            return other.lanes.tobytes()
        return np.array(other, self.lanes.dtype).tobytes() * self.lanes.size

    __add__ = __radd__ = _lanewise(operator.add)
    __mul__ = __rmul__ = _lanewise(operator.mul)
    __sub__, __rsub__ = _lanewise(operator.sub), _lanewise(lambda a, b: b - a)
    __truediv__, __rtruediv__ = _lanewise(operator.truediv), _lanewise(lambda a, b: b / a)
    __lt__, __gt__ = _lanewise(operator.lt), _lanewise(operator.gt)


def _first_vector(*values: Any) -> _Vector:
    return next(each for each in values if type(each) is _Vector)


@cache
def _machine_code(emit: Callable[..., Any], itemsize: int, lanes: int, operands: int) -> Any:
    """A C function of pointers: to its result, and to its operands."""
    vector = ir.VectorType(ir.FloatType() if itemsize == 4 else ir.DoubleType(), lanes)
    name = f"dualgap{emit.__name__}_{itemsize}_{lanes}"
    with global_compiler_lock:
        library = cpu_target.target_context.codegen().create_library(name)
        module = library.create_ir_module(name)
        kind = ir.FunctionType(ir.VoidType(), [vector.as_pointer()] * (1 + operands))
        function = ir.Function(module, kind, name)
        builder, (target, *sources) = ir.IRBuilder(function.append_basic_block()), function.args
        result = emit(builder, *(builder.load(each, align=1) for each in sources))
        builder.store(result, builder.bitcast(target, result.type.as_pointer()), align=1)
        builder.ret_void()
        library.add_ir_module(module)
        address = library.get_pointer_to_function(name)
    return ctypes.PYFUNCTYPE(None, *[ctypes.c_char_p] * (1 + operands))(address)


def _emitted(emit: Callable[..., Any], *operands: Any) -> Floats:
    vector = _first_vector(*operands)
    lanes, result = vector.lanes, (ctypes.c_char * vector.lanes.nbytes)()
    run = _machine_code(emit, lanes.itemsize, lanes.size, len(operands))
    run(result, *map(vector.bytes_of, operands))
    return np.frombuffer(result.raw, lanes.dtype)


def _where(mask: _Vector, a: Any, b: Any) -> _Vector:
    vector = _first_vector(a, b)
    return _Vector(np.where(mask.lanes, vector.like(a), vector.like(b)))


def _loader(size: int) -> Callable[[Floats, int], _Vector]:
    return lambda array, start: _Vector(array.flat[start : start + size // array.itemsize])


def _filler(size: int) -> Callable[[Floats, float], _Vector]:
    return lambda like, value: _Vector(np.full(size // like.itemsize, value, like.dtype))


def _store(array: Floats, start: int, x: _Vector) -> None:
    array.ravel()[start : start + x.lanes.size] = x.lanes


def _transpose_centred(
    source: Floats,
    starts: Indices,
    centre: Floats,
    first: int,
    target: Floats,
    at: int,
    stride: int,
) -> None:
    i, k = np.arange(simd.SQUARE), np.arange(simd.SQUARE)[:, None]
    target[at + k * stride + i] = source[starts[i] + first + k] - centre[first + k]


_MEANINGS: dict[Any, Callable[..., Any]] = {
    simd.absolute: lambda x: _Vector(np.abs(x.lanes)),
    simd.element: lambda array, index: array.flat[index],
    simd.exp: lambda x: _Vector(_emitted(simd.emit_exp, x)),
    simd.fma: lambda a, b, c: _Vector(_emitted(simd.emit_fma, a, b, c)),
    simd.full_narrow: _filler(simd.NARROW_BYTES),
    simd.full_wide: _filler(simd.WIDE_BYTES),
    simd.lane_max: lambda x: np.float64(_emitted(simd.emit_lane_max, x)[0]),
    simd.lane_numbers: lambda x: _Vector(np.arange(x.lanes.size, dtype=x.lanes.dtype)),
    simd.lane_sum: lambda x: _emitted(simd.emit_lane_sum, x)[0],
    simd.load_narrow: _loader(simd.NARROW_BYTES),
    simd.load_wide: _loader(simd.WIDE_BYTES),
    simd.maximum: lambda a, b: _where(a > b, a, b),
    simd.prefetch: lambda array, index: None,
    simd.store: _store,
    simd.transpose_centred: _transpose_centred,
    simd.where: _where,
}


def _meaning(value: Any) -> Any:
    if isinstance(value, CPUDispatcher) and value.targetoptions.get("no_cpython_wrapper"):
        return _uncompiled(value.py_func)
    return next((plain for known, plain in _MEANINGS.items() if known is value), value)


@cache
def _uncompiled(function: Any) -> Callable[..., Any]:
    """With its helpers and its vector operations replaced by plain Python."""
    scope, code = function.__globals__, function.__code__
    replaced = {name: _meaning(scope[name]) for name in code.co_names if name in scope}
    return FunctionType(code, scope | replaced)


def run_uncompiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """As in compiled code, a record's fields are attributes, and arithmetic warns of nothing."""
    plain = [
        each.view(np.recarray) if isinstance(each, np.ndarray) and each.dtype.names else each
        for each in arguments
    ]
    with np.errstate(all="ignore"):
        return _uncompiled(function)(*plain)
