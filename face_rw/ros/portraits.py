"""A person as REP-155 shows them: a box and landmarks in the camera's image, and a small picture. It needs no ROS."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.core.head import Head
from face_rw.core.window import Window
from face_rw.depth.drawing import shaded
from face_rw.depth.view import View
from face_rw.fusion import HEAD_LANDMARKS
from face_rw.fusion.sightings import SELLION
from face_rw.fusion.transforms import inverse, moved
from face_rw.image.sampling import Picture, crop_window

_SIDE = 128  # pixels of a portrait
_POINTS = scheme.POINTS + 2  # the landmarks, then the pupils
_CHIN = 8
# The corners of a face's box, in metres from its nose tip in an optical frame.
_HEAD_BOX = np.array([[-0.08, -0.11, 0], [0.08, 0.09, 0]])
# Seen from the side, the eye corners coincide, and the line from the brow to the chin says which way is down.
# Its weight is this power of the yaw's sine: next to nothing up to 30°.
_PROFILE_POWER = 4


class ImageGeometry(NamedTuple):
    """An image in which a depth camera's heads are shown."""

    camera: Intrinsics
    shape: tuple[int, ...]
    from_depth: np.ndarray  #: the (4, 4) map from the depth input's frame to the camera's
    picture: Picture | None = None  #: its pixels, if they are at hand


class FaceSubject(NamedTuple):
    """A face in its image."""

    face: Face
    picture: Picture

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's height and width."""
        return self.picture.shape

    @property
    def confidence(self) -> float:
        """That this is a face."""
        return self.face.confidence

    def box(self) -> np.ndarray:
        """Return the (2, 2) pixels of the top left and the bottom right corner."""
        outline = self.face.parts['outline'].contour
        return np.array([outline.min(0), outline.max(0)])

    def points(self) -> np.ndarray:
        """Return (70, 3): u, v and confidence."""
        face = self.face
        eyes = face.parts['right_eye'].confidence, face.parts['left_eye'].confidence
        return np.column_stack([np.vstack([face.landmarks, face.pupils]), np.r_[face.landmark_confidence, eyes]])

    def portrait(self, aligned: bool) -> np.ndarray:
        """Return BGR pixels: the box, padded with black, or else a square that is turned to set the head upright."""
        if not aligned:
            return _boxed(self.picture, self.box())
        centre, side = _square(self.box())
        whole = np.array([(0, 0), np.subtract(self.shape[1::-1], 1)])
        return _cropped(self.picture, Window(centre, side * level_direction(self.face)), whole)


class HeadSubject(NamedTuple):
    """A head that only depth sees."""

    head: Head
    image: ImageGeometry | None  #: None where no image is known to show it in; every confidence is then 0
    view: View  #: the depth camera's, which gives the portrait where the image cannot

    @property
    def shape(self) -> tuple[int, ...]:
        """The image's height and width."""
        return self.image.shape if self.image else (1, 1)

    @property
    def confidence(self) -> float:
        """That this is a head."""
        return self.head.confidence

    def box(self) -> np.ndarray | None:
        """Return the (2, 2) pixels of the top left and the bottom right corner, or None if they are not known."""
        if self.image is None:
            return None
        point = moved(next(point for point in self.head.points if point is not None), self.image.from_depth)
        return self.image.camera.project(point + _HEAD_BOX) if point[2] > 0 else None

    def points(self) -> np.ndarray:
        """Return (70, 3): u, v, and a confidence that is 0 for a point that is not known or not in the image."""
        rows = np.zeros((_POINTS, 3))
        for index, point, confidence in zip(HEAD_LANDMARKS, self.head.points, self.head.point_confidence):
            if self.image and point is not None and (seen := moved(point, self.image.from_depth))[2] > 0:
                pixel = self.image.camera.project(seen)
                if _is_inside(pixel, self.shape):
                    rows[index] = *pixel, confidence
        return rows

    def portrait(self, aligned: bool) -> np.ndarray:
        """Return the box's BGR pixels, padded with black: the image's if it shows the head, or else shaded depth."""
        box = self.box()
        if self.image and self.image.picture is not None and box is not None and _is_inside(box.mean(0), self.shape):
            return _boxed(self.image.picture, box)
        view = self.view
        to_input = np.eye(4)
        to_input[:3] = np.column_stack([view.frame.T, view.origin])
        own = ImageGeometry(Intrinsics(*view.image.camera), view.image.depth.shape, inverse(to_input))
        box = self._replace(image=own).box()
        return np.zeros((_SIDE, _SIDE, 3), np.uint8) if box is None else _boxed(shaded(view.image), box)


Subject = FaceSubject | HeadSubject


def level_direction(face: Face) -> complex:
    """Return the unit vector ``u + iv`` that points to the right when a face is seen upright, in profile too."""
    points = face.landmarks @ (1, 1j)
    across_eyes = points[scheme.LEFT_OUTER_EYE] - points[scheme.RIGHT_OUTER_EYE]
    downward = points[_CHIN] - points[SELLION]
    yaw_sine = face.appearance.rotation[2, 0] if face.appearance else 0.0
    profile = min(yaw_sine**_PROFILE_POWER, 1.0)
    direction = (1 - profile) * across_eyes - 1j * profile * downward
    return complex(np.exp(1j * np.angle(direction)))


def _is_inside(pixel: np.ndarray, shape: tuple[int, ...]) -> bool:
    return bool(((pixel >= 0) & (pixel < shape[1::-1])).all())


def _square(box: np.ndarray) -> tuple[complex, float]:
    """Return the centre and the side of the square round a (2, 2) box."""
    return complex(*box.mean(0)), max(float(np.ptp(box, axis=0).max()), 1.0)


def _boxed(picture: Picture, box: np.ndarray) -> np.ndarray:
    centre, side = _square(box)
    return _cropped(picture, Window(centre, complex(side)), box.clip(0, np.subtract(picture.shape[1::-1], 1)))


def _cropped(picture: Picture, window: Window, kept: np.ndarray) -> np.ndarray:
    """Return a window's pixels, with black outside a (2, 2) box of the picture."""
    (left, top), (right, bottom) = kept.tolist()
    corners = np.array([complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)])
    in_crop = (corners - window.centre) / window.axis * _SIDE + (_SIDE - 1) / 2 * (1 + 1j)
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillConvexPoly(mask, np.column_stack([in_crop.real, in_crop.imag]).round().astype(np.int32), (1,))
    return cv2.copyTo(crop_window(picture, window, _SIDE), mask)
