"""Ways to make a labelled face harder."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.found import eye_distance
from face_rw.core.scheme import PART_POINTS


def noisy(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Return an image as uint8, with Gaussian noise."""
    return np.clip(image + rng.normal(0.5, sigma, image.shape), 0, 255).astype(np.uint8)


def rolled(face: Labelled, degrees: float) -> Labelled:
    """Return a face turned anticlockwise about its photo's middle."""
    size = face.photo.shape[1::-1]
    matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), degrees, 1)
    return Labelled(cv2.warpAffine(face.photo, matrix, size), face.points @ matrix[:, :2].T + matrix[:, 2])


def resized(face: Labelled, width: float) -> Labelled:
    """Return a square photo shrunk until the face, from point 0 to point 16, is so many pixels wide."""
    side = round(len(face.photo) * width / np.linalg.norm(face.points[16] - face.points[0]))
    photo = cv2.resize(face.photo, (side, side), interpolation=cv2.INTER_AREA)
    return Labelled(photo, (face.points + 0.5) * side / len(face.photo) - 0.5)


def _far_off(face: Labelled, width: float) -> Labelled:
    small, canvas = resized(face, width), np.full((240, 320, 3), 110, np.uint8)
    canvas[: len(small.photo), : len(small.photo)] = small.photo[:240, :320]
    return Labelled(canvas, small.points)


def covered(face: Labelled, part: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a photo with a flat hand of the face's own skin colour over a part, and the hand's mask.

    It is drawn in another way than the hands of training.
    """
    photo, points = face
    unit, centre = eye_distance(points), points[PART_POINTS[part]].mean(0)
    away = (centre - points[29]) @ [1, 1j] + 1e-3j
    y, x = np.indices(photo.shape[:2])
    z = (x - centre[0] + 1j * (y - centre[1])) / (unit * away / abs(away) * np.exp(1j * rng.normal(0, 0.5)))
    fingers = np.abs(np.cos(z.imag * np.pi / 0.2 + np.pi / 2))
    mask = (np.abs(z.imag) < 0.4) & (z.real > -0.3 - 0.08 * fingers + 0.5 * z.imag**2)
    column, row = np.clip(points[29].astype(int), 3, 252)
    skin = photo[row - 3 : row + 4, column - 3 : column + 4].mean((0, 1)) * rng.uniform(0.75, 1.05)
    hand = noisy(skin * np.where(z.real < 0.6, 0.55 + 0.45 * fingers**0.4, 0.95)[..., None], 3, rng)
    return np.where(mask[..., None], hand, photo), mask


@cache
def hard_sets(data: Path) -> dict[str, list[Labelled]]:
    """Return every second face of 300-W common under each condition."""
    rng, faces = np.random.default_rng(0), datasets.common_300w(data)[::2]
    shadow = 0.15 + 0.85 / (1 + np.exp(-(np.arange(256) - 128) / 8))[:, None]
    return {
        'As they are': faces,
        'Grey': [Labelled(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)[..., None].repeat(3, 2), z) for photo, z in faces],
        'Dim: an eighth of the light, noise σ = 3': [Labelled(noisy(photo / 8, 3, rng), z) for photo, z in faces],
        'Side light: one half at 15 %': [Labelled(noisy(photo * shadow, 2, rng), z) for photo, z in faces],
        '60 px wide, in 320×240': [_far_off(face, 60) for face in faces],
        '40 px wide, in 320×240': [_far_off(face, 40) for face in faces],
        'Roll of 30°': [rolled(face, rng.choice([-30, 30])) for face in faces],
        'Roll of 45°': [rolled(face, rng.choice([-45, 45])) for face in faces],
        'A drawn hand over the mouth': [Labelled(covered(face, 'mouth', rng)[0], face.points) for face in faces],
    }
