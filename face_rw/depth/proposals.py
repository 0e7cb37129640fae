"""Proposals: the places in a scene where the surface bulges as a head does."""

from __future__ import annotations

import numpy as np

from face_rw.depth.patch import NEAREST, RangeImage
from face_rw.jit import inlined, kernel, subroutine

#: Heads farther than this, in metres, are not looked for: a nose there is a few noisy pixels.
REACH = 2.6
#: A head's nose lies within this of one of its proposals, across the line of sight, in metres.
PROPOSAL_RADIUS = 0.112
_MAX_PROPOSALS = 200
# Pixels are tested on a grid of this density, which is 35 mm at full reach, and of at most this many along a side.
_TESTS_PER_RADIAN = 75
_MAX_TESTS = 400
# At its radius, a head has fallen away by at least the bulge, summed over two opposite sides. Both are in metres.
_HEAD_RADIUS = 0.09
_MIN_BULGE = 0.025
# A sensor's depth step at 1 m. It grows with the square of the distance, and must not pass for a bulge.
_DEPTH_STEP = 0.012
# One side's fall is clamped between these, in metres: a far background, and a hand before the face.
_BACKGROUND = 0.1
_FOREGROUND = -0.07
# A proposal covers the bulging pixels up to this far to its sides and behind it, in metres.
_COVER_WIDTH = 0.075
_COVER_DEPTH = 0.12


@subroutine
def _behind(depth: np.ndarray, row: int, column: int, z: float) -> float:
    """Return how far a pixel lies behind ``z``; holes and what is off the image count as background."""
    other = depth[min(max(row, 0), depth.shape[0] - 1), min(max(column, 0), depth.shape[1] - 1)]
    seen = (other > NEAREST) & (row >= 0) & (row < depth.shape[0]) & (column >= 0) & (column < depth.shape[1])
    return max(min(other - z, _BACKGROUND), _FOREGROUND) if seen else _BACKGROUND


@inlined
def _bulging_points(image: RangeImage) -> np.ndarray:
    """Return the (n, 3) points of a coarse grid where the surface falls away across, down and along both diagonals."""
    depth, (fx, fy, cx, cy) = image
    stride = max(int(fx / _TESTS_PER_RADIAN), 1, max(depth.shape) // _MAX_TESTS)
    points = np.empty(((depth.shape[0] // stride + 1) * (depth.shape[1] // stride + 1), 3))
    count = 0
    for row in range(stride // 2, depth.shape[0], stride):
        for column in range(stride // 2, depth.shape[1], stride):
            z = depth[row, column]
            if not NEAREST < z < REACH:
                continue
            rx, ry = _HEAD_RADIUS * fx / z, _HEAD_RADIUS * fy / z
            min_bulge = _MIN_BULGE + _DEPTH_STEP * z * z
            for x, y in ((rx, 0.0), (0.0, ry), (0.7 * rx, 0.7 * ry), (0.7 * rx, -0.7 * ry)):
                down, right = int(y), int(x)
                bulge = _behind(depth, row + down, column + right, z) + _behind(depth, row - down, column - right, z)
                if bulge < min_bulge:
                    break
            else:
                points[count, 0], points[count, 1], points[count, 2] = (column - cx) / fx * z, (row - cy) / fy * z, z
                count += 1
    return points[:count]


@inlined
def _drop_covered(points: np.ndarray, count: int, x: float, y: float, z: float) -> int:
    """Move to the front those of the first ``count`` points that a proposal does not cover, and return their number."""
    kept = 0
    for i in range(count):
        u, v, w = points[i, 0], points[i, 1], points[i, 2]
        if not (w < z + _COVER_DEPTH and max(abs(u * z / w - x), abs(v * z / w - y)) < _COVER_WIDTH):
            points[kept, 0], points[kept, 1], points[kept, 2] = u, v, w
            kept += 1
    return kept


@kernel
def propose(image: RangeImage) -> np.ndarray:
    """Return (n, 3) points that between them cover whatever bulges in all four directions, nearest first."""
    bulges = _bulging_points(image)
    remaining = len(bulges)
    proposals = np.empty((_MAX_PROPOSALS, 3))
    count = 0
    while remaining and count < _MAX_PROPOSALS:
        nearest = 0
        for i in range(remaining):
            if bulges[i, 2] < bulges[nearest, 2]:
                nearest = i
        x, y, z = bulges[nearest, 0], bulges[nearest, 1], bulges[nearest, 2]
        proposals[count, 0], proposals[count, 1], proposals[count, 2] = x, y, z
        count += 1
        remaining = _drop_covered(bulges, remaining, x, y, z)
    return proposals[:count]
