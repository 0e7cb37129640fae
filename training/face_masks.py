"""Teaches the two face networks Segment Anything's visible face, and that animals are no faces.

All their other outputs are held to what they were, so the models that were fitted to those stay good.
"""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.image.layout import FACE_OUTPUTS
from face_rw.nn.network import model_file, run, shipped
from training.fitting import fit
from training.job import Job
from training.lesson import Lesson, Targets, fine_logits
from training.quantise import quantise
from training.samples import Sampler
from training.shipped import written_image_networks
from training.store import Store
from training.views import exposed, standardised

_STEPS = 3600
_RATE = 0.0006
_BATCH = 24
_CHUNKS = 260
# A chunk of samples costs more than a step, so one is taken in only every so many steps.
_RENEW_EVERY = 5
_CALIBRATION_BATCHES = 70
_KINDS = 'thorough', 'quick'
# How much the mean change of each output counts, and the change below which it counts for less.
_HELD = {
    'points': (250, 0.001),
    'errors': (2, 0.03),
    'expression': (1, 0.1),
    'visibility': (0.5, 0.2),
    'rotation': (15, 0.005),
    'window': (10, 0.003),
    'face': (0.3, 0.3),
}
_MASK_WORTH = 20
# Taken off the face's mask logits at the end: hair that is called face is worse than a rim of skin that is left out.
_CAUTION = 0.4
# A look-alike must fail by this logit, and a face pass by it: real ones are harder to tell apart than the samples.
_MARGIN = 2.5
_LOOK_ALIKE_WORTH = 0.5
_FACE_WORTH = 1.5
# The share of the quick network's mask target that is the thorough one's answer.
_DISTILLED = 0.5


def _drift(row: Tensor, held: Tensor) -> Tensor:
    return sum(
        worth * functional.smooth_l1_loss(row[:, FACE_OUTPUTS[name]], held[:, FACE_OUTPUTS[name]], beta=tolerance)
        for name, (worth, tolerance) in _HELD.items()
    )


class _MaskLesson(Lesson):
    """Gives the losses of the face networks alone. The detector only picks the look-alikes."""

    def _detector(self, scenes: Tensor, weight: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        with torch.no_grad():
            return {}, super()._detector(scenes, weight)[1]

    def _close_ups(self, scenes: Tensor, labels: dict[str, Tensor]) -> dict[str, Tensor]:
        return {}

    def _both(self, part: str, crops: Tensor, outputs: dict[str, slice], targets: Targets) -> dict[str, Tensor]:
        windows, losses = standardised(exposed(crops)).contiguous(), {}
        (masks, known), faces = targets['masks'], self.count
        in_view = targets['face'][1][:faces]
        for kind in _KINDS:
            row, cells = self._run(f'{kind}_face', windows)
            held = np.array([run(shipped(kind, 'face'), window)[0, 0] for window in windows[:faces].numpy()])
            logits = fine_logits(cells[:faces], crops.shape[2])
            losses[f'{kind} masks'] = _MASK_WORTH * functional.binary_cross_entropy_with_logits(logits, masks, known)
            losses[f'{kind} drift'] = _drift(row[:faces], torch.from_numpy(held))
            of_faces, of_look_alikes = row[:, outputs['face']].split([faces, len(row) - faces])
            losses[f'{kind} missed'] = _FACE_WORTH * (functional.softplus(_MARGIN - of_faces) * in_view).mean()
            losses[f'{kind} false'] = _LOOK_ALIKE_WORTH * functional.softplus(_MARGIN + of_look_alikes).mean()
            masks = torch.lerp(masks, logits.detach().sigmoid(), _DISTILLED)
        return losses


def _write(job: Job, lesson: Lesson) -> None:
    """Replace the face's network in each of the two files."""
    batches = []
    for _ in range(job.scaled(_CALIBRATION_BATCHES, 1)):
        with torch.no_grad():
            lesson()
        batches.append(lesson.inputs['quick_face'])
    for kind in _KINDS:
        network = lesson.networks[f'{kind}_face']
        last = len(network.layers) - 1
        weight, bias = network.plain_weights(last)
        network.set_plain_weights(last, weight, bias - np.float32([_CAUTION, 0]))
        face = quantise(network, torch.cat(batches).numpy(), 'face', int(kind == 'thorough'))
        np.savez_compressed(job.models / f'{kind}.npz', **{**model_file(kind), **face})


def train(job: Job) -> None:
    """Write ``thorough.npz`` and ``quick.npz`` again."""
    torch.manual_seed(0)
    networks = written_image_networks()
    store = Store(Sampler(job.data, job.work, outlined_only=True), 0, job.scaled(_CHUNKS), 'cpu')
    lesson, steps = _MaskLesson(networks, store, _BATCH, 'cpu'), itertools.count()

    def renew() -> None:
        if next(steps) % _RENEW_EVERY == 0:
            store.renew()

    faces = nn.ModuleDict({f'{kind}_face': networks[f'{kind}_face'] for kind in _KINDS})
    fit(faces, lesson, job.scaled(_STEPS, 1), job.work / 'face_masks.pt', _RATE, renew)
    store.close()
    _write(job, lesson)
