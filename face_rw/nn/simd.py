"""What the kernels need and numba cannot say, written as LLVM instructions.

The convolution uses vectors of 16 floats, which LLVM lays on whatever registers the processor has.
Nothing checks bounds.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

# An intrinsic is called without its first argument, which no annotation can say.
intrinsic: Any = extending.intrinsic

LANES = 16
#: Places that a convolution works on at once: as many sums as stay in registers beside a row of weights.
TILE = 9 if binding.get_process_triple().startswith('x86') and binding.get_host_cpu_features().get('avx512f') else 5
_VECTOR, _INT = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    # The three numbers: to be read, into the second-level cache, as data.
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, 'llvm.prefetch'),
        [builder.bitcast(address, cgutils.voidptr_t), *map(_INT, (0, 2, 1))],
    )


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Send for an array's memory at a flat index. An index outside the array does no harm."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        _prefetch(builder, builder.gep(_data(context, builder, array, values[0]), [values[1]]))
        return context.get_dummy_value()

    return types.none(array, types.intp), emit


@intrinsic
def convolve_tile(
    _typing: Any,
    x: Any,
    corners: Any,
    rows: Any,
    line: Any,
    span: Any,
    numbers: Any,
    at: Any,
    out: Any,
    to: Any,
    step: Any,
) -> Any:
    """Write 16 output channels of ``TILE`` places.

    Place k reads ``rows`` runs of ``span`` floats of ``x``, ``line`` apart, from ``corners[k]`` on.
    ``numbers`` holds, from ``at`` on, a vector of biases and then one of weights for each float read.
    The result goes to ``out[to + k * step]``.
    """
    signature = types.none(
        x, corners, types.intp, types.intp, types.intp, numbers, types.intp, out, types.intp, types.intp
    )

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        x, corners, rows, line, span, numbers, at, out, to, step = (
            _data(context, builder, kind, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values)
        )
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f'llvm.fmuladd.v{LANES}f32'
        )
        vectors = builder.bitcast(builder.gep(numbers, [at]), _VECTOR.as_pointer())
        sums = [cgutils.alloca_once_value(builder, builder.load(vectors, align=4)) for _ in range(TILE)]
        starts = [builder.gep(x, [builder.load(builder.gep(corners, [at.type(k)]))]) for k in range(TILE)]
        with cgutils.for_range(builder, rows) as row, cgutils.for_range(builder, span) as column:
            offset = builder.add(builder.mul(row.index, line), column.index)
            address = builder.gep(
                vectors, [builder.add(builder.add(builder.mul(row.index, span), column.index), at.type(1))]
            )
            weights = builder.load(address, align=4)
            # The networks outgrow the nearer caches, so the next 16 channels' weights are sent for meanwhile.
            _prefetch(builder, builder.gep(address, [builder.mul(rows, span)]))
            for total, start in zip(sums, starts):
                one = builder.insert_element(
                    ir.Constant(_VECTOR, ir.Undefined), builder.load(builder.gep(start, [offset])), _INT(0)
                )
                spread = builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(_INT, LANES), None))
                builder.store(builder.call(fused, [weights, spread, builder.load(total)]), total)
        for k, total in enumerate(sums):
            target = builder.gep(out, [builder.add(to, builder.mul(step, at.type(k)))])
            builder.store(builder.load(total), builder.bitcast(target, _VECTOR.as_pointer()), align=4)
        return context.get_dummy_value()

    return signature, emit


@intrinsic
def load_word(_typing: Any, array: Any, index: Any) -> Any:
    """Return the four bytes of a contiguous uint8 array from a flat index on, as a little-endian uint32."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = builder.gep(_data(context, builder, array, values[0]), [values[1]])
        return builder.load(builder.bitcast(address, _INT.as_pointer()), align=1)

    return types.uint32(array, types.intp), emit
