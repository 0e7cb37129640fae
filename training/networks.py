"""The small convolutional networks as PyTorch trains them, on any device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn
from torch.nn import functional

from face_rw.nn.layers import Layer, Node, connect, conv, dense, upsample

__all__ = ['Layer', 'Network', 'conv', 'dense', 'upsample']

_CPU_HAS_BF16 = torch.cpu._is_avx512_bf16_supported()


class Network(nn.Module):
    """Maps (n, h, w, c) to a list of outputs: (n, c) from a dense layer, (n, h, w, c) from a convolution.

    Output k is ``offsets[k] + scales[k] * value``, each a number or one for every channel. A network without dense
    layers takes any height and width.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        layers: Sequence[Layer],
        offsets: Sequence[ArrayLike] | None = None,
        scales: Sequence[ArrayLike] | None = None,
    ) -> None:
        super().__init__()
        self.input_shape, self.layers = tuple(input_shape), list(layers)
        self.nodes = connect(input_shape, layers)
        # The first layer runs on blocks of pixels folded into channels: the same sums, far quicker to train.
        first = layers[0]
        self.block = first.stride if first.kind == 'conv' and first.size % first.stride == 0 else 1
        self.convolutions = nn.ModuleList(
            _convolution(node, self.block if node.source == 0 else 1) for node in self.nodes
        )
        outputs = [index for index, layer in enumerate(layers) if not layer.relu]
        for name, values, default in (('offset', offsets, 0), ('scale', scales, 1)):
            for index, value in zip(outputs, [default] * len(outputs) if values is None else values, strict=True):
                spread = np.broadcast_to(value, layers[index].channels).astype(np.float32)
                self.register_buffer(f'{name}{index}', torch.from_numpy(spread), persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, windows: torch.Tensor) -> list[torch.Tensor]:
        """Return the outputs in the order of their layers, as float32."""
        device = windows.device.type
        tensors, outputs = [self._folded(windows)], []
        for index, (node, convolution) in enumerate(zip(self.nodes, self.convolutions)):
            layer, x = node.layer, tensors[node.source]
            coarse = layer.relu and (device != 'cpu' or _CPU_HAS_BF16)
            # CUDA graphs cannot hold autocast's cache.
            with torch.autocast(device, torch.bfloat16, enabled=coarse, cache_enabled=False):
                y = _apply(layer, convolution, x if coarse else x.float())
            if node.add is not None:
                y = y + tensors[node.add]
            tensors.append(functional.relu(y) if layer.relu else y)
            if not layer.relu:
                y = y.permute(0, 2, 3, 1) * getattr(self, f'scale{index}') + getattr(self, f'offset{index}')
                outputs.append(y[:, 0, 0] if layer.kind == 'dense' else y)
        return outputs

    def _folded(self, windows: torch.Tensor) -> torch.Tensor:
        if self.block > 1:
            block, pad = self.block, self.layers[0].pad
            n, height, width, channels = windows.shape
            rows, columns = (height + 2 * pad) // block, (width + 2 * pad) // block
            margins = (0, 0, pad, columns * block - width - pad, pad, rows * block - height - pad)
            blocks = functional.pad(windows, margins).reshape(n, rows, block, columns, block * channels)
            windows = blocks.transpose(2, 3).reshape(n, rows, columns, -1)
        return windows.permute(0, 3, 1, 2)

    def hidden_weights(self) -> list[torch.Tensor]:
        """Return the (out, in, height, width) weights of the layers that have a ReLU."""
        pairs = zip(self.layers, self.convolutions)
        return [convolution.weight for layer, convolution in pairs if layer.relu and layer.kind != 'upsample']

    def plain_weights(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a layer's (height, width, in, out) weights and its bias, with an output's offset and scale in them."""
        convolution = self.convolutions[index]
        weight, bias = convolution.weight.detach().permute(2, 3, 1, 0), convolution.bias.detach()
        if index == 0 and self.block > 1:
            block, size = self.block, len(weight)
            weight = weight.reshape(size, size, block, block, -1, len(bias)).transpose(1, 2)
            weight = weight.reshape(size * block, size * block, -1, len(bias))
        if not self.layers[index].relu:
            scale = getattr(self, f'scale{index}')
            weight, bias = weight * scale, bias * scale + getattr(self, f'offset{index}')
        return weight.cpu().numpy(), bias.cpu().numpy()

    @torch.no_grad()
    def set_plain_weights(self, index: int, weight: np.ndarray, bias: np.ndarray) -> None:
        """Set a layer's weights and bias from what ``plain_weights`` would return."""
        convolution = self.convolutions[index]
        if not self.layers[index].relu:
            scale, offset = (getattr(self, f'{name}{index}').cpu().numpy() for name in ('scale', 'offset'))
            weight, bias = weight / scale, (bias - offset) / scale
        if index == 0 and self.block > 1:
            size = len(weight) // self.block
            weight = weight.reshape(size, self.block, size, self.block, -1, len(bias)).swapaxes(1, 2)
            weight = weight.reshape(size, size, -1, len(bias))
        convolution.weight.copy_(torch.from_numpy(weight).permute(3, 2, 0, 1))
        convolution.bias.copy_(torch.from_numpy(bias))


def _convolution(node: Node, block: int) -> nn.Module:
    layer = node.layer
    if layer.kind == 'upsample':
        return nn.Identity()
    if block > 1:
        convolution = nn.Conv2d(node.reads[2] * block**2, layer.channels, layer.size // block)
    else:
        convolution = nn.Conv2d(node.reads[2], layer.channels, node.extent, layer.stride, layer.pad)
    nn.init.kaiming_normal_(convolution.weight)
    nn.init.zeros_(convolution.bias)
    convolution.weight.data *= 0.05 if not layer.relu else 1 if layer.add is None else 0.3
    return convolution


def _apply(layer: Layer, convolution: nn.Module, x: torch.Tensor) -> torch.Tensor:
    if layer.kind == 'conv':
        return convolution(x)
    if layer.kind == 'dense':
        flat = [v.permute(0, 2, 3, 1).flatten(1) for v in (x, convolution.weight)]
        return functional.linear(*flat, convolution.bias)[..., None, None]
    # Not interpolate, which autocast runs in float32.
    n, channels, height, width = x.shape
    repeated = x.permute(0, 2, 3, 1)[:, :, None, :, None].expand(n, height, 2, width, 2, channels)
    return repeated.reshape(n, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
