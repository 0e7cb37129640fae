"""Samples small height fields from a range image, at a spacing in metres.

A patch is what a narrow camera at the sensor would see when aimed at the patch's centre. Its frame has the
rows right, down and forward; a height is the distance beyond the centre along forward, in metres.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.jit import kernel, subroutine

#: Depths outside this range, in metres, are holes. NaN and the infinities fail the same test.
NEAREST = 0.1
FARTHEST = 20.0
#: The height of a hole.
HOLE = 1.0
#: Past a silhouette the surface is taken to fall away at this slope, so that a nose in profile is still a cap.
MAX_SLOPE = 3.0
# Of the four pixels round a sample, the nearest that has this much weight sets the surface.
_MIN_WEIGHT = 0.15
# Pixels whose depths differ by less than this, in metres, lie on one surface.
_ONE_SURFACE = 0.025


class RangeImage(NamedTuple):
    """What a pinhole camera sees."""

    depth: np.ndarray  #: (h, w) float32: z in metres
    camera: np.ndarray  #: (4,) fx, fy, cx, cy


@subroutine
def length(vector: np.ndarray) -> float:
    """Return the length of a 3-vector."""
    return np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@subroutine
def to_sensor(frame: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return a vector of a patch's frame in the sensor's frame."""
    return (
        x * frame[0, 0] + y * frame[1, 0] + z * frame[2, 0],
        x * frame[0, 1] + y * frame[1, 1] + z * frame[2, 1],
        x * frame[0, 2] + y * frame[1, 2] + z * frame[2, 2],
    )


@subroutine
def to_patch(frame: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return a vector of the sensor's frame in a patch's frame."""
    return (
        x * frame[0, 0] + y * frame[0, 1] + z * frame[0, 2],
        x * frame[1, 0] + y * frame[1, 1] + z * frame[1, 2],
        x * frame[2, 0] + y * frame[2, 1] + z * frame[2, 2],
    )


@subroutine
def _front_surface(taps: tuple[float, ...], p: float, q: float) -> float:
    """Return the depth between four pixels that straddle an edge or a hole; infinity if there is none."""
    weights = (1 - p) * (1 - q), p * (1 - q), (1 - p) * q, p * q
    front = FARTHEST
    for k in range(4):
        if NEAREST < taps[k] < front and weights[k] > _MIN_WEIGHT:
            front = taps[k]
    total = weight = 0.0
    for k in range(4):
        if abs(taps[k] - front) < _ONE_SURFACE:
            total += taps[k] * weights[k]
            weight += weights[k]
    return total / weight if weight > 0 else np.inf


@subroutine
def _interpolate(taps: tuple[float, ...], p: float, q: float) -> float:
    """Return the depth at ``p`` across and ``q`` down a square of four pixels, given row by row."""
    a, b, c, d = taps
    is_valid = NEAREST + _ONE_SURFACE < a < FARTHEST - _ONE_SURFACE
    if is_valid and abs(b - a) + abs(c - a) + abs(d - a) < _ONE_SURFACE:
        return a + p * (b - a) + q * (c - a + p * (d - c - b + a))
    return _front_surface(taps, p, q)


@kernel
def height_patch(
    image: RangeImage, centre: np.ndarray, frame: np.ndarray, rows: int, columns: int, spacing: float
) -> np.ndarray:
    """Return (rows, columns) float32 heights round ``centre``. Samples never mix two surfaces."""
    depth, (fx, fy, cx, cy) = image
    heights = np.full((rows, columns), HOLE, np.float32)
    distance = length(centre)
    # Where a sample covers several pixels, its four lie farther apart, which averages out more noise.
    spread = max(int(spacing * fx / centre[2] / 2 + 0.25), 1)
    cx, cy = cx + (1 - spread) / 2, cy + (1 - spread) / 2
    dx, dy, dz = to_sensor(frame, spacing, 0.0, 0.0)
    for row in range(rows):
        x, y, z = to_sensor(frame, (1 - columns) / 2 * spacing, (row + (1 - rows) / 2) * spacing, 0.0)
        x, y, z = x + centre[0], y + centre[1], z + centre[2]
        for column in range(columns):
            inverse_z = 1 / max(z + column * dz, 1e-6)
            u, v = (x + column * dx) * inverse_z * fx + cx, (y + column * dy) * inverse_z * fy + cy
            if not (0 <= u < depth.shape[1] - spread and 0 <= v < depth.shape[0] - spread):
                continue
            left, top = np.uint64(int(u)), np.uint64(int(v))
            right, bottom = left + np.uint64(spread), top + np.uint64(spread)
            taps = depth[top, left], depth[top, right], depth[bottom, left], depth[bottom, right]
            p, q = (u - int(u), v - int(v)) if spread == 1 else (0.5, 0.5)
            heights[row, column] = min((_interpolate(taps, p, q) * inverse_z - 1) * distance, HOLE)
    return heights


@subroutine
def clamp(value: float, limit: float) -> float:
    """Return a value clamped between ``-limit`` and ``limit``."""
    return min(max(value, -limit), limit)


@subroutine
def slopes(heights: np.ndarray, row: int, column: int, step: float) -> tuple[float, float]:
    """Return how fast the height grows to the right and downward, at a sample that is not on the patch's edge."""
    here = heights[row, column]
    limit = MAX_SLOPE * step
    right, left = clamp(heights[row, column + 1] - here, limit), clamp(heights[row, column - 1] - here, limit)
    below, above = clamp(heights[row + 1, column] - here, limit), clamp(heights[row - 1, column] - here, limit)
    return (right - left) / (2 * step), (below - above) / (2 * step)
