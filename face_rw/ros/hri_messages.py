"""Writes the messages of hri_msgs 2 as serialised bytes."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import HIDDEN, Face
from face_rw.core.head import Head
from face_rw.core.window import Window
from face_rw.image.sampling import Picture, crop_window
from face_rw.ros import messages
from face_rw.ros.cdr import Writer
from face_rw.ros.tables import INDEX_3D

# REP-155's sizes: a face's picture, its landmarks with the two pupils, and the FACS numbers.
_SIDE, _POINTS, _UNITS = 128, scheme.POINTS + 2, 99
# The corners of a face's box, in metres from its nose tip in the optical frame.
_HEAD_BOX = np.array([[-0.08, -0.11, 0], [0.08, 0.09, 0]])


class Person(NamedTuple):
    """A face in an image, or a head in its camera's optical frame. Its pixels are worked out only on demand."""

    seen: Face | Head
    camera: Intrinsics | None = None  #: for a head; a cloud has none, so there every confidence is 0

    def box(self) -> tuple[np.ndarray, float]:
        """Return the (2, 2) least and greatest corner, and the confidence."""
        if isinstance(self.seen, Face):
            outline = self.seen.parts['outline'].contour
            return np.array([outline.min(0), outline.max(0)]), self.seen.confidence
        point = next(point for point in self.seen.points if point is not None)
        if self.camera is None or point[2] <= 0:
            return np.full((2, 2), -1.0), 0.0
        return self.camera.project(point + _HEAD_BOX), self.seen.confidence

    def points(self) -> np.ndarray:
        """Return (70, 3): u, v, and a confidence that is 0 for a point that is not known."""
        rows, seen = np.zeros((_POINTS, 3)), self.seen
        if isinstance(seen, Face):
            rows[: scheme.POINTS, :2], rows[: scheme.POINTS, 2] = seen.landmarks, seen.landmark_confidence
            rows[scheme.POINTS :, :2] = seen.pupils
            rows[scheme.POINTS :, 2] = seen.parts['right_eye'].confidence, seen.parts['left_eye'].confidence
        elif self.camera is not None:
            for index, point, confidence in zip(INDEX_3D, seen.points, seen.point_confidence):
                if point is not None and point[2] > 0:
                    rows[index] = *self.camera.project(point), confidence
        return rows


def ids(header: Any, names: Sequence[str]) -> bytes:
    """Return an IdsList."""
    return Writer().header(header).texts(names).done()


def region(header: Any, person: Person, shape: tuple[int, ...]) -> bytes:
    """Return a NormalizedRegionOfInterest2D in an image of this shape."""
    box, confidence = person.box()
    corners = ((box + 0.5) / shape[1::-1]).clip(0, 1)
    return Writer().header(header).array(corners, 'f').numbers('f', confidence).done()


def landmarks(header: Any, person: Person, shape: tuple[int, ...]) -> bytes:
    """Return FacialLandmarks in an image of this shape."""
    rows = ((person.points() + (0.5, 0.5, 0)) / (shape[1], shape[0], 1)).clip(0, 1)
    # Viewers ignore the confidence and skip only points at (0, 0), so that is where the hidden ones go.
    rows[~(rows[:, 2] >= HIDDEN) | np.isnan(rows[:, 0])] = 0
    return Writer().header(header).array(rows, 'f').numbers('II', *shape[:2]).done()


def action_units(header: Any, units: dict[int, float]) -> bytes:
    """Return FacialActionUnits. Those that are not estimated, or are hidden, have a confidence of 0."""
    values = np.zeros((2, _UNITS), np.float32)
    for number, intensity in units.items():
        if not math.isnan(intensity):
            values[0, number], values[1, number] = intensity, 1
    return Writer().header(header).array(values, 'f').done()


def portrait(header: Any, person: Person, picture: Picture, aligned: bool) -> bytes:
    """Return a face's Image: its box, padded with black, or else a square turned so that the eyes are level."""
    (left, top), (right, bottom) = person.box()[0].tolist()
    centre, axis = complex(left + right, top + bottom) / 2, complex(max(right - left, bottom - top, 1))
    height, width = picture.shape[:2]
    if aligned:
        points = person.points()
        axis *= cmath.exp(
            1j * cmath.phase(complex(*(points[scheme.LEFT_OUTER_EYE] - points[scheme.RIGHT_OUTER_EYE])[:2]))
        )
        left, top, right, bottom = 0, 0, width - 1, height - 1
    pixels = crop_window(picture, Window(centre, axis), _SIDE)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width - 1), min(bottom, height - 1)
    corners = complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)
    within = [(corner - centre) / axis * _SIDE + (_SIDE - 1) / 2 * (1 + 1j) for corner in corners]
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillConvexPoly(mask, np.array([(round(each.real), round(each.imag)) for each in within], np.int32), (1,))
    return messages.image(header, cv2.copyTo(pixels, mask))
