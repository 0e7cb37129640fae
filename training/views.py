"""Cuts the networks' windows out of batches of scenes, under other light and through other cameras.

Points and windows are complex tensors, in the scene's own window: 0 is its middle and 1 its side.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from face_rw.image.layout import MAX_DEVIATIONS, VARIANCE_FLOOR
from training.scene import SIDE, WINDOW


def per_view(values: Tensor) -> Tensor:
    """Return (n,) values so that they broadcast over (n, h, w) views."""
    return values[:, None, None]


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """Return a random number for each row of a tensor."""
    return torch.rand(len(like), device=like.device) * (high - low) + low


def normal(like: Tensor, spread: float | Tensor) -> Tensor:
    """Return a normal random number for each row of a tensor."""
    return torch.randn(len(like), device=like.device) * spread


def sometimes(like: Tensor, chance: float, then: Tensor | float, otherwise: Tensor | float) -> Tensor:
    """Return one of two values for each row of a tensor."""
    return torch.where(uniform(like, 0, 1) < chance, then, otherwise)


def cut(scenes: Tensor, centre: Tensor, axis: Tensor, side: int, fine: int = 1, mirrored: bool = False) -> Tensor:
    """Return (n, c, side, side) windows of (n, c, SIDE, SIDE) scenes, each pixel the mean of ``fine``² samples."""
    steps = (torch.arange(side * fine, device=scenes.device) + 0.5) / (side * fine) - 0.5
    offsets = torch.complex(
        (-steps if mirrored else steps).expand(len(steps), -1), steps[:, None].expand(-1, len(steps))
    )
    reach = 2 * WINDOW / SIDE
    grid = torch.view_as_real((centre * reach)[:, None, None] + (axis * reach)[:, None, None] * offsets)
    windows = functional.grid_sample(scenes, grid, padding_mode='border', align_corners=False)
    return functional.avg_pool2d(windows, fine) if fine > 1 else windows


def blurred(crops: Tensor, max_spread: float) -> Tensor:
    """Return (n, c, side, side) crops, some blurred as those of a small face are, by up to ``max_spread`` pixels."""
    spread = sometimes(crops, 0.7, uniform(crops, 0.2, 0.5), 0.5 + (max_spread - 0.5) * uniform(crops, 0, 1) ** 2)
    steps = torch.arange(crops.shape[2], device=crops.device)
    kernels = (-0.5 * ((steps[:, None] - steps) / spread[:, None, None]) ** 2).clamp(min=-20).softmax(2)[:, None]
    return kernels @ crops @ kernels.mT


def exposed(windows: Tensor) -> Tensor:
    """Return (n, 3, s, s) BGR windows as (n, s, s, 3) levels under random light: coloured, grey or infrared."""
    x, side = windows / 255, windows.shape[2]

    def each(values: Tensor) -> Tensor:
        return values[:, None, None, None]

    # Stage lights, and programs that pass RGB for BGR, give skin any colour.
    x = torch.where(each(uniform(x, 0, 1) < 0.03), x.flip(1), x)
    # Skin is bright and smooth in infrared, much as in the red channel.
    infrared = each(sometimes(x, 0.3, uniform(x, 0.3, 1), 0.0))
    grey = (1 - infrared) * (0.114 * x[:, :1] + 0.587 * x[:, 1:2]) + (0.299 + 0.701 * infrared) * x[:, 2:]
    colour = each(sometimes(x, 0.27, 0.0, 1.0))
    cast = torch.randn(len(x), 3, 1, 1, device=x.device) * each(sometimes(x, 0.15, 0.22, 0.06))
    x = torch.lerp(grey, x, colour * each(uniform(x, 0.55, 1.25))).clamp(min=1e-4) ** each(normal(x, 0.2).exp())
    steps = torch.linspace(-0.5, 0.5, side, device=x.device)
    turn = uniform(x, 0, 2 * math.pi)
    across = each(turn.cos()) * steps + each(turn.sin()) * steps[:, None] + each(normal(x, 0.15))
    shadow = each(sometimes(x, 0.22, uniform(x, 0.4, 0.88), uniform(x, 0, 0.3)))
    light = 1 - shadow * torch.sigmoid(across * each(uniform(x, 4, 35)))
    # Against the light the middle is dark; in a lamp's beam, the rim.
    rim = ((steps**2 + steps[:, None] ** 2) * 4).clamp(max=1) ** 2
    light = light * (each(sometimes(x, 0.15, uniform(x, -1, 1.6), 0.0)) * rim).exp()
    gain = sometimes(x, 0.17, uniform(x, 25, 120), uniform(x, 185, 335))
    haze = sometimes(x, 0.08, uniform(x, 0, 110), uniform(x, 0, 1) ** 3 * 14)
    x = x * (light * each(gain * (1 - haze / 200))) * (cast * colour).exp() + each(haze)
    noise = torch.randn_like(x)
    x = x + torch.lerp(noise[:, :1], noise, 0.5 * colour) * each(uniform(x, 0, 1) ** 2 * 4)
    return x.clamp(0, 255).round().permute(0, 2, 3, 1)


def standardised(levels: Tensor) -> Tensor:
    """Return (n, s, s, 3) levels as ``face_rw.image.sampling.standardise`` does."""
    x, quarter = levels.sqrt(), levels.shape[1] // 4
    variance, mean = torch.var_mean(x[:, quarter:-quarter, quarter:-quarter], (1, 2, 3), correction=0, keepdim=True)
    variance = (variance + x.var((1, 2, 3), correction=0, keepdim=True)) / 2
    return ((x - mean) * (variance + VARIANCE_FLOOR).rsqrt()).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


def logarithm(levels: Tensor) -> Tensor:
    """Return levels as ``face_rw.image.sampling.logarithm`` does."""
    return (levels + 10).log() * 2 - 9
