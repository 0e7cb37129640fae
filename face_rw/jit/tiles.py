"""The engine's inner loops, as LLVM instructions: a tile is ``LANES`` output channels at a few places."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from face_rw.jit.compiler import cgutils, intrinsic, types
from face_rw.jit.products import METHOD, WORD
from face_rw.jit.simd import BYTE, FLOAT, INT, arguments, at, constant, load, pick, spread, store, vector

#: Output channels that are computed together.
LANES = 16
#: The words that one step of a convolution reads.
WORDS = 4
STEP = WORDS * WORD
#: The extra bits of fine weights, which a second pass over the input adds.
FINE_BITS = 4
#: The bytes of a step's weights. Those of ``LANES`` channels follow a head of the same size, which holds what to add to
#: each channel's sum (int32), and its scale, bias and scale of the added tensor (float32).
STEP_BYTES = STEP * LANES
_FLOATS = vector(FLOAT, LANES)


class Extent(NamedTuple):
    """The steps of a layer's weights, and those of each row that a tile needs."""

    passes: Any
    rows: Any
    steps: Any  #: to a row
    line: Any  #: the bytes from a row of the input to the next
    first_step: Any
    end_step: Any
    half: Any  #: 1 if the second half of a row's last step is all zeros, and else 0


def _to_bytes(builder: Any, values: Any) -> Any:
    """Return floats rounded down and held to 0 to 255. NaN gives 0."""
    for comparison, limit in (('>', 0.0), ('<', 255.0)):
        limits = constant(values.type, limit)
        values = builder.select(builder.fcmp_ordered(comparison, values, limits), values, limits)
    return builder.trunc(builder.fptosi(values, vector(INT, values.type.count)), vector(BYTE, values.type.count))


@intrinsic
def quantise_row(_typing: Any, x: Any, row: Any, gain: Any, zero: Any, memory: Any, to: Any) -> Any:
    """Write a row of a contiguous float32 (h, w, c) at ``memory[to]``, as the bytes nearest ``gain * x + zero``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, row, gain, zero, memory, to = arguments(context, builder, signature, values)
        count = builder.mul(
            *cgutils.unpack_tuple(builder, context.make_array(x)(context, builder, values[0]).shape)[1:]
        )
        floats, memory = at(builder, floats, builder.mul(row, count)), at(builder, memory, to)
        offset = builder.fadd(builder.sitofp(zero, FLOAT), FLOAT(0.5))
        whole = builder.and_(count, count.type(-LANES))
        for width, start, stop in ((LANES, count.type(0), whole), (1, whole, count)):
            with cgutils.for_range_slice(builder, start, stop, count.type(width)) as (i, _):
                given = load(builder, vector(FLOAT, width), at(builder, floats, i))
                scaled = builder.fadd(builder.fmul(given, spread(builder, gain, width)), spread(builder, offset, width))
                store(builder, _to_bytes(builder, scaled), at(builder, memory, i))
        return context.get_dummy_value()

    return types.none(x, types.intp, types.float32, types.int32, memory, types.intp), emit


def _words(builder: Any, address: Any) -> list[Any]:
    """Return a step's words, with the method's zero taken off each byte."""
    if not METHOD.zero:
        return [load(builder, INT, at(builder, address, k * WORD)) for k in range(WORDS)]
    kind = vector(BYTE, STEP)
    words = builder.bitcast(builder.sub(load(builder, kind, address), constant(kind, METHOD.zero)), vector(INT, WORDS))
    return [builder.extract_element(words, INT(k)) for k in range(WORDS)]


def _add_step(
    builder: Any, totals: list[list[Any]], inputs: list[Any], weights: Any, together: int, count: int
) -> None:
    """Add to each place's totals, one for each register's worth of channels, the products of one step of its input.

    Only the first ``count`` words count, and those of ``together`` words are summed in 16 bits.
    """
    size = METHOD.width * WORD
    parts = [
        [load(builder, vector(BYTE, size), at(builder, weights, k * LANES * WORD + part)) for k in range(count)]
        for part in range(0, LANES * WORD, size)
    ]
    for place, address in zip(totals, inputs):
        words = _words(builder, address)[:count]
        for total, part in zip(place, parts):
            value = builder.load(total)
            for k in range(0, count, together):
                value = METHOD.add_products(builder, value, words[k : k + together], part[k : k + together])
            builder.store(value, total)


def _sums(builder: Any, corners: list[Any], extent: Extent, weights: Any, together: int) -> list[Any]:
    """Return ``LANES`` sums for each place. In each pass it reads rows of steps, a line apart, from its corner on."""
    kind = vector(INT, METHOD.width)
    number = extent.rows.type
    totals = [
        [cgutils.alloca_once_value(builder, constant(kind, 0)) for _ in range(LANES // kind.count)] for _ in corners
    ]
    with cgutils.for_range(builder, extent.passes) as each:
        for total in itertools.chain(*totals):
            builder.store(builder.shl(builder.load(total), constant(kind, FINE_BITS)), total)
        with cgutils.for_range(builder, extent.rows) as row:
            before = builder.mul(builder.add(builder.mul(each.index, extent.rows), row.index), extent.steps)

            def add(step: Any, words: int) -> None:
                offset = builder.add(builder.mul(row.index, extent.line), builder.mul(step, number(STEP)))
                own = at(builder, weights, builder.mul(builder.add(before, step), number(STEP_BYTES)))
                _add_step(builder, totals, [at(builder, corner, offset) for corner in corners], own, together, words)

            with cgutils.for_range(builder, builder.sub(extent.end_step, extent.half), extent.first_step) as step:
                add(step.index, WORDS)
            with builder.if_then(cgutils.is_true(builder, extent.half)):
                add(builder.sub(extent.end_step, number(1)), WORDS // 2)
    return [_joined(builder, [builder.load(total) for total in place]) for place in totals]


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [pick(builder, low, range(2 * low.type.count), high) for low, high in zip(parts[::2], parts[1::2])]
    return parts[0]


def _finish(builder: Any, sums: list[Any], head: Any, ending: list[Any], address: Callable[[int, int], Any]) -> None:
    """Scale the sums, add the bias and any added tensor, and write them."""
    channel, adds, floats = ending
    start = load(builder, vector(INT, LANES), head)
    scale, bias, added_scale = (load(builder, _FLOATS, at(builder, head, 4 * LANES * k)) for k in (1, 2, 3))
    scaled = [builder.fmul(builder.sitofp(builder.add(total, start), _FLOATS), scale) for total in sums]
    results = [cgutils.alloca_once_value(builder, builder.fadd(value, bias)) for value in scaled]
    with builder.if_then(adds):
        for k, result in enumerate(results):
            added = builder.uitofp(load(builder, vector(BYTE, LANES), at(builder, address(k, 1), channel)), _FLOATS)
            builder.store(builder.fadd(builder.load(result), builder.fmul(added, added_scale)), result)
    with builder.if_else(floats) as (as_floats, as_bytes):
        with as_floats:
            for k, result in enumerate(results):
                store(builder, builder.load(result), at(builder, address(k, 2), builder.mul(channel, channel.type(4))))
        with as_bytes:
            for k, result in enumerate(results):
                store(builder, _to_bytes(builder, builder.load(result)), at(builder, address(k, 2), channel))


def _tile(count: int, together: int) -> Any:
    def tile(_typing: Any, memory: Any, places: Any, first: Any, extent: Any, block: Any, ending: Any) -> Any:
        """Compute a tile of the places from ``first`` on.

        A row of ``places`` has the indices in ``memory`` of what a place reads, adds and writes. ``extent`` has the
        fields of ``Extent``, and ``block`` the bytes of the head and the steps. ``ending`` has the first channel,
        whether a tensor is added, and whether the result is an output's floats.
        """

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            memory, places, first, extent, head, ending = arguments(context, builder, signature, values)
            number = first.type

            def address(place: int, column: int) -> Any:
                index = builder.add(builder.mul(first, number(3)), number(3 * place + column))
                return at(builder, memory, builder.load(at(builder, places, index)))

            corners = [address(k, 0) for k in range(count)]
            weights = at(builder, head, STEP_BYTES)
            sums = _sums(builder, corners, Extent(*cgutils.unpack_tuple(builder, extent)), weights, together)
            _finish(builder, sums, head, cgutils.unpack_tuple(builder, ending), address)
            return context.get_dummy_value()

        return types.none(memory, places, types.intp, extent, block, ending), emit

    return intrinsic(tile)


# A lone place may be a dense layer's, whose products fit 16 bits only word by word.
many_places, one_place = _tile(METHOD.places, WORDS), _tile(1, 1)
