"""Local shape maps (eq. 3 and 4) and their correlation with trained maps (eq. 5 to 7)."""

from __future__ import annotations

import numpy as np

from face_rw.depth.patch import RangeImage, cut, length, local_point
from face_rw.nn.jit import kernel

#: Bins of a map: distance from the point, and height over its tangent plane.
RINGS, LEVELS = 6, 12
#: Human heads, from a child's breadth to an adult's length, in metres.
NARROWEST, WIDEST = 0.13, 0.21
_SAMPLES = 17


@kernel
def shape_map(offsets: np.ndarray, normal: np.ndarray, radius: float) -> np.ndarray:
    """Return the flat histogram of distance and height for those (n, 3) offsets from a point within ``radius``."""
    counts = np.zeros(RINGS * LEVELS, np.float32)
    for k in range(len(offsets)):
        x, y, z = offsets[k, 0] / radius, offsets[k, 1] / radius, offsets[k, 2] / radius
        distance = np.sqrt(x * x + y * y + z * z)
        if distance < 1:
            height = x * normal[0] + y * normal[1] + z * normal[2]
            counts[int(distance * RINGS) * LEVELS + min(int((height + 1) / 2 * LEVELS), LEVELS - 1)] += 1
    return counts


@kernel
def standardised(counts: np.ndarray) -> np.ndarray:
    """Return a map with mean 0 and length 1: the product of two such is their correlation."""
    out = counts.copy()
    mean, square = counts.sum() / len(counts), 1e-12
    for i in range(len(out)):
        out[i] -= mean
        square += out[i] ** 2
    for i in range(len(out)):
        out[i] /= np.sqrt(square)
    return out


@kernel
def best_correlation(counts: np.ndarray, trained: np.ndarray) -> float:
    """Return a map's highest correlation with the standardised (views, bins) maps."""
    unit, best = standardised(counts), -1.0
    for view in range(len(trained)):
        total = np.float32(0)
        for i in range(len(unit)):
            total += unit[i] * trained[view, i]
        best = max(best, float(total))
    return best


@kernel
def head_width(image: RangeImage, point: np.ndarray, frame: np.ndarray) -> float:
    """Return L: the width of the level section of the surface through a point, bounded by human sizes."""
    spacing, half = 0.008, 26
    line = cut(image, point, frame, 1, 2 * half + 1, spacing)[0]
    width = spacing
    for direction in (-1, 1):
        last = 0
        for step in range(1, half + 1):
            # Holes as wide as an eye do not end the section.
            if abs(line[half + direction * step]) < 0.13 and step - last <= 4:
                last = step
        width += last * spacing
    return min(max(width, NARROWEST), WIDEST)


@kernel
def map_at(image: RangeImage, point: np.ndarray, frame: np.ndarray, normal: np.ndarray, divisor: float) -> np.ndarray:
    """Return the map of radius L / ``divisor`` at a point. ``frame`` looks at it, and holds ``normal``."""
    radius = head_width(image, point, frame) / divisor
    spacing, distance = 2 * radius / _SAMPLES, length(point)
    heights = cut(image, point, frame, _SAMPLES, _SAMPLES, spacing)
    offsets = np.empty((_SAMPLES * _SAMPLES, 3))
    for k in range(len(offsets)):
        offsets[k, 0], offsets[k, 1], offsets[k, 2] = local_point(
            heights, k // _SAMPLES, k % _SAMPLES, spacing, distance
        )
    return shape_map(offsets, normal, radius)
