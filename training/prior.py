"""Trains the shape prior: a network for the whole face, and close-up networks for an eye and for the mouth."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from face_rw.image.layout import (
    CLOSE_UP,
    CROP,
    LEFT_EYE_VIEW,
    MOUTH_VIEW,
    PRIOR_POINTS,
    RIGHT_EYE_VIEW,
    close_up_window,
)
from face_rw.image.sampling import sample, standardise
from face_rw.nn.jit import kernel
from training.atlas import SIDE, Atlas
from training.augment import Augmenter
from training.fitting import fit
from training.networks import Layer, Network, dense
from training.quantise import save

_FACES, _FALSE = 88, 8
_MIDDLE = (CROP - 1) / 2 * (1 + 1j)
_VIEWS = RIGHT_EYE_VIEW, LEFT_EYE_VIEW, MOUTH_VIEW


@kernel
def _close_up(
    image: np.ndarray,
    points: np.ndarray,
    view: np.ndarray,
    axis: complex,
    mirrored: bool,
    wobble: np.ndarray,
    window: np.ndarray,
    target: np.ndarray,
) -> None:
    """Fill in a close-up that is a little off, and its points as shares of its side."""
    centre, axis = close_up_window(points, view, axis)
    centre += axis * 0.035 * complex(wobble[0], wobble[1])
    axis *= np.exp(complex(0.06 * wobble[2], 0.06 * wobble[3]))
    pixels = np.empty((CLOSE_UP, CLOSE_UP, 1), np.uint8)
    sample(image, centre, axis, mirrored, pixels)
    window[:] = standardise(pixels, False)
    for i in range(len(view)):
        point = (points[view[i]] - centre) / axis
        target[i] = -point.conjugate() if mirrored else point


def _network(layers: list[Layer], mean: np.ndarray, more: int) -> Network:
    """Return a network whose outputs are points, the logs of their errors, and ``more`` logits."""
    errors = min(len(mean), 68)
    offset = np.r_[np.c_[mean.real, mean.imag].ravel(), np.full(errors, -3.5), np.full(more, 2)]
    return Network(
        1,
        [*layers, dense(len(offset))],
        offset,
        np.r_[np.full(2 * len(mean), 0.04), np.full(errors, 0.5), np.full(more, 2)],
    )


def networks(atlas: Atlas) -> nn.ModuleDict:
    """Return the untrained networks, each starting from the mean shape."""
    mean = (atlas.labels['points'].mean(0) - (SIDE - 1) / 2 * (1 + 1j)) / CROP
    close = [
        Layer(32, 12, 4, 4),
        Layer(48, stride=2),
        Layer(48, residual=True),
        Layer(64, stride=2),
        Layer(64, residual=True),
        dense(128, 3),
    ]
    whole = [
        Layer(32, 12, 4, 4),
        Layer(48, stride=2),
        Layer(48, residual=True),
        Layer(80, stride=2),
        Layer(80, residual=True),
        Layer(80, residual=True),
        Layer(96, stride=2),
        dense(192, 3),
        Layer(192, 1, 1, 0, True),
    ]

    def local(view: np.ndarray) -> np.ndarray:
        centre, axis = close_up_window(mean.astype(complex), view, 1 + 0j)
        return (mean[view] - centre) / axis

    return nn.ModuleDict(
        {
            'face': _network(whole, mean, 69),
            'eye': _network(close, local(RIGHT_EYE_VIEW), 0),
            'mouth': _network(close, local(MOUTH_VIEW), 0),
        }
    )


def _point_losses(out: torch.Tensor, target: np.ndarray, weight: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean distance, and how badly the network foretells each distance."""
    count, weights = target.shape[1], torch.from_numpy(weight)
    distance = (
        (out[:, : 2 * count].view(-1, count, 2) - torch.view_as_real(torch.from_numpy(target))).square().sum(2) + 1e-6
    ).sqrt()
    errors = min(count, 68)
    log_error = out[:, 2 * count : 2 * count + errors]
    surprise = (log_error + 4 + distance[:, :errors].detach() / log_error.clamp(min=-7).exp()) * (
        weights[:, :errors] > 0
    )
    return (distance * weights).mean(), surprise.mean()


class _Lesson:
    """Batches for the three networks, which share each scene."""

    def __init__(self, atlas: Atlas, false_faces: np.ndarray, models: nn.ModuleDict, rng: np.random.Generator) -> None:
        self.augmenter, self.false_faces, self.models, self.rng = Augmenter(atlas, rng), false_faces, models, rng
        odds = atlas.rarity / np.where(atlas.rarity > 1, 1, np.maximum(atlas.labels['doubt'] / 0.007, 1))
        self.odds = np.cumsum(odds / odds.sum())
        mean = atlas.labels['points'].mean(0)
        self.nearest = np.abs(mean[:, None] - mean[:68]).argmin(1)
        # The landmarks count for more than the contours' points, and the forehead, which has no edge, least.
        self.worth = np.r_[np.full(70, 1.4), np.full(11, 0.3), np.full(PRIOR_POINTS - 81, 0.7)].astype(np.float32)

    def _false_face(self) -> np.ndarray:
        rng = self.rng
        if rng.random() < 0.3:
            return self.augmenter.spoil(self.augmenter.background(CROP), _MIDDLE, CROP)
        y, x = rng.integers(41, size=2)
        crop = self.false_faces[int(len(self.false_faces) * rng.random() ** 2)][y : y + CROP, x : x + CROP]
        return cv2.flip(crop, 1) if rng.random() < 0.5 else crop.copy()

    def __call__(self) -> dict[str, torch.Tensor]:
        rng = self.rng
        faces = np.empty((_FACES + _FALSE, CROP // 2, CROP // 2, 1), np.float32)
        windows = np.empty((3, _FACES, CLOSE_UP, CLOSE_UP, 1), np.float32)
        targets = [np.empty((_FACES, len(view)), np.complex64) for view in _VIEWS]
        points, known, shown = (
            np.empty((_FACES, PRIOR_POINTS), np.complex64),
            np.empty((_FACES, PRIOR_POINTS), bool),
            np.empty((_FACES, 68), bool),
        )
        # Mostly the window is as good as tracking makes it; sometimes as poor as after a sudden move.
        off = rng.normal(0, 1, (_FACES, 4)) * np.where(rng.random((_FACES, 1)) < 0.7, 1, 3.2)
        wobble = rng.normal(0, 1, (_FACES, 3, 4))
        for i, index in enumerate(np.searchsorted(self.odds, rng.random(_FACES) * 0.999999)):
            axis = CROP * np.exp(complex(0.04 * off[i, 2], 0.07 * off[i, 3]))
            image, found, known[i], shown[i] = self.augmenter.face(
                index, CROP, _MIDDLE + CROP * 0.025 * complex(*off[i, :2]), axis, rng.random() < 0.15
            )
            image, found = image[..., None], found.astype(complex)
            faces[i], points[i] = standardise(image, True), (found - _MIDDLE) / CROP
            for v, view in enumerate(_VIEWS):
                _close_up(image, found, view, axis, v == 1, wobble[i, v], windows[v, i], targets[v][i])
        for i in range(_FALSE):
            faces[_FACES + i] = standardise(self._false_face()[..., None], True)
        weight = (np.where(known, 1, 0.15) * np.where(shown[:, self.nearest], 1, 0.4)).astype(np.float32)
        out = self.models['face'](torch.from_numpy(faces))
        face = _point_losses(out[:_FACES], points, weight * self.worth)
        eye = _point_losses(
            self.models['eye'](torch.from_numpy(windows[:2]).flatten(0, 1)),
            np.concatenate(targets[:2]),
            np.concatenate([weight[:, view] for view in _VIEWS[:2]]),
        )
        mouth = _point_losses(self.models['mouth'](torch.from_numpy(windows[2])), targets[2], weight[:, MOUTH_VIEW])
        is_face = torch.from_numpy(np.r_[shown.mean(1) > 0.2, np.zeros(_FALSE)].astype(np.float32))
        seen = functional.binary_cross_entropy_with_logits(
            out[:_FACES, 2 * PRIOR_POINTS + 68 : -1], torch.from_numpy(shown).float()
        )
        return {
            'face': 100 * face[0],
            'eye': 100 * eye[0],
            'mouth': 100 * mouth[0],
            'errors': 0.3 * (face[1] + eye[1] + mouth[1]),
            'shown': 1.5 * seen,
            'is_face': functional.binary_cross_entropy_with_logits(out[:, -1], is_face),
        }


def train(work: Path, models: Path, steps: int) -> None:
    """Write ``prior.npz``, and the close-up networks as ``close_ups.npz``."""
    torch.manual_seed(2)
    trained, false_faces = networks(Atlas(work)), np.load(work / 'false_faces.npy')
    fit(trained, _Lesson(Atlas(work), false_faces, trained, np.random.default_rng(2)), steps, work / 'prior.pt')
    # The hard faces' labels are the noisiest, so they come in only for a last, gentle round.
    lesson = _Lesson(Atlas(work, hard=True), false_faces, trained, np.random.default_rng(7))
    fit(trained, lesson, steps // 6, work / 'prior_hard.pt', rate=0.003)
    write(trained, models)


def write(trained: nn.ModuleDict, models: Path) -> None:
    """Write the networks into the package's model folder."""
    save(models / 'prior.npz', nn.ModuleDict({'face': trained['face']}))
    save(models / 'close_ups.npz', nn.ModuleDict({name: trained[name] for name in ('eye', 'mouth')}))
