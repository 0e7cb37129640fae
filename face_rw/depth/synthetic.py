"""Synthetic depth images of the model's mean face, for the demo, for tests and for compiling."""

from __future__ import annotations

import cv2
import numpy as np

from face_rw.core.camera import Intrinsics
from face_rw.nn.network import model_file

#: A Kinect v1's.
CAMERA = Intrinsics(525.0, 525.0, 319.5, 239.5)
#: The mean face is stored as heights in mm, on a grid of this spacing.
GRID_MM = 2
#: The nose tip's column and row in that grid.
NOSE_CELL = 50, 70
# The grid is made finer by this factor, so that its points fill a depth image.
_FINER = 4
# The face ends this far behind the nose tip.
_FACE_DEPTH_MM = 130
# In metres: the points of a pixel that lie within this of its nearest are one surface.
_ONE_SURFACE = 0.008


def mean_face(nose: tuple[float, float, float], yaw: float = 0.0, roll: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean face's (n, 3) points and its (3, 3) marks, in metres in an optical frame.

    Angles are in radians.
    """
    model = model_file('depth')
    coarse = model['mean_surface'].astype(np.float32)
    heights = cv2.resize(np.where(coarse < _FACE_DEPTH_MM, coarse, np.nan), None, fx=_FINER, fy=_FINER)
    row, column = np.nonzero(np.isfinite(heights))
    cells = (np.c_[column, row] + 0.5) / _FINER - 0.5
    points = np.c_[(cells - NOSE_CELL) * GRID_MM, heights[row, column]] / 1000
    turn = cv2.Rodrigues(np.array([0, 0, -roll], float))[0] @ cv2.Rodrigues(np.array([0, -yaw, 0], float))[0]
    return points @ turn.T + nose, model['mean_marks'] @ turn.T + nose


def render(
    points: np.ndarray, wall: float = 2.0, camera: Intrinsics = CAMERA, shape: tuple[int, int] = (480, 640)
) -> np.ndarray:
    """Return a uint16 depth image in mm of dense (n, 3) points before a wall."""
    column, row = np.round(camera.project(points)).astype(int).T
    inside = (column >= 0) & (column < shape[1]) & (row >= 0) & (row < shape[0])
    pixel = (row * shape[1] + column)[inside]
    z = points[inside, 2]
    front = np.full(shape[0] * shape[1], wall)
    order = np.argsort(-z)
    front[pixel[order]] = z[order]
    near = z < front[pixel] + _ONE_SURFACE
    counts = np.bincount(pixel[near], minlength=len(front))
    mean = np.bincount(pixel[near], z[near], len(front)) / np.maximum(counts, 1)
    return np.round(1000 * np.where(counts, mean, wall)).astype(np.uint16).reshape(shape)
