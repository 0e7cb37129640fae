"""Whether a face may be the one that a track has followed."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from face_rw.tracking.descriptor import Descriptor, descriptor_distance
from face_rw.tracking.snapshots import Difference, compare

#: On the London set, against one backdrop, the descriptors of 99 % of pairs of people are farther apart than this,
#: and a person's smiling photo is nearer to their neutral one 98 % of the time.
SAME_PERSON = 0.34
# A turn of the head adds about this much distance a radian.
_PER_RADIAN = 1.5
# A head turns by at most this many radians a second.
_MAX_TURN_RATE = 4.0
# It takes this many seconds to get going.
_TURN_ONSET = 0.04
# Two people who look the same way seem turned apart by up to these radians, sideways and downward.
_YAW_NOISE = 0.07
_PITCH_NOISE = 0.16
# A face that has just been changing, under a hand or in a quick move, may change more, by up to this distance.
_MAX_RECENT_CHANGE = 0.3
# That allowance halves in this many seconds.
_RECENT_HALF_LIFE = 0.15
# The descriptor of a small, dim or blurred face changes much in every frame. One that changes by less than this many
# times as much as it usually does is no sign of someone else.
_USUAL_CHANGES = 2.0
# Seconds over which that usual change is averaged.
_USUAL_TIME = 0.4
# No single frame has more than this share in it.
_MAX_USUAL_GAIN = 0.2
# Earlier descriptors are kept, so that a face is known again after a flash or a hand.
_KEPT = 6
# Seconds between two of those.
_KEPT_PERIOD = 0.25
# The mismatch of a face whose descriptor tells nothing.
_UNKNOWN = 0.7
# Snapshots are compared across at most this many seconds.
_MAX_BREAK = 0.35
# Fewer than 1 % of the London set's pairs of people differ in colours by less than this.
_SAME_COLOURS = 0.025
# The same for the layout.
_SAME_LAYOUT = 0.22
# A change of exposure adds noise or burns out detail. The layout may differ by this much more for each unit of colours.
_LAYOUT_PER_COLOURS = 0.08
# About 5 % of those pairs differ in colours by less than this. Then the descriptor of a face that has fewer pixels
# than its crop, and so is noisy, may differ by this many times as much.
_LIKE_COLOURS = 0.06
_LIKE_COLOURS_ALLOWANCE = 1.4
# No motion of the head explains a greater difference in the skin's colours than this.
_OTHER_SKIN = 0.2


def _is_unbroken(difference: Difference) -> bool:
    """Return whether two snapshots show one head in one shot, perhaps under another light."""
    max_layout = _SAME_LAYOUT + _LAYOUT_PER_COLOURS * difference.colours
    return difference.colours < _SAME_COLOURS or difference.layout < max_layout


class History:
    """A track's short memory of how its face looked."""

    def __init__(self, first: Descriptor) -> None:
        self._last = first
        self._kept = deque([first], maxlen=_KEPT)
        self._since_kept = 0.0
        self._recent_change = 0.0
        self._usual_change = 0.0

    def mismatch(self, face: Descriptor, unseen: float) -> tuple[float, float | None]:
        """Return how badly a face fits the one last seen ``unseen`` seconds ago, and its distance from that one.

        The mismatch is the distance as a share of what the head's turn and motion explain. Above 1, it is someone else.
        It stays below 1 in an unbroken shot, however the descriptor changes.
        """
        if face is self._last:
            return 0.0, 0.0
        change = descriptor_distance(face, self._last)
        if change is None:
            return _UNKNOWN, None
        allowed = SAME_PERSON + self._explained_by_motion(face, unseen)
        if change > SAME_PERSON and face.snapshot and self._last.snapshot:
            difference = compare(face.snapshot, self._last.snapshot)
            if unseen <= _MAX_BREAK and _is_unbroken(difference):
                return min(change / allowed, _UNKNOWN), change
            if difference.skin > _OTHER_SKIN:
                allowed = SAME_PERSON
            elif unseen <= _MAX_BREAK and difference.colours < _LIKE_COLOURS and face.snapshot.is_enlarged:
                allowed *= _LIKE_COLOURS_ALLOWANCE
        mismatch = change / max(allowed, _USUAL_CHANGES * self._usual_change)
        if mismatch > 1:
            earlier = (descriptor_distance(face, kept) for kept in self._kept)
            mismatch = min([mismatch, *(value / SAME_PERSON for value in earlier if value is not None)])
        return mismatch, change

    def _explained_by_motion(self, face: Descriptor, unseen: float) -> float:
        turn = face.turn - self._last.turn
        turned = math.hypot(max(abs(turn.real) - _YAW_NOISE, 0), max(abs(turn.imag) - _PITCH_NOISE, 0))
        return _PER_RADIAN * min(turned, _MAX_TURN_RATE * max(unseen - _TURN_ONSET, 0)) + self._recent_change

    def update(self, face: Descriptor, change: float | None, unseen: float) -> None:
        """Take the face as it looks now. What is covered is remembered as it was."""
        self._recent_change = min(
            max(self._recent_change * 0.5 ** (unseen / _RECENT_HALF_LIFE), change or 0.0), _MAX_RECENT_CHANGE
        )
        self._usual_change += ((change or 0.0) - self._usual_change) * min(unseen / _USUAL_TIME, _MAX_USUAL_GAIN)
        if 0 in face.blocks[:, -1].tolist():
            face = face._replace(blocks=np.where(face.blocks[:, -1:] != 0, face.blocks, self._last.blocks))
        self._last = face
        self._since_kept += unseen
        if self._since_kept >= _KEPT_PERIOD:
            self._kept.append(self._last)
            self._since_kept = 0.0
