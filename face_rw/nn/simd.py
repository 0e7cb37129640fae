"""What the kernels need and numba cannot say, written as LLVM instructions. Nothing checks bounds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from face_rw.nn.jit import cgutils, intrinsic, types

BYTE, SHORT, INT, FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
vector = ir.VectorType


def constant(kind: Any, value: float) -> Any:
    """Return a vector that has one number throughout."""
    return ir.Constant(kind, [value] * kind.count)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def pick(builder: Any, values: Any, lanes: Iterable[int], more: Any = None) -> Any:
    """Return some lanes of a vector, which those of ``more`` follow."""
    chosen = list(lanes)
    return builder.shuffle_vector(values, more or values, ir.Constant(vector(INT, len(chosen)), chosen))


def spread(builder: Any, value: Any, width: int) -> Any:
    """Return a vector that has one value throughout."""
    return pick(
        builder, builder.insert_element(ir.Constant(vector(value.type, width), None), value, INT(0)), [0] * width
    )


def at(builder: Any, address: Any, index: Any) -> Any:
    """Return the address so many items on."""
    return builder.gep(address, [cgutils.intp_t(index) if isinstance(index, int) else index])


def load(builder: Any, kind: Any, address: Any) -> Any:
    """Read a value of any kind from an address that need not be aligned."""
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def store(builder: Any, value: Any, address: Any) -> None:
    """Write a value of any kind to an address that need not be aligned."""
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def arguments(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return an intrinsic's arguments, each array as the address of its first item."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values)
    ]


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Send for an array's memory at a flat index. An index outside the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(at(builder, *arguments(context, builder, signature, values)), cgutils.voidptr_t)
        # The three numbers: to be read, into the second-level cache, as data.
        call(builder, 'llvm.prefetch', ir.VoidType(), address, *map(INT, (0, 2, 1)))
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@intrinsic
def load_word(_typing: Any, array: Any, index: Any) -> Any:
    """Return the four bytes of a contiguous uint8 array from a flat index on, as a little-endian uint32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return load(builder, INT, at(builder, *arguments(context, builder, signature, values)))

    return types.uint32(array, types.intp), emit


@intrinsic
def fill(_typing: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Set ``count`` bytes of a contiguous uint8 array from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, index, count, value = arguments(context, builder, signature, values)
        cgutils.memset(builder, at(builder, array, index), count, value)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.uint8), emit
