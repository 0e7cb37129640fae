"""Whether a face may be the one that a track has followed."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from face_rw.tracking.descriptor import Descriptor, unlikeness

#: On the London set, against one backdrop, 99 % of pairs of people are more unlike than this,
#: and a person's smiling photo is less unlike their neutral one 98 % of the time.
SAME_PERSON = 0.34
# A turn adds about this much unlikeness a radian.
_PER_RADIAN = 1.5
# A head turns by at most so many radians a second, and takes so many seconds to get going.
_FASTEST_TURN, _TURN_ONSET = 4.0, 0.04
# Two faces that look the same way seem turned apart by up to so many radians, sideways and downward: no excuse.
_YAW_DOUBT, _NOD_DOUBT = 0.07, 0.16
# A face that has just been changing, under a hand or in a quick move, may change more. The excuse halves in this time.
_UNREST_HALF_LIFE, _MOST_UNREST = 0.15, 0.3
# Earlier views are kept so many seconds apart, so that a face is known again after a flash or a hand.
_VIEW_PERIOD, _VIEWS = 0.25, 6
# The doubt about a face of which too little is in view to compare.
_UNKNOWN = 0.7


class Likeness:
    """A track's short memory of how its face looked."""

    def __init__(self, first: Descriptor) -> None:
        self._last, self._views = first, deque([first], maxlen=_VIEWS)
        self._unrest = self._since_view = 0.0

    def doubt(self, face: Descriptor, unseen: float) -> tuple[float, float | None]:
        """Return the doubt that a face is the one last seen so many seconds ago, and its unlikeness to that one.

        The doubt is the unlikeness as a share of what is allowed: above 1, this is someone else.
        """
        change = unlikeness(face, self._last)
        if change is None:
            return _UNKNOWN, None
        turn = face.turn - self._last.turn
        turned = math.hypot(max(abs(turn.real) - _YAW_DOUBT, 0), max(abs(turn.imag) - _NOD_DOUBT, 0))
        excuse = _PER_RADIAN * min(turned, _FASTEST_TURN * max(unseen - _TURN_ONSET, 0))
        doubt = change / (SAME_PERSON + excuse + self._unrest)
        if doubt > 1:
            earlier = (unlikeness(face, view) for view in self._views)
            doubt = min([doubt, *(value / SAME_PERSON for value in earlier if value is not None)])
        return doubt, change

    def update(self, face: Descriptor, change: float | None, unseen: float) -> None:
        """Take the face as it looks now. What is covered is remembered as it was."""
        self._unrest = min(max(self._unrest * 0.5 ** (unseen / _UNREST_HALF_LIFE), change or 0.0), _MOST_UNREST)
        if 0 in face.blocks[:, -1].tolist():
            face = face._replace(blocks=np.where(face.blocks[:, -1:] != 0, face.blocks, self._last.blocks))
        self._last = face
        self._since_view += unseen
        if self._since_view >= _VIEW_PERIOD:
            self._views.append(self._last)
            self._since_view = 0.0
