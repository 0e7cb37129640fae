"""Runs a network on bytes, with the same results on every processor.

All tensors of a run lie in one block of memory, each inside a border as wide as its readers' padding.
"""

from __future__ import annotations

import numpy as np

from face_rw.jit.compiler import exact_kernel, from_dtype, inlined, types
from face_rw.jit.products import METHOD
from face_rw.jit.simd import fill
from face_rw.jit.tiles import STEP_BYTES, many_places, one_place, quantise_row
from face_rw.nn.weights import LANES

#: A row for the input, and one for each layer. Every kind of layer runs as a convolution.
LAYER = np.dtype(
    [
        ('source', 'i8'),
        ('add', 'i8'),  # 0 for none
        ('passes', 'i8'),
        ('rows', 'i8'),
        ('columns', 'i8'),
        ('steps', 'i8'),  # to a row
        ('half', 'i8'),  # 1 where a row's last step is half empty
        ('stride', 'i8'),
        ('pad', 'i8'),
        ('doubling', 'i8'),  # 1 where each place is read twice, down and across
        ('dense', 'i8'),
        ('output', 'i8'),
        ('weights', 'i8'),  # where they start
        ('channels', 'i8'),
        ('place_bytes', 'i8'),
        ('border', 'i8'),
        ('late', 'i8'),  # 1 in the second half of the network's work
        ('gain', 'f4'),  # the input's steps to a unit
        ('zero', 'i4'),  # the input's byte for 0
    ]
)
#: Where a tensor lies in a run's memory: the index of its first place, and the bytes from a row to the next.
TENSOR = np.dtype([('height', 'i8'), ('width', 'i8'), ('start', 'i8'), ('line', 'i8')])
#: That of ``evaluate``.
SIGNATURE = types.Tuple((types.uint8[::1], from_dtype(TENSOR)[::1]))(
    from_dtype(LAYER)[::1], types.uint8[::1], types.float32[:, :, ::1], types.uint8[::1], types.boolean
)

_PLACES = METHOD.places
_MIN_PLACES = METHOD.min_places
# The columns of the table of places: the indices in memory of what each reads, adds and writes.
_READS, _ADDS, _WRITES = range(3)
# Whole vectors are read and written at a tensor's end.
_SLACK = 4 * LANES


@inlined
def _lay_out(layers: np.ndarray, tensors: np.ndarray, height: int, width: int) -> tuple[int, int]:
    """Fill in the tensors for an input's size. Return the bytes that they need, and the most places of any."""
    size = max_places = 0
    for t in range(len(layers)):
        layer, tensor = layers[t], tensors[t]
        if t:
            source, added = tensors[layer.source], tensors[layer.add]
            down, across = source.height + 2 * layer.pad - layer.rows, source.width + 2 * layer.pad - layer.columns
            height, width = (down // layer.stride + 1) << layer.doubling, (across // layer.stride + 1) << layer.doubling
            misfit = (layer.add != 0) & ((added.height != height) | (added.width != width))
            if misfit | (down < 0) | (across < 0) | ((layer.dense != 0) & (down + across != 0)):
                raise ValueError('the network cannot take an input of this height and width')
            max_places = max(max_places, height * width)
        tensor.height, tensor.width = height, width
        tensor.line = (width + 2 * layer.border) * layer.place_bytes
        tensor.start = size + layer.border * (tensor.line + layer.place_bytes)
        size += ((height + 2 * layer.border) * tensor.line + 2 * _SLACK - 1) & -_SLACK
    return size, max_places


@inlined
def _list_places(layers: np.ndarray, tensors: np.ndarray, t: int, places: np.ndarray) -> int:
    """Write where each place of layer ``t`` reads, adds and writes, and return how many there are."""
    layer = layers[t]
    source, added, tensor = tensors[layer.source], tensors[layer.add], tensors[t]
    read_bytes = layers[layer.source].place_bytes
    count = 0
    for row in range(tensor.height):
        corner = source.start + ((row >> layer.doubling) * layer.stride - layer.pad) * source.line
        for column in range(tensor.width):
            places[count, _READS] = corner + ((column >> layer.doubling) * layer.stride - layer.pad) * read_bytes
            places[count, _ADDS] = added.start + row * added.line + column * layers[layer.add].place_bytes
            places[count, _WRITES] = tensor.start + row * tensor.line + column * layer.place_bytes
            count += 1
    return count


@exact_kernel
def evaluate(
    layers: np.ndarray, numbers: np.ndarray, x: np.ndarray, begun: np.ndarray, stops_halfway: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the memory of a run on a contiguous float32 (h, w, c), and a ``TENSOR`` for each ``LAYER``.

    ``begun`` is empty, or the memory of a run on this input that stopped halfway, and now goes on.
    """
    height, width, channels = x.shape
    if channels != layers[0].channels:
        raise ValueError('the network takes another number of channels')
    tensors = np.empty(len(layers), TENSOR)
    size, max_places = _lay_out(layers, tensors, height, width)
    goes_on = len(begun) > 0
    memory = begun if goes_on else np.empty(size, np.uint8)
    if len(memory) != size:
        raise ValueError('the run was begun by another network, or on an input of another size')
    places = np.empty((max_places, 3), np.int64)
    for t in range(len(layers)):
        layer, tensor = layers[t], tensors[t]
        if stops_halfway if layer.late else goes_on:
            continue
        if layer.border:
            corner = tensor.start - layer.border * (tensor.line + layer.place_bytes)
            fill(memory, corner, (tensor.height + 2 * layer.border) * tensor.line, layer.zero)
        if t == 0:
            for row in range(height):
                quantise_row(x, row, layer.gain, layer.zero, memory, tensor.start + row * tensor.line)
            continue
        count = _list_places(layers, tensors, t, places)
        head = layer.weights
        block_bytes = (1 + layer.passes * layer.rows * layer.steps) * STEP_BYTES
        # An output's last lanes spill into the next place, so they go first, and the place's own channels mend it.
        for channel in range((layer.channels - 1) & -LANES, -1, -LANES):
            block = numbers[head : head + block_bytes]
            ending = channel, layer.add != 0, layer.output != 0
            # Doubling is a product with the identity, of which one step is not 0.
            first, end = (channel // LANES, channel // LANES + 1) if layer.doubling else (0, layer.steps)
            extent = layer.passes, layer.rows, layer.steps, tensors[layer.source].line, first, end, layer.half
            done = 0
            while done < count:
                if (count - done >= _MIN_PLACES) & (count >= _PLACES) & (layer.dense == 0):
                    # The last tile steps back to fit.
                    done = min(done + _PLACES, count)
                    many_places(memory, places, done - _PLACES, extent, block, ending)
                else:
                    one_place(memory, places, done, extent, block, ending)
                    done += 1
            head += block_bytes
    return memory, tensors
