"""Fits the maps that take out of the tracker's descriptor what all faces share."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from face_rw import extract_faces
from face_rw.nn.network import FORMAT_VERSION
from face_rw.tracking.descriptor import BLOCK, BLOCKS, describe
from training.job import Job

# Pixels between the outer eye corners, as in the pipeline's crop.
_EYE_SPAN = 70
# Directions in which faces hardly differ are mostly noise: this share of the mean variance is added to each.
_SHRINKAGE = 0.3
_SIZE = BLOCK * BLOCK
_NO_WHITENING = np.tile(np.eye(_SIZE, dtype=np.float32), (BLOCKS * BLOCKS, 1, 1))


def _plain_blocks(paths: list[Path]) -> Iterator[np.ndarray]:
    """Give the blocks, not yet whitened, of each photo's largest face: sharp, and as a small face would have them."""
    for path in paths:
        photo = cv2.imread(str(path))
        for face in extract_faces(photo, 1, min_face_size=min(photo.shape[:2]) / 6):
            points = face.landmarks @ (1, 1j)
            zoom = _EYE_SPAN / abs(points[45] - points[36])
            crop = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            for each in crop, cv2.GaussianBlur(crop, (0, 0), 2):
                yield describe(each, points * zoom, np.ones(len(points)), whitening=_NO_WHITENING).blocks


def _whitening(samples: np.ndarray) -> np.ndarray:
    """Return the map that drops the mean's direction from (n, 25) samples, and evens out the others."""
    mean = samples.mean(0)
    projection = np.eye(_SIZE) - np.outer(mean, mean) / (mean @ mean)
    variances, axes = np.linalg.eigh(projection @ (samples.T @ samples / len(samples)) @ projection)
    return projection @ axes / np.sqrt(variances + _SHRINKAGE * variances.mean())


def write_stand_ins(head: np.ndarray, models: Path) -> None:
    """Write what the extractor's descriptor reads, where it is not there yet. ``head`` is a (68, 3) mean in metres.

    The real ``head.npz`` and ``descriptor.npz`` are made of faces that the extractor finds, so it must run before them.
    """
    for name, arrays in (('head', {'mean': head.T}), ('descriptor', {'whitening': _NO_WHITENING})):
        if not (models / f'{name}.npz').exists():
            np.savez(models / f'{name}.npz', format_version=FORMAT_VERSION, **arrays)


def train(job: Job) -> None:
    """Write ``descriptor.npz`` from the photos with room round the face."""
    paths = sorted(path for folder in ('fairface_wide', 'congress') for path in (job.data / folder).rglob('*.jpg'))
    blocks = np.array(list(_plain_blocks(paths)), float).transpose(1, 0, 2)
    whitening = np.array([_whitening(samples) for samples in blocks], np.float32)
    np.savez_compressed(job.models / 'descriptor.npz', format_version=FORMAT_VERSION, whitening=whitening)
