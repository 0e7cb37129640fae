"""Pairs a depth camera's frames with a colour camera's, and its heads with the faces."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from face_rw.core.head import Head
from face_rw.fusion.clock_offset import ClockOffset
from face_rw.fusion.measuring import RANGES, Measurement, measure
from face_rw.fusion.sightings import ASSUMED, HEAD_LANDMARKS, MEASURED, SELLION, Sighting
from face_rw.fusion.surfaces import DepthInput
from face_rw.fusion.transforms import TransformBuffer, moved
from face_rw.tracking.clock import Clock
from face_rw.tracking.matching import match_greedily
from face_rw.tracking.primary import Primary
from face_rw.tracking.tracker import PATIENCE

_COLOUR_FRAMES_KEPT = 64
# Depth frames are large, and need only outlast the colour pipeline's delay.
_DEPTH_FRAMES_KEPT = 6
# Seconds between two frames that are still paired: more than half the period at 1 Hz.
_MAX_GAP = 0.75
# Frames this many seconds apart count as taken together. Pairs farther apart are measured only after a wait.
_SIMULTANEOUS = 0.01
_MEASURING_PERIOD = 0.1  # seconds between two measurements of a face
_MAX_MEASURING_RATE = 40  # measurements a second, for all faces together
# A head and a face are one person if they lie within this many metres of the same ray.
_SAME_RAY = 0.08
# They may be farther apart by what a person walks between the two frames. A new pair gets only part of that.
_WALKING_SPEED = 1.5
_MAX_NEW_DRIFT = 0.12
# A ray made with an assumed field of view is off by up to this share of its distance from the axis.
_ASSUMED_RAY_ERROR = 0.35
# A head's range, as a share of its face's.
_MIN_RANGE_RATIO = 0.4
_MAX_RANGE_RATIO = 2.5
# Seconds that the colour camera is given to claim a head, or to find a face again.
_COLOUR_GRACE = 0.3
# Seconds without a frame after which the colour camera has stopped.
_COLOUR_SILENCE = 2.5
# The weight of each measurement in the verdict on a face, so that one noisy frame does not make a poster a person.
_VERDICT_GAIN = 0.3
# The standard error of a slope that was not measured.
_UNKNOWN_SLOPE = 1.0


class FusedHead(NamedTuple):
    """A head, and what the colour camera has to do with it."""

    head: Head  #: with its face's id, if it has had one
    primary: bool
    depth_only: bool  #: the colour camera does not see it


class ColourFrame(NamedTuple):
    """The faces of a colour frame."""

    stamp: float
    frame_id: str
    faces: list[Sighting]


class DepthFrame(NamedTuple):
    """A depth frame and its heads."""

    stamp: float
    frame_id: str
    depth: DepthInput
    heads: list[Head]
    to_colour: np.ndarray | None = None  #: the (4, 4) map to the colour camera's frame; None asks TF


@dataclass(eq=False)
class _HeadTrack:
    """A head of the depth camera. Times are on the depth camera's clock."""

    first_seen: float
    last_seen: float
    face_id: int | None = None


@dataclass(eq=False)
class _FaceTrack:
    """A face of the colour camera. Times are on the colour camera's clock."""

    last_seen: float = 0.0
    measured_stamp: float = -math.inf
    solidity: float | None = None  #: the recent share of measurements that found a head, not a picture


_EitherFrame = TypeVar('_EitherFrame', ColourFrame, DepthFrame)


class DepthFusion:
    """Relates one depth camera to one colour camera. Add the frames of both as they arrive, and ``fuse`` after each.

    Attributes
    ----------
    unrelated : tuple of two str, or None
        The colour and the depth camera's TF frame, while TF does not relate them and so nothing is fused.
    offset : ClockOffset
        By which frames are paired. Tell it of each depth frame when that arrives, before its heads are searched for.
    """

    def __init__(self, transforms: TransformBuffer) -> None:
        self._transforms = transforms
        self.reset()

    def reset(self) -> None:
        """Forget every frame, face and head."""
        self.unrelated: tuple[str, str] | None = None
        self.offset = ClockOffset()
        self._colour: deque[ColourFrame] = deque(maxlen=_COLOUR_FRAMES_KEPT)
        self._depth: deque[DepthFrame] = deque(maxlen=_DEPTH_FRAMES_KEPT)
        self._newest: ColourFrame | DepthFrame | None = None
        self._colour_clock = Clock()
        self._depth_clock = Clock()
        self._primary = Primary()
        self._colour_heard = -math.inf
        self._faces: dict[int, _FaceTrack] = {}
        self._heads: dict[int, _HeadTrack] = {}
        self._assumed_rays = False

    @property
    def colour_frame(self) -> str:
        """The colour camera's TF frame, or '' before any of its frames has come."""
        return self._colour[-1].frame_id if self._colour else ''

    @property
    def has_colour(self) -> bool:
        """Whether the colour camera is running."""
        return self._depth_clock.now - self._colour_heard <= _COLOUR_SILENCE

    def add_faces(self, frame: ColourFrame) -> None:
        """Take a colour frame, even if it has no face."""
        if self._colour_clock.advance(frame.stamp):
            self._colour.clear()
            self._faces.clear()
        self.offset.colour_arrived(frame.stamp)
        self._colour_heard = self._depth_clock.now
        now = self._colour_clock.now
        for face in frame.faces:
            self._faces.setdefault(face.id, _FaceTrack()).last_seen = now
            if face.depth_source != MEASURED:
                self._assumed_rays = face.depth_source == ASSUMED
        self._faces = {key: face for key, face in self._faces.items() if now - face.last_seen <= 2 * PATIENCE}
        self._colour.append(frame)
        self._newest = frame

    def add_depth(self, frame: DepthFrame) -> None:
        """Take a depth frame, even if it has no head."""
        if self._depth_clock.advance(frame.stamp):
            self._depth.clear()
        now = self._depth_clock.now
        for head in frame.heads:
            self._heads.setdefault(head.id, _HeadTrack(now, now)).last_seen = now
        self._heads = {key: head for key, head in self._heads.items() if now - head.last_seen <= 2 * PATIENCE}
        self._depth.append(frame)
        self._newest = frame

    def fuse(self) -> np.ndarray:
        """Pair the newest frame with the other camera's nearest. Returns ``RANGES`` rows for the ``FacePlacer``."""
        rows = []
        if isinstance(self._newest, ColourFrame):
            stamp = self._newest.stamp
            if depth := _nearest(self._depth, stamp + self.offset.seconds):
                rows = self._measure(self._newest, depth, stamp)
        elif self._newest is not None:
            stamp = self._newest.stamp - self.offset.seconds
            if colour := _nearest(self._colour, stamp):
                rows = self._measure(colour, self._newest, stamp)
        return np.array(rows, RANGES)

    def heads(self) -> list[FusedHead]:
        """Return the heads of the last depth frame."""
        frame = self._depth[-1]
        ranges = {head.id: math.dist(_anchor(head)[1], frame.depth.viewpoint) for head in frame.heads}
        primary = self._primary.choose(ranges)
        return [self._fused(head, head.id == primary) for head in frame.heads]

    def to_colour(self) -> np.ndarray | None:
        """Return the (4, 4) map from the last depth frame to the last colour frame, or None if it is not known."""
        return self._between(self._colour[-1], self._depth[-1]) if self._colour and self._depth else None

    def _between(self, colour: ColourFrame, depth: DepthFrame) -> np.ndarray | None:
        if depth.to_colour is not None:
            return depth.to_colour
        # Where the cameras' clocks differ, TF may be on either.
        for offset in dict.fromkeys((0.0, self.offset.seconds)):
            stamps = colour.stamp + offset, depth.stamp - self.offset.seconds + offset
            if (transform := self._transforms.between(colour.frame_id, depth.frame_id, *stamps)) is not None:
                return transform
        return None

    def _fused(self, head: Head, primary: bool) -> FusedHead:
        track = self._heads[head.id]
        if track.face_id is None:
            unclaimed = self._depth_clock.now - track.first_seen > _COLOUR_GRACE
        else:
            head = dataclasses.replace(head, id=track.face_id)
            face = self._faces.get(track.face_id)
            unclaimed = face is None or self._colour_clock.now - face.last_seen > _COLOUR_GRACE
        return FusedHead(head, primary, unclaimed or not self.has_colour)

    def _measure(self, colour: ColourFrame, depth: DepthFrame, stamp: float) -> list[tuple]:
        """Match the heads and faces of two frames, and return a ``RANGES`` row for each face that is measured."""
        if not colour.faces:
            return []
        to_colour = self._between(colour, depth)
        self.unrelated = (colour.frame_id, depth.frame_id) if to_colour is None else None
        if to_colour is None:
            return []
        gap = abs(colour.stamp + self.offset.seconds - depth.stamp)
        heads = self._match(colour.faces, depth.heads, to_colour, gap)
        period = max(_MEASURING_PERIOD, len(colour.faces) / _MAX_MEASURING_RATE)
        rows = []
        for face in colour.faces:
            track = self._faces.get(face.id)
            if track and _is_due(abs(stamp - track.measured_stamp), period, gap):
                track.measured_stamp = stamp
                if found := _measured(face, track, heads.get(face.id), depth.depth, to_colour):
                    rows.append((colour.stamp, face.id, found.distance, *found.slope, found.slope_error))
        return rows

    def _match(self, faces: list[Sighting], heads: list[Head], to_colour: np.ndarray, gap: float) -> dict[int, Head]:
        """Return the head of each face that has one, and remember who is who."""
        heads = [head for head in heads if head.id in self._heads]
        pairs = match_greedily(self._candidates(faces, heads, to_colour, gap))
        faces_in_view = {face.id for face in faces}
        heads_in_view = {head.id for head in heads}
        for head_id, track in self._heads.items():
            # A head keeps the id of a face that has turned away, but not of one that is seen elsewhere.
            if track.face_id in pairs or (head_id in heads_in_view and track.face_id in faces_in_view):
                track.face_id = None
        for face_id, head in pairs.items():
            self._heads[head.id].face_id = face_id
        return pairs

    def _candidates(
        self, faces: list[Sighting], heads: list[Head], to_colour: np.ndarray, gap: float
    ) -> Iterator[tuple[float, int, Head]]:
        """Give the cost of each face and head that may be one person. A pair that already is comes first."""
        walked = _WALKING_SPEED * gap
        for head in heads:
            landmark, point = _anchor(head)
            point = moved(point, to_colour).tolist()
            ray_error = _ASSUMED_RAY_ERROR * math.hypot(*point[:2]) if self._assumed_rays else 0.0
            for face in faces:
                estimate = face.points[landmark].tolist()
                ratio = point[2] / estimate[2]
                distance = math.dist(point, [ratio * value for value in estimate])
                paired = self._heads[head.id].face_id == face.id
                reach = _SAME_RAY + ray_error + (walked if paired else min(walked, _MAX_NEW_DRIFT))
                if _MIN_RANGE_RATIO < ratio < _MAX_RANGE_RATIO and distance < reach:
                    cost = distance / reach
                    yield cost - 1 if paired else cost, face.id, head


def _nearest(frames: deque[_EitherFrame], stamp: float) -> _EitherFrame | None:
    """Return the frame nearest in time, or the newest of equals; None if none is near."""
    frame = min(reversed(frames), key=lambda frame: abs(frame.stamp - stamp), default=None)
    return frame if frame is not None and abs(frame.stamp - stamp) <= _MAX_GAP else None


def _is_due(waited: float, period: float, gap: float) -> bool:
    """Return whether to measure a face on two frames ``gap`` seconds apart. A longer wait accepts a wider gap."""
    if waited == 0:
        # This is the better twin of a pair that has just been measured, or the driver stamps nothing.
        return gap <= _SIMULTANEOUS
    return waited >= period and gap <= _SIMULTANEOUS + (waited - period) / 2


def _anchor(head: Head) -> tuple[int, np.ndarray]:
    """Return the landmark number and the place of a head's first point that is seen."""
    return next((index, point) for index, point in zip(HEAD_LANDMARKS, head.points) if point is not None)


def _measured(
    face: Sighting, track: _FaceTrack, head: Head | None, depth: DepthInput, to_colour: np.ndarray
) -> Measurement | None:
    """Return what depth says of a face, if it is a real head."""
    found = measure(face, depth, to_colour) if head is None else _measured_on(head, face, depth, to_colour)
    if found is None:
        return None
    solidity = float(found.solid)
    if track.solidity is not None and head is None:
        solidity = track.solidity + _VERDICT_GAIN * (solidity - track.solidity)
    track.solidity = solidity
    return found if solidity > 0.5 else None


def _measured_on(head: Head, face: Sighting, depth: DepthInput, to_colour: np.ndarray) -> Measurement:
    """Measure a face laid on its head, which makes up for a rough calibration and for a move between the frames."""
    landmark, point = _anchor(head)
    point = moved(point, to_colour)
    scaled = face.points * (point[2] / face.points[landmark, 2])
    laid = scaled + (point - scaled[landmark])
    distance = math.hypot(*scaled[SELLION])
    found = measure(face._replace(points=laid), depth, to_colour)
    if found is None:
        return Measurement(distance, (0.0, 0.0), _UNKNOWN_SLOPE, solid=True)
    return found._replace(distance=distance * found.distance / math.hypot(*laid[SELLION]), solid=True)
