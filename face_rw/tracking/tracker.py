"""Stable ids, the primary face and smoothing, for both the image and the depth pipeline."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from face_rw.nn.jit import kernel

#: Seconds for which an unseen face keeps its id.
PATIENCE = 1.0
_USUAL_STEP = 1 / 30


@dataclass(eq=False)
class Track:
    """One face over time. Positions and sizes share a unit: pixels or metres."""

    id: int
    position: Sequence[float]
    size: float
    velocity: Sequence[float]
    look: np.ndarray | None = None
    unseen: float = 0.0  # seconds since it was last seen
    missed: int = 0  # frames since then
    state: Any = None  # the pipeline's own

    @property
    def expected(self) -> list[float]:
        """Where it should be now."""
        ahead = min(self.unseen, 0.6)
        return [place + speed * ahead for place, speed in zip(self.position, self.velocity)]


class Tracker:
    """Gives the faces of successive frames their ids. An id is never given twice."""

    def __init__(self, first_id: int = 1) -> None:
        self.tracks: list[Track] = []
        self.step = _USUAL_STEP
        self._ids = itertools.count(first_id)
        self._stamp: float | None = None

    @property
    def pace(self) -> int:
        """How many usual frames the last time step spans, from 1 to 30: a slow camera's frame gets more search."""
        return min(max(round(self.step * 30), 1), 30)

    def reset(self) -> None:
        """Forget every face."""
        self.tracks, self._stamp = [], None

    def advance(self, stamp: float) -> bool:
        """Move on to a frame's time in seconds. Returns whether this is a fresh start, as when time jumps back."""
        if not math.isfinite(stamp):
            raise ValueError(f'the stamp must be a finite time in seconds, not {stamp}')
        last, self._stamp = self._stamp, stamp
        if last is None or stamp < last:
            self.tracks, self.step = [], _USUAL_STEP
            return True
        # Some drivers leave every stamp at zero.
        self.step = stamp - last or _USUAL_STEP
        for track in self.tracks:
            track.unseen += self.step
        self.tracks = [track for track in self.tracks if not track.missed or track.unseen <= PATIENCE]
        return False

    def assign(
        self, positions: Sequence[Sequence[float]], sizes: Sequence[float], looks: Sequence[np.ndarray] | None = None
    ) -> list[Track]:
        """Return the track of each face of this frame. ``looks`` are unit vectors that tell people apart."""
        pairs = []
        for track in self.tracks:
            expected = track.expected
            for k, (position, size) in enumerate(zip(positions, sizes)):
                gap = math.dist(expected, position) / track.size + abs(math.log(size / track.size))
                if gap < 1.0 + min(track.unseen, 0.5):
                    unlike = 1 - float(looks[k].dot(track.look)) if looks and track.look is not None else 0
                    pairs.append((gap + unlike + 0.05 * bool(track.missed), k, track))
        chosen: dict[int, Track] = {}
        for _, k, track in sorted(pairs, key=lambda pair: pair[0]):
            if k not in chosen and track not in chosen.values():
                chosen[k] = track
                track.velocity = [
                    0.7 * speed + 0.3 * (now - then) / track.unseen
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


class Primary:
    """Picks the nearest face, and stays with it until another is clearly nearer."""

    def __init__(self) -> None:
        self.id: int | None = None
        self._missed = 0

    def choose(self, ranges: Mapping[int, float]) -> int | None:
        """Return the primary id, given each face's distance from the camera."""
        if not ranges:
            return None
        nearest = min(ranges, key=ranges.__getitem__)
        if self.id is None or self.id not in ranges:
            # Another face stands in, but one that was lost for a moment gets its place back.
            self._missed += 1
            if self.id is None or self._missed > 5:
                self.id, self._missed = nearest, 0
            return nearest
        self._missed = 0
        if ranges[nearest] < 0.85 * ranges[self.id]:
            self.id = nearest
        return self.id


@kernel
def smooth(before: np.ndarray, now: np.ndarray, groups: np.ndarray, noise: float, step: float) -> np.ndarray:
    """Return (n, m) points smoothed over a time step in seconds.

    Moves about as small as ``noise`` are averaged over a third of a second; larger ones are followed at once.
    Each of the ``groups`` decides for itself, so a blink does not let the jaw shake.
    """
    moves, totals, counts = np.zeros(len(now)), np.zeros(groups.max() + 1), np.zeros(groups.max() + 1)
    for i in range(len(now)):
        for k in range(now.shape[1]):
            moves[i] += (now[i, k] - before[i, k]) ** 2 / noise**2
        totals[groups[i]] += moves[i]
        counts[groups[i]] += 1
    out, slow = np.empty_like(now), step / (step + 0.3)
    for i in range(len(now)):
        size = (0.75 * totals[groups[i]] / counts[groups[i]] + 0.25 * moves[i]) ** 2
        share = slow + (1 - slow) * size / (1 + size)
        for k in range(now.shape[1]):
            out[i, k] = before[i, k] + share * (now[i, k] - before[i, k])
    return out
