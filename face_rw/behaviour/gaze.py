"""Where a face looks, from the directions of the eyes that can be seen."""

from __future__ import annotations

import math

import numpy as np

from face_rw.core.face import HIDDEN, Face
from face_rw.core.scheme import PART_POINTS

GAZE = 'gaze_yaw', 'gaze_pitch', 'eye_contact'
# The closure past which too little of the iris shows to tell its direction.
_SHUT = 0.6
# Radians off the camera at which eye contact is one half. People feel looked at within about 5 degrees, and the
# estimate errs by as much again.
_CONTACT = math.radians(12)


def gaze_direction(face: Face) -> np.ndarray | None:
    """Return the (3,) unit vector along which a face looks, or None if both eyes are hidden or shut.

    It is in the optical frame of a camera aimed at the face, as ``Pose.rotation`` is: (0, 0, -1) is at the camera.
    """
    if face.appearance is None:
        return None
    x = y = z = 0.0
    for eye, (a, b, c), closure in zip(
        ('right_eye', 'left_eye'), face.appearance.gaze.tolist(), face.appearance.eye_closure.tolist()
    ):
        seen = face.parts[eye].confidence if eye in face.parts else face.landmark_confidence[PART_POINTS[eye]].mean()
        if seen >= HIDDEN and closure < _SHUT and math.isfinite(a + b + c):
            weight = seen * (1 - closure)
            x, y, z = x + weight * a, y + weight * b, z + weight * c
    length = math.hypot(x, y, z)
    return np.array((x / length, y / length, z / length)) if length else None


def gaze_measures(direction: np.ndarray | None) -> tuple[float, float, float]:
    """Return the measures of ``GAZE``: radians to the subject's left and down from the camera, and 0 to 1."""
    if direction is None:
        return math.nan, math.nan, math.nan
    x, y, z = direction.tolist()
    off = math.atan2(math.hypot(x, y), -z)
    return math.atan2(x, -z), math.atan2(y, math.hypot(x, z)), 1 / (1 + (off / _CONTACT) ** 4)
