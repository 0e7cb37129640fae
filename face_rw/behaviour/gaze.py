"""Where a face looks, from the directions of the eyes that can be seen."""

from __future__ import annotations

import cmath
import math

import numpy as np

from face_rw.behaviour.visibility import part_confidence
from face_rw.core.face import HIDDEN, Face
from face_rw.core.rotations import angles_of

GAZE = 'gaze_yaw', 'gaze_pitch', 'eye_contact'
#: The closure past which an eye is shut.
SHUT = 0.5
# Radians off the camera at which eye contact is one half. People feel looked at within about 5 degrees, and the
# estimate errs by as much again.
_CONTACT = math.radians(10)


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
        seen = part_confidence(face, eye)
        if seen >= HIDDEN and closure < SHUT and math.isfinite(a + b + c):
            weight = seen * (1 - closure)
            x, y, z = x + weight * a, y + weight * b, z + weight * c
    length = math.hypot(x, y, z)
    return np.array((x / length, y / length, z / length)) if length else None


def gaze_measures(face: Face) -> tuple[float, float, float]:
    """Return the measures of ``GAZE``: radians from the camera to the subject's left and down, and 0 to 1.

    The head's roll is taken out, as it is from its yaw and pitch: eyes that look along the nose give those angles.
    """
    if face.appearance is None or (direction := gaze_direction(face)) is None:
        return math.nan, math.nan, math.nan
    x, y, z = direction.tolist()
    across = complex(x, y) * cmath.rect(1, angles_of(face.appearance.rotation)[2])
    off = math.atan2(abs(across), -z)
    yaw, pitch = math.atan2(across.real, -z), math.atan2(across.imag, math.hypot(across.real, z))
    return yaw, pitch, 1 / (1 + (off / _CONTACT) ** 4)
