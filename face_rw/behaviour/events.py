"""What a followed face does, as records with a start and an end."""

from __future__ import annotations

import math
from typing import NamedTuple

#: The kinds of event. In a table, an event's kind is its place here. The first four last, and are given twice.
EVENT_KINDS = 'present', 'attention', 'speech', 'smile', 'blink', 'nod', 'shake'


class Event(NamedTuple):
    """Something that a face did. One that lasts is given when it starts, and again when it ends."""

    kind: str  #: one of ``EVENT_KINDS``
    face_id: int
    start: float  #: a stamp in seconds
    end: float  #: NaN while it lasts
    amplitude: float  #: a nod's or a shake's swing in radians; otherwise the signal's peak so far


class Movement(NamedTuple):
    """A blink, nod or shake that is over. Times are seconds."""

    start: float
    end: float
    amplitude: float


class Episode:
    """Turns a condition that flickers into one that lasts.

    It begins when the condition has held for ``dwell`` seconds, and ends when it has failed for ``patience`` seconds.
    """

    def __init__(self, dwell: float, patience: float) -> None:
        self._dwell = dwell
        self._patience = patience
        self.active = False
        self.start = math.nan  #: when the condition first held
        self.end = math.nan  #: when it last held
        self.peak = math.nan  #: the signal's highest value while it held
        self._begun = False

    def update(self, holds: bool, signal: float, now: float) -> bool:
        """Take a frame at a time in seconds, and return whether the episode began or ended in it."""
        if not holds:
            return self._begun and (not self.active or now - self.end >= self._patience) and self.finish()
        if not self._begun:
            self._begun = True
            self.start = now
            self.peak = signal
        elif signal > self.peak:
            self.peak = signal
        self.end = now
        if self.active or now - self.start < self._dwell:
            return False
        self.active = True
        return True

    def finish(self) -> bool:
        """End the episode now, and return whether there was one."""
        was_active = self.active
        self.active = self._begun = False
        return was_active
