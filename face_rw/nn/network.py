"""Loads the shipped models, and runs their small 8-bit networks on one core.

A network ``name`` is these arrays of a model file:

- ``name.format``; ``name.input``, a height, width and channels that it takes; ``name.gain`` and ``name.zero``, which
  turn its input into bytes; ``name.layers``, a ``STORED_LAYER`` each.
- For layer i, ``name.weight{i}`` (height, width, in, out), int8 or fine int16, which an upsampling has not; and float32
  ``name.factors{i}`` (3, out): the scale of the sums, the bias, and the scale of the added layer. The result is an
  output as it is, or else rounded down to a byte.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from face_rw.jit.compiler import address_of, call_at, kernel, plain_or_compiled, subroutine
from face_rw.jit.products import METHOD
from face_rw.nn.engine import LAYER, SIGNATURE, evaluate
from face_rw.nn.layers import Layer, Node, connect
from face_rw.nn.weights import LANES, MAX_GROUP_SUM, WORDS, in_groups, in_passes, in_steps, largest_group, whole_lanes

#: The format of a model file.
FORMAT_VERSION = 1
#: The format of each network in one.
NETWORK_FORMAT = 2
MODELS = Path(__file__).parents[1] / 'models'
#: A ``Layer`` in a file. ``add`` counts only if ``adds``.
STORED_LAYER = np.dtype([('kind', 'U8'), *((name, 'i4') for name in Layer._fields[1:]), ('adds', '?')])

#: For a run that starts from the first layer.
NOT_BEGUN = np.zeros(0, np.uint8)

_evaluate_at = call_at(SIGNATURE)
_ROW_BYTES = LAYER.itemsize


class Network(NamedTuple):
    """A network as ``run`` takes it."""

    packed: np.ndarray  # bytes: the weights and factors, and then the table of ``engine.LAYER``
    rows: int  # of that table
    engine: int  # its address in this process

    def __reduce__(self) -> Any:
        """Leave the address out of a copy, which may go to another process."""
        return _linked, self[:2]


def _linked(packed: np.ndarray, rows: int) -> Network:
    # A vector that straddles two cache lines costs two loads.
    room = np.empty(len(packed) + 64, np.uint8)
    aligned = room[-room.ctypes.data % 64 :][: len(packed)]
    aligned[:] = packed
    return Network(aligned, rows, address_of(evaluate, SIGNATURE))


@cache
def model_file(name: str) -> dict[str, np.ndarray]:
    """Return the arrays of a shipped model."""
    with np.load(MODELS / f'{name}.npz') as file:
        if file['format_version'] != FORMAT_VERSION:
            raise ValueError(f'{name}.npz has format {file["format_version"]}, but this release reads {FORMAT_VERSION}')
        return dict(file)


@cache
def shipped(file: str, name: str) -> Network:
    """Return a network of a shipped model."""
    return pack(model_file(file), name)


def stored_layers(layers: list[Layer]) -> np.ndarray:
    """Return layers as a model file holds them."""
    return np.array([(*layer._replace(add=layer.add or 0), layer.add is not None) for layer in layers], STORED_LAYER)


def read_nodes(arrays: Mapping[str, np.ndarray], name: str) -> list[Node]:
    """Return the checked layers of a network in a model file."""
    if (found := arrays.get(f'{name}.format')) != NETWORK_FORMAT:
        raise ValueError(f'it has format {found}, but this release reads {NETWORK_FORMAT}')
    layers = [Layer._make([*row, add if adds else None]) for *row, add, adds in arrays[f'{name}.layers'].tolist()]
    return connect(arrays[f'{name}.input'].tolist(), layers)


def pack(arrays: Mapping[str, np.ndarray], name: str) -> Network:
    """Check a network in a model file, and lay it out for the engine. A ValueError says what is wrong with it."""
    try:
        nodes = read_nodes(arrays, name)
        table = np.zeros(len(nodes) + 1, LAYER).view(np.recarray)
        blocks: list[np.ndarray] = []
        table[0].channels = table[0].place_bytes = nodes[0].reads[2]
        table[0].gain, table[0].zero = arrays[f'{name}.gain'], arrays[f'{name}.zero']
        for i, node in enumerate(nodes):
            weights, factors = _checked(arrays, name, i, node)
            steps = np.array([in_steps(part, i == 0) for part in in_passes(weights)], np.int8)
            _describe_layer(table[i + 1], node, steps)
            table[i + 1].weights = sum(map(len, blocks))
            table[node.source].border = max(table[node.source].border, node.layer.pad)
            blocks.append(_blocks(steps, METHOD.zero * weights.sum((0, 1, 2), np.int32), factors))
        table.late[1:] = _in_second_half(nodes)
    except KeyError as error:
        raise ValueError(f'network {name!r} lacks the array {error}') from None
    except ValueError as error:
        raise ValueError(f'network {name!r}: {error}') from None
    return _linked(np.concatenate([*blocks, np.array(table, LAYER).view(np.uint8)]), len(table))


def _describe_layer(row: np.record, node: Node, steps: np.ndarray) -> None:
    """Fill in a layer's row of the engine's table, but for its weights' place and its border."""
    layer = node.layer
    row.source, row.add = node.source, node.add or 0
    row.stride, row.pad = layer.stride, layer.pad
    row.passes, row.rows, row.steps = steps.shape[:3]
    row.columns = node.extent[1]
    row.channels = node.writes[2]
    row.half = layer.kind != 'upsample' and not steps[:, :, -1, WORDS // 2 :].any()
    row.dense = layer.kind == 'dense'
    row.doubling = layer.kind == 'upsample'
    row.output = not layer.relu
    row.place_bytes = whole_lanes(row.channels) if layer.relu else 4 * row.channels


def _in_second_half(nodes: list[Node]) -> np.ndarray:
    """Return whether each layer's middle lies in the second half of the network's products."""
    products = np.array([math.prod((*node.extent, node.reads[2], *node.writes)) for node in nodes])
    return products.cumsum() - products / 2 > products.sum() / 2


def _checked(arrays: Mapping[str, np.ndarray], name: str, i: int, node: Node) -> tuple[np.ndarray, np.ndarray]:
    kind = node.layer.kind
    factors = arrays[f'{name}.factors{i}']
    weights = np.eye(node.reads[2], dtype=np.int8)[None, None] if kind == 'upsample' else arrays[f'{name}.weight{i}']
    shape = *node.extent, node.reads[2], node.writes[2]
    if weights.shape != shape or weights.dtype not in (np.int8, np.int16):
        raise ValueError(f'layer {i} ({kind}) needs int8 weights of {shape}, not {weights.dtype} of {weights.shape}')
    if factors.shape != (3, shape[3]) or not np.isfinite(factors).all():
        raise ValueError(f'layer {i} ({kind}) needs finite factors of {3, shape[3]}')
    if largest_group(in_groups(in_passes(weights)[0], i == 0, kind == 'dense')).max() > MAX_GROUP_SUM:
        raise ValueError(f'layer {i} ({kind}) has weights whose sums could overflow 16 bits')
    if 255 * np.abs(weights.astype(int)).sum((0, 1, 2)).max() >= 2**31:
        raise ValueError(f'layer {i} ({kind}) has weights whose sums could overflow 32 bits')
    return weights, factors


def _blocks(steps: np.ndarray, starts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return a layer's bytes as ``tiles`` reads them: a head and steps for each ``LANES`` channels, last first."""
    spare = (0, 0), (0, -steps.shape[-1] % LANES)
    words = np.pad(steps.reshape(-1, steps.shape[-1]), spare)
    heads = np.pad(np.array([starts, *factors.astype(np.float32).view(np.int32)]), spare).view(np.int8)
    words = words.reshape(-1, 4, words.shape[1]).transpose(0, 2, 1).reshape(-1, heads.shape[1])
    return np.vstack([heads, words]).reshape(4 + len(words), -1, 4 * LANES).transpose(1, 0, 2)[::-1].ravel().view('u1')


@plain_or_compiled
def sigmoid(logit: float) -> float:
    """Return the probability that has this logit."""
    return 1 / (1 + math.exp(-max(logit, -50.0)))


@plain_or_compiled
def ramp(value: float, start: float, end: float) -> float:
    """Return how far a value has come from ``start`` to ``end``, within 0 and 1."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


@subroutine
def _evaluated(
    network: Network, x: np.ndarray, begun: np.ndarray, stops_halfway: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a network's table of layers, the memory of a run, and where each tensor lies in that."""
    layers = network.packed[len(network.packed) - network.rows * _ROW_BYTES :].view(LAYER)
    memory, tensors = _evaluate_at(network.engine, (layers, network.packed, x, begun, stops_halfway))
    return layers, memory, tensors


# A record does not keep its array alive, so inlined into its caller this would read `tensors` after it was freed.
@subroutine
def _output(layers: np.ndarray, memory: np.ndarray, tensors: np.ndarray, t: int) -> np.ndarray:
    tensor = tensors[t]
    values = memory[tensor.start : tensor.start + tensor.height * tensor.line].view(np.float32)
    return values.reshape(tensor.height, tensor.width, layers[t].channels)


@kernel
def run(network: Network, x: np.ndarray) -> np.ndarray:
    """Return a network's first output, float32 (h', w', c'), for a contiguous float32 (h, w, c).

    A dense layer's is (1, 1, c'). Kernels may call this, and so may several threads at once.
    """
    layers, memory, tensors = _evaluated(network, x, network.packed[:0], np.bool_(False))
    t = 0
    while not layers[t].output:
        t += 1
    return _output(layers, memory, tensors, t)


@kernel
def begin(network: Network, x: np.ndarray) -> np.ndarray:
    """Do the first half of a run's work, and return what ``run_all`` needs to do the rest."""
    return _evaluated(network, x, network.packed[:0], np.bool_(True))[1]


@kernel
def run_all(network: Network, x: np.ndarray, begun: np.ndarray) -> list[np.ndarray]:
    """Return all of a network's outputs in the order of their layers, each as ``run`` would.

    ``begun`` is ``NOT_BEGUN``, or what ``begin`` gave for this network and input.
    """
    layers, memory, tensors = _evaluated(network, x, begun, np.bool_(False))
    return [_output(layers, memory, tensors, t) for t in range(len(layers)) if layers[t].output]
