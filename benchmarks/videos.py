"""Scripted videos, in which faces appear at known places and times."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

import face_rw
from benchmarks import datasets, peers
from benchmarks.datasets import Labelled
from benchmarks.found import Found, box_size, of_face

RATE = 30
#: Seconds after which a face counts as never found.
PATIENCE = 6


@cache
def talking_faces(data: Path, count: int) -> list[Labelled]:
    """Return a square round the face of each of the first GRID clips, with the Landmarker's points."""
    frames = [datasets.clip(path)[10] for path in datasets.files(data, 'grid/*.mpg')[:count]]
    marks = [peers.landmarker(data)(frame)[0].landmarks for frame in frames]
    return [datasets.square(frame, z, round(1.8 * box_size(z)), 256) for frame, z in zip(frames, marks)]


class Stage:
    """A grey scene of some (width, height) that is filmed at ``RATE``."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._scene, self._frames = np.full((size[1], size[0], 3), 120, np.uint8), 0

    def place(self, face: Labelled, where: tuple[float, float]) -> np.ndarray:
        """Put a photo at a share of the way across and down, and return its (68, 2) points in the scene."""
        height, width = face.photo.shape[:2]
        left, top = np.round(np.subtract(self._scene.shape[1::-1], (width, height)) * where).astype(int)
        self._scene = self._scene.copy()
        self._scene[top : top + height, left : left + width] = face.photo
        return face.points + [left, top]

    def _step(self, extractor: face_rw.FaceExtractor) -> list[Found]:
        self._frames += 1
        return [of_face(face) for face in extractor.process(self._scene, self._frames / RATE)]

    def run(self, extractor: face_rw.FaceExtractor, seconds: float) -> list[list[Found]]:
        """Return the faces of each frame for so long."""
        return [self._step(extractor) for _ in range(round(seconds * RATE))]

    def wait(self, extractor: face_rw.FaceExtractor, until: Callable[[list[Found]], object]) -> float:
        """Return the seconds until something holds of a frame's faces, that frame included; or infinity."""
        return next((k / RATE for k in range(1, PATIENCE * RATE + 1) if until(self._step(extractor))), math.inf)
