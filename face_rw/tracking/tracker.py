"""Follows faces from frame to frame and gives them their ids, for both the image and the depth pipeline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from face_rw.tracking.clock import LARGEST_SLIP, Clock
from face_rw.tracking.matching import match_greedily
from face_rw.tracking.search import SearchBudget

#: Seconds for which a face that is looked for in vain keeps its id.
PATIENCE = 1.0
# A stream that is slower than a frame in so many seconds is a series of stills.
_SLOWEST_PERIOD = 5.0
# A face is looked for at its own place until it has been missed so often; then only the search can find it.
_MOST_MISSES_FOLLOWED = 3
# The share of a new face's confidence that one of the last frame's needs.
_FOLLOWED_CONFIDENCE = 0.5
# Seconds for which an unseen face is taken to move on as it did.
_COASTING = 0.6
# The weight of the last step in a track's velocity.
_VELOCITY_GAIN = 0.3
# A face may be so many of its sizes from where it is expected, and one more for each second unseen, up to a limit.
_REACH, _MOST_EXTRA_REACH = 1.0, 0.5
# Of two tracks that fit a face equally, the one that was seen last gets it.
_MISSED_COST = 0.05

Fit = TypeVar('Fit')


@dataclass(eq=False)
class Track:
    """One face over time. Positions and sizes share a unit: pixels or metres."""

    id: int
    position: Sequence[float]
    size: float
    velocity: Sequence[float]
    look: np.ndarray | None = None
    unseen: float = 0.0  #: seconds since it was last seen
    missed: int = 0  #: frames between then and this one
    state: Any = None  #: the pipeline's own; None for a new track

    @property
    def expected(self) -> list[float]:
        """Where it should be now."""
        ahead = min(self.unseen, _COASTING)
        return [place + speed * ahead for place, speed in zip(self.position, self.velocity)]


class Tracker:
    """The faces of one stream. For each frame call ``find``, and then ``assign``. An id is never given twice."""

    def __init__(self, first_id: int = 1) -> None:
        self.tracks: list[Track] = []
        self._clock = Clock()
        self._ids = itertools.count(first_id)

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
            ``follow(track, least_confidence, found)`` fits the face at ``track.expected``. It returns None
            if the fit is less confident than that, or is one of those already found.
        search
            ``search(budget, found)`` returns further faces.
        """
        fresh = self.advance(stamp)
        found: list[Fit] = []
        lost = False
        for track in self.tracks:
            if track.missed <= _MOST_MISSES_FOLLOWED:
                fit = follow(track, min_confidence * (1 if track.missed else _FOLLOWED_CONFIDENCE), found)
                if fit is not None:
                    found.append(fit)
                elif not track.missed:
                    lost = True
        return found + search(SearchBudget(fresh, bool(found), lost, self.step), found)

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

    @property
    def pace(self) -> int:
        """How many usual frames the last step spans."""
        return SearchBudget(False, False, False, self.step).pace

    def assign(
        self, positions: Sequence[Sequence[float]], sizes: Sequence[float], looks: Sequence[np.ndarray] | None = None
    ) -> list[Track]:
        """Return the track of each face of this frame. ``looks`` are unit vectors that tell people apart."""
        pairs = []
        for track in self.tracks:
            expected = track.expected
            for k, (position, size) in enumerate(zip(positions, sizes)):
                gap = math.dist(expected, position) / track.size + abs(math.log(size / track.size))
                if gap < _REACH + min(track.unseen, _MOST_EXTRA_REACH):
                    unlike = 1 - float(looks[k].dot(track.look)) if looks and track.look is not None else 0
                    pairs.append((gap + unlike + _MISSED_COST * bool(track.missed), k, track))
        chosen = match_greedily(pairs)
        for k, track in chosen.items():
            track.velocity = [
                speed + _VELOCITY_GAIN * ((now - then) / track.unseen - speed)
                for speed, now, then in zip(track.velocity, positions[k], track.position)
            ]
        for track in self.tracks:
            track.missed += 1
        for k, (position, size) in enumerate(zip(positions, sizes)):
            if k not in chosen:
                chosen[k] = Track(next(self._ids), position, size, [0.0] * len(position), looks[k] if looks else None)
                self.tracks.append(chosen[k])
            track = chosen[k]
            track.position, track.size, track.unseen, track.missed = position, size, 0.0, 0
            if looks and track.look is not None:
                track.look = 0.9 * track.look + 0.1 * looks[k]
        return [chosen[k] for k in range(len(positions))]
