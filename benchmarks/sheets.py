"""Contact sheets of the faces that a section got wrong. Most sets forbid publishing them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import datasets, options
from benchmarks.found import Found
from face_rw.core.face import HIDDEN

_TILE, _COLUMNS, _MOST = 200, 8, 48
_GREEN, _RED, _BLUE, _YELLOW = (0, 255, 0), (0, 0, 255), (255, 120, 0), (0, 255, 255)


class Failure(NamedTuple):
    """One tile."""

    photo: np.ndarray | Path
    caption: str = ''
    found: Found | None = None  #: its points are green, and red where they are called hidden
    truth: np.ndarray | None = None  #: (n, 2) labelled points or a box's corners, in yellow; the tile is cut round them


def tinted(photo: np.ndarray, guess: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return a photo that is red where a boolean mask has too much, and blue where it has too little."""
    picture = photo.copy()
    for wrong, colour in ((guess & ~truth, _RED), (truth & ~guess, _BLUE)):
        picture[wrong] = picture[wrong] // 2 + np.array(colour) // 2
    return picture


def _tile(failure: Failure) -> np.ndarray:
    photo = datasets.photo(failure.photo) if isinstance(failure.photo, Path) else failure.photo
    whole = failure.truth is None
    subject = np.array([(0, 0), photo.shape[1::-1]]) if whole else failure.truth
    side = round(np.ptp(subject, axis=0).max() * (1 if whole else 1.7))
    tile, placed = datasets.square(photo, subject, side, _TILE)
    marks = [] if whole else [(point, _YELLOW) for point in placed]
    if failure.found:
        points = (failure.found.landmarks - subject[0]) * _TILE / side + placed[0]
        marks += [(point, _GREEN if sure >= HIDDEN else _RED) for point, sure in zip(points, failure.found.confidence)]
    for point, colour in marks:
        cv2.circle(tile, np.round(16 * point).astype(int).tolist(), 16, colour, -1, cv2.LINE_AA, 4)
    tile[:16] //= 3
    return cv2.putText(tile, failure.caption, (2, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255), 1, cv2.LINE_AA)


def write(name: str, failures: Iterable[Failure]) -> None:
    """Write the first failures as ``name``.png, if sheets were asked for. If not, a generator is never run."""
    if options.failures is None:
        return
    options.failures.mkdir(parents=True, exist_ok=True)
    tiles = [_tile(failure) for failure in itertools.islice(failures, _MOST)]
    sheet = np.zeros((max(-(-len(tiles) // _COLUMNS), 1) * _TILE, _COLUMNS * _TILE, 3), np.uint8)
    for k, tile in enumerate(tiles):
        top, left = _TILE * np.array(divmod(k, _COLUMNS))
        sheet[top : top + _TILE, left : left + _TILE] = tile
    (options.failures / f'{name}.png').write_bytes(cv2.imencode('.png', sheet)[1].tobytes())
