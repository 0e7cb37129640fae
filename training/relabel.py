"""Lets an earlier round's network label the photos that the teacher could not: profiles, mostly."""

from __future__ import annotations

import cv2
import numpy as np
import torch

from face_rw.image.layout import CROP, FACE_OUTPUTS, MIRROR
from training.head_model import yaw_and_pitch
from training.image import load_round
from training.job import Job
from training.networks import Network
from training.photos import Photos
from training.views import standardised

# Degrees of yaw: the teacher's, from which a photo is tried; ours, from which we are believed over the teacher.
_TRIED_YAW = 40
_BELIEVED_YAW = 56
# A label is kept while the views' points lie within this share of the window from their mean, and it is surely a face.
_MAX_DISAGREEMENT = 0.011
_MIN_LOGIT = 2.0
_VIEWS = (
    (1.0, False),
    (1.0, True),
    (0.93 + 0.07j, False),
    (0.93 - 0.07j, True),
    (1.07 - 0.07j, False),
    (1.07 + 0.07j, True),
)


@torch.no_grad()
def _read(
    network: Network, photos: list[np.ndarray], centres: np.ndarray, axes: np.ndarray, mirrored: bool
) -> dict[str, np.ndarray]:
    """Return the points, windows, rotations and logits that the network reads through a window of each photo."""
    sign, crops = -1 if mirrored else 1, []
    for photo, centre, axis in zip(photos, centres, axes):
        across, down = sign * axis / CROP, 1j * axis / CROP
        corner = centre - (across + down) * (CROP - 1) / 2
        matrix = np.array([[across.real, down.real, corner.real], [across.imag, down.imag, corner.imag]])
        crops.append(
            cv2.warpAffine(
                photo, matrix, (CROP, CROP), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
            )
        )
    levels = torch.from_numpy(np.array(crops)).to(next(network.parameters()).device)
    rows = network(standardised(levels.float()))[0].double().cpu().numpy()
    out = {name: rows[:, run] for name, run in FACE_OUTPUTS.items()}
    points = out['points'].reshape(len(rows), -1, 2)[:, MIRROR if mirrored else slice(None)] @ [sign, 1j]
    rotations = out['rotation'].reshape(-1, 3, 3) * np.outer([sign, 1, 1], [sign, 1, 1])
    level = (rotations[:, 0] + 1j * rotations[:, 1]) * (axes / np.abs(axes))[:, None]
    window = centres + axes * (out['window'][:, :2] @ [sign, 1j]), axes * np.exp(out['window'][:, 2:] @ [1, sign * 1j])
    return {
        'points': centres[:, None] + axes[:, None] * points,
        'window': np.stack(window, 1),
        'rotation': np.stack([level.real, level.imag, rotations[:, 2]], 1),
        'logit': out['face'][:, 0],
    }


def _label(network: Network, photos: list[np.ndarray], whole: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mean labels over several views of each photo's middle face, and how far the views disagree."""
    sizes = np.array([photo.shape[:2] for photo in photos])
    window = np.stack([sizes @ [0.48j, 0.5], sizes.max(1) * np.where(whole, 0.6, 1.12) + 0j], 1)
    for mirrored in (False, True, False):
        window = _read(network, photos, *window.T, mirrored)['window']
    views = [_read(network, photos, window[:, 0], window[:, 1] * change, mirrored) for change, mirrored in _VIEWS]
    labels = {name: np.mean([view[name] for view in views], 0) for name in views[0]}
    before, _, after = np.linalg.svd(labels['rotation'])
    gaps = np.mean([np.abs(view['points'] - labels['points'])[:, 17:68].mean(1) for view in views], 0)
    return {**labels, 'rotation': before @ after, 'disagreement': gaps / np.abs(window[:, 1])}


def relabel(job: Job, number: int) -> None:
    """Write ``relabelled.npz``, by a round's network."""
    photos, network = Photos(job.work), load_round(job.work, number)['thorough_face'].to(job.device)
    index, whole = np.nonzero(~photos.sound | (np.abs(photos.yaw) > _TRIED_YAW))[0], photos.labels['whole']
    batches = [
        _label(network, [photos.pictures[k] for k in rows], whole[rows])
        for rows in np.array_split(index, len(index) // 128 + 1)
    ]
    labels = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    yaw = np.abs([yaw_and_pitch(rotation)[0] for rotation in labels['rotation']])
    kept = (
        (labels['disagreement'] < _MAX_DISAGREEMENT)
        & (labels['logit'] > _MIN_LOGIT)
        & (np.linalg.det(labels['rotation']) > 0)
    )
    kept &= ~photos.sound[index] | (yaw > _BELIEVED_YAW)
    labels |= {'index': index, 'worth': np.where(yaw > 70, 2.0, 1.0)}
    np.savez(job.work / 'relabelled.npz', **{name: values[kept] for name, values in labels.items()})
    print(f'{kept.sum()} of {len(index)} photos relabelled, {(kept & (yaw > 70)).sum()} of them past 70°', flush=True)
