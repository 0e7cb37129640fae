"""A picture to draw on, and the random walks drawn on it."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.face import Face
from face_rw.image.sampling import Picture

_SEED_COLOUR = 0, 0, 255
_WON_COLOUR = 255, 0, 0


def canvas_of(picture: Picture, step: int = 1) -> np.ndarray:
    """Return a BGR copy of a picture, or of every ``step``-th pixel of it. ``step`` is odd."""
    if step > 1 and isinstance(picture, np.ndarray):
        pixels = cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST)
    else:
        pixels = picture[::step, ::step]
    if pixels.shape[2:] != (3,):
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return pixels.copy()


def draw_walk(canvas: np.ndarray, faces: list[Face], step: int = 1) -> np.ndarray:
    """Draw in red each part's seeds that a walk can come to, in blue the pixels that they won, and return the image."""
    for mask in (part.mask for face in faces for part in face.parts.values() if part.mask):
        inside = mask.logits > 0
        undecided = ~mask.seeds
        touched = cv2.dilate(undecided.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        frame = {name: getattr(mask, name) / step for name in ('origin', 'across', 'down')}
        for cells, colour in ((inside & undecided, _WON_COLOUR), (inside & mask.seeds & touched, _SEED_COLOUR)):
            own = np.zeros(canvas.shape[:2], np.uint8)
            mask._replace(logits=cells - np.float32(0.5), **frame).paint(own, 1)
            left, top, width, height = cv2.boundingRect(own)
            box = np.s_[top : top + height, left : left + width]
            canvas[box][own[box].view(bool)] = colour
    return canvas
