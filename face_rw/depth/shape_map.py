"""Local shape maps (eq. 3 and 4) and their correlation with trained maps (eq. 5 to 7)."""

from __future__ import annotations

import numpy as np

from face_rw.core.linear import dot_of_rows
from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.patch import RangeImage, height_patch, length, slopes, to_patch
from face_rw.jit import kernel, subroutine

#: Bins of a map: distance from the point, and height over its tangent plane.
RINGS = 8
LEVELS = 16
BINS = RINGS * LEVELS
#: Human heads, from a child's breadth to an adult's length, in metres.
MIN_HEAD_WIDTH = 0.13
MAX_HEAD_WIDTH = 0.21
# A level section's samples lie this many metres apart.
_SECTION_SPACING = 0.01
# The section ends where the surface is this many metres before or behind the point, over a gap wider than an eye.
_SECTION_DEPTH = 0.13
_MAX_GAP = 0.04


@subroutine
def distance(x: float, y: float, z: float) -> float:
    """Return ρ (eq. 3): how far a neighbour at this offset is from the point."""
    return np.sqrt(x * x + y * y + z * z)


@subroutine
def displacement(x: float, y: float, z: float, normal: tuple[float, float, float]) -> float:
    """Return d (eq. 4): how far a neighbour at this offset is over the point's tangent plane."""
    return x * normal[0] + y * normal[1] + z * normal[2]


@kernel
def head_widths(image: RangeImage, points: np.ndarray) -> np.ndarray:
    """Return L for (n, 3) points: the width of the surface's level section through each, bounded by human sizes."""
    widths = np.empty(len(points))
    half = round(MAX_HEAD_WIDTH / _SECTION_SPACING)
    for k in range(len(points)):
        section = height_patch(image, points[k], look_at(points[k], DOWN), 1, 2 * half + 1, _SECTION_SPACING)
        samples = 1
        for direction in (-1, 1):
            last = 0
            for step in range(1, half + 1):
                near = abs(section[0, half + direction * step]) < _SECTION_DEPTH
                if near and (step - last) * _SECTION_SPACING <= _MAX_GAP:
                    last = step
            samples += last
        widths[k] = min(max(samples * _SECTION_SPACING, MIN_HEAD_WIDTH), MAX_HEAD_WIDTH)
    return widths


@subroutine
def _add(bins: np.ndarray, at: int, ring: float, height: float, area: float) -> None:
    """Share an area between the four bins round a ring and a height from -1 to 1, in the map that starts ``at``."""
    level = min(max(height + 1, 0.0), 1.9999) * ((LEVELS - 1) / 2)
    outer = area * (ring - int(ring))
    upper = level - int(level)
    first = np.uint64(at + int(ring) * LEVELS + int(level))
    bins[first] += (area - outer) * (1 - upper)
    bins[first + np.uint64(1)] += (area - outer) * upper
    bins[first + np.uint64(LEVELS)] += outer * (1 - upper)
    bins[first + np.uint64(LEVELS + 1)] += outer * upper


@kernel
def local_shape_maps(
    image: RangeImage, points: np.ndarray, normals: np.ndarray, radii: np.ndarray, steps: int, both: bool
) -> np.ndarray:
    """Return (n, m × BINS) float32: the surface's area by ρ and d, within each of (n, m) radii of n points.

    A ball is sampled in ``steps`` from its middle to its rim. Area, unlike a count of samples, is the same from
    every side. With ``both``, each map is followed by one whose d is taken along the line of sight.
    """
    size = 2 * BINS if both else BINS
    maps = np.zeros(radii.size * size, np.float32)
    per_point = radii.shape[1]
    for k in range(radii.size):
        n = k // per_point
        radius = radii[n, k % per_point]
        spacing = radius / (steps + 0.5)
        scale = 1 / radius
        growth = spacing / length(points[n])
        frame = look_at(points[n], DOWN)
        heights = height_patch(image, points[n], frame, 2 * steps + 3, 2 * steps + 3, spacing)
        normal = to_patch(frame, normals[n, 0], normals[n, 1], normals[n, 2])
        for row in range(1, 2 * steps + 2):
            for column in range(1, 2 * steps + 2):
                step = spacing + growth * heights[row, column]
                x, y, z = (column - steps - 1) * step, (row - steps - 1) * step, np.float64(heights[row, column])
                ring = distance(x, y, z) * scale * (RINGS - 1)
                if ring < RINGS - 1:
                    p, q = slopes(heights, row, column, step)
                    area = np.sqrt(1 + p * p + q * q)
                    _add(maps, k * size, ring, displacement(x, y, z, normal) * scale, area)
                    if both:
                        _add(maps, k * size + BINS, ring, -z * scale, area)
    return maps.reshape(len(points), per_point * size)


@kernel
def correlations(maps: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Return (n, m): the correlation (eq. 5) of the square root of each of n maps with each of m trained maps.

    Those have mean 0 and length 1, so the covariance (eq. 6) is their product, and their variance (eq. 7) drops out.
    The root keeps the large outer rings from drowning the small inner ones.
    """
    out = np.empty((len(maps), len(trained)), np.float32)
    bins = maps.shape[1]
    roots = np.empty((1, bins), np.float32)
    for k in range(len(maps)):
        total = squares = np.float32(0)
        for i in range(bins):
            roots[0, i] = np.sqrt(maps[k, i])
            total += roots[0, i]
            squares += maps[k, i]
        spread = np.sqrt(max(float(squares - total * total / bins), 1e-9))
        for m in range(len(trained)):
            out[k, m] = dot_of_rows(roots, 0, trained, m) / spread
    return out
