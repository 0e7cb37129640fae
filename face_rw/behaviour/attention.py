"""Tells how far from the camera a face's attention lies."""

from __future__ import annotations

import math
from collections.abc import Mapping

#: The default half-angle in radians of the cone within which a face attends to the camera. People aim at a robot's
#: face or screen rather than at its lens, and the gaze errs by about 5 degrees.
ATTENTION_ANGLE = math.radians(15)
# Seconds over which the direction is averaged. The error of a single frame's gaze is mostly noise.
_SMOOTHING = 0.1
# Pixels between the outer eye corners. In a smaller face the iris is under 3 pixels wide.
_MIN_EYE_DISTANCE = 22
# An eye's height over its width, below which it is shut.
_SHUT_EYE = 0.15


class LineOfSight:
    """Follows where one face looks: by its eyes, or by its head where they cannot be read."""

    def __init__(self) -> None:
        self._yaw = 0.0
        self._pitch = 0.0
        self._seen = -math.inf

    def update(self, measures: Mapping[str, float], openness: float, eye_distance: float, now: float) -> float:
        """Return the radians between the line of sight and the camera; infinity while the eyes are shut.

        ``openness`` is that of the more open eye, or NaN if both are hidden. ``eye_distance`` is in pixels.
        """
        yaw, pitch = measures['gaze_yaw'], measures['gaze_pitch']
        if math.isnan(yaw) and openness < _SHUT_EYE:
            return math.inf
        if math.isnan(yaw) or eye_distance < _MIN_EYE_DISTANCE:
            yaw, pitch = measures['yaw'], measures['pitch']
        gain = -math.expm1((self._seen - now) / _SMOOTHING)
        self._yaw += gain * (yaw - self._yaw)
        self._pitch += gain * (pitch - self._pitch)
        self._seen = now
        return math.hypot(self._yaw, self._pitch)
