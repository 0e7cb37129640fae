"""Moves the iris and the lids of real eyes by known amounts. Units and frames are those of ``eye_patches``."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.eye_patches import PATCH, PATCH_MM
from training.views import per_view

# Millimetres: an iris's radius; and how far the skin above and below the eye gives when its lid moves.
_IRIS_RADIUS = 6.0
_UPPER_REACH = 13.0
_LOWER_REACH = 9.0
# Millimetres of a lid's edge and lashes, which move without stretching.
_LASHES = 1.5
# Millimetres inside the teacher's lids from which the pixels surely show the eyeball.
_MARGIN = 0.4

Eyes = dict[str, Tensor]


class Edit(NamedTuple):
    """How to change each of n eyes."""

    iris: Tensor  #: (n, 2) its shift
    lids: Tensor  #: (n, 2) the shift down of the upper and the lower lid, where they are widest apart
    drawn: Tensor  #: (n,) 1 to paint the whole eyeball anew, 0 to paint only what the photo does not show


def _ramp(values: Tensor) -> Tensor:
    return values.clamp(0, 1)


def _sampled(pixels: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack([x, y], -1) * (2 / PATCH_MM)
    return functional.grid_sample(pixels, grid, padding_mode='border', align_corners=False)


def _lids_at(eyes: Eyes, x: Tensor) -> tuple[Tensor, ...]:
    """Return y of the upper and the lower lid at (n, h, w) places."""
    column = ((x / PATCH_MM + 0.5) * PATCH).clamp(0, PATCH - 1).long().flatten(1)
    return tuple(lid.gather(1, column).view_as(x) for lid in eyes['lids'].unbind(1))


def lid_gap(eyes: Eyes) -> Tensor:
    """Return the millimetres between the lids in the middle of each eye, where below 0 stands for firmly shut."""
    upper, lower = _lids_at(eyes, per_view(eyes['corners'].mean(1)))
    return (lower - upper).flatten()


def _painted(eyes: Eyes, pixels: Tensor, iris: Tensor, gaze: Tensor, x: Tensor, y: Tensor, below_lid: Tensor) -> Tensor:
    """Return (n, 3, h, w) eyeballs in the photos' own colours, with the iris at (n, 2) places."""
    random = torch.rand(8, len(pixels), 1, 1, device=pixels.device)
    # The colours come from a line of samples across the eye, just below the pupil.
    steps = torch.linspace(-10, 10, 11, device=pixels.device)
    line_x = per_view(eyes['iris'][:, 0]) + steps
    upper, lower = _lids_at(eyes, line_x)
    colours = _sampled(pixels, line_x, torch.lerp(upper, lower, 0.6))
    order = colours.sum(1, keepdim=True).argsort(3)
    white = colours.gather(3, order[..., -2:].expand(-1, 3, -1, -1)).mean(3, keepdim=True)
    coloured = colours[..., 4:7].mean(3, keepdim=True)
    dx, dy = x - per_view(iris[:, 0]), y - per_view(iris[:, 1])
    # The iris is a disc that faces along the gaze.
    along = dx * per_view(gaze[:, 0]) + dy * per_view(gaze[:, 1])
    radius = (dx**2 + dy**2 + along**2 / per_view(1 - gaze.square().sum(1)).clamp(min=0.25)).sqrt()
    edge = _IRIS_RADIUS * (0.92 + 0.16 * random[0])
    in_iris = _ramp((edge - radius) / (1.2 + random[1]) + 0.5)
    in_pupil = _ramp((1.3 + 1.5 * random[2] - radius) / 1.3 + 0.5)
    white_shade = (0.95 + 0.25 * random[3]) * (1 - 0.3 * random[4] * _ramp(x.abs() / 14) ** 2)
    iris_shade = (1.1 - 0.35 * _ramp(radius / edge) ** 4) * (1 - 0.7 * in_pupil)
    eyeball = white * ((1 - in_iris) * white_shade)[:, None] + coloured * (in_iris * iris_shade)[:, None]
    shadow = 1 - (0.25 + 0.4 * random[5]) * _ramp(1 - below_lid / 3.5)
    # A lamp's reflection follows the eye about half as far as the iris does.
    glint_x = dx + 5 * per_view(gaze[:, 0]) + 5 * (random[6] - 0.5)
    glint_y = dy + 5 * per_view(gaze[:, 1]) + 3 * random[7] - 0.5
    glint = _ramp(1.3 - torch.hypot(glint_x, glint_y)) * _ramp(torch.randn_like(edge)) * 170
    return eyeball * shadow[:, None] + glint[:, None]


def edited(eyes: Eyes, edit: Edit, gaze: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return (n, 3, h, w) BGR levels of changed eyes at (n, h, w) places. ``gaze`` is (n, 2), after the change."""
    pixels = eyes['pixels'].permute(0, 3, 1, 2).float()
    upper, lower = _lids_at(eyes, x)
    # The lids move most where they are widest apart, and not at all at the corners.
    bow = _ramp((lower - upper) / per_view(lid_gap(eyes)).clamp(min=1))
    upper_shift, lower_shift = bow * per_view(edit.lids[:, 0]), bow * per_view(edit.lids[:, 1])
    new_upper, new_lower = upper + upper_shift, lower + lower_shift
    above = y < (new_upper + new_lower) / 2
    skin_shift = torch.where(
        above,
        upper_shift * _ramp(1 - (new_upper - _LASHES - y) / _UPPER_REACH),
        lower_shift * _ramp(1 - (y - new_lower - _LASHES / 2) / _LOWER_REACH),
    )
    skin = _sampled(pixels, x, y - skin_shift)

    # The iris moves whole, and the white on each side of it stretches to the corner.
    iris = eyes['iris'] + edit.iris
    from_iris = x - per_view(iris[:, 0])
    corner = torch.where(from_iris < 0, per_view(eyes['corners'][:, 0]), per_view(eyes['corners'][:, 1]))
    rigid = _IRIS_RADIUS + 1
    room = ((corner - per_view(iris[:, 0])).abs() - rigid).clamp(min=1.5)
    source_x = x - per_view(edit.iris[:, 0]) * _ramp(1 - (from_iris.abs() - rigid) / room)
    source_y = y - per_view(edit.iris[:, 1])
    source_upper, source_lower = _lids_at(eyes, source_x)
    unseen = _ramp(_MARGIN - torch.minimum(source_y - source_upper, source_lower - source_y))
    eyeball = torch.lerp(
        _sampled(pixels, source_x, source_y),
        _painted(eyes, pixels, iris, gaze, x, y, y - new_upper),
        torch.maximum(unseen, per_view(edit.drawn))[:, None],
    )
    opening = _ramp(torch.minimum(y - new_upper, new_lower - y) / 1.2 + 0.6) * _ramp(new_lower - new_upper)
    changed = per_view((edit.iris.abs().sum(1) + edit.lids.abs().sum(1) + edit.drawn) > 0)
    return torch.lerp(skin, eyeball, (opening * changed)[:, None]).clamp(0, 255)
