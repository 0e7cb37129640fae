"""A face as the image pipeline gives it and the shape features take it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.mask import Mask
from face_rw.core.polygons import fill_outline, segments
from face_rw.core.scheme import PARTS

#: A point or part whose confidence is below this counts as hidden.
HIDDEN = 0.3
# A contour with a point farther out than this, or with a NaN, is not painted.
_MAX_COORDINATE = 1e9
_LABELS_BACK_TO_FRONT = [
    (name, PARTS.index(name) + 1)
    for name in ('outline', 'nose', 'right_brow', 'left_brow', 'right_eye', 'left_eye', 'mouth')
]


@dataclass(frozen=True, eq=False)
class Part:
    """One of a face's seven parts.

    ``contour`` is (n, 2) pixels, closed and clockwise on the screen, with a fixed count and start.
    It is the whole part's, also where that is covered.
    ``confidence``, from 0 to 1, falls when the part is covered or out of the image.
    ``mask`` holds what is in view; without one, that is taken to be all inside the contour.
    """

    contour: np.ndarray
    confidence: float
    mask: Mask | None = None

    def full_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return a boolean (height, width) mask of the part's pixels that are in view.

        For the outline that is the whole visible face, up to the hairline.
        """
        pixels = np.zeros(shape[:2], np.uint8)
        self.paint(pixels, 1)
        return pixels.view(bool)

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the part's pixels of a (height, width) array to a value."""
        if self.mask:
            self.mask.paint(canvas, value)
        elif (np.abs(self.contour) < _MAX_COORDINATE).all():
            fill_outline(canvas, segments(self.contour, np.roll(self.contour, 1, 0)), value)


class Appearance(NamedTuple):
    """What the networks read from a face's pixels, beyond its points.

    Directions are in the optical frame of a camera aimed at the face: x right, y down, z away from the camera.
    """

    rotation: np.ndarray  #: (3, 3), from the frame of a head that faces the camera upright
    expression: np.ndarray  #: (len(scheme.EXPRESSIONS),) weights from 0 to 1, both sides of the face together
    gaze: np.ndarray  #: (2, 3) unit vectors along which the right and the left eye look; (0, 0, -1) is at the camera
    eye_closure: np.ndarray  #: (2,) right and left, from 0 (open) to 1 (shut)


@dataclass(frozen=True, eq=False)
class Face:
    """A face in an image. Left and right are the subject's; pixel centres lie at integers."""

    id: int
    confidence: float
    landmarks: np.ndarray  #: (68, 2) pixels, in iBUG order
    landmark_confidence: np.ndarray  #: (68,) from 0 to 1
    pupils: np.ndarray  #: (2, 2) pixels: right, left
    parts: dict[str, Part]
    appearance: Appearance | None = None


def _area(face: Face) -> float:
    return cv2.contourArea(face.parts['outline'].contour.astype(np.float32))


def label_image(faces: list[Face], shape: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 (height, width) image with the label of the part that each pixel shows.

    The labels are 1 for the rest of the face, 2 and 3 for the right and left brow, 4 and 5 for the right and left eye,
    6 for the nose and 7 for the mouth. The background, and whatever covers a face, is 0.

    Parameters
    ----------
    faces
        The faces of one image. Where two overlap, the larger is in front.
    shape
        That image's shape.
    """
    labels = np.zeros(shape[:2], np.uint8)
    for face in sorted(faces, key=_area) if len(faces) > 1 else faces:
        for name, label in _LABELS_BACK_TO_FRONT:
            part = face.parts[name]
            # Behind a mask the whole jaw is hidden, yet the rest of the face shows.
            if part.mask or part.confidence >= HIDDEN:
                part.paint(labels, label)
    return labels
