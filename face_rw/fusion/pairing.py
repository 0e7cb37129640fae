"""Pairs a depth camera's frames with a colour camera's, and its heads with the faces."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from face_rw.core import scheme
from face_rw.core.head import Head
from face_rw.fusion.measuring import RANGES, Measurement, measure
from face_rw.fusion.sightings import ASSUMED, MEASURED, SELLION, Sighting
from face_rw.fusion.surfaces import Surface
from face_rw.fusion.transforms import TransformBuffer, moved
from face_rw.tracking.clock import Clock
from face_rw.tracking.matching import match_greedily
from face_rw.tracking.primary import Primary
from face_rw.tracking.tracker import PATIENCE

# The frames that are kept of each camera. Depth frames are large, and need only outlast the colour pipeline's delay.
_COLOUR_FRAMES, _DEPTH_FRAMES = 64, 6
# Seconds between two frames that are still paired: more than half the period at 1 Hz.
_FARTHEST_APART = 0.75
# Seconds between two measurements of a face, and the most that are made in a second for all faces together.
_MEASURING_PERIOD, _MOST_MEASUREMENTS = 0.1, 40
# Frames this many seconds apart count as taken together. Pairs farther apart are measured only after a wait.
_SIMULTANEOUS = 0.01
# A head and a face are one within so many metres of the same ray, and more by what a walker covers between the frames.
_SAME_RAY, _WALKING, _MOST_NEW_DRIFT = 0.08, 1.5, 0.12
# A ray made with an assumed field of view is off by up to this share of its distance from the axis.
_ASSUMED_RAY_ERROR = 0.35
# The least and the most that a head's range may be, as shares of its face's.
_SIZES = 0.4, 2.5
# Seconds that the colour camera is given to claim a head, or to find a face again; and after which it has stopped.
_COLOUR_GRACE, _COLOUR_SILENCE = 0.3, 2.5
# The weight of each measurement in the verdict on a face, so that one noisy frame does not make a poster a person.
_VERDICT_GAIN = 0.3
# The standard error of a slope that was not measured.
_UNKNOWN_SLOPE = 1.0
_LANDMARKS = scheme.NOSE_TIP, scheme.RIGHT_INNER_EYE, scheme.LEFT_INNER_EYE


class FusedHead(NamedTuple):
    """A head, and what the colour camera has to do with it."""

    head: Head  #: with its face's id, if it has had one
    primary: bool
    depth_only: bool  #: the colour camera does not see it, so it is the depth side's to put on TF and /humans


class _ColourFrame(NamedTuple):
    stamp: float
    frame_id: str
    faces: list[Sighting]


class _DepthFrame(NamedTuple):
    stamp: float
    frame_id: str
    surface: Surface
    heads: list[Head]


@dataclass(eq=False)
class _Followed:
    """A head of the depth camera. Times are on the depth camera's clock."""

    first_seen: float
    last_seen: float
    face_id: int | None = None


@dataclass(eq=False)
class _Sighted:
    """A face of the colour camera."""

    last_seen: float = 0.0  #: on the colour camera's clock
    measured_stamp: float = -math.inf
    solidity: float | None = None  #: the recent share of measurements that found a head, not a picture


_Frame = TypeVar('_Frame', _ColourFrame, _DepthFrame)


class DepthFusion:
    """Relates one depth camera to one colour camera. Give it the frames of both, in the order in which they arrive.

    Attributes
    ----------
    unrelated : tuple of two str, or None
        The colour and the depth frame, while TF does not relate them and so nothing is fused.
    """

    def __init__(self, transforms: TransformBuffer) -> None:
        self._transforms = transforms
        self.reset()

    def reset(self) -> None:
        """Forget every frame, face and head."""
        self.unrelated: tuple[str, str] | None = None
        self._colour: deque[_ColourFrame] = deque(maxlen=_COLOUR_FRAMES)
        self._depth: deque[_DepthFrame] = deque(maxlen=_DEPTH_FRAMES)
        self._colour_clock, self._depth_clock, self._primary = Clock(), Clock(), Primary()
        self._colour_heard = -math.inf
        self._faces: dict[int, _Sighted] = {}
        self._heads: dict[int, _Followed] = {}
        self._assumed_rays = False

    @property
    def colour_frame(self) -> str:
        """The colour camera's TF frame, or '' before any of its frames has come."""
        return self._colour[-1].frame_id if self._colour else ''

    def add_faces(self, faces: list[Sighting], frame_id: str, stamp: float) -> np.ndarray:
        """Take a colour frame's faces, even if there are none. Returns ``RANGES`` rows for the ``FacePlacer``."""
        if self._colour_clock.advance(stamp):
            self._colour.clear()
            self._faces.clear()
        now, self._colour_heard = self._colour_clock.now, self._depth_clock.now
        for face in faces:
            self._faces.setdefault(face.id, _Sighted()).last_seen = now
            if face.depth_source != MEASURED:
                self._assumed_rays = face.depth_source == ASSUMED
        self._faces = {key: face for key, face in self._faces.items() if now - face.last_seen <= 2 * PATIENCE}
        self._colour.append(_ColourFrame(stamp, frame_id, faces))
        return self._fuse(self._colour[-1], _nearest(self._depth, stamp), stamp)

    def add_depth(
        self, surface: Surface, heads: list[Head], frame_id: str, stamp: float
    ) -> tuple[list[FusedHead], np.ndarray]:
        """Take a depth frame and the heads found in it. Returns those heads, and ``RANGES`` rows."""
        if self._depth_clock.advance(stamp):
            self._depth.clear()
        now = self._depth_clock.now
        for head in heads:
            self._heads.setdefault(head.id, _Followed(now, now)).last_seen = now
        self._heads = {key: head for key, head in self._heads.items() if now - head.last_seen <= 2 * PATIENCE}
        self._depth.append(_DepthFrame(stamp, frame_id, surface, heads))
        ranges = self._fuse(_nearest(self._colour, stamp), self._depth[-1], stamp)
        primary = self._primary.choose({head.id: math.dist(_anchor(head)[1], surface.viewpoint) for head in heads})
        return [self._fused(head, head.id == primary) for head in heads], ranges

    def _fused(self, head: Head, primary: bool) -> FusedHead:
        followed, now = self._heads[head.id], self._depth_clock.now
        if followed.face_id is None:
            unclaimed = now - followed.first_seen > _COLOUR_GRACE
        else:
            head, face = dataclasses.replace(head, id=followed.face_id), self._faces.get(followed.face_id)
            unclaimed = face is None or self._colour_clock.now - face.last_seen > _COLOUR_GRACE
        return FusedHead(head, primary, unclaimed or now - self._colour_heard > _COLOUR_SILENCE)

    def _fuse(self, colour: _ColourFrame | None, depth: _DepthFrame | None, stamp: float) -> np.ndarray:
        """Match the heads and faces of two frames, and measure the faces that are due."""
        rows = []
        if colour is not None and depth is not None and colour.faces:
            to_colour = self._transforms.between(colour.frame_id, depth.frame_id, colour.stamp, depth.stamp)
            self.unrelated = (colour.frame_id, depth.frame_id) if to_colour is None else None
            if to_colour is not None:
                apart = abs(colour.stamp - depth.stamp)
                heads = self._match(colour.faces, depth.heads, to_colour, apart)
                period = max(_MEASURING_PERIOD, len(colour.faces) / _MOST_MEASUREMENTS)
                for face in colour.faces:
                    sighted = self._faces.get(face.id)
                    if sighted and _is_due(abs(stamp - sighted.measured_stamp), period, apart):
                        sighted.measured_stamp = stamp
                        if found := _measured(face, sighted, heads.get(face.id), depth.surface, to_colour):
                            rows.append((colour.stamp, face.id, *found[:4]))
        return np.array(rows, RANGES)

    def _match(self, faces: list[Sighting], heads: list[Head], to_colour: np.ndarray, apart: float) -> dict[int, Head]:
        """Return the head of each face that has one, and remember who is who."""
        heads = [head for head in heads if head.id in self._heads]
        pairs = match_greedily(self._candidates(faces, heads, to_colour, apart))
        in_view, heads_in_view = {face.id for face in faces}, {head.id for head in heads}
        for key, followed in self._heads.items():
            # A head keeps the id of a face that has turned away, but not of one that is seen elsewhere.
            if followed.face_id in pairs or (key in heads_in_view and followed.face_id in in_view):
                followed.face_id = None
        for face_id, head in pairs.items():
            self._heads[head.id].face_id = face_id
        return pairs

    def _candidates(
        self, faces: list[Sighting], heads: list[Head], to_colour: np.ndarray, apart: float
    ) -> Iterator[tuple[float, int, Head]]:
        """Give the cost of each face and head that may be one person. A pair that already is comes first."""
        for head in heads:
            landmark, point = _anchor(head)
            point = moved(point, to_colour).tolist()
            reach = _SAME_RAY + _ASSUMED_RAY_ERROR * math.hypot(*point[:2]) * self._assumed_rays
            for face in faces:
                guess = face.points[landmark].tolist()
                size = point[2] / guess[2]
                gap, known = (
                    math.dist(point, [size * value for value in guess]),
                    self._heads[head.id].face_id == face.id,
                )
                drift = _WALKING * apart if known else min(_WALKING * apart, _MOST_NEW_DRIFT)
                if _SIZES[0] < size < _SIZES[1] and gap < reach + drift:
                    yield gap / (reach + drift) - known, face.id, head


def _nearest(frames: deque[_Frame], stamp: float) -> _Frame | None:
    """Return the frame nearest in time, or the newest of equals; None if none is near."""
    frame = min(reversed(frames), key=lambda frame: abs(frame.stamp - stamp), default=None)
    return frame if frame is not None and abs(frame.stamp - stamp) <= _FARTHEST_APART else None


def _is_due(waited: float, period: float, apart: float) -> bool:
    """Return whether to measure a face on two frames so many seconds apart. The longer the wait, the less choosy."""
    # No wait at all is the better twin of a pair that has just been measured, or a driver that stamps nothing.
    return (
        apart <= _SIMULTANEOUS if waited == 0 else waited >= period and apart <= _SIMULTANEOUS + (waited - period) / 2
    )


def _anchor(head: Head) -> tuple[int, np.ndarray]:
    """Return the landmark number and the place of a head's first point that is seen."""
    return next((index, point) for index, point in zip(_LANDMARKS, head.points) if point is not None)


def _measured(
    face: Sighting, sighted: _Sighted, head: Head | None, surface: Surface, to_colour: np.ndarray
) -> Measurement | None:
    """Return what depth says of a face, if it is a real head."""
    found = measure(face, surface, to_colour) if head is None else _measured_on(head, face, surface, to_colour)
    if found is None:
        return None
    before = float(found.solid) if sighted.solidity is None or head is not None else sighted.solidity
    sighted.solidity = before + _VERDICT_GAIN * (found.solid - before)
    return found if sighted.solidity > 0.5 else None


def _measured_on(head: Head, face: Sighting, surface: Surface, to_colour: np.ndarray) -> Measurement:
    """Measure a face laid on its head, which makes up for a rough calibration and for a move between the frames."""
    landmark, point = _anchor(head)
    point = moved(point, to_colour)
    scaled = face.points * (point[2] / face.points[landmark, 2])
    laid = scaled + (point - scaled[landmark])
    found, distance = measure(face._replace(points=laid), surface, to_colour), math.hypot(*scaled[SELLION])
    if found is None:
        return Measurement(distance, 0.0, 0.0, _UNKNOWN_SLOPE, True)
    return found._replace(distance=distance * found.distance / math.hypot(*laid[SELLION]), solid=True)
