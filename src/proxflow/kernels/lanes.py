"""SIMD vectors as numba values, one lane per model.

LLVM will not keep 48 running sums in registers across a loop of gathers by itself, so kernels
name the vectors. Arithmetic mixes them with scalars, which take the vector's precision.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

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
    aligned: Floats = raw[skip : skip + size].view(dtype)
    return aligned.reshape(rows, padded(lanes))


def _native(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes a typing context and the arguments' types; its callers give values."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        # The widest that divides it. A machine with narrower registers splits it again.
        self.piece = 2 * LANES if width % (2 * LANES) == 0 else LANES
        self.pieces = width // self.piece
        super().__init__(name=f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """An array of machine vectors. LLVM takes one vector of 48 apart, lane by lane, in loops."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        piece = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.piece)
        layout = ir.ArrayType(piece, vector.pieces)
        super().__init__(manager, vector, layout)  # type: ignore[no-untyped-call]


def _pieces(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> list[Any]:
    """The machine vectors of `value`; a scalar fills them all."""
    if isinstance(given, Vector):
        return list(cgutils.unpack_tuple(builder, value, vector.pieces))
    blank = context.get_value_type(vector).element(ir.Undefined)
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    everywhere = builder.shuffle_vector(
        first, blank, ir.VectorType(ir.IntType(32), vector.piece)(None)
    )
    return [everywhere] * (vector.pieces)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of `array[row, lane]`, the first three arguments."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, index)


def _pointers(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> list[Any]:
    piece = context.get_value_type(vector).element
    first = builder.bitcast(_address(context, builder, signature, args), piece.as_pointer())
    return [builder.gep(first, [ir.IntType(32)(at)]) for at in range(vector.pieces)]


@_native
def load(_: Any, array: Any, row: Any, lane: Any, width: Any) -> Any:
    """`array[row, lane:lane + width]`, for a constant multiple of `LANES`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, signature, args, vector)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in pointers])

    return vector(array, row, lane, width), emit


@_native
def store(_: Any, array: Any, row: Any, lane: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _pointers(context, builder, signature, args, vector)
        for piece, at in zip(
            _pieces(context, builder, args[3], vector, vector), pointers, strict=True
        ):
            builder.store(piece, at, align=4)

    return types.void(array, row, lane, vector), emit


@_native
def prefetch(_: Any, array: Any, row: Any, lane: Any, width: Any) -> Any:
    """Start fetching what `load` would read. Any address is safe."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first, int32 = (
            builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [first.type, int32, int32, int32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, width.literal_value * array.dtype.bitwidth // 8, _CACHE_LINE):
            builder.call(fetch, [builder.gep(first, [int32(offset)]), int32(0), int32(3), int32(1)])

    return types.void(array, row, lane, width), emit


@_native
def widen(_: Any, vector: Any) -> Any:
    """The same values in float64."""
    wide = Vector(types.float64, vector.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if vector == wide:
            return args[0]
        pieces, kind = (
            _pieces(context, builder, args[0], vector, vector),
            context.get_value_type(wide),
        )
        return cgutils.pack_array(builder, [builder.fpext(piece, kind.element) for piece in pieces])

    return wide(vector), emit


def _lanewise(emit: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The signature and code of `emit(builder, *machine vectors)`, with scalars spread out."""
    vector = next(given for given in arguments if isinstance(given, Vector))

    def each(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = zip(*(_pieces(context, builder, *pair, vector) for pair in pairs), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *pieces) for pieces in operands])

    return vector(*arguments), each


def define_binary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `function(a, b)` where either is a vector."""

    @_native
    def native(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(emit, (a, b))

    @overload(function)
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: native(a, b)
        return None


def define_unary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Let kernels call `function(vector)`."""

    @_native
    def native(_: Any, a: Any) -> Any:
        return _lanewise(emit, (a,))

    @overload(function)
    def choose(a):  # type: ignore[no-untyped-def]
        return (lambda a: native(a)) if isinstance(a, Vector) else None


@_native
def spread(_: Any, scalar: Any, like: Any) -> Any:
    """`scalar` in every lane of a vector of the type of `like`."""
    return _lanewise(lambda builder, value, _: value, (scalar, like))


define_binary(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_CONTRACT))
define_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_CONTRACT))
define_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_CONTRACT))
define_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
define_unary(operator.neg, lambda builder, a: builder.fneg(a))
