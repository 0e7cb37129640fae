"""Counts nods and shakes of the head."""

from __future__ import annotations

import math

import numpy as np

from face_rw.behaviour.swings import Swings

# The least swing, above what the pose wavers and what a head does in plain talk; and the widest, past which the head
# is looking somewhere.
_STEP, _WIDEST_NOD, _WIDEST_SHAKE = math.radians(3), math.radians(45), math.radians(65)
# Seconds. Gestures run at 1 to 4 Hz, so a swing, and the rest before the next, are over well within these.
_SWING, _REST = 0.8, 0.6
# Seconds over which the angles are smoothed, and over which the two axes' travel is compared.
_SMOOTHING, _RECENT = 0.03, 0.25
# A swing with less than this share of the other axis's travel is only a wobble.
_WOBBLE = 0.35


class _Axis:
    """One of the head's own axes. Each swing there and back is a gesture, once ``fewest`` swings have come in a row."""

    def __init__(self, widest: float, fewest: int) -> None:
        self.count, self.travel = 0, 0.0
        self._fewest, self._swings = fewest, Swings(_REST, _SWING, widest)
        self._angle = self._lag = 0.0
        self._run = self._counted = 0  # the swings of this series, and its gestures

    def turn(self, angle: float, seconds: float) -> None:
        self._lag += angle
        move = self._lag * -math.expm1(-seconds / _SMOOTHING)
        self._angle, self._lag = self._angle + move, self._lag - move
        self.travel = self.travel * math.exp(-seconds / _RECENT) + abs(move)

    def judge(self, now: float, other: _Axis) -> None:
        if not self._swings.update(self._angle, now, _STEP):
            return
        # A head that swings about one axis wobbles about the other, and a wobble is no part of a gesture.
        self._run = (1 if self._swings.run == 1 else self._run + 1) * (self.travel > _WOBBLE * other.travel)
        if self._run <= 1:
            self._counted = 0
        elif self._run >= self._fewest:
            self.count += (self._run // 2 - self._counted) * (self.travel > other.travel)
            self._counted = self._run // 2


class Gestures:
    """Follows one head. Turns are taken about its own axes, so a profile or a camera on its side counts alike."""

    def __init__(self) -> None:
        # One dip is a nod, but one look aside and back is no shake.
        self._nods, self._shakes = _Axis(_WIDEST_NOD, 2), _Axis(_WIDEST_SHAKE, 3)
        self._rotation: np.ndarray | None = None
        self._seen = -math.inf

    def update(self, rotation: np.ndarray, now: float) -> tuple[int, int]:
        """Return the nods and the shakes so far, given the head's (3, 3) rotation and the time in seconds."""
        seconds = now - self._seen
        if self._rotation is not None and seconds < _REST:
            (_, _, xz), (_, _, yz), (zx, zy, _) = self._rotation.T.dot(rotation).tolist()
            self._nods.turn((zy - yz) / 2, seconds)
            self._shakes.turn((zx - xz) / 2, seconds)
        self._rotation, self._seen = rotation, now
        self._nods.judge(now, self._shakes)
        self._shakes.judge(now, self._nods)
        return self._nods.count, self._shakes.count
