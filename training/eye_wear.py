"""Draws glasses and make-up on views of eyes. Few photos have them, and they hide the very edges that give the gaze.

Units and frames are those of ``eye_patches``. ``x`` and ``y`` are the (n, h, w) places of the views' pixels.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from training.views import normal, per_view, sometimes, uniform

# Millimetres by which a lens stands before the eye's corners.
_LENS_DISTANCE = 16.0


def _outside_lens(head: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return about how many millimetres each place lies outside a random lens, on heads that face (n, 2) ways."""
    centre_x = _LENS_DISTANCE * head[:, 0] + normal(head, 2.0) - 2
    centre_y = _LENS_DISTANCE * head[:, 1] + normal(head, 3.5) + 3
    half_width = uniform(head, 20, 27) * (1 - head[:, 0] ** 2).clamp(min=0.2).sqrt()
    half_height = uniform(head, 10, 19)
    across = ((x - per_view(centre_x)) / per_view(half_width)).square()
    down = ((y - per_view(centre_y)) / per_view(half_height)).square()
    radius = torch.lerp((across + down).sqrt(), torch.hypot(across, down).sqrt(), per_view(uniform(head, 0.2, 1)))
    return (radius - 1) * per_view(half_height)


def _glare(views: Tensor) -> Tensor:
    """Return (n, h, w) reflections from 0 to 1: a veil, and patches with soft or hard edges."""
    field = functional.interpolate(torch.randn(len(views), 1, 5, 5), views.shape[2:], mode='bicubic')[:, 0]
    patches = ((field - per_view(uniform(views, 0.2, 1.8))) * per_view(uniform(views, 1, 6))).clamp(0, 1)
    veil = 0.45 * uniform(views, 0, 1) ** 2
    return per_view(veil) + patches * per_view(sometimes(views, 0.6, uniform(views, 0.05, 0.5), 0.0))


def with_glasses(views: Tensor, head: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return (n, 3, h, w) BGR levels as they look through clear glasses."""
    outside = _outside_lens(head, x, y)
    skin = views.mean((1, 2, 3), keepdim=True)
    lamp = skin * per_view(uniform(views, 0.9, 1.7))[:, None] * (1 + 0.12 * torch.randn(len(views), 3, 1, 1))
    through = torch.lerp(views * per_view(uniform(views, 0.7, 1))[:, None], lamp, _glare(views)[:, None])
    views = torch.lerp(views, through, (0.5 - outside).clamp(0, 1)[:, None])
    half_rim = 0.2 + 2 * uniform(views, 0, 1) ** 2
    rim = (per_view(half_rim) + 0.5 - outside.abs()).clamp(0, 1)
    shade = sometimes(views, 0.7, uniform(views, 0.05, 0.6), uniform(views, 0.6, 1.8))
    return torch.lerp(views, skin * per_view(shade)[:, None], rim[:, None]).clamp(0, 255)


def with_shadow(views: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return (n, 3, h, w) BGR levels with a tint round the upper lid, as make-up or a brow's shade gives."""
    across = (x - per_view(normal(views, 4.0))) / per_view(uniform(views, 10, 22))
    down = (y - per_view(uniform(views, -9, -1))) / per_view(uniform(views, 4, 11))
    tint = per_view(uniform(views, -1.0, 0.25))[:, None] + 0.15 * torch.randn(len(views), 3, 1, 1)
    return (views * (tint * (-(across**2) - down**2).exp()[:, None]).exp()).clamp(0, 255)
