"""Tells speech from how the lips move."""

from __future__ import annotations

import math

from face_rw.behaviour.swings import Swings

# The least change of the mouth's opening that counts: in its unit, the outer eye corners' distance, and in pixels.
_STEP, _STEP_PIXELS = 0.02, 0.6
# That unit in metres.
_EYE_DISTANCE = 0.09
# Seconds within which the lips turn back in speech. Syllables come 3 to 6 times a second; a smile or a yawn is held.
_SYLLABLE = 0.5
# Seconds after the last move of the lips at which ``speaking`` has fallen to one half.
_HOLD = 0.35


class Speaking:
    """Follows one mouth. It speaks while it opens and closes in turn, which a smile or a yawn does not."""

    def __init__(self) -> None:
        self._swings, self._spoke = Swings(_SYLLABLE), -math.inf

    def update(self, opening: float, now: float, scale: float) -> float:
        """Return 0 to 1, given the mouth's opening, the time in seconds and the face's pixels a metre.

        While the mouth is hidden its opening is NaN, and so is the answer.
        """
        if math.isnan(opening):
            return math.nan
        self._swings.update(opening, now, max(_STEP, _STEP_PIXELS / (scale * _EYE_DISTANCE)))
        if self._swings.run > 1:
            self._spoke = self._swings.moved
        return 0.5 ** (((now - self._spoke) / _HOLD) ** 2)

    def silent(self, now: float) -> bool:
        """Return whether the lips are at rest, and have not been speaking for longer than a pause between words."""
        return now - self._spoke > 3 * _HOLD and now - self._swings.moved > _HOLD / 2
