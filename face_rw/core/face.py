"""A face as the image pipeline gives it and the shape features take it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core.mask import Mask
from face_rw.core.scheme import PARTS

#: A point or part whose confidence is below this counts as hidden.
HIDDEN = 0.3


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
            return
        left, top = np.maximum(np.ceil(self.contour.min(0)), 0).astype(int)
        right, bottom = np.minimum(np.floor(self.contour.max(0)) + 1, canvas.shape[::-1]).astype(int)
        if right <= left or bottom <= top:
            return
        # OpenCV's polygons include every pixel that an edge touches, which swells a thin part. So count crossings.
        (x0, y0), (x1, y1) = self.contour.T, np.roll(self.contour, -1, 0).T
        rows = np.arange(top, bottom)[:, None]
        row, edge = np.nonzero((y0 <= rows) != (y1 <= rows))
        x = x0[edge] + (row + top - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
        np.bitwise_xor.at(crossings, (row, np.clip(np.ceil(x) - left, 0, right - left).astype(int)), 1)
        canvas[top:bottom, left:right][np.bitwise_xor.accumulate(crossings, 1)[:, :-1].view(bool)] = value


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
    """Return a uint8 (height, width) image of part labels. What is not seen is left out."""
    labels = np.zeros(shape[:2], np.uint8)
    # The larger face is the nearer, and is painted last.
    for face in sorted(faces, key=_area) if len(faces) > 1 else faces:
        for name in ('outline', 'nose', 'right_brow', 'left_brow', 'right_eye', 'left_eye', 'mouth'):
            # Behind a mask the whole jaw is hidden, yet the rest of the face shows.
            if face.parts[name].mask or face.parts[name].confidence >= HIDDEN:
                face.parts[name].paint(labels, PARTS.index(name) + 1)
    return labels
