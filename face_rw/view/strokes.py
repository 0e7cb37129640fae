"""Smooth lines of any width. OpenCV's have whole widths, and take longer than the search for the face."""

from __future__ import annotations

import numpy as np

from face_rw.jit import inlined, kernel
from face_rw.view.identity import Colour

_FULL_COVER = 255


def links(*runs: range | list[int]) -> np.ndarray:
    """Return the (n, 2) indices of the straight pieces along some runs of points."""
    return np.array([pair for run in runs for pair in zip(run, run[1:])])


def loop(start: int, stop: int) -> list[int]:
    """Return the run from ``start`` to before ``stop``, and back to the start."""
    return [*range(start, stop), start]


@inlined
def _reached(start: complex, end: complex, reach: float, height: int, width: int) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the pixels that a piece can touch."""
    left = max(int(min(start.real, end.real) - reach + 1), 0)
    top = max(int(min(start.imag, end.imag) - reach + 1), 0)
    right = min(int(max(start.real, end.real) + reach + 1), width)
    bottom = min(int(max(start.imag, end.imag) + reach + 1), height)
    return left, top, max(right, left), max(bottom, top)


@kernel
def _stroke(canvas: np.ndarray, pieces: np.ndarray, width: float, colour: Colour, opacity: float) -> None:
    reach = width / 2 + 0.5
    # A pixel only gains what it still lacks of a piece's cover, or a line would be beaded where its pieces meet.
    covers = np.empty(canvas.shape[:2], np.uint8)
    for k in range(len(pieces)):
        left, top, right, bottom = _reached(pieces[k, 0], pieces[k, 1], reach, canvas.shape[0], canvas.shape[1])
        for y in range(top, bottom):
            for x in range(left, right):
                covers[np.uint64(y), np.uint64(x)] = 0
    for k in range(len(pieces)):
        start = pieces[k, 0]
        along = pieces[k, 1] - start
        to_share = along.conjugate() * (1 / (along.real**2 + along.imag**2 + 1e-12))
        left, top, right, bottom = _reached(start, pieces[k, 1], reach, canvas.shape[0], canvas.shape[1])
        for y in range(top, bottom):
            for x in range(left, right):
                offset = complex(x, y) - start
                gap = offset - along * min(max((offset * to_share).real, 0.0), 1.0)
                cover = int(_FULL_COVER * opacity * min(reach - np.sqrt(gap.real**2 + gap.imag**2), 1.0))
                before = np.int64(covers[np.uint64(y), np.uint64(x)])
                if cover > before:
                    covers[np.uint64(y), np.uint64(x)] = cover
                    weight = int(256 * (cover - before) / (_FULL_COVER - before) + 0.5)
                    for channel in range(3):
                        pixel = np.uint64(y), np.uint64(x), channel
                        canvas[pixel] += weight * (colour[channel] - np.int64(canvas[pixel])) + 128 >> 8


def stroke(canvas: np.ndarray, pieces: np.ndarray, width: float, colour: Colour, opacity: float = 1.0) -> None:
    """Draw lines with round caps between (n, 2) finite complex ends, on a BGR image. Equal ends make a dot."""
    _stroke(canvas, pieces, float(width), colour, float(opacity))
