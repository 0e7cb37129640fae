"""TF without ROS: a tree of frames whose links are fixed, or move with time."""

from __future__ import annotations

import bisect
import math
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

_HISTORY = 10.0  # seconds of each moving link that are kept, as in tf2
_MAX_SAMPLES = 4000
# Seconds for which a moving link is held beyond its samples: TF often arrives a little after the image.
_HOLD = 0.5
# Every face adds frames, so the moving links that have been silent longest are dropped beyond this count.
_MAX_MOVING = 1000
# How far from 1 a quaternion's norm may be. Hand-typed ones have two digits.
_NORM_TOLERANCE = 0.05
# Frames of REP-105 and Gazebo, in which no sensor sits at the origin.
_BODY_FRAMES = 'base_link', 'base_footprint', 'odom', 'map', 'world'
# The optical frames of one sensor lie within this many metres of each other.
_ONE_SENSOR = 0.2

#: x, y, z in metres, then the quaternion's x, y, z, w.
_Pose = tuple[float, ...]


class _Link(NamedTuple):
    parent: str
    stamps: list[float]
    poses: list[_Pose]

    def is_past(self, stamp: float) -> bool:
        """Return whether it has run on so far beyond a stamp that time must have jumped back since."""
        return self.stamps[-1] > stamp + _HOLD

    def at(self, stamp: float) -> np.ndarray | None:
        """Return the (4, 4) map from the child's points to the parent's, or None if it is not known then."""
        after = bisect.bisect_right(self.stamps, stamp)
        if 0 < after < len(self.stamps):
            start, end = self.stamps[after - 1 : after + 1]
            return _matrix(_interpolated(self.poses[after - 1], self.poses[after], (stamp - start) / (end - start)))
        nearest = max(after - 1, 0)
        # Some drivers send their fixed links on /tf, and seldom.
        if abs(stamp - self.stamps[nearest]) <= _HOLD or self.poses.count(self.poses[0]) == len(self.poses):
            return _matrix(self.poses[nearest])
        return None


class TransformBuffer:
    """The transforms of ``/tf`` and ``/tf_static``, looked up by frame and time. Threads may share it."""

    def __init__(self) -> None:
        self._fixed: dict[str, _Link] = {}
        self._moving: dict[str, _Link] = {}
        self._lock = threading.RLock()

    @property
    def frames(self) -> list[str]:
        """The frames that have a parent."""
        with self._lock:
            return [*self._fixed, *self._moving]

    def add(self, transforms: Iterable[Any], static: bool) -> list[str]:
        """Take objects with the fields of ``geometry_msgs/TransformStamped``. Returns why any were refused."""
        refusals = []
        for link in transforms:
            header = link.header
            shift, turn = link.transform.translation, link.transform.rotation
            stamp = None if static else header.stamp.sec + 1e-9 * header.stamp.nanosec
            pose = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
            try:
                self.set(header.frame_id, link.child_frame_id, pose, stamp)
            except ValueError as error:
                refusals.append(str(error))
        return refusals

    def set(self, parent: str, child: str, pose: _Pose, stamp: float | None = None) -> None:
        """Take a child's pose in its parent, as x, y, z and a quaternion's x, y, z, w. Without a stamp it is fixed."""
        parent, child = parent.lstrip('/'), child.lstrip('/')
        if not parent or not child or parent == child:
            raise ValueError(f'the transform from {parent!r} to {child!r} does not name two frames')
        if not (math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < _NORM_TOLERANCE):
            raise ValueError(f'the transform from {parent!r} to {child!r} is not finite with a unit quaternion: {pose}')
        with self._lock:
            if stamp is None:
                self._moving.pop(child, None)
                self._fixed[child] = _Link(parent, [0.0], [pose])
            else:
                self._add_sample(parent, child, pose, stamp)

    def rewind(self, stamp: float) -> None:
        """Forget the moving links of an earlier run, now that time has jumped back to a stamp."""
        with self._lock:
            self._moving = {child: link for child, link in self._moving.items() if not link.is_past(stamp)}

    def _add_sample(self, parent: str, child: str, pose: _Pose, stamp: float) -> None:
        link = self._moving.pop(child, None)
        if link is None or link.parent != parent or link.is_past(stamp):
            link = _Link(parent, [], [])
        start, end = bisect.bisect_left(link.stamps, stamp), bisect.bisect_right(link.stamps, stamp)
        link.stamps[start:end] = [stamp]
        link.poses[start:end] = [pose]
        stale = max(bisect.bisect_left(link.stamps, stamp - _HISTORY), len(link.stamps) - _MAX_SAMPLES)
        del link.stamps[:stale], link.poses[:stale]
        self._moving[child] = link
        if len(self._moving) > _MAX_MOVING:
            del self._moving[next(iter(self._moving))]

    def between(self, target: str, source: str, stamp: float, source_stamp: float | None = None) -> np.ndarray | None:
        """Return the (4, 4) map from one frame's points to another's at a time, or None if TF does not relate them.

        With a ``source_stamp`` the points are from that time, and have kept still in the frames' common ancestor.
        """
        above_target, above_source = self.ancestry(target), self.ancestry(source)
        common = next((frame for frame in above_source if frame in above_target), None)
        if common is None:
            return None
        from_target = self._chained(above_target[: above_target.index(common)], stamp)
        from_source = self._chained(
            above_source[: above_source.index(common)], stamp if source_stamp is None else source_stamp
        )
        return None if from_target is None or from_source is None else inverse(from_target) @ from_source

    def ancestry(self, frame: str) -> list[str]:
        """Return a frame, its parent, and so on to the root."""
        frames = [frame.lstrip('/')]
        while (link := self._link(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _link(self, child: str) -> _Link | None:
        with self._lock:
            return self._moving.get(child) or self._fixed.get(child)

    def _chained(self, children: list[str], stamp: float) -> np.ndarray | None:
        total = np.eye(4)
        with self._lock:
            for link in filter(None, map(self._link, children)):
                if (step := link.at(stamp)) is None:
                    return None
                total = step @ total
        return total


def sensor_pose(transforms: TransformBuffer, cloud_frame: str, stamp: float, *cameras: str) -> np.ndarray | None:
    """Return the (4, 4) pose, in a cloud's frame, of the sensor that saw it. Its last column is the viewpoint.

    ``cameras`` are frames that may be the sensor's, likeliest first; empty ones are skipped. Failing those, TF's
    optical frames serve if they all belong to one sensor. Returns None where the cloud's frame may be the sensor's
    own, or TF cannot tell.
    """
    cloud_frame = cloud_frame.lstrip('/')
    if 'optical' in cloud_frame:
        return None

    def poses(frames: Iterable[str]) -> list[np.ndarray]:
        # A frame beside the camera's, and not above it, may well be another sensor's.
        carried = (
            frame
            for frame in frames
            if frame and (cloud_frame.endswith(_BODY_FRAMES) or cloud_frame in transforms.ancestry(frame))
        )
        return [pose for frame in carried if (pose := transforms.between(cloud_frame, frame, stamp)) is not None]

    if named := poses(cameras):
        return named[0]
    optical = sorted(frame for frame in transforms.frames if 'optical' in frame)
    found = poses(frame for frame in optical if 'depth' in frame) or poses(optical)
    return found[0] if found and all(math.dist(pose[:3, 3], found[0][:3, 3]) < _ONE_SENSOR for pose in found) else None


def inverse(transform: np.ndarray) -> np.ndarray:
    """Return the inverse of a rigid (4, 4) map."""
    undone = np.eye(4)
    undone[:3, :3] = transform[:3, :3].T
    undone[:3, 3] = -transform[:3, 3] @ transform[:3, :3]
    return undone


def moved(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Return (..., 3) points after a (4, 4) map."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def _interpolated(start: _Pose, end: _Pose, share: float) -> _Pose:
    """Return the pose a share of the way between two, turning steadily by the shorter way."""
    first, second = (np.array(pose[3:]) / math.hypot(*pose[3:]) for pose in (start, end))
    cosine = float(first @ second)
    angle = max(math.acos(min(abs(cosine), 1.0)), 1e-9)
    turn = first * math.sin((1 - share) * angle) + second * math.copysign(math.sin(share * angle), cosine)
    return (*(a + share * (b - a) for a, b in zip(start[:3], end[:3])), *turn.tolist())


def _matrix(pose: _Pose) -> np.ndarray:
    x, y, z, w = pose[3:]
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), pose[0]],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), pose[1]],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), pose[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )
