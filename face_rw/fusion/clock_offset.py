"""Notices when a depth camera's clock differs from the colour camera's, as on two computers or with device time."""

from __future__ import annotations

import statistics
from collections import deque

# Seconds by which the clocks must differ to count as apart. Less may be one camera's latency, and then the stamps are
# right. Clocks that are apart stay so down to half of this.
_MIN_OFFSET = 0.5
# The bounds are medians, so that one late frame, or a bag that starts again, does not move them.
_MIN_SAMPLES = 3
_MAX_SAMPLES = 5


class ClockOffset:
    """Judges two cameras' clocks by the order in which their frames arrive.

    A depth frame that arrives after a colour frame was taken later, so the difference of their stamps is an upper
    bound of the offset. A colour frame that arrives after a depth frame gives a lower bound.
    """

    def __init__(self) -> None:
        self.seconds = 0.0  #: by which the depth camera's clock is ahead; 0 while the clocks agree
        self._last_colour: float | None = None
        self._last_depth: float | None = None
        self._lower: deque[float] = deque(maxlen=_MAX_SAMPLES)
        self._upper: deque[float] = deque(maxlen=_MAX_SAMPLES)

    @property
    def explanation(self) -> str:
        """What to tell the user while the clocks are apart."""
        side = 'ahead of' if self.seconds > 0 else 'behind'
        return (
            f"The depth camera's clock is about {abs(self.seconds):.1f} s {side} the colour camera's, "
            'so their frames are fused by their times of arrival'
        )

    def colour_arrived(self, stamp: float) -> None:
        """Take a colour frame's stamp."""
        if self._last_depth is not None:
            self._lower.append(self._last_depth - stamp)
            self._judge()
        self._last_colour = stamp
        self._last_depth = None

    def depth_arrived(self, stamp: float) -> None:
        """Take a depth frame's stamp."""
        if self._last_colour is not None:
            self._upper.append(stamp - self._last_colour)
            self._judge()
        self._last_depth = stamp
        self._last_colour = None

    def _judge(self) -> None:
        if min(len(self._lower), len(self._upper)) < _MIN_SAMPLES:
            return
        lower = statistics.median(self._lower)
        upper = statistics.median(self._upper)
        limit = _MIN_OFFSET / 2 if self.seconds else _MIN_OFFSET
        self.seconds = (lower + upper) / 2 if lower > limit or upper < -limit else 0.0
