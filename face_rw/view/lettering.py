"""Labels that can be read on any ground. Each is rendered once, and then pasted."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from face_rw.jit import kernel
from face_rw.view.identity import GROUND, WHITE, Colour, colour_of

_FONT = cv2.FONT_HERSHEY_SIMPLEX
# A label is rendered this many pixels high and then shrunk, since OpenCV's small letters are ragged.
_RENDERED = 96
_FONT_SCALE = 2.3
_THICKNESS = 7
_BASELINE = 72
_PADDING = 24
_CORNER = 22


def _cell(text: str, ink: Colour, ground: Colour) -> np.ndarray:
    (width, _), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, _THICKNESS)
    cell = np.full((_RENDERED, width + 2 * _PADDING, 3), ground, np.uint8)
    cv2.putText(cell, text, (_PADDING, _BASELINE), _FONT, _FONT_SCALE, ink, _THICKNESS, cv2.LINE_AA)
    return cell


def _rounded(cells: list[np.ndarray], height: int) -> np.ndarray:
    """Return cells side by side as a BGRA label with round corners."""
    pixels = np.hstack(cells)
    alpha = np.zeros(pixels.shape[:2], np.uint8)
    far_corner = pixels.shape[1] - _CORNER, _RENDERED - _CORNER
    for thickness in (2 * _CORNER, cv2.FILLED):
        cv2.rectangle(alpha, (_CORNER, _CORNER), far_corner, (255,), thickness)
    size = round(pixels.shape[1] * height / _RENDERED), height
    return cv2.resize(np.dstack([pixels, alpha]), size, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=256)
def person_label(number: int, caption: str, height: int) -> np.ndarray:
    """Return (height, width, 4) BGRA: a person's number on their colour, and then a caption, if any."""
    cells = [_cell(str(number), GROUND, colour_of(number))]
    if caption:
        cells.append(_cell(caption, WHITE, GROUND))
    return _rounded(cells, height)


@lru_cache(maxsize=16)
def plain_label(text: str, ink: Colour, height: int) -> np.ndarray:
    """Return (height, width, 4) BGRA: some text on the dark ground."""
    return _rounded([_cell(text, ink, GROUND)], height)


@kernel
def paste(canvas: np.ndarray, label: np.ndarray, left: int, top: int) -> None:
    """Lay a BGRA label on a BGR image, as far as it fits."""
    for y in range(max(top, 0), min(top + label.shape[0], canvas.shape[0])):
        for x in range(max(left, 0), min(left + label.shape[1], canvas.shape[1])):
            alpha = np.int64(label[y - top, x - left, 3])
            for channel in range(3):
                blend = alpha * label[y - top, x - left, channel] + (255 - alpha) * canvas[y, x, channel]
                canvas[y, x, channel] = blend // 255
