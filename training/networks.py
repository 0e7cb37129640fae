"""The small convolutional networks, how they are fitted, and how they are written for the package."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from face_rw.nn.network import FORMAT_VERSION


class Layer(NamedTuple):
    """A convolution and a ReLU. One that spans its whole input is a dense layer."""

    channels: int
    size: int = 3
    stride: int = 1
    pad: int = 1
    residual: bool = False


def dense(channels: int, size: int = 1) -> Layer:
    """Return a layer that sees all of a ``size`` × ``size`` input."""
    return Layer(channels, size, 1, 0)


class Network(nn.Module):
    """A chain of layers; the last has no ReLU, and its outputs are ``offset + scale * value``."""

    def __init__(
        self, inputs: int, layers: list[Layer], offset: np.ndarray | float = 0.0, scale: np.ndarray | float = 1.0
    ) -> None:
        super().__init__()
        self.layers = layers
        # The first layer runs on blocks of pixels folded into channels: the same sums, far quicker to train.
        block = layers[0].stride
        shapes = [layers[0]._replace(size=layers[0].size // block, stride=1, pad=layers[0].pad // block), *layers[1:]]
        widths = [inputs * block**2] + [layer.channels for layer in layers]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(width, s.channels, s.size, s.stride, s.pad) for width, s in zip(widths, shapes)
        )
        for layer, convolution in zip(layers, self.convolutions):
            nn.init.kaiming_normal_(convolution.weight)
            nn.init.zeros_(convolution.bias)
            convolution.weight.data *= 0.05 if layer is layers[-1] else 0.3 if layer.residual else 1
        self.offset, self.scale = (
            torch.tensor(np.broadcast_to(v, widths[-1]).copy(), dtype=torch.float32) for v in (offset, scale)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """Return (n, outputs) for (n, h, w, c) windows, or (n, h, w, outputs) where they hold several places."""
        n, height, width, channels = windows.shape
        block = self.layers[0].stride
        x = windows.view(n, height // block, block, width // block, block * channels).transpose(2, 3)
        x = x.reshape(n, height // block, width // block, -1).permute(0, 3, 1, 2)
        with torch.autocast('cpu', torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            for layer, convolution in zip(self.layers[:-1], self.convolutions):
                y = _apply(convolution, x)
                x = functional.relu(y + x if layer.residual else y, inplace=True)
        return (_apply(self.convolutions[-1], x.float()).permute(0, 2, 3, 1) * self.scale + self.offset).squeeze((1, 2))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays that ``face_rw.nn.network.load`` reads."""
        arrays = {f'{name}.layers': np.array([layer[1:] for layer in self.layers], np.int32)}
        for i, convolution in enumerate(self.convolutions):
            weight, bias = convolution.weight.detach(), convolution.bias.detach()
            if i == len(self.layers) - 1:
                weight, bias = weight * self.scale[:, None, None, None], bias * self.scale + self.offset
            weight = weight.permute(2, 3, 1, 0)
            if i == 0:
                block, size = self.layers[0].stride, len(weight)
                weight = weight.reshape(size, size, block, block, -1, len(bias)).transpose(1, 2)
                weight = weight.reshape(size * block, size * block, -1, len(bias))
            if i < len(self.layers) - 1:
                # Training saw no more bits than these, and the file is a fifth smaller without the rest.
                weight = weight.bfloat16().float()
            arrays[f'{name}.weight{i}'], arrays[f'{name}.bias{i}'] = weight.numpy().astype(np.float16), bias.numpy()
        return arrays


def _apply(convolution: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    if convolution.padding != (0, 0) or convolution.kernel_size != x.shape[2:]:
        return convolution(x)
    flat = [v.permute(0, 2, 3, 1).flatten(1) for v in (x, convolution.weight)]
    return functional.linear(*flat, convolution.bias)[..., None, None]


def save(path: Path, networks: nn.ModuleDict, **more: np.ndarray) -> None:
    """Write named networks, and any further arrays, as a model file."""
    arrays = {key: value for name, network in networks.items() for key, value in network.arrays(name).items()}
    np.savez_compressed(path, format_version=FORMAT_VERSION, **arrays, **more)


def _orthogonal(gradient: torch.Tensor) -> torch.Tensor:
    """Return about the nearest orthogonal matrix, by Newton-Schulz steps (the Muon optimiser; Jordan et al. 2024)."""
    x = gradient.T if len(gradient) > gradient.shape[1] else gradient
    x = (x / (x.norm() + 1e-9)).to(torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if len(gradient) > gradient.shape[1] else x


def fit(
    networks: nn.ModuleDict,
    losses: Callable[[], dict[str, torch.Tensor]],
    steps: int,
    checkpoint: Path,
    rate: float = 0.008,
) -> None:
    """Lower the sum of the named losses, going on from the checkpoint where there is one."""
    hidden = [c.weight for network in networks.values() for c in network.convolutions[:-1]]
    adam = torch.optim.AdamW(
        [p for p in networks.parameters() if all(p is not h for h in hidden)], weight_decay=0.01, fused=True
    )
    momenta, done = [torch.zeros_like(weight) for weight in hidden], 0
    if checkpoint.exists():
        weights, state, momenta, done = torch.load(checkpoint)
        networks.load_state_dict(weights)
        adam.load_state_dict(state)
    started, totals = time.monotonic(), []
    for step in range(done, steps):
        pace = min((step + 1) / 100, 1, (steps - step) / (0.8 * steps) + 0.005)
        named = losses()
        networks.zero_grad()
        sum(named.values()).backward()
        adam.param_groups[0]['lr'] = 1e-3 * pace
        adam.step()
        with torch.no_grad():
            for weight, momentum in zip(hidden, momenta):
                update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.06), 0.94).permute(0, 2, 3, 1)
                update = _orthogonal(update.flatten(1)).reshape(update.shape).permute(0, 3, 1, 2)
                weight.mul_(1 - 0.02 * rate * pace).sub_(update, alpha=rate * pace)
        totals.append([loss.item() for loss in named.values()])
        if (step + 1) % 250 == 0 or step + 1 == steps:
            torch.save((networks.state_dict(), adam.state_dict(), momenta, step + 1), checkpoint.with_suffix('.new'))
            checkpoint.with_suffix('.new').replace(checkpoint)
            means = ', '.join(f'{name} {mean:.4f}' for name, mean in zip(named, np.mean(totals, 0)))
            print(f'{checkpoint.stem} {step + 1}/{steps}, {time.monotonic() - started:.0f} s: {means}', flush=True)
            totals.clear()
