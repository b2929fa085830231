"""A vector of floats for Numba, which stays in the processor's registers. LLVM maps it to any instruction set."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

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
def plus(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor × lanes, where the factor is a number or a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, scale, vector = arguments
        if factor != lanes:
            first = builder.insert_element(ir.Constant(lanes.vector, None), scale, _INDEX(0))
            scale = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, lanes.count), None))
        return _call(builder, "fmuladd", lanes, lanes.vector, [scale, vector, start])

    return total(total, lanes if factor == lanes else types.float32, lanes), emit


@intrinsic
def summed(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call(builder, "vector.reduce.fadd", lanes, start.type, [start, arguments[0]], fastmath=("reassoc",))

    return types.float32(lanes), emit


@njit(forceinline=True)
def dot(left: Any, left_start: int, right: Any, right_start: int, width: int) -> Any:
    total, whole = zeros(8), width & ~7
    for offset in range(0, whole, 8):
        total = plus(total, load(total, left, left_start + offset), load(total, right, right_start + offset))
    result = summed(total)
    for offset in range(whole, width):
        result += left[left_start + offset] * right[right_start + offset]
    return result


@njit(forceinline=True)
def add_scaled(target: Any, target_start: int, factor: Any, source: Any, source_start: int, width: int) -> None:
    like, whole = zeros(8), width & ~7
    for offset in range(0, whole, 8):
        total = plus(load(like, target, target_start + offset), factor, load(like, source, source_start + offset))
        store(total, target, target_start + offset)
    for offset in range(whole, width):
        target[target_start + offset] += factor * source[source_start + offset]
