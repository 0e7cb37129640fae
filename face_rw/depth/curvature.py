"""Normals, principal curvatures, shape index and curvedness of the surface (eq. 1 and 2)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from face_rw.core.rotations import DOWN, look_at
from face_rw.depth.patch import RangeImage, cut, length, slopes, to_sensor
from face_rw.jit import kernel, subroutine

#: Metres between samples, across the line of sight.
SPACING = 0.004
# A quadric is fitted over a ball of this radius in metres: a nose tip fills it, and a sensor's noise averages out.
_BALL = 0.013
_MARGIN = int(_BALL / SPACING)
_MOST_NEIGHBOURS = (2 * _MARGIN + 1) ** 2
# One more than a quadric has coefficients.
_FEWEST_NEIGHBOURS = 7
# Surface farther than this before or behind a centre, in metres, is not the same head's.
_DEPTH_SPAN = 0.16
# Holds the fit together where a silhouette leaves only a strip of the ball.
_RIDGE = 1e-3


class Surface(NamedTuple):
    """Samples of the surface and its shape there, in the camera's frame."""

    points: np.ndarray  #: (n, 3) metres
    normals: np.ndarray  #: (n, 3), facing the sensor
    shape_index: np.ndarray  #: (n,) S
    curvedness: np.ndarray  #: (n,) C, in 1/m
    centres: np.ndarray  #: (n,) the index of the centre whose square each is from

    def where(self, chosen: np.ndarray) -> Surface:
        """Return the samples that a mask or some indices choose."""
        return Surface(*(field[chosen] for field in self))


def shape_index(k1: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return S (eq. 1), from -1 for a cup to 1 for a cap, of principal curvatures k1 ≥ k2."""
    return 2 / np.pi * np.arctan2(k1 + k2, k1 - k2)


def curvedness(k1: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return C (eq. 2), which is 0 for a plane."""
    return np.hypot(k1, k2) * 0.5**0.5


@subroutine
def _quadric(ball: np.ndarray, count: int, nx: float, ny: float, nz: float, system: np.ndarray) -> None:
    """Fit height over the tangent plane to (3, n) offsets in units of the ball's radius.

    The last column of the (6, 7) ``system`` ends as the coefficients of 1, u, v, u², uv and v².
    """
    level = 1 / np.sqrt(nx * nx + nz * nz)
    ux, uz = -nz * level, nx * level
    vx, vy, vz = ny * uz, nz * ux - nx * uz, -ny * ux
    terms, system[:] = ball[3:], 0
    for k in range(count):
        x, y, z = ball[0, k], ball[1, k], ball[2, k]
        u, v = x * ux + z * uz, x * vx + y * vy + z * vz
        terms[0, k], terms[1, k], terms[2, k], terms[3, k], terms[4, k], terms[5, k] = 1, u, v, u * u, u * v, v * v
        terms[6, k] = x * nx + y * ny + z * nz
    for i in range(6):
        for j in range(i, 7):
            total = np.float32(_RIDGE * (i == j))
            for k in range(count):
                total += terms[i, k] * terms[j, k]
            system[i, j] = total
    # The normal equations are symmetric, so their upper half will do.
    for i in range(6):
        for j in range(i + 1, 6):
            factor = system[i, j] / system[i, i]
            for k in range(j, 7):
                system[j, k] -= factor * system[i, k]
    for i in range(5, -1, -1):
        for k in range(i + 1, 6):
            system[i, 6] -= system[i, k] * system[k, 6]
        system[i, 6] /= system[i, i]


@subroutine
def _gap(x: float, y: float, z: float) -> float:
    """Return an offset's length as squares measure it, with a little added that breaks ties."""
    return max(abs(x), abs(y), abs(z)) + 0.01 * (abs(x) + abs(y) + abs(z))


@subroutine
def _is_nearest(centres: np.ndarray, own: int, x: float, y: float, z: float) -> bool:
    """Return whether no other centre is nearer than its own to the point at this offset from that one."""
    gap = _gap(x, y, z)
    x, y, z = x + centres[own, 0], y + centres[own, 1], z + centres[own, 2]
    for k in range(len(centres)):
        if k != own and _gap(x - centres[k, 0], y - centres[k, 1], z - centres[k, 2]) < gap:
            return False
    return True


@kernel
def principal_curvatures(image: RangeImage, centres: np.ndarray, steps: int, stride: int) -> np.ndarray:
    """Return (n, 9): point, normal, k1, k2 and centre of each ``stride``-th sample, up to ``steps`` from a centre.

    A cap's curvatures are positive. Where the squares round two centres overlap, a sample comes only once.
    """
    half = steps * stride + _MARGIN + 1
    out, found = np.empty((len(centres) * (2 * steps + 1) ** 2, 9)), 0
    ball, system = np.empty((10, _MOST_NEIGHBOURS), np.float32), np.empty((6, 7))
    for own in range(len(centres)):
        centre = centres[own]
        frame, growth = look_at(centre, DOWN), SPACING / length(centre)
        heights = cut(image, centre, frame, 2 * half + 1, 2 * half + 1, SPACING)
        for row in range(_MARGIN + 1, 2 * half - _MARGIN, stride):
            for column in range(_MARGIN + 1, 2 * half - _MARGIN, stride):
                here = heights[row, column]
                step = SPACING + growth * here
                x, y = (column - half) * step, (row - half) * step
                if abs(here) > _DEPTH_SPAN or not _is_nearest(centres, own, *to_sensor(frame, x, y, here)):
                    continue
                count, nx, ny = 0, 0.0, 0.0
                for i in range(-_MARGIN, _MARGIN + 1):
                    for j in range(-_MARGIN, _MARGIN + 1):
                        a, b, c = j * step / _BALL, i * step / _BALL, (heights[row + i, column + j] - here) / _BALL
                        if a * a + b * b + c * c < 1:
                            ball[0, count], ball[1, count], ball[2, count] = a, b, c
                            p, q = slopes(heights, row + i, column + j, step)
                            count, nx, ny = count + 1, nx + p, ny + q
                if count < _FEWEST_NEIGHBOURS:
                    continue
                # The mean slope gives the normal that weighs each sample by its area.
                size = 1 / np.sqrt(nx * nx + ny * ny + count * count)
                nx, ny, nz = nx * size, ny * size, -count * size
                _quadric(ball, count, nx, ny, nz, system)
                lift, uu, uv, vv = system[0, 6] * _BALL, system[3, 6], system[4, 6], system[5, 6]
                mean, gap = -(uu + vv) / _BALL, np.sqrt((uu - vv) ** 2 + uv * uv) / _BALL
                x, y, z = to_sensor(frame, x + lift * nx, y + lift * ny, here + lift * nz)
                out[found, 0], out[found, 1], out[found, 2] = centre[0] + x, centre[1] + y, centre[2] + z
                out[found, 3], out[found, 4], out[found, 5] = to_sensor(frame, nx, ny, nz)
                out[found, 6], out[found, 7], out[found, 8] = mean + gap, mean - gap, own
                found += 1
    return out[:found]


def describe(image: RangeImage, centres: np.ndarray, radius: float, stride: int = 1) -> Surface:
    """Return every ``stride``-th sample of the squares that reach ``radius`` metres from (n, 3) centres."""
    rows = principal_curvatures(image, centres, round(radius / (SPACING * stride)), stride)
    k1, k2 = rows[:, 6], rows[:, 7]
    return Surface(rows[:, :3], rows[:, 3:6], shape_index(k1, k2), curvedness(k1, k2), rows[:, 8].astype(int))
