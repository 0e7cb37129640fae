"""Trains the network that tells whether a mouth is covered, on real covers. It starts from the quick mouth close-up."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from face_rw.core.scheme import PART_POINTS
from face_rw.core.window import Window
from face_rw.image.covers import is_doubtful
from face_rw.image.layout import CLOSE_UP, FACE, FACE_OUTPUTS, MOUTH
from face_rw.image.prior import read_face
from face_rw.image.sampling import crop_window
from face_rw.nn.network import model_file
from training.architectures import image_networks, mouth_cover_network
from training.fitting import fit
from training.job import Job
from training.photos import held_out, listed
from training.quantise import save
from training.readings import quick_prior
from training.scene import SIDE, WINDOW
from training.shipped import load_weights
from training.views import blurred, cut, exposed, normal, sometimes, standardised, uniform

_STEPS = 4000
_PLAIN_PHOTOS = 20_000
_CALIBRATION = 2400
# Few photos are listed, so a larger share is kept out than elsewhere.
_HELD_OUT_EVERY = 5
# The side of a patch in pixels. It lies round the close-up's window as a scene lies round a face's.
_PATCH = 80
# About where the face is in one of FairFace's tight crops.
_TIGHT_WINDOW = Window(112 + 104j, 255 + 0j)
# A photo that is not listed shows a plain mouth if its visibility is above this, which falls as the head turns.
_PLAIN_VISIBILITY = 0.6
_BY_FACING = 0.35
_DOUBTFUL_REPEATS = 3
_MOUTH = np.dtype([('pixels', 'u1', (_PATCH, _PATCH, 3)), ('kind', 'U8'), ('visibility', 'f4'), ('held_out', '?')])


def _mouths(data: Path) -> Iterator[tuple[np.ndarray, str, float, bool]]:
    """Yield the records of the listed photos, 'covered' or 'clear', and of the others, 'doubtful' or 'plain'."""
    kinds = listed('fairface_mouths.txt')
    present = sorted(str(path.relative_to(data)) for path in data.glob('fairface/train/*.jpg'))
    names = sorted({*present[:_PLAIN_PHOTOS], *kinds.keys() & present})
    for name, kept_out in zip(names, held_out(names, _HELD_OUT_EVERY)):
        photo = cv2.imread(str(data / name))
        prior = quick_prior(photo, read_face(photo, 'quick', _TIGHT_WINDOW).settled)
        visibility = prior.visibility[PART_POINTS['mouth']].mean()
        facing = prior.readings[FACE].outputs[FACE_OUTPUTS['rotation']][-1]
        if name in kinds or (prior.logit > 1 and visibility > _PLAIN_VISIBILITY + _BY_FACING * facing):
            patch = crop_window(photo, prior.readings[MOUTH].window.moved(0, SIDE / WINDOW), _PATCH)
            yield patch, kinds.get(name, 'doubtful' if is_doubtful(prior) else 'plain'), visibility, kept_out


def _views(patches: Tensor, count: int, turn: float = 0.12) -> Tensor:
    """Return (count, 3, side, side) close-ups of random patches, half of them mirrored."""
    chosen = patches[torch.randint(len(patches), (count,))].permute(0, 3, 1, 2).float()
    centre = torch.complex(normal(chosen, 0.05), normal(chosen, 0.05))
    crops = cut(chosen, centre, torch.polar(normal(chosen, 0.09).exp(), normal(chosen, turn)), CLOSE_UP)
    return torch.cat([crops[: count // 2], crops[count // 2 :].flip(3)])


def _laid_over(under: Tensor, over: Tensor, distance: Tensor) -> Tensor:
    """Return close-ups with a disc of others over them. ``distance`` is from the middle to its edge, in sides."""
    steps = torch.linspace(-0.5, 0.5, CLOSE_UP)
    radius = uniform(under, 0.4, 0.9)
    way = sometimes(under, 0.7, math.pi / 2 + normal(under, 0.8), uniform(under, 0, 2 * math.pi))
    centre = torch.polar(radius + distance, way)[:, None, None]
    inside = radius[:, None, None] - (torch.complex(*torch.meshgrid(steps, steps, indexing='xy')) - centre).abs()
    return torch.lerp(under, over, (inside * uniform(under, 10, 50)[:, None, None] + 0.5).clamp(0, 1)[:, None])


class CoverLesson:
    """Gives batches of covered mouths and of mouths in view."""

    def __init__(self, records: np.ndarray) -> None:
        def of_kind(kind: str) -> Tensor:
            return torch.from_numpy(records['pixels'][records['kind'] == kind])

        self._covered = of_kind('covered')
        self._clear = of_kind('clear')
        # The package checks only the doubtful mouths, so those count several times.
        self._plain = torch.cat([of_kind('plain'), *[of_kind('doubtful')] * _DOUBTFUL_REPEATS])

    def batch(self, eighth: int) -> tuple[Tensor, Tensor]:
        """Return 8 × ``eighth`` inputs, and 1 for each that is covered."""
        plain = _views(self._plain, 5 * eighth).split(eighth)
        # The real covers are few, so they are also turned and laid over other faces: on the mouth, and beside it.
        covers = _views(self._covered, 2 * eighth, math.pi).split(eighth)
        crops = [
            _views(self._covered, 2 * eighth),
            _laid_over(plain[0], covers[0], uniform(plain[0], -0.4, -0.15)),
            _laid_over(plain[1], covers[1], uniform(plain[1], 0.12, 0.4)),
            _views(self._clear, eighth),
            *plain[2:],
        ]
        covered = torch.arange(8 * eighth) < 3 * eighth
        return standardised(exposed(blurred(torch.cat(crops), 2.5))), covered.float()


def train(job: Job) -> None:
    """Write ``mouth_cover.npz``."""
    torch.manual_seed(0)
    records = np.array(list(_mouths(job.data)), _MOUTH)
    np.save(job.work / 'mouths.npy', records)
    lesson, network = CoverLesson(records[~records['held_out']]), mouth_cover_network()
    close_up = image_networks()['quick_mouth']
    load_weights(close_up, model_file('quick'), 'mouth')
    for own, trained in zip(network.convolutions[:-1], close_up.convolutions):
        own.load_state_dict(trained.state_dict())

    def losses() -> dict[str, Tensor]:
        inputs, covered = lesson.batch(8)
        return {'covered': functional.binary_cross_entropy_with_logits(network(inputs)[0][:, 0], covered)}

    networks = nn.ModuleDict({'mouth': network})
    fit(networks, losses, job.scaled(_STEPS), job.work / 'mouth_cover.pt', 0.004)
    calibration = lesson.batch(job.scaled(_CALIBRATION, 64) // 8)[0].numpy()
    save(job.models / 'mouth_cover.npz', networks, {'mouth': calibration})
