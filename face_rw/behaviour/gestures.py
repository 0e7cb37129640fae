"""Finds nods and shakes of the head that mean yes and no.

A head's angle about each of its own axes is cut into swings, from one turning point to the next. A swing that is
promptly reversed is a beat. Heads make small beats all the time, above all in talk, so a series of beats is a gesture
only once its swings add up to enough: one deep dip, or several small ones in a row.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from face_rw.behaviour.events import Movement


class _Gesture(NamedTuple):
    """What makes a gesture about one axis. Angles are radians."""

    min_beats: int  #: in a series
    min_total: float  #: of the series' swings
    max_swing: float  #: past it, the head is turning to look at something
    one_way: bool  #: whether a cycle must start in the positive direction


# Down is positive: a lift of the chin is no nod.
_NOD = _Gesture(min_beats=1, min_total=math.radians(9), max_swing=math.radians(45), one_way=True)
# One look aside and back is no shake.
_SHAKE = _Gesture(min_beats=2, min_total=math.radians(18), max_swing=math.radians(65), one_way=False)
# Radians by which the angle must come back from an extreme for that to be a turning point.
_MIN_SWING = math.radians(1.8)
# A swing must also exceed the pose's noise, which is about this many radians for each unit of the face's jitter.
_NOISE_PER_JITTER = 9.0
# The head keeps time with speech, so in unbroken talk a gesture must be this many times as wide.
_WIDER_IN_TALK = 5.0
# Repetition is itself a sign of intent, so each swing after a series' first counts for this much more.
_REPEAT_WEIGHT = 1.4
# The share of a swing that must be undone for a beat. A shake that ends in the middle undoes half of its last swing.
_MIN_RETURN = 0.4
# A beat's travel over the other axis's in the same time.
_MIN_DOMINANCE = 1.3
# Once a gesture is under way, this share of each of those demands keeps it going.
_TO_GO_ON = 0.5
# Seconds from the start of a swing until then. Gestures run at 1 to 4 Hz.
_MAX_BEAT = 0.9
# Radians a second below which a head is at rest, so that no swing has begun.
_RESTING_SPEED = math.radians(6)


class _Point(NamedTuple):
    """A moment in an axis's motion."""

    time: float
    angle: float
    travel: float  #: the path so far about this axis
    other_travel: float  #: and about the other


class _Axis:
    """Follows the turns about one of the head's own axes."""

    def __init__(self, gesture: _Gesture, now: float) -> None:
        self._gesture = gesture
        self.travel = 0.0
        self._angle = 0.0
        self._direction = 0  # of the swing under way: 1, -1, or 0 at rest
        self._start = self._extreme = _Point(now, 0.0, 0.0, 0.0)  # of the swing under way
        self._reversed: _Point | None = None  # where the swing before began, until it has been judged
        self._beats = 0  # of the series under way
        self._total = 0.0  # of their swings
        self._confirmed = False
        self._cycles: list[Movement] = []  # of that series, not yet given

    def turn(self, angle: float) -> None:
        """Add a frame's turn in radians."""
        self._angle += angle
        self.travel += abs(angle)

    def judge(self, now: float, other_travel: float, noise: float, talk: float) -> list[Movement]:
        """Return the cycles of a gesture that this frame completes or confirms."""
        offset = self._angle - self._extreme.angle
        seconds = now - self._extreme.time
        if self._direction * offset > _RESTING_SPEED * seconds:
            self._extreme = _Point(now, self._angle, self.travel, other_travel)
        elif abs(offset) > _MIN_SWING and self._direction * offset <= 0:
            self._reversed = self._start if self._direction else None
            self._start = self._extreme
            self._extreme = _Point(now, self._angle, self.travel, other_travel)
            self._direction = 1 if offset > 0 else -1
        elif seconds > _MAX_BEAT / 2 or (not self._direction and abs(offset) < _RESTING_SPEED * seconds):
            self._extreme = _Point(now, self._angle, self.travel, other_travel)
            if self._direction:
                self._direction = 0
                self._reversed = None
                self._end_series()
        if self._reversed is None:
            return []
        swing = abs(self._start.angle - self._reversed.angle)
        if abs(self._angle - self._start.angle) < (_TO_GO_ON if self._confirmed else 1) * _MIN_RETURN * swing:
            return []
        began, self._reversed = self._reversed, None
        return self._add_beat(began, swing, noise, talk)

    def _add_beat(self, began: _Point, swing: float, noise: float, talk: float) -> list[Movement]:
        gesture, ended = self._gesture, self._extreme
        widening = 1 + (_WIDER_IN_TALK - 1) * talk
        demand = _TO_GO_ON if self._confirmed else 1
        min_swing = demand * max(noise, widening * _MIN_SWING)
        dominance = demand * _MIN_DOMINANCE
        if (
            not min_swing <= swing <= gesture.max_swing
            or ended.time - began.time > _MAX_BEAT
            or ended.travel - began.travel < dominance * (ended.other_travel - began.other_travel)
        ):
            self._end_series()
            return []
        positive = self._direction < 0
        if gesture.one_way and not positive and not self._beats:
            return []
        self._total += _REPEAT_WEIGHT * swing if self._beats else swing
        self._beats += 1
        if positive if gesture.one_way else self._beats % 2:
            self._cycles.append(Movement(began.time, ended.time, swing))
        elif self._cycles and not gesture.one_way:
            # A shake starts from the middle, so its second swing is the first whole one.
            self._cycles[-1] = Movement(self._cycles[-1].start, ended.time, swing)
        if self._beats >= gesture.min_beats and self._total >= widening * gesture.min_total:
            self._confirmed = True
        if not self._confirmed:
            return []
        cycles, self._cycles = self._cycles, []
        return cycles

    def _end_series(self) -> None:
        self._beats = 0
        self._total = 0.0
        self._confirmed = False
        self._cycles = []


class Gestures:
    """Follows one head. Turns are taken about its own axes, so a profile or a camera on its side counts alike."""

    def __init__(self) -> None:
        self._nods = _Axis(_NOD, 0.0)
        self._shakes = _Axis(_SHAKE, 0.0)
        self._rotation = np.eye(3)
        self._seen = -math.inf

    def update(
        self, rotation: np.ndarray, now: float, jitter: float, talk: float
    ) -> tuple[list[Movement], list[Movement]]:
        """Return the nods and the shakes that this frame completes.

        Parameters
        ----------
        rotation
            The head's, (3, 3).
        now
            Seconds.
        jitter
            How much the face's rigid lengths change from frame to frame, in outer eye-corner distances.
        talk
            The share of the last seconds in which the face spoke.
        """
        if now - self._seen < _MAX_BEAT / 2:
            (_, _, xz), (_, _, yz), (zx, zy, _) = self._rotation.T.dot(rotation).tolist()
            self._nods.turn((zy - yz) / 2)
            self._shakes.turn((zx - xz) / 2)
        self._rotation = rotation
        self._seen = now
        noise = _NOISE_PER_JITTER * jitter
        return (
            self._nods.judge(now, self._shakes.travel, noise, talk),
            self._shakes.judge(now, self._nods.travel, noise, talk),
        )
