"""Draws faces in the paper's colours."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.face import HIDDEN, Face
from face_rw.core.polygons import segments
from face_rw.image.sampling import Picture
from face_rw.jit import kernel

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
_WHITE = 255, 255, 255
_SEED_COLOUR = 0, 0, 255
_WON_COLOUR = 255, 0, 0
# A landmark's dot is this many lines wide, and a pixel more.
_DOT = 1.2
# A line is a pixel wide for each this many pixels of its face's height.
_FACE_PER_LINE = 170
# Viewers shrink a picture to a panel about this wide by dropping pixels, which breaks a thin line into specks.
_PANEL = 640
# A line is widened to survive that, but only while its face stays this many lines high.
_MIN_FACE_PER_LINE = 30


def canvas_of(picture: Picture, step: int = 1) -> np.ndarray:
    """Return a BGR copy of a picture, or of every ``step``-th pixel of it. ``step`` is odd."""
    if step > 1 and isinstance(picture, np.ndarray):
        pixels = cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST)
    else:
        pixels = picture[::step, ::step]
    if pixels.shape[2:] != (3,):
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return pixels.copy()


@kernel
def _stroke(canvas: np.ndarray, pieces: np.ndarray, step: int, width: float, colour: tuple[int, int, int]) -> None:
    """Draw smooth lines with round caps between (n, 2) complex ends. OpenCV takes longer than the face's search."""
    reach = width / 2 + 0.5
    for k in range(len(pieces)):
        start, end = pieces[k, 0] * (1 / step), pieces[k, 1] * (1 / step)
        along = end - start
        to_share = along.conjugate() * (1 / (along.real**2 + along.imag**2 + 1e-12))
        left, right = int(min(start.real, end.real) - reach + 1), int(max(start.real, end.real) + reach + 1)
        top, bottom = int(min(start.imag, end.imag) - reach + 1), int(max(start.imag, end.imag) + reach + 1)
        for y in range(max(top, 0), min(bottom, canvas.shape[0])):
            for x in range(max(left, 0), min(right, canvas.shape[1])):
                offset = complex(x, y) - start
                gap = offset - along * min(max((offset * to_share).real, 0.0), 1.0)
                cover = int(256 * min(max(reach - np.sqrt(gap.real**2 + gap.imag**2), 0.0), 1.0))
                for channel in range(3):
                    level = np.int64(canvas[np.uint64(y), np.uint64(x), channel])
                    canvas[np.uint64(y), np.uint64(x), channel] = level + (cover * (colour[channel] - level) >> 8)


def draw_parts(canvas: np.ndarray, faces: list[Face], step: int = 1, names: dict[int, str] | None = None) -> np.ndarray:
    """Draw each face's id, the edges of its masks and the landmarks that are in view on a BGR image, and return it.

    ``step`` is the one that the canvas was made with. ``names`` are written in place of the ids.
    """
    for face in faces:
        left, top, _, height = (side // step for side in cv2.boundingRect(face.parts['outline'].contour.astype('i4')))
        visible = min(round(max(canvas.shape) / _PANEL), height // _MIN_FACE_PER_LINE)
        weight = max(round(height / _FACE_PER_LINE), visible, 1)
        for name, part in face.parts.items():
            if part.mask:
                _stroke(canvas, part.mask.edge(), step, float(weight), COLOURS[name])
            elif part.confidence >= HIDDEN:
                _stroke(canvas, segments(part.contour, np.roll(part.contour, 1, 0)), step, float(weight), COLOURS[name])
        seen = face.landmarks[face.landmark_confidence >= HIDDEN]
        _stroke(canvas, segments(seen, seen), step, _DOT * weight + 1, _WHITE)
        name = names[face.id] if names else str(face.id)
        cv2.putText(canvas, name, (left, top), cv2.FONT_HERSHEY_SIMPLEX, 0.45 * weight, _WHITE, weight)
    return canvas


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
