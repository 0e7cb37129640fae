"""Proposals: the places in a scene where the surface bulges as a head does."""

from __future__ import annotations

import numpy as np

from face_rw.depth.patch import NEAREST, RangeImage
from face_rw.jit import kernel, subroutine

#: Heads farther than this, in metres, are not looked for: a nose there is a few noisy pixels.
REACH = 2.6
#: A head's nose lies within this of one of its proposals, across the line of sight, in metres.
PROPOSAL_RADIUS = 0.112
_MOST_PROPOSALS = 200
# Pixels are tried so many to a radian, which is 35 mm at full reach, and at most so many along a side.
_TRIES_A_RADIAN, _MOST_TRIES = 75, 400
# In metres: a head falls away on both sides within its radius, by at least the bulge in all. A sensor's depth steps
# grow with the square of the distance, and must not pass for a bulge.
_HEAD_RADIUS, _LEAST_BULGE, _DEPTH_STEP = 0.09, 0.025, 0.012
# In metres: one side counts for no more than a background, and no less than a hand before the face.
_BACKGROUND, _FOREGROUND = 0.1, -0.07
# In metres: a proposal stands for the bulging pixels so far to its sides, and so far behind it.
_COVER_WIDTH, _COVER_DEPTH = 0.075, 0.12


@subroutine
def _behind(depth: np.ndarray, row: int, column: int, z: float) -> float:
    """Return how far a pixel lies behind ``z``; holes and what is off the image count as background."""
    other = depth[min(max(row, 0), depth.shape[0] - 1), min(max(column, 0), depth.shape[1] - 1)]
    seen = (other > NEAREST) & (row >= 0) & (row < depth.shape[0]) & (column >= 0) & (column < depth.shape[1])
    return max(min(other - z, _BACKGROUND), _FOREGROUND) if seen else _BACKGROUND


@kernel
def propose(image: RangeImage) -> np.ndarray:
    """Return (n, 3) points that between them cover whatever bulges in all four directions, nearest first."""
    depth, (fx, fy, cx, cy) = image
    stride = max(int(fx / _TRIES_A_RADIAN), 1, max(depth.shape) // _MOST_TRIES)
    bulges, count = np.empty(((depth.shape[0] // stride + 1) * (depth.shape[1] // stride + 1), 3)), 0
    for row in range(stride // 2, depth.shape[0], stride):
        for column in range(stride // 2, depth.shape[1], stride):
            z = depth[row, column]
            if not NEAREST < z < REACH:
                continue
            a, b, least = _HEAD_RADIUS * fx / z, _HEAD_RADIUS * fy / z, _LEAST_BULGE + _DEPTH_STEP * z * z
            for x, y in ((a, 0.0), (0.0, b), (0.7 * a, 0.7 * b), (0.7 * a, -0.7 * b)):
                down, right = int(y), int(x)
                if (
                    _behind(depth, row + down, column + right, z) + _behind(depth, row - down, column - right, z)
                    < least
                ):
                    break
            else:
                bulges[count, 0], bulges[count, 1], bulges[count, 2] = (column - cx) / fx * z, (row - cy) / fy * z, z
                count += 1
    proposals, kept = np.empty((_MOST_PROPOSALS, 3)), 0
    while count and kept < _MOST_PROPOSALS:
        nearest = 0
        for i in range(count):
            if bulges[i, 2] < bulges[nearest, 2]:
                nearest = i
        x, y, z = bulges[nearest, 0], bulges[nearest, 1], bulges[nearest, 2]
        proposals[kept, 0], proposals[kept, 1], proposals[kept, 2] = x, y, z
        kept, left = kept + 1, 0
        for i in range(count):
            u, v, w = bulges[i, 0], bulges[i, 1], bulges[i, 2]
            if not (w < z + _COVER_DEPTH and max(abs(u * z / w - x), abs(v * z / w - y)) < _COVER_WIDTH):
                bulges[left, 0], bulges[left, 1], bulges[left, 2] = u, v, w
                left += 1
        count = left
    return proposals[:kept]
