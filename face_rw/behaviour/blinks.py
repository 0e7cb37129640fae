"""Counts blinks."""

from __future__ import annotations

import math

# The share of the way from a person's open eye to a shut one at which a blink begins. At 10 frames a second the lids
# are often caught less than half way.
_CLOSING = 0.25
# And the least rise in closure, so that noise on nearly shut eyes is no blink.
_LEAST_RISE = 0.2
# The share of their way down that the lids must come back, and go again for another blink. Two blinks may run together.
_REOPENING = 0.4
# Seconds. Eyes that stay shut longer are resting or looking down.
_LONGEST = 0.7
# Seconds over which the open level follows eyes that open, and eyes that narrow.
_OPENING_TIME, _NARROWING_TIME = 0.15, 0.6


class Blinks:
    """Follows one face's eyes. A blink is counted when they open again."""

    def __init__(self) -> None:
        self.count = 0
        self._open = self._seen = math.nan  # the closure of this face's open eyes, and when they were last seen
        self._shut: float | None = None  # since when
        self._extreme = 0.0  # the highest closure of this blink, or the lowest since the last

    def update(self, closure: float, now: float) -> int:
        """Return the count, given the closure of the more open eye (1 shut, NaN hidden) and the time."""
        if math.isnan(closure):
            return self.count
        step, self._seen = now - self._seen, now
        if not step < _LONGEST:
            self._open, self._extreme, self._shut = closure, closure, None
        elif self._shut is None:
            self._while_open(closure, now, step)
        else:
            self._extreme = max(self._extreme, closure)
            if now - self._shut > _LONGEST:
                self._open, self._extreme, self._shut = closure, closure, None
            elif self._extreme - closure > _REOPENING * (self._extreme - self._open):
                self.count, self._extreme, self._shut = self.count + 1, closure, None
        return self.count

    def _while_open(self, closure: float, now: float, step: float) -> None:
        self._extreme = min(self._extreme, closure)
        if (
            closure - self._open > _CLOSING * (1 - self._open)
            and closure - max(self._extreme, self._open) > _LEAST_RISE
        ):
            self._extreme, self._shut = closure, now
        else:
            time = _OPENING_TIME if closure < self._open else _NARROWING_TIME
            self._open += (closure - self._open) * step / (step + time)
