"""What a network is made of, for both training and running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

KINDS = ('conv', 'dense', 'upsample')
#: Height, width and channels.
Shape = tuple[int, int, int]


class Layer(NamedTuple):
    """One step of a network.

    It reads layer ``source``, and adds layer ``add`` before its ReLU. Negative indices count back from the layer
    itself, and one before the first is the network's input. A layer without a ReLU is an output, which no layer reads.
    """

    kind: str
    channels: int
    size: int
    stride: int
    pad: int
    relu: bool = True
    source: int = -1
    add: int | None = None


def conv(channels: int, size: int = 3, stride: int = 1, pad: int = 1, **more: Any) -> Layer:
    """Return a square convolution, padded with zeros."""
    return Layer('conv', channels, size, stride, pad, **more)


def dense(channels: int, **more: Any) -> Layer:
    """Return a layer that sees all of its input."""
    return Layer('dense', channels, 0, 1, 0, **more)


def upsample(**more: Any) -> Layer:
    """Return a layer that repeats each row and each column."""
    return Layer('upsample', 0, 1, 1, 0, **more)


class Node(NamedTuple):
    """A layer's place in a network. ``source`` and ``add`` count tensors: 0 is the input, 1 the first layer's."""

    layer: Layer
    source: int
    add: int | None
    reads: Shape
    writes: Shape

    @property
    def extent(self) -> tuple[int, int]:
        """The rows and columns that the layer reads for one place."""
        return self.reads[:2] if self.layer.kind == 'dense' else (self.layer.size, self.layer.size)


def connect(input_shape: Sequence[int], layers: Sequence[Layer]) -> list[Node]:
    """Return the layers with their links and shapes, or raise a ValueError that names the one that does not fit."""
    height, width, channels = input_shape
    shapes = [(height, width, channels)]
    nodes = []
    for index, layer in enumerate(layers):
        try:
            source = _tensor(layers, index, layer.source)
            add = None if layer.add is None else _tensor(layers, index, layer.add)
            if (source == 0) != (index == 0) or add == 0:
                raise ValueError("the network's input is the first layer's source, and nothing else")
            shapes.append(_writes(layer, shapes[source]))
            if add is not None and shapes[add] != shapes[-1]:
                raise ValueError(f'cannot add {shapes[add]} to {shapes[-1]}')
        except ValueError as error:
            raise ValueError(f'layer {index} ({layer.kind}): {error}') from None
        nodes.append(Node(layer, source, add, shapes[source], shapes[-1]))
    if not layers or layers[-1].relu:
        raise ValueError('the last layer must be an output, which has no ReLU')
    return nodes


def _tensor(layers: Sequence[Layer], index: int, link: int) -> int:
    target = index + link if link < 0 else link
    if not -1 <= target < index:
        raise ValueError(f'{link} is not an earlier layer')
    if target >= 0 and not layers[target].relu:
        raise ValueError(f'layer {target} is an output, and cannot be read')
    return target + 1


def _writes(layer: Layer, reads: Shape) -> Shape:
    height, width, channels = reads
    if layer.kind not in KINDS:
        raise ValueError(f'the kinds are {", ".join(KINDS)}')
    if layer.kind != 'conv' and layer[2:5] != (int(layer.kind == 'upsample'), 1, 0):
        raise ValueError('only a convolution has a size, stride and pad of its own')
    if layer.kind == 'upsample':
        if not layer.relu:
            raise ValueError('it cannot be an output')
        return 2 * height, 2 * width, channels
    if layer.channels < 1:
        raise ValueError('it has no channels')
    if layer.kind == 'dense':
        return 1, 1, layer.channels
    if layer.size < 1 or layer.stride < 1 or layer.pad < 0:
        raise ValueError('size and stride must be positive, and pad not negative')
    if min(height, width) + 2 * layer.pad < layer.size:
        raise ValueError(f'its input of {height} × {width} is too small')
    height, width = ((side + 2 * layer.pad - layer.size) // layer.stride + 1 for side in (height, width))
    return height, width, layer.channels
