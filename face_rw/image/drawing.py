"""Draws faces in the paper's colours."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.face import HIDDEN, Face
from face_rw.image.sampling import Picture

#: BGR.
COLOURS = {
    'outline': (255, 90, 0),
    'right_brow': (0, 0, 150),
    'left_brow': (130, 60, 190),
    'right_eye': (0, 0, 255),
    'left_eye': (200, 150, 255),
    'nose': (0, 235, 255),
    'mouth': (0, 210, 0),
}
_WHITE, _SEED, _REACHED = (255, 255, 255), (0, 0, 255), (255, 0, 0)
# OpenCV takes sub-pixel places as integers with this many more bits.
_SHIFT = 4
# A line is a pixel wide for every so many of its face's height. Viewers shrink a large picture to a panel by dropping
# pixels, which breaks a thin line into specks, so it is also a pixel for each panel's width of the picture, as far as
# that leaves a small face to be seen.
_FACE_PER_LINE, _PANEL, _LEAST_FACE_PER_LINE = 170, 640, 30


def canvas_of(picture: Picture, step: int = 1) -> np.ndarray:
    """Return a BGR copy of a picture, or of every so many of its pixels. ``step`` is odd."""
    if step > 1 and isinstance(picture, np.ndarray):
        pixels = cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST)
    else:
        pixels = picture[::step, ::step]
    if pixels.shape[2:] != (3,):
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return pixels.copy()


def _fixed_point(pixels: np.ndarray, step: int) -> np.ndarray:
    return (pixels * ((1 << _SHIFT) / step) + 0.5).astype(np.int32)


def draw_parts(canvas: np.ndarray, faces: list[Face], step: int = 1, names: dict[int, str] | None = None) -> np.ndarray:
    """Draw each face's id, the edges of its masks and the landmarks that are in view on a BGR image, and return it.

    ``step`` is the one that the canvas was made with. ``names`` are written in place of the ids.
    """
    for face in faces:
        left, top, _, height = (side // step for side in cv2.boundingRect(face.parts['outline'].contour.astype('i4')))
        visible = min(round(max(canvas.shape) / _PANEL), height // _LEAST_FACE_PER_LINE)
        weight = max(round(height / _FACE_PER_LINE), visible, 1)
        for name, part in face.parts.items():
            edges = part.mask.edges() if part.mask else [part.contour] * (part.confidence >= HIDDEN)
            lines = [_fixed_point(edge, step) for edge in edges]
            cv2.polylines(canvas, lines, True, COLOURS[name], weight, cv2.LINE_AA, _SHIFT)
        for centre in _fixed_point(face.landmarks[face.landmark_confidence >= HIDDEN], step).tolist():
            cv2.circle(canvas, centre, 9 * weight, _WHITE, -1, cv2.LINE_AA, _SHIFT)
        name = names[face.id] if names else str(face.id)
        cv2.putText(canvas, name, (left, top), cv2.FONT_HERSHEY_SIMPLEX, 0.45 * weight, _WHITE, weight)
    return canvas


def draw_walk(canvas: np.ndarray, faces: list[Face], step: int = 1) -> np.ndarray:
    """Draw in red each part's seeds that a walk can come to, in blue the pixels that they won, and return the image."""
    for mask in (part.mask for face in faces for part in face.parts.values() if part.mask):
        inside, open_ = mask.logits > 0, ~mask.seeds
        touched = cv2.dilate(open_.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        frame = {name: getattr(mask, name) / step for name in ('origin', 'across', 'down')}
        for cells, colour in ((inside & open_, _REACHED), (inside & mask.seeds & touched, _SEED)):
            own = np.zeros(canvas.shape[:2], np.uint8)
            mask._replace(logits=cells - np.float32(0.5), **frame).paint(own, 1)
            left, top, width, height = cv2.boundingRect(own)
            box = np.s_[top : top + height, left : left + width]
            canvas[box][own[box].view(bool)] = colour
    return canvas
