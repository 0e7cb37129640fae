"""Scripted videos, in which faces appear at known places and times."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np

import face_rw
from benchmarks import changes, datasets, peers
from benchmarks.datasets import Labelled
from benchmarks.found import Found, box_size, of_face

RATE = 30
#: Seconds after which a face counts as never found.
PATIENCE = 6
# Grey levels. A search that follows change would look too good in a scene that has none.
_SENSOR_NOISE = 2


@cache
def talking_faces(data: Path, count: int) -> list[Labelled]:
    """Return a square round the face of each of the first GRID clips, with the Landmarker's points."""
    frames = [datasets.clip(path)[10] for path in datasets.files(data, 'grid/*.mpg')[:count]]
    marks = [peers.landmarker(data)(frame)[0].landmarks for frame in frames]
    return [datasets.square(frame, z, round(1.8 * box_size(z)), 256) for frame, z in zip(frames, marks)]


@cache
def _room(data: Path, size: tuple[int, int]) -> list[np.ndarray]:
    """Return a few takes of one room, each with its own sensor noise."""
    room, rng = cv2.resize(datasets.photo(datasets.rooms(data)[0]), size), np.random.default_rng(4)
    return [changes.noisy(room, _SENSOR_NOISE, rng) for _ in range(5)]


class Stage:
    """A room that is filmed at ``RATE`` and some (width, height). It slides by ``pan`` pixels a frame."""

    def __init__(self, data: Path, size: tuple[int, int], pan: int = 0) -> None:
        self._takes = _room(data, size)
        self._size = size
        self._pan = pan
        self._frames = 0
        self._pipeline = face_rw.Pipeline()
        self._photos: list[tuple[int, int, np.ndarray]] = []

    def place(self, face: Labelled, where: tuple[float, float]) -> np.ndarray:
        """Put a photo at a share of the way across and down, and return its (68, 2) points in the frame."""
        left, top = np.round(np.subtract(self._size, face.photo.shape[1::-1]) * where).astype(int)
        self._photos.append((left, top, face.photo))
        return face.points + [left, top]

    def _step(self) -> list[Found]:
        self._frames += 1
        frame = np.roll(self._takes[self._frames % len(self._takes)], self._frames * self._pan, 1)
        for left, top, photo in self._photos:
            frame[top : top + photo.shape[0], left : left + photo.shape[1]] = photo
        return [of_face(person.face) for person in self._pipeline.process(frame, self._frames / RATE)]

    def run(self, seconds: float) -> list[list[Found]]:
        """Return the faces of each frame for so long."""
        return [self._step() for _ in range(round(seconds * RATE))]

    def wait(self, until: Callable[[list[Found]], object]) -> float:
        """Return the seconds until something holds of a frame's faces, that frame included; or infinity."""
        return next((k / RATE for k in range(1, PATIENCE * RATE + 1) if until(self._step())), math.inf)
