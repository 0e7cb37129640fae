"""Tells how far from the camera a face's attention lies."""

from __future__ import annotations

import math
from collections.abc import Mapping

#: The default half-angle in radians of the cone within which a face attends to the camera: that of ``eye_contact``.
ATTENTION_ANGLE = math.radians(10)
# Seconds over which the direction is averaged. The error of a single frame's gaze is mostly noise.
_SMOOTHING = 0.1
# Pixels between the outer eye corners. In a smaller face the iris is under 3 pixels wide.
_MIN_EYE_DISTANCE = 22
# Seconds for which shut eyes are taken to look where they did.
_BLINK = 0.3


class LineOfSight:
    """Follows where one face looks: by its eyes, or by its head where they cannot be read."""

    def __init__(self) -> None:
        self._yaw = 0.0
        self._pitch = 0.0
        self._seen = -math.inf

    def update(self, measures: Mapping[str, float], eyes_in_view: bool, eye_distance: float, now: float) -> float:
        """Return the radians between the line of sight and the camera; infinity while the eyes stay shut.

        ``eye_distance`` is the pixels between the outer eye corners, and ``now`` the time in seconds.
        """
        if eyes_in_view and eye_distance >= _MIN_EYE_DISTANCE:
            yaw, pitch = measures['gaze_yaw'], measures['gaze_pitch']
        else:
            yaw, pitch = measures['yaw'], measures['pitch']
        if math.isnan(yaw):
            return math.hypot(self._yaw, self._pitch) if now - self._seen < _BLINK else math.inf
        gain = -math.expm1((self._seen - now) / _SMOOTHING)
        self._yaw += gain * (yaw - self._yaw)
        self._pitch += gain * (pitch - self._pitch)
        self._seen = now
        return math.hypot(self._yaw, self._pitch)
