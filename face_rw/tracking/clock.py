"""Turns the stamps that drivers really give into time that runs forward."""

from __future__ import annotations

import math
import statistics
from collections import deque

#: Seconds from frame to frame, until the stamps say otherwise.
USUAL_PERIOD = 1 / 30
#: Seconds by which a stamp may be off, either way, in one unbroken stream. usb_cam rounds its seconds, so it needs 1.
LARGEST_SLIP = 1.5
# No camera is this fast: such frames were stamped as they came out of a queue, or not at all.
_BUNCHED = 1 / 250
# Stamps that slipped catch up within this many seconds. After that, the clock has been set.
_CATCHING_UP = 2.0
# Time advances in whole ticks of about a nanosecond, whose sums are exact. Otherwise rounding would decide on which
# frame a whole second ends, and a clip would give other results after another clip than on its own.
_TICK = 2.0**-30


class Clock:
    """The time of one stream of frames.

    A frame whose stamp steps back a little, repeats or comes in a bunch is taken to be one period later.
    When the stamps then catch up, that time is not counted again.
    """

    def __init__(self) -> None:
        self.now = 0.0  #: seconds, which only ever rise
        self.step = USUAL_PERIOD  #: seconds since the last frame
        self.period = USUAL_PERIOD  #: the stream's usual step
        self.reset()

    def reset(self) -> None:
        """Take the next frame for the first of a new stream."""
        self._stamp: float | None = None
        self._periods: deque[float] = deque(maxlen=5)
        self._unstamped = 0
        self._ahead = self._slipped_at = 0.0
        self.step = self.period = USUAL_PERIOD

    def advance(self, stamp: float) -> bool:
        """Move on to a frame's stamp in seconds. Returns whether a stream starts here, as when a bag is replayed."""
        if not math.isfinite(stamp):
            raise ValueError(f'the stamp must be a finite time in seconds, not {stamp}')
        last = self._stamp
        fresh = last is None or stamp < last - LARGEST_SLIP - 1e-6
        if last is None or fresh:
            self.reset()
        elif stamp - last < _BUNCHED:
            self._slip(stamp - last)
        else:
            self._tick(stamp - last)
        self._stamp = stamp
        self.now += round(self.step / _TICK) * _TICK
        return fresh

    def _slip(self, stamped_step: float) -> None:
        self.step = self.period
        self._unstamped += 1
        self._slipped_at = self.now
        self._ahead = min(self._ahead + self.period - stamped_step, LARGEST_SLIP + self.period)

    def _tick(self, stamped_step: float) -> None:
        if self.now - self._slipped_at > _CATCHING_UP:
            self._ahead = 0.0
        self._periods.append(stamped_step / (self._unstamped + 1))
        self.period = statistics.median_low(self._periods)
        self._unstamped = 0
        counted = min(self._ahead, max(stamped_step - self.period, 0.0))
        self.step = stamped_step - counted
        self._ahead -= counted
