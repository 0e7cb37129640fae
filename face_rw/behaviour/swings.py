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
        self.rising = False  #: which way that was
        self._low, self._high = math.inf, -math.inf  # since then
        self._start, self._started = 0.0, -math.inf

    def update(self, value: float, now: float, step: float) -> bool:
        """Take a sample at a time in seconds. Returns whether a new swing has begun."""
        self._low, self._high = min(self._low, value), max(self._high, value)
        if self._high - self._low < step:
            return False
        rising, rested = value - self._low > self._high - value, now - self.moved > self._rest
        begun = rested or rising != self.rising
        if begun:
            self.run = 1 if rested else self.run + 1
            self._start, self._started = self._low if rising else self._high, now
        elif now - self._started > self._longest or abs(value - self._start) > self._widest:
            self.run = 0
        self.rising, self.moved, self._low, self._high = rising, now, value, value
        return begun
