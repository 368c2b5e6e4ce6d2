"""Short vectors as Numba values, with `+ - * /`, `<`, `>` and a few functions.

Numba's own vectoriser neither keeps a tile of sums in registers nor vectorises `exp` or an argmax.
These are LLVM's portable vector types, which it splits to fit whatever registers the CPU has.
Scalars broadcast. Arrays are C-contiguous, indexed flat, and not bounds-checked.
`uncompiled.py` has their meanings in plain Python.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four registers hide the latency of a sum; scans hold more live values, so they take two.
WIDE_BYTES = 4 * REGISTER_BYTES
NARROW_BYTES = 2 * REGISTER_BYTES
#: The side of a square of values that is transposed in registers.
SQUARE = REGISTER_BYTES // 8

_INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _float_vector(kinds: Any) -> Vector | None:
    return next((k for k in kinds if isinstance(k, Vector) and k.dtype != types.boolean), None)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, kind, vector.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT32, vector.lanes)(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _float_vector(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, v, k, vector) for v, k in pairs))

    return lower


def _operator(symbol: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        vector = _float_vector((left, right))
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    type_callable(symbol)(lambda context: result_type)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(_lowering(emit))


_operator(operator.add, lambda builder, a, b: builder.fadd(a, b))
_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_operator(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), compares=True)
_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)


def _bits(value: Any) -> int:
    return 32 if isinstance(value.type.element, ir.FloatType) else 64


def _llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = operands[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(kind, [kind] * len(operands)),
        f"llvm.{name}.v{kind.count}f{_bits(operands[0])}",
    )
    return builder.call(function, operands)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    while (half := value.type.count // 2) > 0:
        lanes = ir.VectorType(_INT32, half)
        low = builder.shuffle_vector(value, value, lanes(list(range(half))))
        high = builder.shuffle_vector(value, value, lanes(list(range(half, 2 * half))))
        value = combine(builder, low, high)
    return builder.extract_element(value, _INT32(0))


def emit_exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2^k exp(r) with |r| <= ln(2)/2, for x <= 0."""
    bits = _bits(x)
    # Below the cutoff the result is 0, which keeps slow subnormal numbers out of later sums.
    mantissa, degree, cutoff = (23, 6, -50.0) if bits == 32 else (52, 12, -600.0)
    ln2_parts = (
        [0.693359375, -2.1219444005469057e-4]
        if bits == 32
        else [0.6931471803691238, 1.9082149292705877e-10]
    )

    def constant(value: float) -> Any:
        return x.type([value] * x.type.count)

    rounder = constant(1.5 * 2.0**mantissa)  # adding it leaves k in the low bits
    shifted = _llvm(builder, "fmuladd", x, constant(1 / math.log(2)), rounder)
    k, r = builder.fsub(shifted, rounder), x
    for part in ln2_parts:
        r = _llvm(builder, "fmuladd", k, constant(-part), r)
    series = constant(1 / math.factorial(degree))
    for power in reversed(range(degree)):
        series = _llvm(builder, "fmuladd", series, r, constant(1 / math.factorial(power)))
    integers = ir.VectorType(ir.IntType(bits), x.type.count)
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([mantissa] * x.type.count))
    result = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
    return builder.select(builder.fcmp_ordered(">", x, constant(cutoff)), result, constant(0.0))


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _llvm(builder, "fmuladd", a, b, c)


def emit_lane_max(builder: Any, x: Any) -> Any:
    return _fold(builder, x, _larger)


def emit_lane_sum(builder: Any, x: Any) -> Any:
    return _fold(builder, x, lambda builder, a, b: builder.fadd(a, b))


def _unary(emit: Callable[..., Any], *, to_scalar: bool = False) -> Any:
    return intrinsic(lambda _, x: ((x.dtype if to_scalar else x)(x), _lowering(emit)))


def _ternary(emit: Callable[..., Any]) -> Any:
    def typed(_: Any, a: Any, b: Any, c: Any) -> Any:
        vector: Any = _float_vector((a, b, c))
        return vector(a, b, c), _lowering(emit)

    return intrinsic(typed)


exp = _unary(emit_exp)
absolute = _unary(lambda builder, x: _llvm(builder, "fabs", x))
lane_max = _unary(emit_lane_max, to_scalar=True)
lane_sum = _unary(emit_lane_sum, to_scalar=True)
maximum = intrinsic(lambda _, a, b: (a(a, b), _lowering(_larger)))
fma = _ternary(emit_fma)
where = _ternary(lambda builder, mask, a, b: builder.select(mask, a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    pointer = builder.gep(data, [values[1]])
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _vector_of(array: Any, size: int) -> Vector:
    return Vector(array.dtype, 8 * size // array.dtype.bitwidth)


def _loader(size: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, signature.return_type)
        return builder.load(address, align=1)

    return intrinsic(lambda _, array, start: (_vector_of(array, size)(array, types.intp), lower))


def _filler(size: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], signature.args[1], signature.return_type)

    return intrinsic(lambda _, like, value: (_vector_of(like, size)(like, value), lower))


def _lower_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values, signature.args[2])
    builder.store(values[2], address, align=1)
    return context.get_dummy_value()


def _lower_transpose(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first, at, stride = values[3], values[5], values[6]
    kinds, index = signature.args, context.get_value_type(types.intp)

    def address(number: int, offset: Any, kind: Any) -> Any:
        data = context.make_array(kinds[number])(context, builder, values[number]).data
        pointer = builder.gep(data, [offset])
        return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())

    doubles, wanted = Vector(types.float64, SQUARE), Vector(kinds[4].dtype, SQUARE)
    middle, lines = builder.load(address(2, first, doubles), align=1), []
    for lane in range(SQUARE):
        start = builder.add(builder.load(address(1, index(lane), types.int64)), first)
        line = builder.fsub(builder.load(address(0, start, doubles), align=1), middle)
        lines.append(builder.fptrunc(line, context.get_value_type(wanted)))
    half, mask = SQUARE // 2, ir.VectorType(_INT32, SQUARE)
    for _ in range(SQUARE.bit_length() - 1):  # perfect shuffles of the two halves
        lines = [
            builder.shuffle_vector(a, b, mask([k + side for k in part for side in (0, SQUARE)]))
            for a, b in zip(lines[:half], lines[half:], strict=True)
            for part in (range(half), range(half, SQUARE))
        ]
    for k, line in enumerate(lines):
        offset = builder.add(at, builder.mul(stride, index(k)))
        builder.store(line, address(4, offset, wanted), align=1)
    return context.get_dummy_value()


@intrinsic  # type: ignore[untyped-decorator]
def transpose_centred(
    _: Any, source: Any, starts: Any, centre: Any, first: Any, target: Any, at: Any, stride: Any
) -> Any:
    """target[at + k stride + i] = source[starts[i] + first + k] − centre[first + k], for i, k < SQUARE."""
    whole = types.intp
    return types.void(source, starts, centre, whole, target, whole, whole), _lower_transpose


def _lower_lane_numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.return_type
    return context.get_value_type(vector)([float(lane) for lane in range(vector.lanes)])


def _lower_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values, signature.return_type))


def _lower_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values, types.int8)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])
    return context.get_dummy_value()


load_wide, load_narrow = _loader(WIDE_BYTES), _loader(NARROW_BYTES)
full_wide, full_narrow = _filler(WIDE_BYTES), _filler(NARROW_BYTES)
store = intrinsic(lambda _, array, start, x: (types.void(array, types.intp, x), _lower_store))
lane_numbers = intrinsic(lambda _, like: (like(like), _lower_lane_numbers))
prefetch = intrinsic(lambda _, array, index: (types.void(array, types.intp), _lower_prefetch))
# `array[index]` without the test for a negative index, which costs as much as the load.
element = intrinsic(lambda _, array, index: (array.dtype(array, types.intp), _lower_element))
