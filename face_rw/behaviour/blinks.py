"""Finds blinks: both lids fall quickly and rise again, while the cheeks stay at rest."""

from __future__ import annotations

import math

from face_rw.behaviour.events import Movement

# The share of its open height that an eye loses when a blink begins. At 10 frames a second, or behind glasses, the
# lids are often caught less than half way.
_MIN_DEPTH = 0.25
# The eye must also lose this much of its height over its width, and this many times the face's jitter.
_MIN_DROP = 0.06
_MIN_DROP_PER_JITTER = 12.0
# An eye that is taller than this, over its width, is held wide open, and does not blink by relaxing.
_MAX_OPEN = 0.33
# The share of their way down that the lids must come back. Two blinks may run together.
_REOPENING = 0.4
# Seconds. Eyes that stay shut longer are resting or looking down.
_MAX_DURATION = 0.7
# Seconds over which the open height follows eyes that open, and eyes that narrow.
_OPENING_TIME = 0.15
_NARROWING_TIME = 0.6
# A rise of the cheeks (action unit 6) by more than this makes it a squint or a grimace.
_MAX_CHEEK_RISE = 0.3


class Blinks:
    """Follows one face's eyes."""

    def __init__(self) -> None:
        self._seen = -math.inf
        self._open = math.nan  # the openness of this face's open eyes
        self._extreme = math.nan  # the lowest openness of this blink, or the highest since the last
        self._start: float | None = None  # of the blink under way
        self._resting_cheeks = math.nan
        self._cheek_rise = 0.0

    def update(self, openness: float, cheeks: float, now: float, jitter: float) -> Movement | None:
        """Return the blink that ends in this frame. Its amplitude is the share of its height that the eye lost.

        Parameters
        ----------
        openness
            The more open eye's height over its width, so that a wink is no blink; NaN if both are hidden.
        cheeks
            Action unit 6, from 0 to 1.
        now
            Seconds.
        jitter
            How much the face's rigid lengths change from frame to frame, in outer eye-corner distances.
        """
        if math.isnan(openness):
            return None
        last_seen, self._seen = self._seen, now
        if now - (last_seen if self._start is None else self._start) > _MAX_DURATION:
            self._open = self._extreme = openness
            self._resting_cheeks = cheeks
            self._start = None
        elif self._start is not None:
            return self._while_closing(openness, cheeks, self._start, now)
        elif self._falls(openness, jitter):
            self._start = last_seen
            self._extreme = openness
            self._cheek_rise = cheeks - self._resting_cheeks
        else:
            self._while_open(openness, cheeks, now - last_seen)
        return None

    def _falls(self, openness: float, jitter: float) -> bool:
        if openness >= (1 - _MIN_DEPTH) * min(self._open, _MAX_OPEN):
            return False
        return min(self._extreme, self._open) - openness > max(_MIN_DROP, _MIN_DROP_PER_JITTER * jitter)

    def _while_open(self, openness: float, cheeks: float, seconds: float) -> None:
        time_constant = _OPENING_TIME if openness > self._open else _NARROWING_TIME
        gain = seconds / (seconds + time_constant)
        self._open += gain * (openness - self._open)
        self._resting_cheeks += gain * (cheeks - self._resting_cheeks)
        self._extreme = max(self._extreme, openness)

    def _while_closing(self, openness: float, cheeks: float, start: float, now: float) -> Movement | None:
        if openness < self._extreme:
            self._extreme = openness
            self._cheek_rise = cheeks - self._resting_cheeks
        drop = self._open - self._extreme
        if openness - self._extreme <= _REOPENING * drop:
            return None
        self._extreme = openness
        self._start = None
        return None if self._cheek_rise > _MAX_CHEEK_RISE else Movement(start, now, drop / self._open)
