"""Follows faces from frame to frame and gives them their ids, for both the image and the depth pipeline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from face_rw.tracking.clock import LARGEST_SLIP, Clock
from face_rw.tracking.descriptor import Descriptor
from face_rw.tracking.history import SAME_PERSON, History
from face_rw.tracking.matching import match_greedily
from face_rw.tracking.search import SearchBudget

#: Seconds for which a face that is looked for in vain keeps its id.
PATIENCE = 1.0
# A stream that is slower than a frame in this many seconds is a series of stills.
_SLOWEST_PERIOD = 5.0
# A face is looked for at its own place until it has been missed this often; then only the search can find it.
_MAX_MISSES_FOLLOWED = 3
# The share of a new face's confidence that one of the last frame's needs.
_FOLLOWED_CONFIDENCE = 0.5
# Seconds for which an unseen face is taken to move on as it did.
_COASTING = 0.6
# The weight of the last step in a track's velocity.
_VELOCITY_GAIN = 0.3
# A face may be this many of its sizes from where it is expected.
_REACH = 1.0
# It may be one more for each second unseen, up to this.
_MAX_EXTRA_REACH = 0.5
# One whose descriptor is plainly the same may be as far off as a brisk walk takes it, in sizes a second.
_WALKING = 10.0
# A face within this many of its sizes of another may be half covered by it, so its descriptor rules nothing out.
_OVERLAP = 0.7
# Of two tracks that fit a face equally, the one that was seen last gets it.
_MISSED_COST = 0.05

Fit = TypeVar('Fit')


class _Detection(NamedTuple):
    position: Sequence[float]
    size: float
    descriptor: Descriptor | None


class _Match(NamedTuple):
    cost: float
    change: float | None  #: the descriptor's distance from the track's last


@dataclass(eq=False)
class Track:
    """One face over time. Positions and sizes share a unit: pixels or metres."""

    id: int
    position: Sequence[float]
    size: float
    velocity: Sequence[float]
    history: History | None = None
    unseen: float = 0.0  #: seconds since it was last seen
    missed: int = 0  #: frames between then and this one
    state: Any = None  #: the pipeline's own; None for a new track

    @property
    def expected(self) -> list[float]:
        """Where it should be now."""
        ahead = min(self.unseen, _COASTING)
        return [place + speed * ahead for place, speed in zip(self.position, self.velocity)]

    def rules_out(self, descriptor: Descriptor) -> bool:
        """Return whether a face looks like someone else. A weak fit that does is no face, and should be dropped.

        An unbroken shot does not save it, since the back of a turning head is in one too.
        """
        return (
            self.history is not None and self.history.mismatch(descriptor._replace(snapshot=None), self.unseen)[0] > 1
        )

    def matches(self, faces: list[_Detection]) -> Iterator[_Match | None]:
        """Give how well each face fits this track, or None if it cannot be its face."""
        expected = self.expected
        near = _REACH + min(self.unseen, _MAX_EXTRA_REACH)
        far = _REACH + _WALKING * self.unseen
        for position, size, descriptor in faces:
            growth = abs(math.log(size / self.size))
            cost = math.dist(expected, position) / self.size + growth
            # It may have stopped, or the stamps may have slipped forward.
            gap = min(cost, math.dist(self.position, position) / self.size + growth)
            mismatch, change = 0.0, None
            if gap < far and descriptor is not None and self.history is not None:
                # Only the descriptor can vouch for a far face, so the costly snapshots are left out.
                judged = descriptor if gap < near else descriptor._replace(snapshot=None)
                mismatch, change = self.history.mismatch(judged, self.unseen)
            if gap < near:
                fits = (
                    mismatch <= 1 or sum(math.dist(position, other.position) < _OVERLAP * size for other in faces) > 1
                )
            else:
                fits = change is not None and change < SAME_PERSON
            yield _Match(cost / far + mismatch + (_MISSED_COST if self.missed else 0), change) if fits else None

    def move_to(self, face: _Detection, change: float | None) -> None:
        """Take the face that this frame has for it."""
        # A long step averages out the noise by itself.
        gain = max(_VELOCITY_GAIN, min(self.unseen / _COASTING, 1.0))
        self.velocity = [
            speed + gain * ((now - then) / self.unseen - speed)
            for speed, now, then in zip(self.velocity, face.position, self.position)
        ]
        if self.history is not None and face.descriptor is not None:
            self.history.update(face.descriptor, change, self.unseen)
        self.position, self.size = face.position, face.size
        self.unseen = 0.0
        self.missed = 0


class Tracker:
    """The faces of one stream. For each frame call ``find``, and then ``assign``. An id is never given twice."""

    def __init__(self, first_id: int = 1) -> None:
        self.tracks: list[Track] = []
        self._clock = Clock()
        self._ids = itertools.count(first_id)

    @property
    def now(self) -> float:
        """This frame's time in seconds, which only ever rises."""
        return self._clock.now

    @property
    def step(self) -> float:
        """Seconds since the last frame."""
        return self._clock.step

    def reset(self) -> None:
        """Forget every face."""
        self.tracks = []
        self._clock.reset()

    def find(
        self,
        stamp: float,
        min_confidence: float,
        follow: Callable[[Track, float, list[Fit]], Fit | None],
        search: Callable[[SearchBudget, list[Fit]], list[Fit]],
    ) -> list[Fit]:
        """Return a frame's faces: those found where the tracks expect them, then those that a search adds.

        Parameters
        ----------
        stamp
            The frame's time in seconds.
        min_confidence
            What a new face needs.
        follow
            ``follow(track, min_confidence, found)`` fits the face at ``track.expected``. It returns None
            if the fit is less confident than that, or is one of those already found.
        search
            ``search(budget, found)`` returns further faces.
        """
        fresh = self.advance(stamp)
        found: list[Fit] = []
        lost = False
        for track in sorted(self.tracks, key=lambda track: track.missed):
            if track.missed <= _MAX_MISSES_FOLLOWED:
                fit = follow(track, min_confidence * (1 if track.missed else _FOLLOWED_CONFIDENCE), found)
                if fit is not None:
                    found.append(fit)
                elif not track.missed:
                    lost = True
        return found + search(SearchBudget(fresh, bool(found), lost, self.step, not self.tracks), found)

    def advance(self, stamp: float) -> bool:
        """Move on to a frame's time in seconds, and drop the tracks that have expired. Returns whether it is fresh."""
        clock = self._clock
        fresh = clock.advance(stamp)
        if fresh or clock.step > max(LARGEST_SLIP, min(clock.period, _SLOWEST_PERIOD)) + min(clock.period, 0.1):
            self.tracks = []
            return True
        for track in self.tracks:
            track.unseen += clock.step
        self.tracks = [
            track
            for track in self.tracks
            if not track.missed or (track.missed * clock.period <= PATIENCE and track.unseen <= PATIENCE + LARGEST_SLIP)
        ]
        return False

    def assign(
        self,
        positions: Sequence[Sequence[float]],
        sizes: Sequence[float],
        descriptors: Sequence[Descriptor] | None = None,
    ) -> list[Track]:
        """Return the track of each face of this frame.

        With ``descriptors``, a face that looks like someone else gets a new track, wherever it is.
        """
        faces = [_Detection(*each) for each in zip(positions, sizes, descriptors or itertools.repeat(None))]
        matches = {
            (k, track): match
            for track in self.tracks
            for k, match in enumerate(track.matches(faces))
            if match is not None
        }
        chosen = match_greedily((match.cost, *pair) for pair, match in matches.items())
        for track in self.tracks:
            track.missed += 1
        for k, face in enumerate(faces):
            if k in chosen:
                chosen[k].move_to(face, matches[k, chosen[k]].change)
            else:
                history = None if face.descriptor is None else History(face.descriptor)
                chosen[k] = Track(next(self._ids), face.position, face.size, [0.0] * len(face.position), history)
                self.tracks.append(chosen[k])
        return [chosen[k] for k in range(len(faces))]
