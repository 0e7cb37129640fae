"""Trains the network that reads one eye's gaze and closure, and whether it is in view."""

from __future__ import annotations

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.image.layout import EYE_STATE, EYE_STATE_OUTPUTS, EYE_STATE_SPAN
from training.architectures import eye_state_network
from training.eye_edits import Edit, Eyes, edited, lid_gap
from training.eye_patches import PIVOT_TO_IRIS
from training.fitting import fit
from training.job import Job
from training.networks import Network
from training.quantise import save
from training.scene import WINDOW_MM
from training.shipped import load_shipped
from training.views import blurred, exposed, normal, sometimes, standardised, uniform

_STEPS = 10_000
_BATCH = 192
# A sample costs more to make than to learn from, so each step makes only a few, which join a stock of earlier ones.
_FRESH = 80
_STOCK = 40 * _FRESH
# Millimetres between the lids, and the closure that they stand for. It passes a half only when they all but touch.
_GAPS = 0.4, 1.6, 3.0, 5.0, 9.0
_CLOSURES = 1.0, 0.35, 0.25, 0.14, 0.0
# Between these gaps, the teacher's lids do not tell a shut eye from a narrow one.
_UNCLEAR_GAPS = 0.5, 3.4
# The range of new gazes about the camera, and how often one is drawn until the eye can reach it.
_GAZE_RANGE = 0.58, 0.4
_TRIES = 4
# How far an eye can turn in its socket, across and down, as the sine of the angle.
_MAX_TURN = 0.72, 0.5
# The error that is added to the head's direction, so that the gaze leans on it no more than it deserves.
_HEAD_NOISE = 0.06
_CALIBRATION_BATCHES = 32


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


class EyeLesson:
    """Gives batches of real and edited eyes, and their losses."""

    def __init__(self, network: Network, records: np.ndarray) -> None:
        self.network = network
        self._eyes = {name: torch.from_numpy(records[name].copy()) for name in records.dtype.names or ()}
        eyes, gap = self._eyes, lid_gap(self._eyes)
        visible, at_camera = eyes['visibility'] > 0.6, eyes['at_camera']
        # Most photos look at the camera from the front with open eyes, so the others are drawn more often.
        # Otherwise the network learns to tell real eyes from edited ones, and that real ones look into the lens.
        rare = 0.5 + 2 * (1 - at_camera) + 12 * eyes['gaze'][:, 1].abs() + (gap < 5) + 14 * eyes['shut'].isfinite()
        self._as_taken = torch.where(visible, rare, 2 * (eyes['visibility'] < 0.15)).cumsum(0)
        turned = 1 + 25 * eyes['head'][:, 0].clamp(-0.5, 0.5) ** 2
        self._to_move = (visible * (gap > 5) * (0.1 + at_camera**4) * turned).cumsum(0)
        self._stock: dict[str, Tensor] = {}
        self._oldest = itertools.cycle(range(0, _STOCK, _FRESH))

    def batch(self, count: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the network's inputs, and their labels. The first three fifths are edited."""
        moved = torch.arange(count) < count * 3 // 5
        draws = (torch.searchsorted(sums, torch.rand(count) * sums[-1]) for sums in (self._to_move, self._as_taken))
        rows = torch.where(moved, *draws)
        eyes = {name: values[rows] for name, values in self._eyes.items()}
        edit, gaze = _random_edit(eyes, moved)
        # The corners, by which a view is placed, follow the lids a little.
        x, y, turn = _places(gaze, edit.lids.mean(1, keepdim=True) * gaze.new_tensor([0, 0.15]))
        crops, hidden = edited(eyes, edit, gaze, x, y), torch.zeros(count)
        some = slice(0, count, 9)
        others = eyes['elsewhere'][some].permute(0, 3, 1, 2).float()
        crops[some], hidden[some] = _covered(crops[some], others, x[some], y[some])
        gap = lid_gap(eyes) + edit.lids[:, 1] - edit.lids[:, 0]
        visible = (eyes['visibility'] > 0.5) * (1.6 - 2 * hidden).clamp(0, 1)
        clear = visible * (hidden < 0.3)
        certainty = 0.5 + 0.5 * eyes['at_camera']
        closure = torch.from_numpy(np.interp(gap, _GAPS, _CLOSURES)).float()
        listed = ~moved & eyes['shut'].isfinite()
        closure = torch.where(listed, eyes['shut'].clamp(min=_CLOSURES[2]), closure)
        unclear = ~moved & ~listed & (gap > _UNCLEAR_GAPS[0]) & (gap < _UNCLEAR_GAPS[1])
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

    def __call__(self) -> dict[str, Tensor]:
        """Return the named losses of a random batch."""
        self._restock()
        rows = torch.randint(_STOCK, (_BATCH,))
        labels = {name: values[rows] for name, values in self._stock.items()}
        row = self.network(labels['inputs'])[0]
        out = {name: row[:, run] for name, run in EYE_STATE_OUTPUTS.items()}
        miss = out['gaze'] + out['head_share'] * labels['head'] - labels['gaze']
        error = (miss.square() + math.radians(2) ** 2).sqrt().mean(1)
        cross_entropy = functional.binary_cross_entropy_with_logits
        return {
            'gaze': 20 * (error * labels['gaze_weight']).mean(),
            'closure': 3 * cross_entropy(out['closure'][:, 0], labels['closure'], labels['closure_weight']),
            'visible': cross_entropy(out['visible'][:, 0], labels['visible']),
        }


@torch.no_grad()
def undo_shrinkage(network: Network, lesson: EyeLesson, batches: int) -> None:
    """Rescale a network's gaze so that, on unseen eyes, it follows the true gaze fully and the head not at all.

    A fit to unclear pictures hedges toward the usual gaze, which would report eye contact too often.
    """
    inputs, labels = lesson.batch(batches * _BATCH)
    out, last = network(inputs)[0], len(network.layers) - 1
    weight, bias = network.plain_weights(last)
    clear = labels['gaze_weight'] > 0.4
    for axis in range(2):
        gaze, share = (EYE_STATE_OUTPUTS[name].start + axis for name in ('gaze', 'head_share'))
        true, head = labels['gaze'][:, axis], labels['head'][:, axis]
        read = out[:, gaze] + out[:, share] * head
        design = torch.stack([true, head, torch.ones_like(head)], 1)
        gain, by_head, offset = torch.linalg.lstsq(design[clear], read[clear]).solution.tolist()
        bias[[gaze, share]] = (bias[[gaze, share]] - [offset, by_head]) / gain
        weight[..., [gaze, share]] /= gain
    network.set_plain_weights(last, weight, bias)


def train(job: Job) -> None:
    """Write ``eye_state.npz``."""
    torch.manual_seed(0)
    records, network = np.load(job.work / 'eyes.npy').ravel(), eye_state_network()
    if job.from_shipped:
        load_shipped(network, 'eye_state', 'eye')
    lesson = EyeLesson(network, records[~records['held_out']])
    networks = nn.ModuleDict({'eye': network})
    fit(networks, lesson, job.scaled(_STEPS), job.work / 'eye_state.pt')
    batches = job.scaled(_CALIBRATION_BATCHES, 8)
    undo_shrinkage(network, EyeLesson(network, records[records['held_out']]), batches)
    calibration = lesson.batch(batches * _BATCH)[0].numpy()
    save(job.models / 'eye_state.npz', networks, {'eye': calibration})
