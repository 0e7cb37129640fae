"""The markers that show the camera, its field of view, and what the other markers mean."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.depth.view import MAX_TANGENT, View
from face_rw.ros.markers import Markers
from face_rw.view.identity import GREY, WHITE
from face_rw.view.strokes import links, loop

# Lengths are metres in the camera's optical frame.
# The layout's opening view is from this far behind the camera.
_VIEWER_BEHIND = 0.9
# Text of this height, for each metre from the viewer, is about 17 pixels high.
_TEXT_ANGLE = 0.017
_BODY_SIZE = 0.05, 0.022, 0.02
_BODY_CENTRE = np.array([0.0, 0.0, -0.01])
_HOOD_LENGTH = 0.04
_RANGES = 1, 2, 3
_FIELD_COLOUR = 78, 68, 60
_LEGEND_PLACE = np.array([0.0, 0.19, 0.0])
# The edges of a pyramid whose apex follows its base's four corners.
_PYRAMID = links(loop(0, 4), *([4, corner] for corner in range(4))).ravel()
# The field's frames, one for each range, and the edges that join them. Nearer edges would cross the faces.
_FRAMES = links(*(loop(4 * k, 4 * k + 4) for k in range(len(_RANGES))))
_FIELD = np.r_[_FRAMES, links(*([corner, corner + 4 * (len(_RANGES) - 1)] for corner in range(4)))].ravel()


class Sensor(NamedTuple):
    """A camera, and where it is in the markers' frame."""

    camera: Intrinsics
    shape: tuple[int, ...]  #: its image's
    origin: np.ndarray = np.zeros(3)
    axes: np.ndarray = np.eye(3)  #: the rows are its right, down and forward

    @classmethod
    def of_view(cls, view: View) -> Sensor:
        """Return a depth camera."""
        return cls(Intrinsics(*view.image.camera), view.image.depth.shape, view.origin, view.frame)

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) points of its optical frame in the markers'."""
        return self.origin + points @ self.axes

    def seen(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) points of the markers' frame in its optical one."""
        return (points - self.origin) @ self.axes.T

    def bearing(self, point: np.ndarray) -> float:
        """Return the radians by which a (3,) point of the markers' frame lies to the right of its axis."""
        right, _, forward = self.seen(point)
        return math.atan2(right, forward)


def text_height(depth: float) -> float:
    """Return the metres of a line of text that can be read in the opening view, so far ahead of the camera."""
    return _TEXT_ANGLE * (max(depth, 0) + _VIEWER_BEHIND)


@lru_cache(maxsize=4)
def _field(camera: Intrinsics, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (4, 3) rays of an image's corners, and the ends of the lines that show its field."""
    corners = camera.rays(np.array([(0.0, 0.0), (width, 0), (width, height), (0, height)]) - 0.5)
    corners = np.nan_to_num(corners).clip(-MAX_TANGENT, MAX_TANGENT)
    return corners, np.vstack([depth * corners for depth in _RANGES])[_FIELD]


def add_camera(markers: Markers, sensor: Sensor, legend: str) -> None:
    """Add a camera with a legend under it, and its field with a frame for each metre."""
    corners, field = _field(sensor.camera, *sensor.shape[:2])
    markers.box('camera', 0, (sensor.placed(_BODY_CENTRE), sensor.axes.T), _BODY_SIZE, GREY)
    hood = np.vstack([_HOOD_LENGTH * corners, np.zeros(3)])[_PYRAMID]
    markers.segments('camera', 1, sensor.placed(hood), 0.001, WHITE)
    markers.segments('field', 0, sensor.placed(field), 0.004, _FIELD_COLOUR)
    for depth in _RANGES:
        height = text_height(depth)
        place = sensor.placed(depth * corners[0] + (1.5 * height, 1.2 * height, 0))
        markers.label('field', depth, f'{depth} m', place, height, GREY)
    markers.label('legend', 0, legend, sensor.placed(_LEGEND_PLACE), text_height(0), GREY)
