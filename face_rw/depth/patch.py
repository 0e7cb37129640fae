"""Cuts small height fields, at a spacing in metres, out of a range image.

A patch is what a narrow camera at the sensor would see when aimed at the patch's centre. Its frame has the
rows right, down and forward; a height is the distance beyond the centre along forward, in metres.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.jit import kernel, subroutine

#: Depths outside this range, in metres, are holes. NaN and the infinities fail the same test.
NEAREST, FARTHEST = 0.1, 20.0
#: The height of a hole.
HOLE = 1.0
# Past a silhouette the surface is taken to fall away at this slope, so that a nose in profile is still a cap.
_STEEPEST = 3.0
# Of the four pixels round a sample, the nearest with this much weight sets the surface, and those within so many
# metres of it are mixed in.
_LEAST_WEIGHT, _ONE_SURFACE = 0.15, 0.025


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
    weights, front = ((1 - p) * (1 - q), p * (1 - q), (1 - p) * q, p * q), FARTHEST
    for k in range(4):
        if NEAREST < taps[k] < front and weights[k] > _LEAST_WEIGHT:
            front = taps[k]
    total = weight = 0.0
    for k in range(4):
        if abs(taps[k] - front) < _ONE_SURFACE:
            total += taps[k] * weights[k]
            weight += weights[k]
    return total / weight if weight > 0 else np.inf


@kernel
def cut(
    image: RangeImage, centre: np.ndarray, frame: np.ndarray, rows: int, columns: int, spacing: float
) -> np.ndarray:
    """Return (rows, columns) float32 heights round ``centre``. Samples never mix two surfaces."""
    depth, (fx, fy, cx, cy) = image
    out, distance = np.full((rows, columns), HOLE, np.float32), length(centre)
    # Where a sample covers several pixels, its four lie farther apart, which averages out more noise.
    spread = max(int(spacing * fx / centre[2] / 2 + 0.25), 1)
    cx, cy, step = cx + (1 - spread) / 2, cy + (1 - spread) / 2, np.uint64(spread)
    dx, dy, dz = to_sensor(frame, spacing, 0.0, 0.0)
    for row in range(rows):
        x, y, z = to_sensor(frame, (1 - columns) / 2 * spacing, (row + (1 - rows) / 2) * spacing, 0.0)
        x, y, z = x + centre[0], y + centre[1], z + centre[2]
        for column in range(columns):
            inverse = 1 / max(z + column * dz, 1e-6)
            u, v = (x + column * dx) * inverse * fx + cx, (y + column * dy) * inverse * fy + cy
            if not (0 <= u < depth.shape[1] - spread and 0 <= v < depth.shape[0] - spread):
                continue
            left, top = np.uint64(int(u)), np.uint64(int(v))
            p, q = (u - int(u), v - int(v)) if spread == 1 else (0.5, 0.5)
            a, b, c, d = (
                depth[top, left],
                depth[top, left + step],
                depth[top + step, left],
                depth[top + step, left + step],
            )
            if (
                NEAREST + _ONE_SURFACE < a < FARTHEST - _ONE_SURFACE
                and abs(b - a) + abs(c - a) + abs(d - a) < _ONE_SURFACE
            ):
                measured = a + p * (b - a) + q * (c - a + p * (d - c - b + a))
            else:
                measured = _front_surface((a, b, c, d), p, q)
            out[row, column] = min((measured * inverse - 1) * distance, HOLE)
    return out


@subroutine
def held(value: float, most: float) -> float:
    """Return a value held between -most and most."""
    return min(max(value, -most), most)


@subroutine
def slopes(heights: np.ndarray, row: int, column: int, step: float) -> tuple[float, float]:
    """Return how fast the height grows to the right and downward, at a sample that is not on the patch's edge."""
    here, most = heights[row, column], _STEEPEST * step
    right, left = held(heights[row, column + 1] - here, most), held(heights[row, column - 1] - here, most)
    below, above = held(heights[row + 1, column] - here, most), held(heights[row - 1, column] - here, most)
    return (right - left) / (2 * step), (below - above) / (2 * step)
