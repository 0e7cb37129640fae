"""Makes batches of real and edited eyes, with their labels. Units and frames are those of ``eye_patches``."""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor

from face_rw.image.layout import EYE_STATE, EYE_STATE_SPAN
from training.eye_edits import Edit, Eyes, edited, lid_gap
from training.eye_patches import PIVOT_TO_IRIS
from training.eye_wear import with_glasses, with_shadow
from training.scene import WINDOW_MM
from training.views import blurred, exposed, normal, sometimes, standardised, uniform

BATCH = 192
# A sample costs more to make than to learn from, so each step makes only a few, which join a stock of earlier ones.
_FRESH = 80
_STOCK = 40 * _FRESH
# Millimetres between the lids, and the closure that they stand for. It passes a half only when they all but touch.
_GAPS = 0.4, 1.6, 3.0, 5.0, 9.0
_CLOSURES = 1.0, 0.35, 0.25, 0.14, 0.0
# Between these gaps, the teacher's lids do not tell a shut eye from a narrow one.
_UNCLEAR_GAPS = 0.5, 3.4
# The teacher often leaves a wider gap between shut lids. Above this logit of the close-up's, it is not believed.
_MAYBE_SHUT_LOGIT = 1.0
# The range of new gazes about the camera, and how often one is drawn until the eye can reach it.
_GAZE_RANGE = 0.58, 0.4
_TRIES = 4
# How far an eye can turn in its socket, across and down, as the sine of the angle.
_MAX_TURN = 0.72, 0.5
# The error that is added to the head's direction, so that the gaze leans on it no more than it deserves.
_HEAD_NOISE = 0.06
# The face network's visibility above which an eye is surely in view, and that below which it is surely hidden.
_IN_VIEW = 0.6
_HIDDEN = 0.15
# One sample in so many gets a shadow, glasses, or a cover. No two share a factor, so that they combine freely.
_SHADOW_EVERY = 5
_GLASSES_EVERY = 4
_COVER_EVERY = 9


def _pairs(like: Tensor, spread: float | Tensor) -> Tensor:
    return torch.stack([normal(like, spread), normal(like, spread)], 1)


def _chance(like: Tensor, probability: float) -> Tensor:
    return uniform(like, 0, 1) < probability


def _new_gaze(eyes: Eyes) -> Tensor:
    """Return (n, 2) directions, spread evenly about the camera's whatever the head's, as far as the eyes reach."""
    gaze, head = eyes['gaze'], eyes['head']
    drawn = (2 * torch.rand(_TRIES, *gaze.shape) - 1) * gaze.new_tensor(_GAZE_RANGE)
    # An iris that is far from the middle is partly hidden, so it cannot be moved as far.
    drawn = torch.where((eyes['at_camera'] > 0.5)[:, None], drawn, (gaze + 0.6 * drawn).clamp(-0.9, 0.9))
    reachable = ((drawn - head).abs() < gaze.new_tensor(_MAX_TURN)).all(2)
    return drawn[reachable.byte().argmax(0), torch.arange(len(gaze))]


def _random_edit(eyes: Eyes, moved: Tensor) -> tuple[Edit, Tensor]:
    """Return an edit, and the (n, 2) gaze after it. Of the eyes that are ``moved``, some also narrow or shut."""
    gaze = torch.where(moved[:, None], _new_gaze(eyes), eyes['gaze'])
    shift = (gaze - eyes['gaze']) * PIVOT_TO_IRIS
    down, gap = shift[:, 1], lid_gap(eyes)
    # The upper lid follows the iris about all the way, and the lower lid less than half of it.
    upper = down * uniform(gap, 0.65, 1.15) + normal(gap, 0.35)
    lower = down * uniform(gap, 0.2, 0.55) + normal(gap, 0.25)
    left = (gap + lower - upper).clamp(min=0)
    closing = sometimes(gap, 0.12, uniform(gap, 0.8, 1.35), sometimes(gap, 0.2, uniform(gap, -0.25, 0.7), 0.0))
    by_lower = uniform(gap, 0, 0.45)
    lids = torch.stack([upper + closing * left * (1 - by_lower), lower - closing * left * by_lower], 1)
    return Edit(shift, lids * moved[:, None], (moved & _chance(gap, 0.3)).float()), gaze


def _places(like: Tensor, centre: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the (n, side, side) x and y of the pixels of views about (n, 2) centres, and the views' (n,) turns."""
    off = sometimes(like, 0.85, 1.0, 2.5)
    turn = torch.polar(torch.ones_like(off), normal(like, 0.05 * off))
    axis = turn * normal(like, 0.05 * off).exp() * (EYE_STATE_SPAN * WINDOW_MM)
    steps = (torch.arange(EYE_STATE) + 0.5) / EYE_STATE - 0.5
    offsets = torch.complex(*torch.meshgrid(steps, steps, indexing='xy'))
    places = torch.view_as_complex(centre + _pairs(like, 0.6 * off))[:, None, None] + axis[:, None, None] * offsets
    return places.real.contiguous(), places.imag.contiguous(), turn


def _covered(crops: Tensor, others: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return crops with an oval of one colour or of ``others`` over each, and the share of each eye that it hides."""
    centre = _pairs(crops, sometimes(crops, 0.6, 3.0, 20.0))[:, :, None, None]
    width, height = (uniform(crops, 14, 36)[:, None, None] for _ in range(2))
    inside = 1 - torch.hypot((x - centre[:, 0]) / width, (y - centre[:, 1]) / height)
    alpha = (inside * uniform(crops, 5, 20)[:, None, None]).clamp(0, 1)
    plain = (uniform(crops, 0, 1) ** 2 * 255)[:, None, None, None] * (1 + 0.1 * torch.randn(len(crops), 3, 1, 1))
    cover = torch.lerp(others, plain, sometimes(crops, 0.4, uniform(crops, 0.8, 1), 0.0)[:, None, None, None])
    eye = (x.abs() < 11) & (y.abs() < 5)
    return torch.lerp(crops, cover, alpha[:, None]).clamp(0, 255), (alpha * eye).sum((1, 2)) / eye.sum((1, 2))


def _weights_as_taken(eyes: Eyes) -> Tensor:
    """Return how often each eye is drawn unedited.

    Most photos look at the camera with open eyes, so the others are drawn more often.
    Otherwise the network learns to tell real eyes from edited ones, and that real ones look into the lens.
    """
    rarity = 0.5 + 2 * (1 - eyes['at_camera']) + 12 * eyes['gaze'][:, 1].abs() + (lid_gap(eyes) < 5)
    in_view = torch.where(eyes['shut'].isfinite(), 14, rarity)
    return torch.where(eyes['visibility'] > _IN_VIEW, in_view, 8 * (eyes['visibility'] < _HIDDEN))


def _weights_to_move(eyes: Eyes) -> Tensor:
    """Return how often each eye is drawn to be edited: mostly those whose gaze is known, and above all turned ones."""
    plainly_open = (lid_gap(eyes) > 5) & (eyes['close_up_logit'] < _MAYBE_SHUT_LOGIT) & (eyes['shut'] != 1)
    turned = 1 + 25 * eyes['head'][:, 0].clamp(-0.5, 0.5) ** 2
    return (eyes['visibility'] > _IN_VIEW) * plainly_open * (0.1 + eyes['at_camera'] ** 4) * turned


class EyeSamples:
    """Draws from the records of ``eye_patches``, and moves the iris and lids in ``edited_share`` of the samples."""

    def __init__(self, records: np.ndarray, edited_share: float) -> None:
        self._edited_share = edited_share
        self._eyes = {name: torch.from_numpy(records[name].copy()) for name in records.dtype.names or ()}
        self._as_taken = _weights_as_taken(self._eyes).cumsum(0)
        self._to_move = _weights_to_move(self._eyes).cumsum(0)
        self._stock: dict[str, Tensor] = {}
        self._oldest = itertools.cycle(range(0, _STOCK, _FRESH))

    def batch(self, count: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the network's inputs, and their labels."""
        moved = torch.arange(count) < count * self._edited_share
        draws = (torch.searchsorted(sums, torch.rand(count) * sums[-1]) for sums in (self._to_move, self._as_taken))
        rows = torch.where(moved, *draws)
        eyes = {name: values[rows] for name, values in self._eyes.items()}
        edit, gaze = _random_edit(eyes, moved)
        # The corners, by which a view is placed, follow the lids a little.
        x, y, turn = _places(gaze, edit.lids.mean(1, keepdim=True) * gaze.new_tensor([0, 0.15]))
        crops, hidden = edited(eyes, edit, gaze, x, y), torch.zeros(count)
        some = slice(0, count, _SHADOW_EVERY)
        crops[some] = with_shadow(crops[some], x[some], y[some])
        some = slice(0, count, _GLASSES_EVERY)
        crops[some] = with_glasses(crops[some], eyes['head'][some], x[some], y[some])
        some = slice(0, count, _COVER_EVERY)
        others = eyes['elsewhere'][some].permute(0, 3, 1, 2).float()
        crops[some], hidden[some] = _covered(crops[some], others, x[some], y[some])
        gap = lid_gap(eyes) + edit.lids[:, 1] - edit.lids[:, 0]
        visible = (eyes['visibility'] > 0.5) * (1.6 - 2 * hidden).clamp(0, 1)
        clear = visible * (hidden < 0.3)
        certainty = 0.5 + 0.5 * eyes['at_camera']
        closure = torch.from_numpy(np.interp(gap, _GAPS, _CLOSURES)).float()
        listed = ~moved & eyes['shut'].isfinite()
        closure = torch.where(listed, eyes['shut'].clamp(min=_CLOSURES[2]), closure)
        maybe_shut = (gap < _UNCLEAR_GAPS[1]) | (eyes['close_up_logit'] > _MAYBE_SHUT_LOGIT)
        unclear = ~moved & ~listed & (gap > _UNCLEAR_GAPS[0]) & maybe_shut
        labels = {
            'gaze': torch.view_as_real(torch.view_as_complex(gaze) / turn),
            'head': torch.view_as_real(torch.view_as_complex(eyes['head']) / turn) + _pairs(gap, _HEAD_NOISE),
            'gaze_weight': certainty * clear * ((gap - 1) / 3).clamp(0, 1) * (closure < 0.5),
            'closure': closure,
            'closure_weight': clear * ~unclear * torch.where(moved, 0.4, 1.0),
            'visible': visible,
        }
        return standardised(exposed(blurred(crops, 1.8))), labels

    def _restock(self) -> None:
        inputs, labels = self.batch(_FRESH if self._stock else _STOCK)
        start = next(self._oldest)
        for name, values in {'inputs': inputs, **labels}.items():
            self._stock.setdefault(name, values.clone())[start : start + len(values)] = values

    def draw(self) -> dict[str, Tensor]:
        """Return ``BATCH`` samples from the stock: their labels, and their ``inputs``."""
        self._restock()
        rows = torch.randint(_STOCK, (BATCH,))
        return {name: values[rows] for name, values in self._stock.items()}
