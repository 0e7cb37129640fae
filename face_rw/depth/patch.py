"""Cuts small height fields, at a spacing in metres, out of a range image.

A patch is what a narrow camera at the sensor would see when aimed at the patch's centre. Its frame has the
rows right, down and forward; a height is the distance beyond the centre along forward, in metres.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.nn.jit import inline, kernel

#: Depths outside this range, in metres, are holes. NaN and the infinities fail the same test.
NEAREST, FARTHEST = 0.1, 20.0
#: The height of a hole.
HOLE = 1.0
#: Down, in an optical frame.
DOWN = np.array([0.0, 1.0, 0.0])


class RangeImage(NamedTuple):
    """What a pinhole camera sees."""

    depth: np.ndarray  #: (h, w) float32: z in metres
    camera: np.ndarray  #: (4,) fx, fy, cx, cy


@inline
def length(vector: np.ndarray) -> float:
    """Return the length of a 3-vector."""
    return np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@kernel
def aim(centre: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return the (3, 3) frame that looks at ``centre`` with its second row as near to ``down`` as can be."""
    frame = np.empty((3, 3))
    distance = length(centre)
    along = (down[0] * centre[0] + down[1] * centre[1] + down[2] * centre[2]) / distance
    for i in range(3):
        frame[2, i] = centre[i] / distance
        frame[1, i] = down[i] - along * frame[2, i]
    size = length(frame[1]) + 1e-12
    for i in range(3):
        frame[1, i] /= size
    for i in range(3):
        frame[0, i] = frame[1, (i + 1) % 3] * frame[2, (i + 2) % 3] - frame[1, (i + 2) % 3] * frame[2, (i + 1) % 3]
    return frame


@kernel
def to_sensor(frame: np.ndarray, local: np.ndarray) -> np.ndarray:
    """Return a vector of a patch's frame in the sensor's frame."""
    out = np.zeros(3)
    for i in range(3):
        for k in range(3):
            out[i] += local[k] * frame[k, i]
    return out


@kernel
def cut(
    image: RangeImage, centre: np.ndarray, frame: np.ndarray, rows: int, columns: int, spacing: float
) -> np.ndarray:
    """Return (rows, columns) float32 heights round ``centre``. Samples never mix two surfaces."""
    depth, (fx, fy, cx, cy) = image
    out = np.full((rows, columns), HOLE, np.float32)
    distance = length(centre)
    spread = max(int(spacing * fx / centre[2] / 2 + 0.25), 1)
    shift = (1 - spread) / 2
    for row in range(rows):
        b = (row - (rows - 1) / 2) * spacing
        for column in range(columns):
            a = (column - (columns - 1) / 2) * spacing
            inverse = 1 / max(centre[2] + a * frame[0, 2] + b * frame[1, 2], 1e-6)
            u = (centre[0] + a * frame[0, 0] + b * frame[1, 0]) * inverse * fx + cx + shift
            v = (centre[1] + a * frame[0, 1] + b * frame[1, 1]) * inverse * fy + cy + shift
            if not (0 <= u < depth.shape[1] - spread and 0 <= v < depth.shape[0] - spread):
                continue
            x, y = int(u), int(v)
            p, q = (u - x, v - y) if spread == 1 else (0.5, 0.5)
            taps = depth[y, x], depth[y, x + spread], depth[y + spread, x], depth[y + spread, x + spread]
            weights = (1 - p) * (1 - q), p * (1 - q), (1 - p) * q, p * q
            front = FARTHEST
            for k in range(4):
                if NEAREST < taps[k] < front and weights[k] > 0.15:
                    front = taps[k]
            total = weight = 0.0
            for k in range(4):
                if abs(taps[k] - front) < 0.025:
                    total += taps[k] * weights[k]
                    weight += weights[k]
            if weight > 0:
                out[row, column] = min((total / weight * inverse - 1) * distance, HOLE)
    return out


@inline
def local_point(
    heights: np.ndarray, row: int, column: int, spacing: float, distance: float
) -> tuple[float, float, float]:
    """Return a sample's place relative to the centre, in the patch's frame."""
    step = spacing * (1 + heights[row, column] / distance)
    return (column - (heights.shape[1] - 1) / 2) * step, (row - (heights.shape[0] - 1) / 2) * step, heights[row, column]
