"""A vector of 16 floats for kernels. LLVM lays it on whatever registers the processor has.

numba's own vectoriser does not keep a block of sums in registers, which a convolution needs.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    """The vector as numba's type inference sees it."""

    def __init__(self) -> None:
        super().__init__('face_rw_vector')


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = VectorType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Return the 16 values of a contiguous float32 array from a flat index on. Nothing checks the bounds."""
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, array, *values), _VECTOR.as_pointer()), align=4)
    return _vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous float32 array from a flat index on."""
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        builder.store(values[2], builder.bitcast(_address(context, builder, array, *values[:2]), _VECTOR.as_pointer()), align=4)
        return context.get_dummy_value()
    return types.none(array, types.intp, _vector), emit


@intrinsic
def add_product(_typing: Any, total: Any, vector: Any, array: Any, index: Any) -> Any:
    """Return ``total + vector * array[index]``."""
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        value = builder.load(_address(context, builder, array, *values[2:]))
        first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f'llvm.fmuladd.v{LANES}f32')
        return builder.call(fused, [values[1], spread, values[0]])
    return _vector(_vector, _vector, array, types.intp), emit


@intrinsic
def load_word(_typing: Any, array: Any, index: Any) -> Any:
    """Return the four bytes of a contiguous uint8 array from a flat index on, as a little-endian uint32."""
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, array, *values), ir.IntType(32).as_pointer()), align=1)
    return types.uint32(array, types.intp), emit
