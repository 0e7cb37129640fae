"""What the kernels need and numba cannot say, written as LLVM instructions. Nothing checks bounds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from face_rw.jit.compiler import cgutils, intrinsic, types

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
    """Return the address of the item ``index`` after an address."""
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
def touch(_typing: Any, array: Any, index: Any) -> Any:
    """Read a contiguous uint8 array at a flat index, only to bring it into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The compiler would drop a plain load whose value is not used, and the processor drops a flood of prefetches.
        builder.load_atomic(at(builder, *arguments(context, builder, signature, values)), 'monotonic', 1)
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@intrinsic
def trailing_zeros(_typing: Any, bits: Any) -> Any:
    """Return the place of a uint64's lowest bit that is set."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.uint64), emit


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


@intrinsic
def copy(_typing: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy ``count`` bytes between two contiguous uint8 arrays, from a flat index of each on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, to, source, start, count = arguments(context, builder, signature, values)
        cgutils.raw_memcpy(builder, at(builder, target, to), at(builder, source, start), count, 1)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.intp), emit
