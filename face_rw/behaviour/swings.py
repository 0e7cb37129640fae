"""Finds the back-and-forth in a signal, whatever its frame rate."""

from __future__ import annotations

import math


class Swings:
    """Counts how many swings have followed one another with no rest between.

    A swing is a move of at least ``step`` from the last turning point, so noise below that makes none. It follows
    the one before if it shows within ``rest`` seconds of that one's last step. A swing that lasts more than
    ``longest`` seconds or goes farther than ``widest`` is a change of position, and counts for nothing.
    """

    def __init__(self, rest: float, longest: float = math.inf, widest: float = math.inf) -> None:
        self._rest, self._longest, self._widest = rest, longest, widest
        self.run = 0  #: the swings of the latest series
        self.moved = -math.inf  #: when the signal last went a step
        self._direction = 0
        self._extreme = self._mark = self._start = math.nan
        self._started = -math.inf

    def update(self, value: float, now: float, step: float) -> bool:
        """Take a sample at a time in seconds. Returns whether a new swing has begun."""
        if math.isnan(self._mark):
            self._extreme = self._mark = value
        onward, rested = self._direction * (value - self._extreme) > 0, now - self.moved > self._rest
        if onward:
            self._extreme = value
        start = self._mark if onward else self._extreme
        if abs(value - start) < step:
            return False
        self._extreme, self._mark, self.moved = value, value, now
        if onward and not rested:
            if now - self._started > self._longest or abs(value - self._start) > self._widest:
                self.run = 0
            return False
        self.run = 1 if rested else self.run + 1
        self._direction, self._start, self._started = 1 if value > start else -1, start, now
        return True
