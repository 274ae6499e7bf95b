"""SIMD vectors as numba values, one lane per model.

LLVM will not keep 48 running sums in registers across a loop of gathers by itself, so kernels
name the vectors. Arithmetic mixes them with scalars, which take the vector's precision.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from proxflow.arrays import Floats

LANES = 8
"""Rows of lane arrays are padded to a multiple of this."""
_CACHE_LINE = 64
_CONTRACT = ("contract",)


def padded(lanes: int) -> int:
    return -(-lanes // LANES) * LANES


def lane_array(rows: int, lanes: int, dtype: Any) -> Floats:
    """Zeros (rows, padded lanes) that start on a cache line, so that no vector straddles two."""
    size = rows * padded(lanes) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, padded(lanes))


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), vector.width)(None))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """To `array[row, lane]`, the first three arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    item = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(item, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, row: Any, lane: Any, width: Any) -> Any:
    """`array[row, lane:lane + width]`, for a constant width."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector), align=4)

    return vector(array, row, lane, width), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lane: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _pointer(context, builder, signature, args, vector), align=4)

    return types.void(array, row, lane, vector), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The same values in float64."""
    wide = Vector(types.float64, vector.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if vector == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), emit


def _lanewise(emit: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The signature and code of `emit(builder, *vectors)`, with scalar arguments spread out."""
    vector = next(given for given in arguments if isinstance(given, Vector))

    def spread(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    return vector(*arguments), spread


def define_binary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `function(a, b)` where either is a vector."""

    @intrinsic
    def native(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(emit, (a, b))

    @overload(function)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: native(a, b)
        return None


def define_unary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `function(vector)`."""

    @intrinsic
    def native(_: Any, a: Any) -> Any:
        return _lanewise(emit, (a,))

    @overload(function)
    def choose(a):  # type: ignore[no-untyped-def]
        return (lambda a: native(a)) if isinstance(a, Vector) else None


@intrinsic
def spread(_: Any, scalar: Any, like: Any) -> Any:
    """`scalar` in every lane of a vector of the type of `like`."""
    return _lanewise(lambda builder, value, _: value, (scalar, like))


define_binary(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_CONTRACT))
define_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_CONTRACT))
define_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_CONTRACT))
define_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
define_unary(operator.neg, lambda builder, a: builder.fneg(a))
