"""Depth images and clouds, as the points that they hold in a part of space."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from face_rw.core.camera import Intrinsics

# Metres between the pixels that are read: a face is a few hundred of them.
_SPACING = 0.007
# The most points of a cloud that are read. With a usual field of view, a face at 4 m still has some eighty.
_MAX_POINTS = 50_000
# Steps of the golden ratio cannot fall in with the rows of an organised cloud.
_GOLDEN = (math.sqrt(5) - 1) / 2
_PICKS = np.sort(np.arange(_MAX_POINTS) * _GOLDEN % 1)
# No sensor measures nearer than this, in metres.
_MIN_DEPTH = 0.05


@dataclass(eq=False)
class DepthImage:
    """A (h, w) depth image. ``scale`` is metres a unit: by default 0.001 for integers, and 1 for floats."""

    depth: np.ndarray
    camera: Intrinsics
    scale: float | None = None

    @property
    def viewpoint(self) -> np.ndarray:
        """Where the sensor is."""
        return np.zeros(3)

    def points_within(self, corners: np.ndarray) -> np.ndarray:
        """Return (n, 3) points in metres, among them those in the hull of (k, 3) corners."""
        if corners[:, 2].min() < _MIN_DEPTH:
            corners = np.maximum(corners, (-np.inf, -np.inf, _MIN_DEPTH))
        pixels = self.camera.project(corners)
        size = self.depth.shape[::-1]
        left, top = np.clip(pixels.min(0), 0, size).astype(int).tolist()
        right, bottom = np.clip(pixels.max(0) + 2, 0, size).astype(int).tolist()
        stride = max(int(_SPACING * self.camera.fx / corners[:, 2].mean()), 1)
        depth = self.depth[top:bottom:stride, left:right:stride]
        row, column = np.nonzero((depth > 0) & (depth < np.inf))
        metres = depth[row, column] * float(self.scale or (1 if depth.dtype.kind == 'f' else 0.001))
        return self.camera.rays(np.column_stack([column * stride + left, row * stride + top])) * metres[:, None]


@dataclass(eq=False)
class Cloud:
    """Points of shape (n, 3) or (h, w, 3) in metres, and where the sensor is in their frame."""

    xyz: np.ndarray
    viewpoint: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @cached_property
    def _columns(self) -> np.ndarray:
        points = self.xyz.reshape(-1, 3)
        if len(points) > _MAX_POINTS:
            points = points[(_PICKS * len(points)).astype(np.intp)]
        return np.ascontiguousarray(points.T)

    def points_within(self, corners: np.ndarray) -> np.ndarray:
        """Return (n, 3) points in metres, among them those in the hull of (k, 3) corners."""
        inside = np.ones(self._columns.shape[1], bool)
        for column, low, high in zip(self._columns, corners.min(0).tolist(), corners.max(0).tolist()):
            inside &= (column > low) & (column < high)
        points = self._columns[:, inside].T.astype(float)
        return points[points.any(1)]


DepthInput = DepthImage | Cloud
