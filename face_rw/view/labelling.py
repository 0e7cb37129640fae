"""Puts each person's label above their face, where it hides no other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.view.lettering import paste, person_label

#: Viewers shrink a picture to a panel about this many pixels wide, which lines and labels must survive.
PANEL = 520
# A label's height in pixels, in a panel: a share of its face's height, between two bounds.
_LABEL_SHARE = 1 / 6
_MIN_HEIGHT = 14
_MAX_HEIGHT = 22
# Heights are multiples of this, so that a label does not breathe with its face.
_HEIGHT_STEP = 4


class Box(NamedTuple):
    """Pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: np.ndarray) -> Box:
        """Return the box of (n,) complex pixels."""
        return cls(points.real.min(), points.imag.min(), points.real.max(), points.imag.max())

    def meets(self, other: Box) -> bool:
        """Return whether two boxes overlap."""
        side_by_side = self.left >= other.right or other.left >= self.right
        return not (side_by_side or self.top >= other.bottom or other.top >= self.bottom)


class Tag(NamedTuple):
    """What is to be said of a person, and where their face is."""

    number: int
    caption: str
    face: Box


def _height(canvas: np.ndarray, face: Box) -> int:
    shrink = max(max(canvas.shape) / PANEL, 1)
    height = min(max(_LABEL_SHARE * (face.bottom - face.top), _MIN_HEIGHT * shrink), _MAX_HEIGHT * shrink)
    return _MIN_HEIGHT + _HEIGHT_STEP * round((height - _MIN_HEIGHT) / _HEIGHT_STEP)


def _place(canvas: np.ndarray, label: np.ndarray, face: Box) -> Box:
    """Return a label's box: above its face, or under one at the picture's upper edge, and always in the picture."""
    height, width, _ = label.shape
    gap = height / 3
    top = face.top - gap - height if face.top >= height else face.bottom + gap
    top = max(min(top, canvas.shape[0] - height), 0)
    left = max(min((face.left + face.right - width) / 2, canvas.shape[1] - width), 0)
    return Box(left, top, left + width, top + height)


def draw_labels(canvas: np.ndarray, tags: list[Tag]) -> None:
    """Draw labels on a BGR image. One whose caption would hide a face or an earlier label has only its number."""
    taken: list[Box] = []
    for tag in tags:
        others = [*taken, *(other.face for other in tags if other is not tag)]
        for caption in (tag.caption, ''):
            label = person_label(tag.number, caption, _height(canvas, tag.face))
            box = _place(canvas, label, tag.face)
            if not any(box.meets(other) for other in others):
                break
        paste(canvas, label, round(box.left), round(box.top))
        taken.append(box)
