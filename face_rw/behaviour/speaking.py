"""Tells speech from how the lips move."""

from __future__ import annotations

import math

from face_rw.behaviour.swings import Swings

# The least change of the mouth's height that counts: in its unit, the outer eye corners' distance, and in pixels.
_STEP, _STEP_PIXELS = 0.018, 0.6
# That unit in metres.
_EYE_DISTANCE = 0.09
# Seconds within which the lips turn back in speech. Syllables come 3 to 6 times a second; a smile or a yawn is held.
_SYLLABLE = 0.4
# Seconds after the lips turn at which ``speaking`` has fallen to one half. A vowel may be held, but lips that have
# closed in speech open again at once.
_AFTER_OPENING, _AFTER_CLOSING = 0.5, 0.25
# Seconds: longer than a pause between phrases, and than the lips stand still within a move.
_PAUSE, _STILL = 1.0, 0.2


class Speaking:
    """Follows one mouth. It speaks while it opens and closes in turn, which a smile or a yawn does not."""

    def __init__(self) -> None:
        self._swings, self._spoke, self._hold = Swings(_SYLLABLE), -math.inf, _AFTER_CLOSING

    def update(self, height: float, now: float, scale: float) -> float:
        """Return 0 to 1, given the mouth's height with both lips, the time in seconds and the face's pixels a metre.

        While the mouth is hidden its height is NaN, and so is the answer.
        """
        if math.isnan(height):
            return math.nan
        swings = self._swings
        if swings.update(height, now, max(_STEP, _STEP_PIXELS / (scale * _EYE_DISTANCE))) and swings.run > 1:
            self._spoke, self._hold = now, _AFTER_OPENING if swings.rising else _AFTER_CLOSING
        return 0.5 ** (((now - self._spoke) / self._hold) ** 2)

    def silent(self, now: float) -> bool:
        """Return whether the lips are at rest, and have not spoken for a while."""
        return now - self._spoke > _PAUSE and now - self._swings.moved > _STILL
