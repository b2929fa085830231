"""A vector of floats for Numba, which stays in the processor's registers. LLVM maps it to any instruction set."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from gtbench.nn.kernels.compiling import inlined

_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count, self.vector = count, ir.VectorType(ir.FloatType(), count)
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(builder: Any, lanes: Lanes, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), lanes.vector.as_pointer())


def _call(builder: Any, name: str, lanes: Lanes, result: Any, arguments: list[Any], **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, signature, f"llvm.{name}.v{lanes.count}f32")
    return builder.call(function, arguments, **options)


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(places)), places))


def _spread(builder: Any, value: Any, count: int) -> Any:
    """A number in every lane, or a vector repeated until it has `count` lanes."""
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INDEX(0))
    return _shuffled(builder, value, [lane % value.type.count for lane in range(count)])


def _operand(kind: Any) -> Any:
    return kind if isinstance(kind, Lanes) else types.float32


def _masked(builder: Any, name: str, lanes: Lanes, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, signature, f"llvm.masked.{name}.v{lanes.count}f32.p0")
    return builder.call(function, arguments)


def _first(builder: Any, lanes: Lanes, count: Any) -> Any:
    places = ir.Constant(ir.VectorType(_INDEX, lanes.count), list(range(lanes.count)))
    return builder.icmp_signed("<", places, _spread(builder, count, lanes.count))


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """To an array's first element. Indexing it checks neither bounds nor signs, and keeps no array alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, count: Any) -> Any:
    """`count` must be a constant. The other operations take their width from such a vector."""
    lanes = Lanes(count.literal_value)
    return lanes(count), lambda *_: ir.Constant(lanes.vector, None)


@intrinsic
def size(typing: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.count)


@intrinsic
def load(typing: Any, like: Any, source: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(builder, like, *arguments[1:]), align=4)

    return like(like, source, types.intp), emit


@intrinsic
def prefetch(typing: Any, like: Any, source: Any, offset: Any) -> Any:
    """Asks for the cache lines that `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.gep(arguments[1], [arguments[2]])
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INDEX, _INDEX, _INDEX])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, like.count, 16):
            builder.call(function, [builder.gep(start, [_INDEX(line)]), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(like, source, types.intp), emit


@intrinsic
def store(typing: Any, lanes: Any, target: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[0], _address(builder, lanes, *arguments[1:]), align=4)

    return types.void(lanes, target, types.intp), emit


@intrinsic
def load_first(typing: Any, like: Any, source: Any, offset: Any, count: Any) -> Any:
    """Reads `count` numbers alone. The other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _address(builder, like, *arguments[1:3]), _first(builder, like, arguments[3])
        return _masked(builder, "load", like, like.vector, [address, _INDEX(4), mask, like.vector(None)])

    return like(like, source, types.intp, types.int32), emit


@intrinsic
def store_first(typing: Any, lanes: Any, target: Any, offset: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, mask = _address(builder, lanes, *arguments[1:3]), _first(builder, lanes, arguments[3])
        _masked(builder, "store", lanes, ir.VoidType(), [arguments[0], address, _INDEX(4), mask])

    return types.void(lanes, target, types.intp, types.int32), emit


@intrinsic
def plus(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor × lanes, where the factor is a number, or a vector that is repeated as often as it fits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, scale, vector = arguments
        return _call(builder, "fmuladd", lanes, lanes.vector, [_spread(builder, scale, lanes.count), vector, start])

    return total(total, _operand(factor), lanes), emit


def _lane_by_lane(combine: Callable[..., Any]) -> Any:
    """An operation whose right operand is a vector or a number."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return combine(builder, arguments[0], _spread(builder, arguments[1], left.count))

        return left(left, _operand(right)), emit

    return operation


def _define(symbol: Callable[..., Any], combine: Callable[..., Any]) -> None:
    operation = _lane_by_lane(combine)
    overload(symbol, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: operation(left, right)) if isinstance(left, Lanes) else None
    )


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
# A NaN on the left stays, so that a fit which diverges is seen to.
at_least = _lane_by_lane(
    lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), right, left)
)
at_most = _lane_by_lane(
    lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), right, left)
)


@intrinsic
def where_positive(typing: Any, test: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], test.vector(None)), *arguments[1:])

    return test(test, test, test), emit


@intrinsic(prefer_literal=True)
def swapped(typing: Any, lanes: Any, distance: Any) -> Any:
    """Each lane in the place of the one `distance` away, which must be a constant power of two."""
    places = [lane ^ distance.literal_value for lane in range(lanes.count)]
    return lanes(lanes, distance), lambda _, builder, __, arguments: _shuffled(builder, arguments[0], places)


@intrinsic
def folded(typing: Any, like: Any, lanes: Any) -> Any:
    """The sum of a long vector's parts, each as long as `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, count = arguments[1], lanes.count
        while (count := count // 2) >= like.count:
            total = builder.fadd(*(_shuffled(builder, total, list(range(at, at + count))) for at in (0, count)))
        return total

    return like(like, lanes), emit


@intrinsic
def _as_exponent(typing: Any, lanes: Any) -> Any:
    """The floats whose exponents are the lowest bits of these."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.VectorType(_INDEX, lanes.count)
        return builder.bitcast(
            builder.shl(builder.bitcast(arguments[0], whole), whole([23] * lanes.count)), lanes.vector
        )

    return lanes(lanes), emit


@inlined
def exp(x: Any) -> Any:
    """For 16 lanes below 88, to float32's precision: 2ⁿ times Taylor's series at x − n ln 2."""
    zero, x = zeros(16), at_least(x, -87)
    shift = 1.5 * 2**23 + 127  # a sum of this size is a whole number, and 127 is the bias of an exponent
    shifted = plus(zero + shift, 1 / np.log(2), x)
    whole = shifted - shift
    rest = plus(plus(x, -355 / 512, whole), 355 / 512 - np.log(2), whole)  # the first product is exact
    series = plus(zero + 1 / 6, rest, plus(zero + 1 / 24, rest, plus(zero + 1 / 120, 1 / 720, rest)))
    series = plus(zero + 1, rest, plus(zero + 1, rest, plus(zero + 1 / 2, rest, series)))
    return series * _as_exponent(shifted)


@inlined
def aligned(count: int) -> Any:
    """Room for `count` floats, in which no vector straddles two cache lines."""
    room = np.empty(count + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:count]


@intrinsic
def summed(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call(builder, "vector.reduce.fadd", lanes, start.type, [start, arguments[0]], fastmath=("reassoc",))

    return types.float32(lanes), emit


@inlined
def dot(left: Any, left_start: int, right: Any, right_start: int, width: int) -> Any:
    total, whole = zeros(8), width & ~7
    for offset in range(0, whole, 8):
        total = plus(total, load(total, left, left_start + offset), load(total, right, right_start + offset))
    result = summed(total)
    for offset in range(whole, width):
        result += left[left_start + offset] * right[right_start + offset]
    return result


@inlined
def add_scaled(target: Any, target_start: int, factor: Any, source: Any, source_start: int, width: int) -> None:
    like, whole = zeros(8), width & ~7
    for offset in range(0, whole, 8):
        total = plus(load(like, target, target_start + offset), factor, load(like, source, source_start + offset))
        store(total, target, target_start + offset)
    for offset in range(whole, width):
        target[target_start + offset] += factor * source[source_start + offset]
