"""Puts the faces of a colour camera in space: by an average head's size, or by the size that depth has measured."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from face_rw.behaviour.gaze import gaze_direction
from face_rw.core import scheme
from face_rw.core.camera import Intrinsics
from face_rw.core.face import Face
from face_rw.core.rotations import DOWN, look_at
from face_rw.fusion.sightings import ASSUMED, CALIBRATED, MEASURED, SELLION, Sighting
from face_rw.jit import kernel
from face_rw.nn.network import model_file
from face_rw.shape.pose import Pose, head_pose
from face_rw.tracking.clock import Clock
from face_rw.tracking.primary import Primary
from face_rw.tracking.tracker import PATIENCE

# A measurement holds for this many times the wait before it, within the bounds in seconds.
_HOLD_WAITS = 3
_MIN_HOLD = 0.6
_MAX_HOLD = 3.0
# Frames that are remembered, for a measurement to be compared with the one that it was made on: 2 s at 60 Hz.
_REMEMBERED = 120
# The standard error of a head's yaw or pitch from colour.
_COLOUR_ERROR = math.radians(4)
# That of the plane which depth fits to a face, since faces lean differently from brow to chin.
_SHAPE_ERROR = math.radians(2)
# Each measurement moves the tilt this share of the way, which averages the sensor's noise.
_TILT_GAIN = 0.5
# Colour errs differently in another pose, so a tilt fades as the head turns by about this angle.
_TILT_REACH = math.radians(20)
_MIN_DEPTH = 0.01  # metres
_NO_SLOPE = np.zeros(2)


@cache
def _depth_weights() -> np.ndarray:
    """Return the (n, 68) float32 weights by which the contours and the pupils take their depth from the landmarks."""
    pupils = [np.eye(scheme.POINTS)[scheme.PART_POINTS[eye]].mean(0) for eye in ('right_eye', 'left_eye')]
    return np.ascontiguousarray(np.vstack([model_file('head')['contour_guess'], pupils]), np.float32)


@kernel
def _lift(
    rays: np.ndarray, depths: np.ndarray, weights: np.ndarray, distance: float, axes: np.ndarray, slope: np.ndarray
) -> None:
    """Move (68 + n, 3) rays, in place, out to the face, which is where z = depth + slope · (x, y) in the aimed view."""
    if len(rays) != len(depths) + len(weights):
        raise ValueError("a face's points in space need its landmarks, its seven whole contours and its pupils")
    for i in range(len(rays)):
        if i < len(depths):
            depth = depths[i]
        else:
            depth = 0.0
            for k in range(len(depths)):
                depth += weights[i - len(depths), k] * depths[k]
        along = 0.0
        for a in range(3):
            along += rays[i, a] * (axes[a, 2] - slope[0] * axes[a, 0] - slope[1] * axes[a, 1])
        for a in range(3):
            rays[i, a] *= max(distance + depth, _MIN_DEPTH) / along


@dataclass(eq=False)
class PlacedFace:
    """A face in metres, in its camera's optical frame."""

    face: Face
    camera: Intrinsics
    position: np.ndarray  #: (3,) the point between the eyes
    rotation: np.ndarray  #: (3, 3), whose columns point out of the face, to its left and up
    depth_source: int  #: ASSUMED, CALIBRATED or MEASURED
    depths: np.ndarray  #: (68,) by which each landmark lies beyond ``position``, along the ray to it
    slope: np.ndarray  #: (2,) what depth adds to those, for each metre right and down
    primary: bool = False

    @property
    def pose(self) -> tuple[np.ndarray, np.ndarray]:
        """The position and the rotation."""
        return self.position, self.rotation

    @cached_property
    def pixels(self) -> np.ndarray:
        """The (n, 2) landmarks, then each part's contour, then the two pupils."""
        face = self.face
        return np.concatenate([face.landmarks, *(part.contour for part in face.parts.values()), face.pupils])

    @cached_property
    def points(self) -> np.ndarray:
        """The (n, 3) points that ``pixels`` see."""
        points = self.camera.rays(self.pixels)
        distance = math.hypot(*self.position.tolist())
        _lift(points, self.depths, _depth_weights(), distance, look_at(self.position, DOWN).T, self.slope)
        return points

    @property
    def landmarks(self) -> np.ndarray:
        """The (68, 3) landmarks."""
        return self.points[: scheme.POINTS]

    @property
    def gaze(self) -> np.ndarray | None:
        """The (3,) unit vector along which the eyes look, or None if both are hidden or shut."""
        direction = gaze_direction(self.face)
        return None if direction is None else look_at(self.position, DOWN).T.dot(direction)

    @property
    def sighting(self) -> Sighting:
        """What ``DepthFusion`` takes."""
        return Sighting(self.face.id, self.landmarks, self.face.landmark_confidence, self.depth_source)


class _Placing(NamedTuple):
    """How a face was placed in one frame."""

    stamp: float
    distance: float  #: for a head of average size
    facing: np.ndarray  #: (3,) as colour alone has it
    slope: np.ndarray  #: (2,) that was applied


@dataclass(eq=False)
class _Correction:
    """What depth has taught about one face. Its size holds from frame to frame, whatever the two cameras' rates."""

    seen_at: float = 0.0
    placings: deque[_Placing] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    size: float = 1.0  #: as a share of the average
    slope: np.ndarray = field(default_factory=lambda: _NO_SLOPE)
    facing: np.ndarray | None = None  #: when that was measured
    measured_at: float = -math.inf
    hold: float = 0.0

    def slope_when(self, facing: np.ndarray) -> np.ndarray:
        """Return the slope to apply to a head that faces this way."""
        if self.facing is None:
            return _NO_SLOPE
        return self.slope * math.exp(-((math.dist(facing, self.facing) / _TILT_REACH) ** 2))

    def learn(self, then: _Placing, distance: float, slope: np.ndarray, slope_error: float, now: float) -> None:
        """Take a measurement that was made on an earlier placing."""
        trust = _COLOUR_ERROR**2 / (_COLOUR_ERROR**2 + _SHAPE_ERROR**2 + slope_error**2)
        wait = now - self.measured_at
        held = self.slope_when(then.facing)
        self.slope = held + (_TILT_GAIN if wait <= self.hold else 1) * (trust * (then.slope + slope) - held)
        self.size = distance / then.distance
        self.facing = then.facing
        self.measured_at = now
        self.hold = min(max(_HOLD_WAITS * wait, self.hold / 2, _MIN_HOLD), _MAX_HOLD)


class FacePlacer:
    """Gives the faces of one colour camera in metres.

    Examples
    --------
    >>> placer = FacePlacer()
    >>> for placed in placer.place(extractor.process(image, stamp), image.shape, stamp, camera):  # doctest: +SKIP
    ...     print(placed.position, placed.landmarks[30])
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every face."""
        self._clock = Clock()
        self._primary = Primary()
        self._corrections: dict[int, _Correction] = {}
        self._estimates: list[PlacedFace] = []
        self._source = ASSUMED

    def place(
        self,
        faces: list[Face],
        shape: tuple[int, ...],
        stamp: float = 0.0,
        camera: Intrinsics | None = None,
        poses: Mapping[int, Pose] | None = None,
    ) -> list[PlacedFace]:
        """Return a frame's faces in space, in the same order.

        Parameters
        ----------
        faces
            The frame's faces.
        shape
            Its height and width.
        stamp
            Its time in seconds.
        camera
            Its calibration. Without one, a 60° field of view is assumed.
        poses
            Those that have already been fitted with this ``camera``, by their faces' ids.
        """
        self._clock.advance(stamp)
        source = ASSUMED if camera is None else CALIBRATED
        if source != self._source:
            # A size that was measured through the assumed lens makes up for that lens, and is wrong for the true one.
            self._corrections = {}
            self._source = source
        optics = camera or Intrinsics.assumed(*shape[:2])
        self._estimates = []
        for face in faces:
            pose = poses[face.id] if poses and face.id in poses else head_pose(face, camera)
            self._estimates.append(self._estimate(face, pose, optics, source, stamp))
        oldest = self._clock.now - 2 * PATIENCE
        self._corrections = {key: each for key, each in self._corrections.items() if each.seen_at >= oldest}
        placed = [self._corrected(estimate) for estimate in self._estimates]
        primary = self._primary.choose({each.face.id: math.hypot(*each.position.tolist()) for each in placed})
        for estimate, each in zip(self._estimates, placed):
            estimate.primary = each.primary = each.face.id == primary
        return placed

    def take(self, ranges: np.ndarray) -> None:
        """Take the ``RANGES`` rows that ``DepthFusion`` gave. They apply to later frames, and to ``place_again``."""
        for row in ranges:
            correction = self._corrections.get(int(row['face_id']))
            distance = float(row['distance'])
            slope = np.array([row['slope_x'], row['slope_y']], float)
            error = float(row['slope_error'])
            if correction and distance > 0 and math.isfinite(distance + error + slope.sum()):
                placings = (each for each in reversed(correction.placings) if abs(each.stamp - row['stamp']) < 1e-5)
                if then := next(placings, None):
                    correction.learn(then, distance, slope, error, self._clock.now)

    def place_again(self) -> list[PlacedFace]:
        """Return the last frame's faces, with all that depth has measured since."""
        return [self._corrected(estimate) for estimate in self._estimates]

    def _estimate(self, face: Face, pose: Pose, camera: Intrinsics, source: int, stamp: float) -> PlacedFace:
        """Return a face as colour alone places it, and remember that for when its measurement comes."""
        position, rotation = pose.in_camera(camera)
        if face.id not in self._corrections:
            self._corrections[face.id] = _Correction()
        correction = self._corrections[face.id]
        correction.seen_at = self._clock.now
        if correction.seen_at - correction.measured_at > correction.hold:
            correction.facing = None
        facing = rotation[:, 0]
        distance = math.hypot(*position.tolist()) + pose.depths.item(SELLION)
        correction.placings.append(_Placing(stamp, distance, facing, correction.slope_when(facing)))
        return PlacedFace(face, camera, position, rotation, source, pose.depths, _NO_SLOPE)

    def _corrected(self, estimate: PlacedFace) -> PlacedFace:
        correction = self._corrections[estimate.face.id]
        if correction.facing is None:
            return estimate
        slope = correction.slope_when(estimate.rotation[:, 0])
        return replace(
            estimate,
            position=correction.size * estimate.position,
            rotation=_tilt(slope, estimate.position) @ estimate.rotation,
            depth_source=MEASURED,
            depths=correction.size * estimate.depths,
            slope=slope,
        )


def _tilt(slope: np.ndarray, ray: np.ndarray) -> np.ndarray:
    """Return the (3, 3) turn, in the camera's frame, that gives a face on this ray a slope."""
    steepness = math.hypot(*slope) + 1e-12
    axis = look_at(ray, DOWN).T @ (slope[1], -slope[0], 0.0)
    return cv2.Rodrigues(axis * (math.atan(steepness) / steepness))[0]
